"""Defines the OpenTelemetry metrics. Every attribute has a few fixed values, and none is an ID."""

from collections.abc import Iterable
from typing import Literal

from opentelemetry import metrics

from contextsage.records import FindingKind, RecoveryStatus, TriggerReason, ValidationStatus

Target = Literal["store", "storage"]
Waste = Literal["changed", "outgrown", "failed", "hung", "erased", "unused"]

_SECONDS = [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160]
_TOKENS = [0, *(4**power for power in range(4, 11))]

_meter = metrics.get_meter("contextsage")
_compactions = _meter.create_counter(
    "contextsage.compactions", "{compaction}", "Summaries, folds and extractions that were made"
)
_findings = _meter.create_counter(
    "contextsage.findings", "{finding}", "Parts of summaries that have no source or are wrong"
)
_failed_recordings = _meter.create_counter(
    "contextsage.recordings.failed", "{recording}", "Writes to the store or the storage that failed"
)
_model_failures = _meter.create_counter(
    "contextsage.model.failures", "{failure}", "Compactions whose model gave no usable text"
)
_prefetches_started = _meter.create_counter(
    "contextsage.prefetches.started", "{summary}", "Summaries that were begun in the background"
)
_prefetches_used = _meter.create_counter(
    "contextsage.prefetches.used", "{summary}", "Prefetched summaries that replaced their messages"
)
_prefetches_wasted = _meter.create_counter(
    "contextsage.prefetches.wasted", "{summary}", "Prefetched summaries that were discarded"
)
_tokens_saved = _meter.create_histogram(
    "contextsage.tokens.saved",
    "{token}",
    "How much shorter a history became",
    explicit_bucket_boundaries_advisory=_TOKENS,
)
_duration = _meter.create_histogram(
    "contextsage.compaction.duration",
    "s",
    "How long a history took to compact and record",
    explicit_bucket_boundaries_advisory=_SECONDS,
)


def count_compaction(
    kind: str,
    validation: ValidationStatus,
    recovery: RecoveryStatus,
    findings: Iterable[FindingKind],
) -> None:
    """Counts one new message, and its findings."""
    statuses = {"validation_status": validation.value, "recovery_status": recovery.value}
    _compactions.add(1, _name({"kind": kind, **statuses}))
    for finding in findings:
        _findings.add(1, _name({"finding_kind": finding.value}))


def measure_run(reason: TriggerReason, seconds: float, tokens_saved: int | None) -> None:
    """Measures one run of the pipeline. An extraction replaces nothing, and so saves nothing."""
    attributes = _name({"trigger_reason": reason.value})
    _duration.record(seconds, attributes)
    if tokens_saved is not None:
        _tokens_saved.record(max(tokens_saved, 0), attributes)


def count_failed_recording(target: Target, error: BaseException) -> None:
    """Counts a write that failed. The error is one of the package's own classes."""
    _failed_recordings.add(1, {"contextsage.target": target, "error.type": type(error).__name__})


def count_model_failure() -> None:
    """Counts a compaction whose model failed after all its attempts."""
    _model_failures.add(1)


def count_prefetch_started() -> None:
    """Counts a summary that was begun in the background."""
    _prefetches_started.add(1)


def count_prefetch_ended(waste: Waste | None) -> None:
    """Counts a prefetched summary as used, or as wasted for that reason."""
    if waste is None:
        _prefetches_used.add(1)
    else:
        _prefetches_wasted.add(1, _name({"waste_reason": waste}))


def _name(attributes: dict[str, str]) -> dict[str, str]:
    return {f"contextsage.{name}": value for name, value in attributes.items()}
