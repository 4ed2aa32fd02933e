"""Turns the `--checkpoints` option into an open checkpoint database."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from contextsage._util.sqlite_files import DEFAULT_FOLDER
from contextsage.cli.options import CHECKPOINTS_VARIABLE
from contextsage.cli.output import terminal
from contextsage.errors import ConfigurationError
from contextsage.sources.connect import CheckpointDatabase, open_checkpoints

if TYPE_CHECKING:
    from contextsage.recovery import Recovery
    from contextsage.store import ProvenanceStore

__all__ = [
    "DEMO_CHECKPOINTS",
    "CheckpointDatabase",
    "given_or_demo",
    "open_checkpoints",
    "recovery_from",
]

DEMO_CHECKPOINTS = DEFAULT_FOLDER / "demo-checkpoints.db"


def given_or_demo(address: str | None) -> str:
    """Returns the given address, else the demo's, for a command that needs checkpoints."""
    if address is None and not DEMO_CHECKPOINTS.exists():
        raise ConfigurationError(
            "the messages are in your agent's checkpoint database: "
            f"name it with --checkpoints or {CHECKPOINTS_VARIABLE}"
        )
    return str(DEMO_CHECKPOINTS) if address is None else address


@contextmanager
def recovery_from(store: "ProvenanceStore", address: str) -> Iterator["Recovery"]:
    """Yields a `Recovery` on the checkpoints at `address`, which are opened only to be read."""
    with open_checkpoints(address, "read") as checkpoints:
        from contextsage.recovery import Recovery

        if checkpoints.is_shallow:
            terminal.note(
                f"{checkpoints.location} belongs to a shallow checkpointer. It keeps only each "
                "thread's latest checkpoint, so the messages that were replaced are gone."
            )
        yield Recovery(store, checkpoints.saver)
