"""Defines what the observability hook receives. An event holds counts and IDs, never content."""

from typing import Any

from contextsage.records import (
    CheckerStatus,
    Limit,
    RecoveryStatus,
    TriggerReason,
    ValidationStatus,
    Value,
)


class SummarizationEvent(Value):
    """Describes one run of the pipeline."""

    summary_id: str | None
    """Names the summary, or else the first fold. It is None if a model failure changed nothing."""
    generation: int
    thread_id: str
    trigger_reason: TriggerReason
    input_messages: int
    input_tokens: int
    available_tokens: int
    """The history has this much room after the reserves, system prompt and tool schemas."""
    overflow_tokens: int
    prepared_tokens: int
    """The history had this size once the part to summarize was folded."""
    output_messages: int
    output_tokens: int
    compression_ratio: float
    """This is `output_tokens` divided by `input_tokens`."""
    compacted_units: int
    """Counts the stretches of log, JSON, table or code that were folded."""
    must_preserve_units: int
    """Counts the stretches that hold a must-keep fact."""
    must_preserve_facts: int
    unsourced_facts: int
    folded_messages: int
    """Counts the kept tool results that were shortened to fit the window."""
    content_kinds: tuple[str, ...]
    skipped: tuple[Limit, ...]
    latency_ms: float
    recorded: bool
    validation_status: ValidationStatus
    recovery_status: RecoveryStatus
    findings: int = 0
    """Counts the parts of the summary that have no source or are shown to be wrong."""
    checker_status: CheckerStatus | None = None
    """Says how far the checker for prose got. It is None if there is none."""
    archived: bool | None = None
    """Says whether the replaced messages were put in `storage`. It is None if there is none."""
    prefetched: bool = False
    """Says whether the model's text was begun in the background, before it was due."""

    def as_dict(self) -> dict[str, Any]:
        """Returns the event as plain JSON values."""
        return self.model_dump(mode="json")
