"""Compares a thread's records with the snapshots that they describe."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from langchain_core.messages import BaseMessage

from contextsage.formats.fingerprints import Fingerprinter
from contextsage.ingest.survey import Survey
from contextsage.lineage import ThreadRecords
from contextsage.records import Compaction, Problem, ProblemKind, Source
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import MessageSource, Pointer, Snapshot


def verify_thread(reader: ThreadReader, thread_id: str) -> list[Problem]:
    """Returns the places where the thread's records and its message sources disagree."""
    records = reader.load_records(thread_id)
    comparison = _Comparison(thread_id, records, reader.load_key(records))
    # Erasure leaves the checkpoints, and the summaries in them are meant to have no record.
    since = reader.record_log.erased_at(thread_id)
    for source in reader.sources:
        comparison.scan(source, since)
    compactions = reader.read_compactions(records)
    # An agent that is running may have compacted since the records were read.
    latest = reader.load_records(thread_id)
    return [
        *comparison.report_unrecorded(latest, reader.load_key(latest)),
        *comparison.report_mismatches(compactions),
    ]


class _Comparison:
    """Scans a thread's snapshots, and notes where they disagree with its records.

    Checkpoints never change, and an edit makes a new one. So a message that differs in the very
    snapshot that a record names was tampered with, even if another still has the right one.
    """

    def __init__(self, thread_id: str, records: ThreadRecords, key: Fingerprinter | None) -> None:
        self._thread_id, self._records, self._key = thread_id, records, key
        self._summaries: list[tuple[BaseMessage, str]] = []
        self._with_snapshot: set[str] = set()
        self._changed_sources: set[Source] = set()
        self._changed_summaries: set[str] = set()

    def scan(self, source: MessageSource, since: datetime | None) -> None:
        """Compares every snapshot of one source, and notes the summaries made from `since` on."""
        made_from: dict[Pointer | None, list[Compaction]] = defaultdict(list)
        for record in self._records:
            if pointer := source.locate(record):
                made_from[pointer].append(record)
        survey = Survey(source, self._thread_id)
        for snapshot in source.scan(self._thread_id):
            survey.add(snapshot)
            self._compare(snapshot, made_from[snapshot.pointer], made_from[snapshot.parent])
        for message, pointers in survey.list_appearances(since):
            self._summaries.append((message, source.describe(pointers[0])))

    def report_unrecorded(
        self, records: ThreadRecords, key: Fingerprinter | None
    ) -> Iterator[Problem]:
        """Yields a problem for each summary that was seen and is not among `records`."""
        for message, holder in self._summaries:
            if not (key and records.record_of(message.id, key.digest(message).hex())):
                detail = f"{holder} holds a summary that has no record"
                yield self._make_problem(ProblemKind.UNRECORDED, message.id or None, detail)

    def report_mismatches(
        self, compactions: dict[str, tuple[Recovered, list[Recovered]]]
    ) -> Iterator[Problem]:
        """Yields a problem for each altered message, and each record that never took effect."""
        for summary_id, (summary, sources) in compactions.items():
            if summary.status is MessageStatus.ALTERED or summary_id in self._changed_summaries:
                detail = "the summary does not match its digest"
                yield self._make_problem(ProblemKind.ALTERED, summary_id, detail)
            elif summary.status is MessageStatus.UNAVAILABLE and self._should_be_held(summary_id):
                detail = "no checkpoint holds the summary: its step was never saved"
                yield self._make_problem(ProblemKind.NO_EFFECT, summary_id, detail)
            for found in sources:
                source = found.source
                if found.status is MessageStatus.ALTERED or source in self._changed_sources:
                    named = f" ({source.message_id})" if source.message_id else ""
                    detail = (
                        f"the message at position {source.position}{named} "
                        "does not match its digest"
                    )
                    yield self._make_problem(ProblemKind.ALTERED, summary_id, detail)

    def _compare(
        self, snapshot: Snapshot, replacing: list[Compaction], new: list[Compaction]
    ) -> None:
        """Checks the records that were made from this snapshot, and those made from its parent."""
        if self._key is None or not (replacing or new):
            return
        self._with_snapshot.update(record.summary_id for record in replacing)
        digests = [(one.id or None, self._key.digest(one).hex()) for one in snapshot.held]
        held, ids = set(digests), {message_id for message_id, _ in digests if message_id}
        for source in (source for record in replacing for source in record.sources):
            intact = (source.message_id, source.digest) in held or (None, source.digest) in held
            # A replayed checkpoint also loses messages when the ones before it are pruned.
            if not intact and (source.message_id in ids or not snapshot.replayed):
                self._changed_sources.add(source)
        for record in new:
            if record.summary_id in ids and (record.summary_id, record.summary_digest) not in held:
                self._changed_summaries.add(record.summary_id)

    def _should_be_held(self, summary_id: str) -> bool:
        """Says whether a summary's absence shows that it was never saved.

        Where the sources' snapshot is gone too, the summary's may just have been pruned.
        """
        return summary_id in self._with_snapshot and not self._records.by_id[summary_id].superseded

    def _make_problem(self, kind: ProblemKind, summary_id: str | None, detail: str) -> Problem:
        return Problem(kind=kind, thread_id=self._thread_id, summary_id=summary_id, detail=detail)
