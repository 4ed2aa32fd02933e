"""OpenTelemetry spans, with counts and IDs only."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import trace

from contextsage import metrics
from contextsage.errors import ModelError, StoreError
from contextsage.events import SummarizationEvent

logger = logging.getLogger("contextsage")
_tracer = trace.get_tracer("contextsage")


@contextmanager
def compaction_span(operation: str) -> Iterator[trace.Span]:
    """Opens a `compaction.run` span. It gets an error's type alone: the text may hold content."""
    with _tracer.start_as_current_span(
        "compaction.run",
        attributes={"contextsage.operation": operation},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield span
        except Exception as error:
            _note_error(span, error)
            raise


def note_failure(span: trace.Span, error: ModelError, consequence: str) -> None:
    """Marks the span as failed and logs a warning, for a model's failure that is not raised."""
    cause = error.__cause__ or error
    _note_error(span, cause)
    logger.warning(
        "The summary model failed, so %s: %s: %s", consequence, type(cause).__name__, cause
    )


def note_failed_write(target: metrics.Target, error: StoreError) -> None:
    """Marks the compaction's span as failed, and counts the failure."""
    _note_error(trace.get_current_span(), error)
    metrics.count_failed_recording(target, error)


def note_gen_ai(fields: Mapping[str, str | int | None]) -> None:
    """Puts attributes of OpenTelemetry's conventions for generative AI on the compaction's span."""
    known = {f"gen_ai.{name}": value for name, value in fields.items() if value is not None}
    trace.get_current_span().set_attributes(known)


def _note_error(span: trace.Span, error: BaseException) -> None:
    span.set_attribute("error.type", type(error).__name__)
    span.set_status(trace.StatusCode.ERROR)


def note_event(span: trace.Span, event: SummarizationEvent) -> None:
    """Copies the event's fields to the span."""
    note_fields(span, **event.as_dict())


def note_fields(span: trace.Span, **fields: Any) -> None:
    """Puts counts and IDs on the span, under the names of the middleware's event."""
    span.set_attributes({f"contextsage.{name}": v for name, v in fields.items() if v is not None})
    if thread_id := fields.get("thread_id"):
        span.set_attribute("gen_ai.conversation.id", thread_id)


def current_trace_id() -> str | None:
    """Gives the running trace's ID, or None when no SDK is tracing."""
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None
