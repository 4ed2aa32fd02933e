"""Knows from a thread's records what each summary invented, and what cannot be checked."""

from collections.abc import Iterator
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.text.sentences import find_sentences
from contextsage.formats.annotations import ORDINAL_KEY
from contextsage.formats.fingerprints import normalize
from contextsage.formats.marks import mark_of
from contextsage.formats.messages import content_text, role_of
from contextsage.pipeline.check import can_check
from contextsage.pipeline.compose import narrative_span
from contextsage.records import Compaction, CompactionKind, Location, Role, Source, ValidationStatus
from contextsage.recovery.actions.results import Gap
from contextsage.recovery.actions.timeline import Timeline
from contextsage.recovery.reader import ThreadReader

_REMOVING = (CompactionKind.SUMMARY, CompactionKind.TRIM)

_UNRECORDED = "A summary has no record, so nobody has looked for its inventions. Run backfill."
_NOT_IMPORTED = (
    "A summary has no record in this thread: it is newer than the last import, or a copy of "
    "another session's."
)
_UNVALIDATED = "The summary was made with validation off, so nobody looked for its inventions."
_UNCHECKED = (
    "The summary cannot be read, or some of its sources were not kept, so nobody could look for "
    "its inventions."
)
_LOST_SUMMARY = (
    "The summary has unsourced values and could not be recovered, so calls that passed them "
    "may be missing."
)
_LOST_MESSAGES = (
    "{lost:,} of the {total:,} messages that the summary replaced could not be recovered, so "
    "their calls are missing: {why}."
)
_WHY_LOST = (
    "checkpoints were pruned, changed or never written, or the checkpointer is a shallow one"
)
_WHY_NOT_LOGGED = "its log is not among those given, or was changed"
_TRUNCATED = "The start of the history was lost with checkpoints that were pruned."


class Inventor(NamedTuple):
    """Names the summary that invented a value, and quotes it."""

    summary_id: str
    sentence: str | None


