"""Compares a store with the checkpoints that its records describe."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from contextsage.fingerprints import Fingerprinter
from contextsage.records import (
    Compaction,
    Head,
    Location,
    Problem,
    ProblemKind,
    Source,
    Verification,
)
from contextsage.recovery.archive import Eviction
from contextsage.recovery.checkpoints import Pointer, Snapshot
from contextsage.recovery.finder import pointer_of
from contextsage.recovery.ledger import Ledger
from contextsage.recovery.library import Contents, Library
from contextsage.recovery.results import MessageStatus
from contextsage.recovery.rounds import Progress, each_thread
from contextsage.recovery.survey import Survey
from contextsage.steps import Steps, blocking


def verify(
    library: Library, thread_id: str | None, heads: Iterable[Head], progress: Progress | None
) -> Steps[Verification]:
    """See `Recovery.verify`."""
    names = yield from library.thread_ids("verify", thread_id)
    chains = yield from blocking(library.store.verify, thread_id, heads=heads)
    damaged = {one.thread_id for one in chains.problems if one.kind is ProblemKind.CHANGED}

    def compare(name: str) -> Steps[list[Problem]]:
        # Rows that were changed may not even be readable, and prove nothing about the messages.
        return [] if name in damaged else (yield from _problems(library, name))

    found = yield from each_thread(names, compare, progress)
    problems = (*chains.problems, *(problem for some in found for problem in some))
    return chains.model_copy(update={"ok": not problems, "problems": problems})


def _problems(library: Library, thread_id: str) -> Steps[list[Problem]]:
    ledger = yield from library.ledger(thread_id)
    audit = _Audit(thread_id, ledger, (yield from library.key_of(ledger)))
    if library.checkpoints:
        yield from library.checkpoints.scan(thread_id, audit.visit)
    since = yield from library.recorded_since(thread_id)
    evictions = yield from library.evictions(thread_id, since)
    contents = yield from library.contents_of(ledger)
    # An agent that is running may have compacted since the records were read.
    latest = yield from library.ledger(thread_id)
    return [
        *audit.unrecorded(since, evictions, latest, (yield from library.key_of(latest))),
        *audit.about_records(contents),
    ]


class _Audit:
    """Is shown a thread's checkpoints, and notes where they disagree with its records.

    Checkpoints never change, and an edit makes a new one. So a message that differs in the very
    checkpoint that a record names was tampered with, even if another still has the right one.
    """

    def __init__(self, thread_id: str, ledger: Ledger, key: Fingerprinter | None) -> None:
        self._thread_id, self._ledger, self._key = thread_id, ledger, key
        self._survey = Survey()
        self._made_from: dict[Pointer | None, list[Compaction]] = defaultdict(list)
        for record in ledger.records.values():
            if record.location is Location.CHECKPOINT:
                self._made_from[pointer_of(record)].append(record)
        self._changed_sources: set[Source] = set()
        self._changed_summaries: set[str] = set()

    def visit(self, snapshot: Snapshot) -> None:
        self._survey.visit(snapshot)
        replacing = self._made_from.get(snapshot.pointer, ())
        new = self._made_from.get(snapshot.parent, ())
        if self._key is None or not (replacing or new):
            return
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

    def unrecorded(
        self,
        since: datetime,
        evictions: Iterable[Eviction],
        ledger: Ledger,
        key: Fingerprinter | None,
    ) -> Iterator[Problem]:
        held = [(eviction.summary, "the storage") for eviction in evictions]
        for message, places in self._survey.appearances(since):
            held.append((message, f"checkpoint {places[0].checkpoint_id}"))
        for message, holder in held:
            if not (key and ledger.record_of(message.id, key.digest(message).hex())):
                detail = f"{holder} holds a summary that has no record"
                yield self._problem(ProblemKind.UNRECORDED, message.id or None, detail)

    def about_records(self, contents: dict[str, Contents]) -> Iterator[Problem]:
        for summary_id, (summary, sources) in contents.items():
            record = self._ledger.records[summary_id]
            if summary.status is MessageStatus.ALTERED or summary_id in self._changed_summaries:
                detail = "the summary does not match its digest"
                yield self._problem(ProblemKind.ALTERED, summary_id, detail)
            elif summary.status is MessageStatus.UNAVAILABLE and self._left_no_trace(record):
                detail = "no checkpoint holds the summary: its step was never saved"
                yield self._problem(ProblemKind.NO_EFFECT, summary_id, detail)
            for found in sources:
                source = found.source
                if found.status is MessageStatus.ALTERED or source in self._changed_sources:
                    named = f" ({source.message_id})" if source.message_id else ""
                    detail = (
                        f"the message at position {source.position}{named} "
                        "does not match its digest"
                    )
                    yield self._problem(ProblemKind.ALTERED, summary_id, detail)

    def _left_no_trace(self, record: Compaction) -> bool:
        """Where the sources' checkpoint is gone too, the summary's may just have been pruned."""
        return (
            not record.superseded
            and record.location is Location.CHECKPOINT
            and pointer_of(record) in self._survey.parents
        )

    def _problem(self, kind: ProblemKind, summary_id: str | None, detail: str) -> Problem:
        return Problem(kind=kind, thread_id=self._thread_id, summary_id=summary_id, detail=detail)
