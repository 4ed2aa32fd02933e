"""Copies what one compaction replaces into the middleware's `storage`."""

import logging
from collections.abc import Callable
from functools import partial

from contextsage._util.steps import Steps
from contextsage._util.workers import Job, OverdueError, Workers
from contextsage.errors import CheckpointError, StoreError
from contextsage.pipeline.drafts import Draft
from contextsage.pipeline.record import OnStoreError
from contextsage.sources.archive import Archive
from contextsage.telemetry import note_failed_write

DEADLINE_SECONDS = 10.0
MAX_WRITERS = 8

logger = logging.getLogger("contextsage")


class Archiver:
    """Writes to the archive from its own workers, so that a hung storage holds up nothing else."""

    def __init__(self, archive: Archive, on_error: OnStoreError) -> None:
        self.archive, self.on_error = archive, on_error
        self._workers = Workers("storage", MAX_WRITERS)

    def call(self, work: Callable[[], None]) -> Steps[None]:
        """Makes one call under the deadline. Every failure is a `StoreError`."""
        try:
            yield from self._workers.run(Job(work), lambda: DEADLINE_SECONDS)
        except OverdueError:
            raise StoreError(f"the storage did not answer for {DEADLINE_SECONDS:g} s") from None
        except CheckpointError as error:
            raise StoreError(str(error)) from error


class Archiving:
    """Holds one compaction's dealings with the archive."""

    def __init__(self, archiver: Archiver, thread_id: str) -> None:
        self.is_whole = True
        """Says whether every write so far succeeded."""
        self._archiver, self._thread_id = archiver, thread_id
        self._saved: list[str] = []

    def save(self, draft: Draft) -> Steps[None]:
        """Keeps the draft's message and its sources. After one failure, it tries no more."""
        if not self.is_whole:
            return
        sources = dict(zip(draft.prepared.positions, draft.prepared.sources, strict=True))
        summary_id, archiver = draft.mark.summary_id, self._archiver
        save = partial(archiver.archive.save, self._thread_id, summary_id, sources, draft.message)
        try:
            yield from archiver.call(save)
        except StoreError as error:
            self.is_whole = False
            note_failed_write("storage", error)
            if archiver.on_error == "raise":
                raise
            message = "The messages of compaction %s of thread %r were not put in the storage: %s"
            logger.warning(message, summary_id, self._thread_id, error)
        else:
            self._saved.append(summary_id)

    def take_back(self) -> Steps[None]:
        """Deletes the copies of a compaction that no record may ever name."""
        self.is_whole, delete = False, self._archiver.archive.delete
        try:
            for summary_id in self._saved:
                yield from self._archiver.call(partial(delete, self._thread_id, summary_id))
        except StoreError as error:
            message = "The storage still holds messages of thread %r that have no record: %s"
            logger.warning(message, self._thread_id, error)
