"""Lists what needs an auditor's attention in a thread, and what nobody examined."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from contextsage.analysis.statements.detect import is_lasting
from contextsage.analysis.text.sentences import find_sentences
from contextsage.formats.fingerprints import normalize
from contextsage.records import (
    CheckerKind,
    CheckerStatus,
    CompactionKind,
    Disposition,
    Fact,
    FactKind,
    Finding,
    FindingKind,
    Limit,
    ValidationStatus,
)
from contextsage.recovery.actions.results import Use
from contextsage.report.conversation import Conversation
from contextsage.report.quoting import Quote, highlight, quote_around
from contextsage.report.timeline import Step
from contextsage.report.values import Values
from contextsage.report.wording import LIMITS, count
from contextsage.search.rewording import find_reworded
from contextsage.store import ProvenanceStore
from contextsage.store.overview import StoreOverview
from contextsage.store.queries.paging import Filters

_LONGEST_SENTENCE = 400
_UNFOLLOWED = "Only its text could show whether it kept the instructions of the summary before"


class Acted(NamedTuple):
    """Holds the calls of one thread that passed one made-up value."""

    thread_id: str
    fact_id: str | None
    uses: Sequence[Use]

    @property
    def quote(self) -> Quote:
        """Quotes the sentence of the summary that made the value up."""
        sentence, value = self.uses[0].sentence or "", self.uses[0].value
        start = sentence.find(value)
        return highlight(sentence, [(start, start + len(value))] if start >= 0 else [])


class Flagged(NamedTuple):
    """Holds a finding with its words, which are empty if the summary cannot be shown."""

    finding: Finding
    summary_name: str
    words: str
    quote: Quote


class Lost(NamedTuple):
    """Holds a must-keep fact that was dropped. Its words are empty if they cannot be shown."""

    fact_id: str
    kind: FactKind
    words: str
    is_reworded: bool = False
    """Says whether a passage of the summary has most of an instruction's words."""


class Loss(NamedTuple):
    """Holds the must-keep facts that one compaction dropped, the instructions first."""

    thread_id: str
    summary_id: str
    summary_name: str
    kind: CompactionKind
    lost: Sequence[Lost]

    @property
    def extent(self) -> str:
        """Reads like "2 instructions and 1 key value"."""
        values = sum(one.kind is FactKind.VALUE for one in self.lost)
        figures = ((len(self.lost) - values, "instruction"), (values, "key value"))
        return " and ".join(count(*one) for one in figures if one[0]) or "something important"


class Concerns(NamedTuple):
    """Holds the first findings and losses of a thread, and counts them all."""

    flagged: Sequence[Flagged]
    finding_count: int
    losses: Sequence[Loss]
    loss_count: int

    def add(self, later: Sequence[Loss], most: int | None = None) -> "Concerns":
        """Puts the losses that no record notes in front of the others."""
        losses = [*later, *self.losses][:most]
        return self._replace(losses=losses, loss_count=self.loss_count + len(later))


class Omission(NamedTuple):
    """Says what was not examined, and in which compactions."""

    reason: str
    steps: Sequence[Step]


def group_uses(store: ProvenanceStore, uses: Sequence[Use]) -> list[Acted]:
    """Groups the uses of one thread by their value."""
    groups: dict[str, list[Use]] = defaultdict(list)
    for use in uses:
        groups[normalize(use.value)].append(use)
    acted = []
    for its in groups.values():
        traces = store.trace(its[0].value, its[0].thread_id, limit=1)
        acted.append(Acted(its[0].thread_id, traces[0].fact_id if traces else None, its))
    return acted


def list_concerns(
    conversation: Conversation, most: int | None = None, *, only_instructions: bool = False
) -> Concerns:
    """Lists at most so many of the findings, and of the losses with instructions first."""
    findings = list_findings(conversation)
    losing = [
        step
        for step in conversation.steps.values()
        if step.record.validation_status is ValidationStatus.FAILED_UNRECOVERED
    ]
    if losing[1:] or only_instructions:
        wanted = Filters(lost_statement=True)
        first = StoreOverview(conversation.store).summary_ids(conversation.thread_id, wanted)
        losing.sort(key=lambda step: step.record.summary_id not in first)
        if only_instructions:
            losing = [step for step in losing if step.record.summary_id in first]
    conversation.read_summaries({step for step, _ in findings[:most]})
    return Concerns(
        [_describe_finding(conversation, *one) for one in findings[:most]],
        len(findings),
        [_describe_loss(conversation, step) for step in losing[:most]],
        len(losing),
    )


def may_lose_unrecorded(step: Step) -> bool:
    """Another producer's summary does not tell the next record which instructions it carries."""
    return step.replaces_history and bool(step.parents) and not step.adds_back


