"""What became of the facts, and the statuses that follow from it."""

from collections.abc import Sequence

from contextsage.analysis.analyzer import Analysis
from contextsage.analysis.passages import Invention
from contextsage.records import Disposition, RecoveryStatus, ValidationStatus


def presence(analysis: Analysis, text: str) -> Sequence[Disposition]:
    """For each finding, `summarized` if `text` holds it and `dropped` if not."""
    return analysis.preserve(text, 0, len).dispositions


def credited(
    analysis: Analysis, narrative: str, dispositions: Sequence[Disposition]
) -> list[Disposition]:
    """`dispositions`, with the facts that stand outside the model's own words as `restated`."""
    return [
        Disposition.RESTATED
        if overall is Disposition.SUMMARIZED and own is not overall
        else overall
        for overall, own in zip(dispositions, presence(analysis, narrative), strict=True)
    ]


def statuses(
    analysis: Analysis, dispositions: Sequence[Disposition]
) -> tuple[ValidationStatus, RecoveryStatus]:
    """Only the must-keep facts decide these."""
    fates = {
        disposition
        for finding, disposition in zip(analysis.findings, dispositions, strict=True)
        if finding.must_keep
    }
    restated = Disposition.RESTATED in fates
    if Disposition.DROPPED in fates:
        recovery = RecoveryStatus.RESTATED_FACTS if restated else RecoveryStatus.NONE_APPLICABLE
        return ValidationStatus.FAILED_UNRECOVERED, recovery
    if restated:
        return ValidationStatus.FAILED_RECOVERED, RecoveryStatus.RESTATED_FACTS
    return ValidationStatus.PASSED, RecoveryStatus.NONE_NEEDED


def inventions_in(analysis: Analysis, text: str, span: tuple[int, int]) -> list[Invention]:
    """What the model made up in its `span` of `text`, with spans that point into `text`."""
    start, end = span
    return [
        found._replace(start=found.start + start, end=found.end + start)
        for found in analysis.inventions(text[start:end])
    ]
