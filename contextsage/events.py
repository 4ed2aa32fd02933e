"""What the observability hook is told. An event holds counts and IDs, never content."""

from typing import Any

from contextsage.records import Limit, RecoveryStatus, TriggerReason, ValidationStatus, Value


class SummarizationEvent(Value):
    """One run of the pipeline."""

    summary_id: str | None
    """The summary, else the first fold. None when the model failed and nothing was replaced."""
    generation: int
    thread_id: str
    trigger_reason: TriggerReason
    input_messages: int
    input_tokens: int
    available_tokens: int
    """The room for the history, after the reserves, the system prompt and the tool schemas."""
    overflow_tokens: int
    prepared_tokens: int
    """The size of the history once the part to summarize was folded."""
    output_messages: int
    output_tokens: int
    compression_ratio: float
    """Output tokens over input tokens."""
    compacted_units: int
    """The stretches of log, JSON, table or code that were folded."""
    must_preserve_units: int
    """The stretches that hold a must-keep fact."""
    must_preserve_facts: int
    unsourced_facts: int
    folded_messages: int
    """The kept tool results that were shortened to fit the window."""
    content_kinds: tuple[str, ...]
    skipped: tuple[Limit, ...]
    latency_ms: float
    recorded: bool
    validation_status: ValidationStatus
    recovery_status: RecoveryStatus

    def as_dict(self) -> dict[str, Any]:
        """The event as plain JSON values."""
        return self.model_dump(mode="json")
