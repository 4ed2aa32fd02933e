"""Turns a draft into what the store keeps, with every text replaced by a keyed hash."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import repeat
from typing import NamedTuple

from contextsage.analysis.facts.index import IndexedFact
from contextsage.analysis.types import Flag
from contextsage.formats.fingerprints import HASH_BYTES, Fingerprinter, normalize
from contextsage.formats.marks import MARK_KEY
from contextsage.formats.messages import RENDERING_VERSION, role_of
from contextsage.pipeline.drafts import Draft
from contextsage.records import Compaction, Disposition, FactKind, Finding, FindingKind, Role
from contextsage.store.append import BulkEntry, Entry, FactEntry, SourceEntry
from contextsage.telemetry import current_trace_id


class Measures(NamedTuple):
    """Describes one run of the pipeline. All its records share these."""

    created_at: datetime
    tokens_before: int
    tokens_after: int
    latency_ms: int | None


def make_entry(
    draft: Draft, facts: Sequence[FactEntry], fingerprinter: Fingerprinter, measures: Measures
) -> Entry:
    """Makes the draft's entry, with those of its facts that may be recorded."""
    mark, given, review = draft.mark, draft.prepared.given, draft.review
    location, backfilled = given.location, given.observed_at is not None
    sources, meter = _list_sources(draft, fingerprinter), draft.prepared.meter
    prompt = None if meter.prompt is None else meter.prompt.encode("utf-8", "replace")
    findings = [_make_finding(flag, draft, fingerprinter) for flag in review.flags]
    if given.epoch:  # a finding must not name a value that was left out as erased
        named = {None, *(fact.fact_id.hex() for fact in facts)}
        findings = [
            one if one.fact_id in named else one.model_copy(update={"fact_id": None})
            for one in findings
        ]
    bulk = _list_bulk(draft, fingerprinter)
    counts = Counter(fact.disposition for fact in facts) + Counter(bulk.dispositions)
    parent_ids = (one.message_id for one in sources if one.derived)
    compaction = Compaction(
        summary_id=mark.summary_id,
        thread_id=location.thread_id,
        checkpoint_ns=location.checkpoint_ns,
        checkpoint_id=location.checkpoint_id,
        location=location.location,
        kind=mark.kind,
        generation=mark.generation,
        parent_ids=tuple(dict.fromkeys([*given.known_parent_ids, *filter(None, parent_ids)])),
        created_at=measures.created_at,
        trigger_reason=mark.trigger_reason,
        validation_status=mark.validation_status,
        recovery_status=mark.recovery_status,
        input_tokens=measures.tokens_before,
        output_tokens=measures.tokens_after,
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
        findings=tuple(findings),
        checker=review.checker,
        checker_model=review.checker_model,
        checker_status=review.checker_status,
        revised=review.revised,
        labels=given.labels,
        producer=given.producer,
        model=meter.model,
        prompt_id=None
        if prompt is None
        else fingerprinter.sign("prompt", prompt)[:HASH_BYTES].hex(),
        model_input_tokens=meter.input_tokens,
        model_output_tokens=meter.output_tokens,
        latency_ms=measures.latency_ms,
        rendering_version=RENDERING_VERSION,
    )
    return Entry(compaction, mark.step_id, sources, facts, given.epoch or 0, bulk)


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


def _list_bulk(draft: Draft, fingerprinter: Fingerprinter) -> BulkEntry:
    bulk, positions, fates = (
        draft.prepared.analysis.bulk,
        draft.prepared.positions,
        draft.dispositions,
    )
    if draft.prepared.given.epoch:
        return BulkEntry()
    numbers, passages, starts, ends = bulk.list_mentions()
    return BulkEntry(
        list(map(fingerprinter.fact, bulk.keys)),
        list(map(fates.by_key.get, bulk.keys, repeat(fates.others))),
        numbers,
        list(map(positions.__getitem__, passages)),
        starts,
        ends,
    )


def _list_indexed(draft: Draft) -> list[IndexedFact]:
    """Lists the facts that are recorded one by one. After an erasure, each has to be looked at."""
    analysis, bulk = draft.prepared.analysis, draft.prepared.analysis.bulk
    keys = bulk.keys if draft.prepared.given.epoch else ()
    return [*analysis.facts, *(IndexedFact.from_bulk(key, bulk.read(key)) for key in keys)]


def list_facts(draft: Draft, fingerprinter: Fingerprinter) -> list[FactEntry]:
    """Lists the facts of the draft's sources, and then its inventions."""
    positions, given = draft.prepared.positions, draft.prepared.given
    moved = positions[-1] != len(positions) - 1
    quoting = {
        at: one for at, one in enumerate(draft.prepared.analysis.state.passages) if one.quoted
    }
    # Keyed by ID, because two texts that differ only in lone surrogates hash alike.
    facts: dict[bytes, FactEntry] = {}
    for fact in _list_indexed(draft):
        fact_id, mentions = fingerprinter.fact(fact.key), fact.mentions
        quoted_in = quoting and {
            positions[index]
            for index, start, _ in mentions
            if index in quoting and quoting[index].role_at(start) is Role.TOOL
        }
        if moved:
            mentions = [(positions[index], start, end) for index, start, end in mentions]
        if given.resumed_at:
            mentions = [one for one in mentions if given.ordinals[one[0]] >= given.resumed_at]
        facts[fact_id] = FactEntry(
            fact_id,
            fact.kind,
            draft.dispositions.of(fact.key),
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
        if normalize(flag.text) not in draft.prepared.analysis.bulk.keys:
            facts.setdefault(fact_id, unsourced)
    return list(facts.values())
