"""The last stage: writes a compaction to the store, with every text replaced by a keyed hash."""

import logging
import os
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.analysis.types import Flag, Span
from contextsage.errors import ConfigurationError, NotFoundError, StoreError
from contextsage.formats.fingerprints import Fingerprinter, normalize
from contextsage.formats.marks import MARK_KEY, Mark
from contextsage.formats.messages import RENDERING_VERSION, role_of
from contextsage.pipeline.prepare import CompactionInput, PreparedInput
from contextsage.records import (
    CheckerKind,
    CheckerStatus,
    Compaction,
    Disposition,
    FactKind,
    Finding,
    FindingKind,
    Limit,
    Role,
)
from contextsage.store import ProvenanceStore
from contextsage.store.append import Entry, FactEntry, SourceEntry
from contextsage.store.internal import RecordLog
from contextsage.telemetry import current_trace_id

StoreLike = ProvenanceStore | str | os.PathLike[str]
OnStoreError = Literal["warn", "raise"]

logger = logging.getLogger("contextsage")


class Review(NamedTuple):
    """What the checks made of a model's text. By default, none was run."""

    flags: Sequence[Flag] = ()
    was_checked: bool = False
    is_noted: bool = False
    """It says whether the agent is to be told of the flags."""
    revised: bool = False
    skipped: frozenset[Limit] = frozenset()
    checker: CheckerKind | None = None
    checker_model: str | None = None
    checker_status: CheckerStatus | None = None

    @property
    def inventions(self) -> list[Flag]:
        """These are the flags on values that have no source."""
        return [flag for flag in self.flags if flag.is_invention]

    def move_to(self, span: Span) -> "Review":
        """Moves the flags to the text's place in its message, dropping any that was cut off."""
        moved = (flag.move(span[0]) for flag in self.flags)
        return self._replace(flags=[flag for flag in moved if flag.end <= span[1]])


class Draft(NamedTuple):
    """A new message with all that is known about it. Unlike its record, it holds content."""

    prepared: PreparedInput
    message: BaseMessage
    mark: Mark
    dispositions: Sequence[Disposition]
    """There is one for each fact of the analysis."""
    review: Review = Review()
    """The spans of its flags point into `message`."""
    shown: Collection[int] = ()
    """These are the indexes, among the sources, of those that the model was given."""


class Recorder:
    """Is the pipeline's only use of the store. Every method blocks."""

    def __init__(self, store: StoreLike | None, on_error: OnStoreError = "warn") -> None:
        if on_error not in ("warn", "raise"):
            raise ConfigurationError(f'on_store_error must be "warn" or "raise", not {on_error!r}')
        self.store = store if isinstance(store, ProvenanceStore) else ProvenanceStore(store)
        self._log = RecordLog(self.store)
        self._on_error = on_error

    def record(
        self, given: CompactionInput, drafts: Sequence[Draft], before: int, after: int
    ) -> bool:
        """Stores all of the drafts or none, with the history's tokens, and says which."""
        created_at = given.observed_at or datetime.now(UTC)
        try:
            key = self._log.fingerprinter(create=True)
            self._log.append([_make_entry(one, key, created_at, before, after) for one in drafts])
        except StoreError as error:
            if self._on_error == "raise":
                raise
            logger.warning(
                "Compaction %s of thread %r was not recorded; backfill can add it later: %s",
                drafts[0].mark.summary_id,
                given.thread_id,
                error,
            )
            return False
        return True

    def drop_sourced(self, flags: Sequence[Flag], given: CompactionInput) -> Sequence[Flag]:
        """Leaves out the inventions that a source of an earlier generation held after all."""
        find_sourced = given.find_sourced or partial(self._log.sourced, given.thread_id)
        try:
            key = self._log.fingerprinter()
            fact_ids = {one: key.fact(normalize(one.text)) for one in flags if one.is_invention}
            known = find_sourced(list(fact_ids.values()))
        except StoreError:
            return flags  # `record` meets the same fault and reports it
        return [flag for flag in flags if fact_ids.get(flag) not in known]

    def find_generation(self, summary_id: str, thread_id: str) -> int | None:
        """Gives the generation that backfill gave another system's summary, if it has."""
        try:
            return self.store.compaction(summary_id, thread_id).generation
        except (NotFoundError, StoreError):
            return None