def list_later_losses(values: Values) -> list[Loss]:
    """Lists the lasting instructions that one summary kept and a later one dropped unrecorded."""
    losses = []
    for step, dropped in values.dropped_unrecorded.items():
        said = (one for one in dropped if one.kind is FactKind.INSTRUCTION and one.is_key)
        lost = [Lost(one.fact_id, one.kind, one.text) for one in said if is_lasting(one.text)]
        if lost and may_lose_unrecorded(step):
            losses.append(_make_loss(values.conversation, step, lost))
    return losses


def list_findings(conversation: Conversation) -> list[tuple[Step, Finding]]:
    """Lists the findings. Release 0.1 recorded none, so its unsourced facts stand in for them."""
    steps = conversation.steps
    found = [
        (steps[one.summary_id], one) for one in conversation.findings if one.summary_id in steps
    ]
    for step in steps.values():
        if step.record.finding_count is None and step.record.unsourced_facts:
            found += (
                (step, _as_finding(step, fact, fact.summary_span))
                for fact in conversation.read_notable_facts(step)
                if fact.summary_span
            )
    return found


def describe_findings(conversation: Conversation, step: Step) -> list[Flagged]:
    """Lists the findings of one summary."""
    findings = list_findings(conversation)
    return [_describe_finding(conversation, *one) for one in findings if one[0] is step]


def list_omissions(conversation: Conversation) -> list[Omission]:
    """Lists what the checks at the time of each compaction left out."""
    by_reason: dict[str, list[Step]] = defaultdict(list)
    for step in conversation.steps.values():
        for reason in explain_omissions(step):
            by_reason[reason].append(step)
        if may_lose_unrecorded(step) and not conversation.has_content:
            by_reason[_UNFOLLOWED].append(step)
    return [Omission(*one) for one in by_reason.items()]


def explain_omissions(step: Step) -> Iterator[str]:
    """Yields each thing that was not examined when the step was recorded."""
    record = step.record
    for limit in record.skipped:
        yield LIMITS.get(limit, f"Some work was skipped, for the unknown reason {limit}")
    if not record.validation_status.is_recognized:
        yield f"It has a status that this version does not know, {record.validation_status}"
    if record.missing_parent_ids:
        yield "An earlier summary has no record, which an engineer can add by running backfill"
    if record.kind is CompactionKind.FOLD or not step.has_text:
        return
    if record.validation_status in (ValidationStatus.SKIPPED, ValidationStatus.DISABLED):
        yield "Nothing checked whether instructions and key values were kept"
    if record.finding_count is None:
        if Limit.MISSING_SOURCES not in record.skipped:
            yield "It was not fully examined for made-up or wrong statements"
    elif record.checker_status is not CheckerStatus.COMPLETE:
        yield "IDs, dates, amounts and outcomes were examined, but not all of the other statements"


def _describe_finding(conversation: Conversation, step: Step, finding: Finding) -> Flagged:
    summary, (start, end) = conversation.read_summary(step), finding.span
    text = summary.text
    if not text:
        return Flagged(finding, step.name, "", [])
    holding = [
        one for one in find_sentences(text, *summary.narrative) if one[0] < end and start < one[1]
    ]
    first, last = (holding[0][0], holding[-1][1]) if holding else (0, len(text))
    inside = [(start - first, end - first)]
    cut = highlight if last - first <= _LONGEST_SENTENCE else quote_around
    return Flagged(finding, step.name, text[start:end], cut(text[first:last], inside))


def _describe_loss(conversation: Conversation, step: Step) -> Loss:
    lost = [
        Lost(fact.fact_id, fact.kind, conversation.spell(fact))
        for fact in conversation.read_notable_facts(step)
        if fact.must_keep and fact.disposition is Disposition.DROPPED
    ]
    return _make_loss(conversation, step, lost)


def _make_loss(conversation: Conversation, step: Step, lost: list[Lost]) -> Loss:
    said = [one for one in lost if one.words and one.kind is not FactKind.VALUE]
    if said and (summary := conversation.read_summary(step).text):
        echoed = set(compress(said, find_reworded([one.words for one in said], [summary])))
        lost = [one._replace(is_reworded=one in echoed) for one in lost]
    lost.sort(key=lambda one: (one.kind is FactKind.VALUE, one.is_reworded))
    record = step.record
    return Loss(record.thread_id, record.summary_id, step.name, record.kind, lost)


def _as_finding(step: Step, fact: Fact, span: tuple[int, int]) -> Finding:
    return Finding(
        thread_id=step.record.thread_id,
        summary_id=step.record.summary_id,
        kind=FindingKind.IDENTIFIER,
        span=span,
        fact_id=fact.fact_id,
        checker=CheckerKind.RULES,
    )
