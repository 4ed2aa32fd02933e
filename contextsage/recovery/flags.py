"""Gives a record's findings their text and their reasons back."""

from collections.abc import Sequence

from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.claims.rules import apply_rules
from contextsage.analysis.passages import read_passages
from contextsage.analysis.types import Flag, Span
from contextsage.pipeline.check import can_check
from contextsage.records import CheckerKind, Compaction, CompactionKind, Finding, FindingKind
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.reading import passages_of
from contextsage.recovery.results import Recovered

RULE_KINDS = frozenset(FindingKind) - {FindingKind.CLAIM, FindingKind.CONSENT}

_REASONS = {
    FindingKind.IDENTIFIER: "No source has {}.",
    FindingKind.DATE: "No source has {}, in any spelling.",
    FindingKind.AMOUNT: "No source has {}, and it is no sum or difference of the other amounts.",
    FindingKind.OWNER: "The tools' results put {} with another record.",
    FindingKind.OUTCOME: "The calls ended otherwise.",
    FindingKind.CLAIM: "A checker found this at odds with the conversation.",
    FindingKind.CONSENT: "A checker found this at odds with the user's own words.",
}
_UNKNOWN_REASON = "It has a finding of a kind that this version does not know."


def recover_flags(
    reader: ThreadReader,
    record: Compaction,
    text: str,
    narrative: Span,
    lineage: Sequence[Recovered],
) -> tuple[list[Flag], bool]:
    """Gives the flags on a summary whose message has `text`, and whether the rules have run.

    A summary that was not checked when it was made is checked now, if no source is lost.
    """
    was_checked = record.finding_count is not None
    flags = [_restore(one, text) for one in record.findings]
    needs_rules = not was_checked or any(
        one.kind in (FindingKind.OWNER, FindingKind.OUTCOME) for one in flags
    )
    fresh = _apply_rules(reader, record, text, narrative, lineage) if needs_rules else None
    if was_checked:
        detailed = {(one.kind, one.start): one for one in fresh or ()}
        return [detailed.get((one.kind, one.start), one) for one in flags], True
    if fresh is not None:
        return fresh, True
    spans = sorted(fact.summary_span for fact in record.facts if fact.summary_span)
    return [_make_flag(FindingKind.IDENTIFIER, span, text) for span in spans], False


def _restore(finding: Finding, text: str) -> Flag:
    return _make_flag(finding.kind, finding.span, text, finding.checker)


def _make_flag(
    kind: FindingKind, span: Span, text: str, checker: CheckerKind = CheckerKind.RULES
) -> Flag:
    part = text[slice(*span)]
    return Flag(kind, *span, part, _REASONS.get(kind, _UNKNOWN_REASON).format(part), checker)


def _apply_rules(
    reader: ThreadReader,
    record: Compaction,
    text: str,
    narrative: Span,
    lineage: Sequence[Recovered],
) -> list[Flag] | None:
    """Gives None if a source is lost, since all that it held would seem invented."""
    is_prose = record.kind is not CompactionKind.FOLD
    if not (is_prose and can_check(record.skipped)):
        return None
    replaced = [one.message for one in reader.read_replaced(record)]
    older = [one.message for one in lineage if one.source.summary_id != record.summary_id]
    if not (all(replaced) and all(older)):
        return None
    analysis = Analyzer().analyze(read_passages(filter(None, replaced)))
    evidence = analysis.gather_evidence(passages_of(reader, list(filter(None, older))))
    return [one.move(narrative[0]) for one in apply_rules(text[slice(*narrative)], evidence)]
