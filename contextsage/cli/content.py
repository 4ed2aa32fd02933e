"""Opens the databases that hold messages: those of `--checkpoints` and `--storage`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from contextsage._util.sqlite_files import DEFAULT_FOLDER
from contextsage.cli.options import CHECKPOINTS_VARIABLE
from contextsage.cli.output import terminal
from contextsage.errors import ConfigurationError
from contextsage.sources.connect import (
    Access,
    CheckpointDatabase,
    StorageDatabase,
    open_checkpoints,
    open_storage,
)

if TYPE_CHECKING:
    from contextsage.recovery import Recovery
    from contextsage.store import ProvenanceStore

DEMO_CHECKPOINTS = DEFAULT_FOLDER / "demo-checkpoints.db"


class Content(NamedTuple):
    """Holds those of the two databases that were named."""

    checkpoints: CheckpointDatabase | None
    storage: StorageDatabase | None

    def make_recovery(self, store: "ProvenanceStore") -> "Recovery":
        """Returns a `Recovery` on them."""
        from contextsage.recovery import Recovery

        saver = self.checkpoints.saver if self.checkpoints else None
        return Recovery(store, saver, storage=self.storage.store if self.storage else None)


@contextmanager
def open_content(checkpoints: str | None, storage: str | None, access: Access) -> Iterator[Content]:
    """Opens both before either is used, so that a wrong address changes nothing."""
    with ExitStack() as stack:
        yield Content(
            None
            if checkpoints is None
            else stack.enter_context(open_checkpoints(checkpoints, access)),
            None if storage is None else stack.enter_context(open_storage(storage, access)),
        )


@contextmanager
def recovery_from(
    store: "ProvenanceStore", checkpoints: str | None, storage: str | None
) -> Iterator["Recovery"]:
    """Yields a `Recovery` that only reads. With neither address, it has the demo's checkpoints."""
    if checkpoints is None and storage is None:
        if not DEMO_CHECKPOINTS.exists():
            raise ConfigurationError(
                "the messages are in your agent's checkpoint database: name it with "
                f"--checkpoints or {CHECKPOINTS_VARIABLE}, or its storage with --storage"
            )
        checkpoints = str(DEMO_CHECKPOINTS)
    with open_content(checkpoints, storage, "read") as content:
        if content.checkpoints and content.checkpoints.is_shallow and storage is None:
            terminal.note(
                f"{content.checkpoints.location} belongs to a shallow checkpointer. It keeps only "
                "each thread's latest checkpoint, so the messages that were replaced are gone."
            )
        yield content.make_recovery(store)
