"""Records the compactions of some logs one at a time, as each log is streamed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

from contextsage._util.workers import stop_if_cancelled
from contextsage.analysis.analyzer import Analysis, Analyzer
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.formats.messages import content_text
from contextsage.ingest.backfill import ThreadBackfill
from contextsage.ingest.logs.losses import Losses
from contextsage.ingest.logs.results import ImportedCompaction, LogImport, SkippedFile
from contextsage.records import Compaction, CompactionKind, Limit, Problem
from contextsage.sources.base import Pointer, Snapshot
from contextsage.sources.logs.catalog import Listing, Session, describe_error
from contextsage.sources.logs.copies import (
    is_recorded_elsewhere,
    predates_erasure,
    was_forgotten_elsewhere,
)
from contextsage.sources.logs.files import READ_ERRORS, Reading
from contextsage.sources.logs.history import Window
from contextsage.sources.logs.source import LogReader
from contextsage.store import ProvenanceStore
from contextsage.store.internal import RecordLog

ImportProgress = Callable[[int, int], object]
"""Is called with the number of bytes that have been read, and the total."""

_RECORDS_FIELDS = {"thread_id", "summary_id", "producer", "kind", "created_at", "skipped"}


class Importer:
    """Makes one import. Each record is a transaction, so an import that was stopped can resume."""

    def __init__(
        self,
        store: ProvenanceStore,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None,
        labels: Mapping[str, str],
    ) -> None:
        self._store, self._labels = store, labels
        self._analyzer = _SharingAnalyzer(
            identifier_patterns=identifier_patterns, folds_files=False
        )
        self._record_log = RecordLog(store)
        self._compactions: list[ImportedCompaction] = []
        self._problems: list[Problem] = []
        self._forgotten: set[Pointer] = set()
        self._copies = 0
        self._carried: dict[str, list[str]] = {}
        """Gives the lasting instructions that each summary holds."""

    def run(self, listing: Listing, progress: ImportProgress | None) -> LogImport:
        """Imports all the sessions of the listing."""
        sessions = sorted(listing.sessions.values(), key=self._was_never_erased)
        sizes = [sum(listing.stamps[file.path].size for file in one.files) for one in sessions]
        skipped = dict(listing.skipped)
        done, total = 0, sum(sizes)

        def advance(count: int) -> None:
            nonlocal done
            stop_if_cancelled()
            done += count
            if progress:
                progress(min(done, total), total)

        reading = Reading(advance)
        for session in sessions:
            make_backfill = cache(partial(self._make_backfill, session.thread_id))
            for window in _read_compactions(session, reading, skipped):
                self._import(session, window, make_backfill)
        return LogImport(
            logs=sum(len(one.files) for one in sessions),
            records=sum(one.is_new for one in self._compactions),
            compactions=tuple(sorted(self._compactions, key=lambda one: one.created_at)),
            copies=self._copies,
            forgotten=len(self._forgotten),
            damaged_lines=reading.damaged_lines,
            skipped_files=tuple(SkippedFile(path=one, reason=why) for one, why in skipped.items()),
            problems=tuple(self._problems),
        )

    def _was_never_erased(self, session: Session) -> bool:
        """Erased threads are read first, so that no copy brings their compactions back."""
        return not self._record_log.keys_and_epoch(session.thread_id)[1].number

    def _make_backfill(self, thread_id: str) -> ThreadBackfill:
        return ThreadBackfill(self._store, self._analyzer, thread_id, list(self._labels))

    def _import(
        self, session: Session, window: Window, make_backfill: Callable[[], ThreadBackfill]
    ) -> None:
        store, thread_id, snapshot = self._store, session.thread_id, window.snapshot
        summary_id = snapshot.pointer.checkpoint_id or ""
        if is_new := not self._record_log.recorded(thread_id, [summary_id]):
            if is_recorded_elsewhere(store, thread_id, window):
                self._copies += 1
                return
            if (
                snapshot.pointer in self._forgotten
                or predates_erasure(store, thread_id, window)
                or was_forgotten_elsewhere(store, window)
            ):
                self._forgotten.add(snapshot.pointer)
                return
        # It also reads a recorded compaction, whose inventions the next one may repeat.
        backfill, self._analyzer.secrets = make_backfill(), None
        backfill.read([_OneSnapshot(snapshot._replace(metadata=self._labels))], skip_erased=False)
        if self._record_log.recorded(thread_id, [summary_id]):
            record = store.compaction(summary_id, thread_id)
            fields = record.model_dump(include=_RECORDS_FIELDS) | self._list_losses(
                snapshot, record
            )
            self._compactions.append(
                ImportedCompaction(**fields, log=session.files[0].path, is_new=is_new)
            )
        else:
            self._problems += (one for one in backfill.problems if one.summary_id == summary_id)

    def _list_losses(self, snapshot: Snapshot, record: Compaction) -> dict[str, Any]:
        is_readable = Limit.SUMMARY_UNREADABLE not in record.skipped
        if not (snapshot.summary and record.kind is CompactionKind.SUMMARY and is_readable):
            return {}
        losses = Losses(snapshot, content_text(snapshot.summary), record, self._analyzer.secrets)
        carried = [one for parent in record.parent_ids for one in self._carried.get(parent, ())]
        gone, self._carried[record.summary_id] = losses.sort_instructions(carried)
        return {
            "dropped_instructions": gone,
            "dropped_files": losses.list_files(),
            "findings": losses.quote_findings(),
        }


class _SharingAnalyzer(Analyzer):
    """Keeps the secrets of the last compaction, which its quotations would have to find again."""

    secrets: KnownSecrets | None = None

    def analyze(self, *arguments: Any, **options: Any) -> Analysis:
        analysis = super().analyze(*arguments, **options)
        self.secrets = analysis.secrets
        return analysis


class _OneSnapshot(LogReader):
    """Shows a backfill one compaction, so that no other needs to be in memory."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def read_windows(self, thread_id: str) -> dict[Pointer, Window]:
        return {self._snapshot.pointer: Window(self._snapshot)}

    def list_threads(self) -> set[str]:
        return set()

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        yield self._snapshot


def _read_compactions(
    session: Session, reading: Reading, skipped: dict[Path, str]
) -> Iterator[Window]:
    """Notes in `skipped` a log that cannot be read to its end."""
    try:
        yield from (one for one in session.read(reading) if one.snapshot.summary is not None)
    except READ_ERRORS as error:
        skipped[reading.path or session.files[0].path] = describe_error(error)
