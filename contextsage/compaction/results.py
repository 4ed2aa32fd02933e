"""What the primitives give back."""

from langchain_core.messages import HumanMessage

from contextsage.records import ValidationStatus, Value


class CompactionMeta(Value):
    """IDs and statuses, never content."""

    trace_id: str | None = None
    """Of the call's outermost `compaction.run` span. None without an OpenTelemetry SDK."""
    span_id: str | None = None
    summary_id: str | None = None
    """The summary's ID in the provenance store. None when no primitive made the summary."""
    recorded: bool = False
    """Whether this call wrote a record."""
    validation_status: ValidationStatus = ValidationStatus.SKIPPED
    unsourced_facts: int = 0
    """Counts the values that the model wrote in this call and that no source holds."""
    findings: int = 0
    """Counts those values, and the parts of the summary that are shown to be wrong."""


class CompactionResult(Value):
    """A summary. It survives `model_dump_json` and `model_validate_json` whole."""

    summary: str
    tokens_before: int
    """Of the messages, an existing summary included."""
    tokens_after: int
    """Of `summary`."""
    ratio: float
    """After over before."""
    meta: CompactionMeta
    message: HumanMessage | None = None
    """The summary as the first message of a history, with its facts and lineage.

    It is None if the summary is empty, or is your own.
    """


class WindowStats(Value):
    """The counts of a `SlidingWindow`. None of the messages counted is its summary."""

    total_messages: int
    windowed_messages: int
    summary_tokens: int
    evictions: int
    """How many messages were evicted."""