def _make_entry(
    draft: Draft, fingerprinter: Fingerprinter, created_at: datetime, before: int, after: int
) -> Entry:
    mark, given, review = draft.mark, draft.prepared.given, draft.review
    location, backfilled = given.location, given.observed_at is not None
    sources, facts = _list_sources(draft, fingerprinter), _list_facts(draft, fingerprinter)
    counts = Counter(fact.disposition for fact in facts)
    compaction = Compaction(
        summary_id=mark.summary_id,
        thread_id=location.thread_id,
        checkpoint_ns=location.checkpoint_ns,
        checkpoint_id=location.checkpoint_id,
        location=location.location,
        kind=mark.kind,
        generation=mark.generation,
        parent_ids=tuple(one.message_id for one in sources if one.derived and one.message_id),
        created_at=created_at,
        trigger_reason=mark.trigger_reason,
        validation_status=mark.validation_status,
        recovery_status=mark.recovery_status,
        input_tokens=before,
        output_tokens=after,
        source_count=len(sources),
        must_keep_facts=sum(fact.must_keep for fact in facts),
        summarized_facts=counts[Disposition.SUMMARIZED],
        restated_facts=counts[Disposition.RESTATED],
        dropped_facts=counts[Disposition.DROPPED],
        unsourced_facts=counts[Disposition.UNSOURCED],
        skipped=mark.skipped,
        summary_digest=fingerprinter.digest(draft.message).hex(),
        key_id=fingerprinter.key_id,
        trace_id=None if backfilled else current_trace_id(),
        backfilled=backfilled,
        finding_count=len(review.flags) if review.was_checked else None,
        findings=tuple(_make_finding(flag, draft, fingerprinter) for flag in review.flags),
        checker=review.checker,
        checker_model=review.checker_model,
        checker_status=review.checker_status,
        revised=review.revised,
        rendering_version=RENDERING_VERSION,
    )
    return Entry(compaction, mark.step_id, sources, facts)


def _make_finding(flag: Flag, draft: Draft, fingerprinter: Fingerprinter) -> Finding:
    is_value = flag.is_invention or flag.kind is FindingKind.OWNER
    return Finding(
        thread_id=draft.prepared.given.thread_id,
        summary_id=draft.mark.summary_id,
        kind=flag.kind,
        span=(flag.start, flag.end),
        fact_id=fingerprinter.fact(normalize(flag.text)).hex() if is_value else None,
        checker=flag.checker,
    )


def _list_sources(draft: Draft, fingerprinter: Fingerprinter) -> list[SourceEntry]:
    given, shown = draft.prepared.given, draft.shown
    history, ordinals = given.history, given.ordinals
    return [
        SourceEntry(
            position,
            ordinals[position],
            (message := history[position]).id or None,
            role := role_of(message),
            fingerprinter.digest(message),
            index in shown,
            role == "summary" or MARK_KEY in message.additional_kwargs,
        )
        for index, position in enumerate(draft.prepared.positions)
    ]


def _list_facts(draft: Draft, fingerprinter: Fingerprinter) -> list[FactEntry]:
    positions = draft.prepared.positions
    moved = positions[-1] != len(positions) - 1
    quoting = {
        at: one for at, one in enumerate(draft.prepared.analysis.state.passages) if one.quoted
    }
    # Keyed by ID, because two texts that differ only in lone surrogates hash alike.
    facts: dict[bytes, FactEntry] = {}
    for fact, disposition in zip(draft.prepared.analysis.facts, draft.dispositions, strict=True):
        fact_id, mentions = fingerprinter.fact(fact.key), fact.mentions
        quoted_in = quoting and {
            positions[index]
            for index, start, _ in mentions
            if index in quoting and quoting[index].role_at(start) is Role.TOOL
        }
        if moved:
            mentions = [(positions[index], start, end) for index, start, end in mentions]
        facts[fact_id] = FactEntry(
            fact_id,
            fact.kind,
            disposition,
            fact.must_keep,
            fact.superseded,
            mentions,
            None,
            quoted_in,
        )
    for flag in draft.review.inventions:
        fact_id, span = fingerprinter.fact(normalize(flag.text)), (flag.start, flag.end)
        unsourced = FactEntry(
            fact_id, FactKind.VALUE, Disposition.UNSOURCED, False, False, (), span
        )
        facts.setdefault(fact_id, unsourced)
    return list(facts.values())
