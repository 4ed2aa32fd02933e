"""What became of the facts, and the statuses that follow from it."""

from collections.abc import Sequence

from contextsage.analysis.analyzer import Analysis
from contextsage.analysis.passages import Invention
from contextsage.records import Disposition, RecoveryStatus, ValidationStatus


def presence(analysis: Analysis, text: str, quoted: str = "") -> Sequence[Disposition]:
    """A finding is `summarized` if `text` holds it, else `restated` if `quoted` does."""
    return analysis.preserve(text, 0, len, quoted).dispositions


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
