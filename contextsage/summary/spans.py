"""OpenTelemetry spans, with counts and IDs only."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from contextsage.events import SummarizationEvent

_tracer = trace.get_tracer("contextsage")


@contextmanager
def compaction_span(operation: str) -> Iterator[trace.Span]:
    """A `compaction.run` span. Of an error it gets the type alone: the text may hold content."""
    with _tracer.start_as_current_span(
        "compaction.run",
        attributes={"contextsage.operation": operation},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except Exception as error:
            note_error(span, error)
            raise


def note_error(span: trace.Span, error: BaseException) -> None:
    """Marks the span as failed."""
    span.set_attribute("error.type", type(error).__name__)
    span.set_status(trace.StatusCode.ERROR)


def note_event(span: trace.Span, event: SummarizationEvent) -> None:
    """Copies the event's fields to the span."""
    fields = event.as_dict().items()
    span.set_attributes({f"contextsage.{name}": v for name, v in fields if v is not None})


def current_trace_id() -> str | None:
    """The running trace, or None when no SDK is tracing."""
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None
