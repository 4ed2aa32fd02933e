"""Checks what a summary says against its sources, and whether it kept what it must."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

from contextsage._util.steps import Steps, offload
from contextsage.analysis.analyzer import Analysis
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.rules import apply_rules, reached_limit
from contextsage.analysis.passages import read_passages
from contextsage.analysis.types import Dispositions, Flag
from contextsage.errors import ConfigurationError, ModelError
from contextsage.pipeline.checkers import CheckerLike, ProseChecker
from contextsage.pipeline.drafts import Review
from contextsage.pipeline.head_start import HeadStart
from contextsage.pipeline.prepare import PreparedInput
from contextsage.pipeline.prompts import write_revision_request
from contextsage.pipeline.record import Recording
from contextsage.pipeline.summarize import Narrative
from contextsage.records import (
    CheckerStatus,
    Disposition,
    FactKind,
    Limit,
    RecoveryStatus,
    ValidationStatus,
)

OnFinding = Literal["note", "record", "revise"]

logger = logging.getLogger("contextsage")

# "Sorry, I have corrected it" has no findings either, so a revision must keep this much wording.
_LEAST_KEPT = 0.4
_GRAM = 4


@dataclass(frozen=True)
class Reviewer:
    """Runs the checks on a model's text, and decides what is done about their findings."""

    checker: ProseChecker | None = None
    on_finding: OnFinding = "record"

    @classmethod
    def from_options(cls, checker: CheckerLike | None, on_finding: OnFinding) -> Self:
        """Checks the caller's arguments of these names."""
        if on_finding not in get_args(OnFinding):
            raise ConfigurationError(
                f'on_finding must be "note", "record" or "revise", not {on_finding!r}'
            )
        return cls(None if checker is None else ProseChecker.from_option(checker), on_finding)

    def review(
        self,
        prepared: PreparedInput,
        narrative: Narrative,
        recording: Recording | None,
        head_start: HeadStart | None = None,
    ) -> Steps[tuple[Narrative, Review]]:
        """Gives the text to use, which may be the model's second, and what was found in it."""
        if not narrative.needs_check:
            return narrative, Review()
        evidence = yield from offload(_gather_evidence, prepared)
        reports = head_start.reports if head_start else {}

        def check(text: str) -> Steps[Review]:
            review = yield from offload(_apply_rules, text, evidence)
            if recording and (prepared.given.generation > 1 or prepared.given.find_sourced):
                review = review._replace(flags=(yield from recording.drop_sourced(review.flags)))
            review = review._replace(is_noted=self.on_finding != "record")
            if not (self.checker and text):
                return review
            if (report := reports.get(text)) is None:
                report = reports[text] = yield from self.checker.check(text, evidence.replaced)
            # A sentence that a rule has flagged is not worth a second finding.
            more = (
                one
                for one in report.flags
                if not any(one.start < flag.end and flag.start < one.end for flag in review.flags)
            )
            return review._replace(
                flags=sorted([*review.flags, *more], key=lambda flag: flag.start),
                checker=self.checker.kind,
                checker_model=self.checker.model_name,
                checker_status=report.status,
            )

        first = yield from check(narrative.text)
        if not (first.flags and self.on_finding == "revise" and narrative.revise):
            return narrative, first
        try:
            text = yield from narrative.revise(write_revision_request(first.flags))
        except ModelError as error:
            logger.warning(
                "A summary of thread %r was not revised: %s", prepared.given.thread_id, error
            )
            return narrative, first
        second = yield from check(text)
        if _is_better(text, second, narrative.text, first):
            return narrative._replace(text=text), second._replace(revised=True)
        return narrative, first


def can_check(skipped: Iterable[Limit]) -> bool:
    """Tells whether a summary can be checked. What a missing source held would seem invented."""
    return {Limit.MISSING_SOURCES, Limit.SUMMARY_UNREADABLE}.isdisjoint(skipped)


def _gather_evidence(prepared: PreparedInput) -> Evidence:
    replaced = set(prepared.positions)
    kept = (one for at, one in enumerate(prepared.given.history) if at not in replaced)
    return prepared.analysis.gather_evidence(read_passages(kept))


def _apply_rules(text: str, evidence: Evidence) -> Review:
    flags: Sequence[Flag] = apply_rules(text, evidence)
    skipped = frozenset([Limit.FINDINGS] if reached_limit(text, flags) else ())
    return Review(flags, was_checked=True, skipped=skipped)


def _is_better(text: str, review: Review, earlier_text: str, earlier: Review) -> bool:
    # A checker that failed the second time has found nothing only because it did not look.
    if review.checker_status not in (earlier.checker_status, CheckerStatus.COMPLETE):
        return False
    sound = _list_grams(earlier_text).difference(*(_list_grams(one.text) for one in earlier.flags))
    is_whole = len(sound & _list_grams(text)) >= len(sound) * _LEAST_KEPT
    return is_whole and len(review.flags) < len(earlier.flags)


def _list_grams(text: str) -> set[str]:
    """Gives runs of characters, which compare wording also in scripts without spaces."""
    text = text.casefold()
    return {text[at : at + _GRAM] for at in range(len(text) - _GRAM + 1)}


def validate(
    analysis: Analysis, dispositions: Dispositions
) -> tuple[ValidationStatus, RecoveryStatus]:
    """Gives the statuses that follow from what became of the must-keep facts."""
    # The user's words are always quoted, so a model that leaves them out has not failed.
    required = [(fact, dispositions.of(fact.key)) for fact in analysis.facts if fact.must_keep]
    fates = {
        fate
        for fact, fate in required
        if fact.kind is FactKind.VALUE or fate is Disposition.DROPPED
    }
    restated = Disposition.RESTATED in fates
    recovery = RecoveryStatus.RESTATED_FACTS if restated else RecoveryStatus.NONE_APPLICABLE
    if Disposition.DROPPED in fates:
        return ValidationStatus.FAILED_UNRECOVERED, recovery
    if Limit.SUMMARY_RECORD in analysis.skipped:  # some must-keep facts may be unknown
        return ValidationStatus.SKIPPED, recovery
    if restated:
        return ValidationStatus.FAILED_RECOVERED, recovery
    return ValidationStatus.PASSED, RecoveryStatus.NONE_NEEDED
