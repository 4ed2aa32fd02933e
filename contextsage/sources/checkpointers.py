"""Chooses the source for what a caller gives as the checkpointer."""

from typing import Any, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver

from contextsage.errors import ConfigurationError
from contextsage.sources.base import MessageSource
from contextsage.sources.checkpoints import CheckpointSource
from contextsage.sources.state import StateKeys

Checkpointer: TypeAlias = BaseCheckpointSaver[Any]


def open_checkpointer(checkpointer: Checkpointer, keys: StateKeys) -> MessageSource:
    """Returns the source that reads its checkpoints."""
    if not isinstance(checkpointer, BaseCheckpointSaver):
        kind = type(checkpointer).__name__
        raise ConfigurationError(f"checkpointer must be a BaseCheckpointSaver, not {kind}")
    return CheckpointSource(checkpointer, keys)
