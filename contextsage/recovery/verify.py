"""Compares the threads' records with the snapshots that they describe."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import filterfalse
from operator import attrgetter

from contextsage.errors import StoreError
from contextsage.formats.fingerprints import KeySet
from contextsage.formats.marks import is_derived
from contextsage.ingest.removals import list_unexplained
from contextsage.ingest.survey import Survey
from contextsage.lineage import Identity, ThreadRecords, identify, is_detached
from contextsage.records import (
    Compaction,
    CompactionKind,
    Location,
    Problem,
    ProblemKind,
    Source,
    Verification,
)
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.reading import Reading
from contextsage.recovery.results import MessageStatus, Recovered
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.store.internal import Epoch

_Compactions = Mapping[str, tuple[Recovered, list[Recovered]]]

_NO_EFFECT = (
    "no checkpoint holds the summary: its run was stopped or is still saving it, "
    "or the later checkpoints were deleted"
)
_DAMAGED = "The thread's records failed their own check."


def verify_threads(
    reader: ThreadReader, chains: Verification, thread_ids: Iterable[str], *, strict: bool
) -> Verification:
    """Adds to the verification of the chains what the message sources show."""
    # Rows that fail their check may not even be readable, and prove nothing about the messages.
    unproven = (ProblemKind.CHANGED, ProblemKind.UNCHECKED)
    damaged = {one.thread_id for one in chains.problems if one.kind in unproven}
    found, checked, unchecked = list(chains.problems), 0, 0
    for thread_id in thread_ids:
        verify = _skip_thread if thread_id in damaged else _verify_thread
        problems, reasons = verify(reader, thread_id)
        found += problems
        if missing := [reason for reason in reasons if reason]:
            detail = f"{len(missing):,} of its {len(reasons):,} messages could not be checked."
            found.append(
                _make_problem(ProblemKind.UNAVAILABLE, thread_id, None, f"{detail} {missing[0]}")
            )
        checked, unchecked = checked + len(reasons) - len(missing), unchecked + len(missing)
    harmless = {ProblemKind.NO_EFFECT, *([] if strict else [ProblemKind.UNAVAILABLE])}
    problems = [one for one in found if one.kind not in harmless]
    return Verification(
        ok=not problems,
        problems=tuple(problems),
        threads=chains.threads,
        records=chains.records,
        checked_messages=checked,
        unchecked_messages=unchecked,
        notes=tuple(one for one in found if one.kind in harmless),
    )


def _verify_thread(reader: ThreadReader, thread_id: str) -> tuple[list[Problem], list[str | None]]:
    """Returns what was found, and for each recorded message why it was not checked, or None."""
    reader = Reading.of(reader)
    records = reader.load_records(thread_id)
    comparison = _Comparison(thread_id, records, reader.load_keys(records))
    for source in reader.sources_of(thread_id):
        comparison.scan(source)
    compactions = reader.read_compactions(records)
    # The thread may have been compacted, or erased, since the records were read.
    latest = reader.load_records(thread_id)
    keys, epoch = reader.record_log.keys_and_epoch(thread_id)
    problems = [
        *comparison.report_unrecorded(latest, keys, epoch),
        *comparison.report_mismatches(compactions),
    ]
    return problems, comparison.list_reasons(compactions)


def _skip_thread(reader: ThreadReader, thread_id: str) -> tuple[list[Problem], list[str | None]]:
    """Counts a damaged thread's messages as unchecked, if its rows can be read at all."""
    names: set[Hashable] = set()
    with suppress(StoreError):
        for record in reader.load_records(thread_id):
            names |= {*map(_name_message, record.sources), record.summary_id}
    return [], [_DAMAGED] * len(names)