class SummaryRecords:
    """Sets a thread's records beside the messages of its timeline."""

    def __init__(self, reader: ThreadReader, thread_id: str, timeline: Timeline) -> None:
        self._thread_id, self._timeline = thread_id, timeline
        self.records = reader.load_records(thread_id)
        self._keys = keys = reader.load_keys(self.records)
        self._ids_by_digest: dict[str, set[str | None]] = {}
        for message in timeline.messages:
            for digest in keys.digests(message) if keys else ():
                self._ids_by_digest.setdefault(digest, set()).add(message.id or None)
        self._marked: dict[int, BaseMessage] = {}
        # A hand-built summary first stands in a step that removed messages, or in the oldest.
        for history in timeline.rewritten:
            for at, summary in self.records.mark_summaries(history, keys).items():
                self._marked[id(history[at])] = summary
                digest = self.records.by_id[summary.id or ""].summary_digest
                self._ids_by_digest.setdefault(digest, set()).add(summary.id)
        self._facts = {
            record.summary_id: [
                fact
                for fact in reader.store.compaction(record.summary_id, thread_id).facts
                if fact.summary_span
            ]
            for record in self.records
            if record.unsourced_facts and record.kind is CompactionKind.SUMMARY
        }
        self._lost_inventors = {
            fact.fact_id: record
            for record in reversed(list(filter(self._is_lost_inventor, self.records)))
            for fact in self._facts[record.summary_id]
        }

    def mark(self, message: BaseMessage) -> BaseMessage:
        """Returns the message, marked as a summary if only its record shows that it is one."""
        return self._marked.get(id(message), message)

    def list_inventions(self, summary: BaseMessage) -> list[str]:
        """Lists what a summary invented or carries on, by its record and by its own mark."""
        record, mark = self._find_record(summary), mark_of(summary)
        facts = self._facts.get(record.summary_id, ()) if record else ()
        text = content_text(summary)
        recorded = [text[slice(*fact.summary_span)] for fact in facts if fact.summary_span]
        return list(dict.fromkeys([*recorded, *(mark.unsourced if mark else ())]))

    def find_inventor(self, value: str, summary: BaseMessage) -> Inventor:
        """Gives the inventor of a value, for the first summary of a branch that has it."""
        record = self._find_record(summary)
        for fact_id in self._keys.facts(normalize(value)) if self._keys else ():
            lost = self._lost_inventors.get(fact_id.hex())
            if lost and record and lost.generation < record.generation:
                return Inventor(lost.summary_id, None)
        text, wanted = content_text(summary), Inventions([value])
        sentences = (text[slice(*span)] for span in find_sentences(text, *narrative_span(summary)))
        holding = (one for one in sentences if value in one and wanted.find_passed({"": one}))
        return Inventor(record.summary_id if record else summary.id or "", next(holding, None))

    def list_gaps(self, *, since_first_invention: bool) -> list[Gap]:
        """Lists what is missing. Messages from before the first invention cannot have used one."""
        reasons = [*self._explain_summaries(), *self._explain_losses(since_first_invention)]
        if since_first_invention:
            unchecked = (one for one in self.records if one.kind is CompactionKind.SUMMARY)
            reasons += (
                (one.summary_id, _UNCHECKED) for one in unchecked if not can_check(one.skipped)
            )
        return [
            Gap(thread_id=self._thread_id, summary_id=summary_id, reason=reason)
            for summary_id, reason in reasons
        ]

    def _explain_summaries(self) -> Iterator[tuple[str | None, str]]:
        for message in map(self.mark, self._timeline.messages):
            if role_of(message) is Role.SUMMARY:
                if not (known := self._find_record(message) or mark_of(message)):
                    is_logged = ORDINAL_KEY in message.additional_kwargs
                    yield message.id or None, _NOT_IMPORTED if is_logged else _UNRECORDED
                elif known.validation_status is ValidationStatus.DISABLED:
                    yield known.summary_id, _UNVALIDATED
        for record in filter(self._is_lost_inventor, self.records):
            yield record.summary_id, _LOST_SUMMARY

    def _explain_losses(self, since_first_invention: bool) -> Iterator[tuple[str | None, str]]:
        suspect = self._find_suspects()
        for record in self.records:
            if record.kind not in _REMOVING or record.superseded:
                continue
            is_suspect = (
                suspect if record.kind is CompactionKind.TRIM else suspect & {*record.parent_ids}
            )
            if since_first_invention and not is_suspect:
                continue
            originals = [one for one in record.sources if one.role is not Role.SUMMARY]
            if lost := sum(map(self._is_lost, originals)):
                why = _WHY_NOT_LOGGED if record.location is Location.LOG else _WHY_LOST
                reason = _LOST_MESSAGES.format(lost=lost, total=len(originals), why=why)
                yield record.summary_id, reason
        if self._timeline.is_truncated:
            yield None, _TRUNCATED

    def _find_suspects(self) -> set[str]:
        """Gives the summaries that have an invention, may have one, or build on such a one."""
        suspects = set(self._facts)
        for record in sorted(self.records, key=lambda record: record.generation):
            unknown = [one for one in record.parent_ids if one not in self.records.by_id]
            suspects.update(unknown)
            is_unchecked = record.validation_status is ValidationStatus.DISABLED
            if is_unchecked or not suspects.isdisjoint(record.parent_ids):
                suspects.add(record.summary_id)
        return suspects

    def _is_lost(self, source: Source) -> bool:
        ids = self._ids_by_digest.get(source.digest, set())
        return ids.isdisjoint([source.message_id, None]) if source.message_id else not ids

    def _is_lost_inventor(self, record: Compaction) -> bool:
        is_lost = not record.superseded and record.summary_digest not in self._ids_by_digest
        return is_lost and record.summary_id in self._facts

    def _find_record(self, summary: BaseMessage) -> Compaction | None:
        """A record's spans mean nothing in a summary that was edited since."""
        for digest in self._keys.digests(summary) if self._keys else ():
            for record in (self.records.record_of(one, digest) for one in (summary.id, None)):
                if record and record.summary_digest == digest:
                    return record
        return None
