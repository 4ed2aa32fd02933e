"""Chooses the source for what a caller gives as the checkpointer."""

from typing import Any, TypeAlias

from langgraph.checkpoint.base import BaseCheckpointSaver

from contextsage.errors import ConfigurationError
from contextsage.sources.base import MessageSource
from contextsage.sources.checkpoints import CheckpointSource
from contextsage.sources.server import Client, ServerSaver, ServerSource
from contextsage.sources.state import StateKeys

Checkpointer: TypeAlias = BaseCheckpointSaver[Any] | Client


def open_checkpointer(checkpointer: Checkpointer, keys: StateKeys) -> MessageSource:
    """Returns the source that reads its checkpoints."""
    saver = ServerSaver(checkpointer) if isinstance(checkpointer, Client) else checkpointer
    if isinstance(saver, ServerSaver):
        return ServerSource(saver, keys)
    if not isinstance(saver, BaseCheckpointSaver):
        raise ConfigurationError(
            "checkpointer must be a BaseCheckpointSaver or a client of the LangGraph SDK, "
            f"not {type(saver).__name__}"
        )
    return CheckpointSource(saver, keys)