class _Comparison:
    """Scans a thread's snapshots, and notes where they disagree with its records.

    Checkpoints never change, and an edit makes a new one. So a message that differs in the very
    snapshot that a record names was tampered with, even if another still has the right one.
    """

    def __init__(self, thread_id: str, records: ThreadRecords, keys: KeySet | None) -> None:
        self._thread_id, self._records, self._keys = thread_id, records, keys
        self._surveys: list[tuple[MessageSource, Survey]] = []
        self._built_on = {parent for record in records for parent in record.parent_ids}
        self._changed_sources: set[Source] = set()
        self._changed_summaries: set[str] = set()
        self._in_history: set[str | None] = set()
        # By summary ID: the summaries and folds in the snapshot that the record names, and those
        # in each snapshot that follows it by one step and has lost all the record's sources.
        self._derived_before: dict[str, set[Identity]] = {}
        self._derived_after: dict[str, list[set[Identity]]] = defaultdict(list)

    def scan(self, source: MessageSource) -> None:
        """Compares every snapshot of one source, and notes its summaries."""
        made_from: dict[Pointer | None, list[Compaction]] = defaultdict(list)
        for record in self._records:
            if pointer := source.locate(record):
                made_from[pointer].append(record)
        survey = Survey(source, self._thread_id)
        for snapshot in source.scan(self._thread_id):
            survey.add(snapshot)
            replacing, new = made_from[snapshot.pointer], made_from[snapshot.parent]
            self._compare(snapshot, replacing, new, is_copy=source.is_fallback)
            if not source.is_fallback:
                ids = map(attrgetter("id"), snapshot.held)
                self._in_history.update(filter(self._records.by_id.__contains__, ids))
        self._surveys.append((source, survey))

    def report_unrecorded(
        self, records: ThreadRecords, keys: KeySet | None, epoch: Epoch
    ) -> Iterator[Problem]:
        """Yields a problem for each summary or removal that was seen and is not among `records`.

        Erasure leaves the checkpoints, and the summaries from before it are meant to have none.
        """
        reported = set()
        for source, survey in self._surveys:
            for message, pointers in survey.list_appearances(epoch):
                if not (records.find_maker(message, keys) or identify(message) in reported):
                    reported.add(identify(message))
                    detail = f"{source.describe(pointers[0])} holds a summary that has no record"
                    yield self._make_problem(ProblemKind.UNRECORDED, message.id or None, detail)
            for removal in survey.list_removals():
                is_of_epoch = epoch.includes(None, removal.after.created_at)
                if is_of_epoch and (gone := list_unexplained(removal, records, keys)):
                    noun = "message" if len(gone) == 1 else "messages"
                    place = source.describe(removal.after.pointer)
                    detail = f"{len(gone):,} {noun} left the history at {place}, with no record"
                    yield self._make_problem(ProblemKind.UNRECORDED, None, detail)

    def report_mismatches(self, compactions: _Compactions) -> Iterator[Problem]:
        """Yields a problem for each altered message, and each record that never took effect."""
        for summary_id, (summary, sources) in compactions.items():
            is_superseded = self._records.by_id[summary_id].superseded
            if summary.status is MessageStatus.ALTERED or summary_id in self._changed_summaries:
                detail = "the summary does not match its digest"
                yield self._make_problem(ProblemKind.ALTERED, summary_id, detail)
            elif self._is_absent(summary_id, summary) and self._was_removed(summary_id):
                detail = "the next checkpoint holds neither the summary nor what it replaced"
                yield self._make_problem(ProblemKind.ALTERED, summary_id, detail)
            elif self._was_never_saved(summary_id, summary) and not is_superseded:
                yield self._make_problem(ProblemKind.NO_EFFECT, summary_id, _NO_EFFECT)
            for found in sources:
                source = found.source
                if found.status is MessageStatus.ALTERED or source in self._changed_sources:
                    named = f" ({source.message_id})" if source.message_id else ""
                    detail = (
                        f"the message at position {source.position}{named} "
                        "does not match its digest"
                    )
                    yield self._make_problem(ProblemKind.ALTERED, summary_id, detail)

    def list_reasons(self, compactions: _Compactions) -> list[str | None]:
        """Lists each recorded message once: as why it could not be checked, or else as None."""
        reasons: dict[Hashable, str | None] = {}
        for summary_id, (summary, sources) in compactions.items():
            is_trim = self._records.by_id[summary_id].kind is CompactionKind.TRIM
            made = [] if is_trim or self._was_never_saved(summary_id, summary) else [summary]
            for found in (*sources, *made):
                is_gone = found.status is MessageStatus.UNAVAILABLE
                is_gone &= found.source not in self._changed_sources
                reasons[_name_message(found.source)] = found.reason if is_gone else None
        return list(reasons.values())

    def _compare(
        self,
        snapshot: Snapshot,
        replacing: list[Compaction],
        new: list[Compaction],
        *,
        is_copy: bool,
    ) -> None:
        """Checks the records that were made from this snapshot, and those made from its parent."""
        if self._keys is None or not (snapshot.has_history and (replacing or new)):
            return
        derived = {identify(one) for one in snapshot.held if is_derived(one)}
        if is_copy:
            new = replacing
        else:
            self._derived_before |= {record.summary_id: derived for record in replacing}
        held = {(one.id or None, its) for one in snapshot.held for its in self._keys.digests(one)}
        ids = {message_id for message_id, _ in held if message_id}

        def holds(source: Source) -> bool:
            return (source.message_id, source.digest) in held or (None, source.digest) in held

        for record in replacing:
            for source in filterfalse(holds, record.sources):
                # A replayed checkpoint also loses messages when the ones before it are pruned. An
                # earlier side summary may be overwritten, and a caller may name any message.
                is_unsure = is_detached(record) and (source.derived or not record.backfilled)
                may_lack = snapshot.replayed or is_unsure
                if source.message_id in ids or not may_lack:
                    self._changed_sources.add(source)
        for record in new:
            if _has_other_summary(snapshot, record, held):
                self._changed_summaries.add(record.summary_id)
            is_plain_step = not (snapshot.replayed or snapshot.is_update or record.superseded)
            if is_plain_step and not is_copy and not any(map(holds, record.sources)):
                self._derived_after[record.summary_id].append(derived)

    def _is_absent(self, summary_id: str, summary: Recovered) -> bool:
        """Says whether no history holds a summary. A copy in the storage does not count."""
        record = self._records.by_id[summary_id]
        if is_detached(record) and (record.backfilled or self._derived_after[summary_id]):
            return False  # its sources did go, and it need not be kept where it can be seen
        if record.location is Location.LOG:
            return False  # a log states only what took effect
        if summary.message is None or record.location is Location.STORAGE:
            return summary.status is MessageStatus.UNAVAILABLE
        return summary.message.id == summary_id and summary_id not in self._in_history

    def _was_never_saved(self, summary_id: str, summary: Recovered) -> bool:
        """Says whether a summary is absent, and not just because it was pruned.

        It may have been if the sources' snapshot is gone too, or if a later record builds on it.
        """
        if not self._is_absent(summary_id, summary) or summary_id in self._built_on:
            return False
        return summary_id in self._derived_before or self._records.by_id[summary_id].superseded

    def _was_removed(self, summary_id: str) -> bool:
        """Says whether the record's step took its sources away and left nothing in their place."""
        before = self._derived_before.get(summary_id)
        return before is not None and any(one <= before for one in self._derived_after[summary_id])

    def _make_problem(self, kind: ProblemKind, summary_id: str | None, detail: str) -> Problem:
        return _make_problem(kind, self._thread_id, summary_id, detail)


def _has_other_summary(
    after: Snapshot, record: Compaction, held: set[tuple[str | None, str]]
) -> bool:
    """Says whether the snapshot has something else in the place of the record's summary."""
    if record.summary_id == after.pointer.checkpoint_id:
        has_place = after.side is not None and record.kind is CompactionKind.SUMMARY
        return has_place and all(digest != record.summary_digest for _, digest in held)
    digests = {digest for message_id, digest in held if message_id == record.summary_id}
    return bool(digests) and record.summary_digest not in digests


def _name_message(source: Source) -> Hashable:
    """Returns what is the same for one message in every record that describes it."""
    if source.derived:
        return source.message_id or source.digest
    return source.message_id or source.ordinal, source.digest


def _make_problem(
    kind: ProblemKind, thread_id: str, summary_id: str | None, detail: str
) -> Problem:
    return Problem(kind=kind, thread_id=thread_id, summary_id=summary_id, detail=detail)
