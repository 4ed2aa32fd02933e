"""A compaction with its content, and the content-free entry that the store gets for it."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from langchain_core.messages import BaseMessage

from contextsage.analysis.analyzer import Analysis
from contextsage.analysis.passages import Invention
from contextsage.fingerprints import Fingerprinter
from contextsage.marks import MARK_KEY, Mark
from contextsage.messages import role_of
from contextsage.records import Compaction, Disposition, FactKind
from contextsage.store.entries import Entry, FactEntry, SourceEntry
from contextsage.summary.sites import Site


@dataclass(frozen=True)
class Draft:
    """`message`, made to replace the messages of `history` at `positions`."""

    history: Sequence[BaseMessage]
    ordinals: Sequence[int]
    positions: Sequence[int]
    message: BaseMessage
    mark: Mark
    analysis: Analysis
    """Of the replaced messages, in the order of `positions`."""
    dispositions: Sequence[Disposition]
    inventions: Sequence[Invention] = ()
    """Their spans point into `message`."""
    shown: Collection[int] = ()
    """Indexes into `positions`."""


@dataclass(frozen=True)
class Stamp:
    """What the records of one run have in common."""

    site: Site
    created_at: datetime
    input_tokens: int
    output_tokens: int
    trace_id: str | None = None
    backfilled: bool = False


def entry_of(draft: Draft, stamp: Stamp, fingerprinter: Fingerprinter) -> Entry:
    """The draft with every text replaced by its keyed hash."""
    mark, site = draft.mark, stamp.site
    sources, facts = _sources(draft, fingerprinter), _facts(draft, fingerprinter)
    counts = Counter(fact.disposition for fact in facts)
    compaction = Compaction(
        summary_id=mark.summary_id,
        thread_id=site.thread_id,
        checkpoint_ns=site.checkpoint_ns,
        checkpoint_id=site.checkpoint_id,
        location=site.location,
        kind=mark.kind,
        generation=mark.generation,
        parent_ids=tuple(one.message_id for one in sources if one.derived and one.message_id),
        created_at=stamp.created_at,
        trigger_reason=mark.trigger_reason,
        validation_status=mark.validation_status,
        recovery_status=mark.recovery_status,
        input_tokens=stamp.input_tokens,
        output_tokens=stamp.output_tokens,
        source_count=len(draft.positions),
        must_keep_facts=sum(fact.must_keep for fact in facts),
        summarized_facts=counts[Disposition.SUMMARIZED],
        restated_facts=counts[Disposition.RESTATED],
        dropped_facts=counts[Disposition.DROPPED],
        unsourced_facts=counts[Disposition.UNSOURCED],
        skipped=mark.skipped,
        summary_digest=fingerprinter.digest(draft.message).hex(),
        key_id=fingerprinter.key_id,
        trace_id=stamp.trace_id,
        backfilled=stamp.backfilled,
    )
    return Entry(compaction, mark.step_id, sources, facts)


def _sources(draft: Draft, fingerprinter: Fingerprinter) -> list[SourceEntry]:
    history, ordinals, shown = draft.history, draft.ordinals, draft.shown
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
        for index, position in enumerate(draft.positions)
    ]


def _facts(draft: Draft, fingerprinter: Fingerprinter) -> list[FactEntry]:
    positions = draft.positions
    moved = positions[-1] != len(positions) - 1
    # Keyed by ID, because two texts that differ only in lone surrogates hash alike.
    facts: dict[bytes, FactEntry] = {}
    for finding, disposition in zip(draft.analysis.findings, draft.dispositions, strict=True):
        fact_id, mentions = fingerprinter.fact(finding.key), finding.mentions
        if moved:
            mentions = [(positions[index], start, end) for index, start, end in mentions]
        facts[fact_id] = FactEntry(
            fact_id, finding.kind, disposition, finding.must_keep, finding.superseded, mentions
        )
    for key, _, start, end in draft.inventions:
        fact_id = fingerprinter.fact(key)
        unsourced = FactEntry(
            fact_id, FactKind.VALUE, Disposition.UNSOURCED, False, False, (), (start, end)
        )
        facts.setdefault(fact_id, unsourced)
    return list(facts.values())
