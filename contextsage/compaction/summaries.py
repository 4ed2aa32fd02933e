"""The stateless primitives that make a summary."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from langchain_core.messages import BaseMessage, HumanMessage
from opentelemetry import trace

from contextsage._util.arguments import check_count
from contextsage._util.steps import Steps, arun, offload, run
from contextsage.compaction.engine import Engine, Options
from contextsage.compaction.results import CompactionMeta, CompactionResult
from contextsage.errors import ConfigurationError
from contextsage.formats.openai import Messages, read_messages
from contextsage.pipeline.compactors import SummaryBudget, SummaryCompactor
from contextsage.pipeline.compose import make_summary_message, summary_text
from contextsage.pipeline.model import GenerateTextFn, ModelCaller
from contextsage.pipeline.run import Outcome
from contextsage.telemetry import compaction_span, note_fields


def summarize_messages(
    messages: Messages,
    model: Any = None,
    generate: GenerateTextFn | None = None,
    max_tokens: int = 500,
    focus: Iterable[str] | None = None,
    **options: Unpack[Options],
) -> CompactionResult:
    """Summarizes `messages` in at most `max_tokens`, and restates the facts that the model lost.

    Args:
        messages: LangChain messages or role/content dicts. With none, no model is called.
        model: A chat model or its name. With `generate`, anything that it understands.
        generate: Your own function to call instead of the model.
        max_tokens: The most that the summary may count. A longer reply is cut.
        focus: The aspects to favour.
        options: `provenance_store` and `thread_id` to record it; `on_store_error`,
            `token_counter`, `identifier_patterns`, `checker`, `on_finding` and `labels` as for
            the middleware.

    Raises:
        ModelError: The model failed, or gave no text.
    """
    return run(_summarize(messages, model, generate, max_tokens, focus, options))


async def asummarize_messages(
    messages: Messages,
    model: Any = None,
    generate: GenerateTextFn | None = None,
    max_tokens: int = 500,
    focus: Iterable[str] | None = None,
    **options: Unpack[Options],
) -> CompactionResult:
    """This is the async twin of `summarize_messages`."""
    return await arun(_summarize(messages, model, generate, max_tokens, focus, options))


def compact_conversation(
    evicted_messages: Messages,
    existing_summary: str | CompactionResult | None = None,
    model: Any = None,
    generate: GenerateTextFn | None = None,
    summary_budget: int = 1000,
    **options: Unpack[Options],
) -> CompactionResult:
    """Merges `evicted_messages` into `existing_summary`, in at most `summary_budget` tokens.

    Pass the earlier result rather than its text, and its facts and lineage carry over. With no
    messages it calls no model and returns the existing summary. The other arguments are those of
    `summarize_messages`.
    """
    steps = _compact(evicted_messages, existing_summary, model, generate, summary_budget, options)
    return run(steps)


async def acompact_conversation(
    evicted_messages: Messages,
    existing_summary: str | CompactionResult | None = None,
    model: Any = None,
    generate: GenerateTextFn | None = None,
    summary_budget: int = 1000,
    **options: Unpack[Options],
) -> CompactionResult:
    """This is the async twin of `compact_conversation`."""
    steps = _compact(evicted_messages, existing_summary, model, generate, summary_budget, options)
    return await arun(steps)


def _summarize(
    messages: Messages,
    model: Any,
    generate: GenerateTextFn | None,
    max_tokens: int,
    focus: Iterable[str] | None,
    options: Options,
) -> Steps[CompactionResult]:
    check_count("max_tokens", max_tokens)
    history, aspects = read_messages(messages, "messages"), _read_focus(focus)
    return (yield from _write(history, model, generate, max_tokens, aspects, Engine(options)))


def _write(
    history: Sequence[BaseMessage],
    model: Any,
    generate: GenerateTextFn | None,
    max_tokens: int,
    aspects: Sequence[str],
    engine: Engine,
) -> Steps[CompactionResult]:
    with compaction_span("summarize_messages") as span:
        if not history:
            return report_result(_keep_unchanged("", None, 0), span, engine)
        caller = yield from offload(ModelCaller.from_generate, model, generate)
        compactor = SummaryCompactor(
            range(len(history)),
            engine.make_summarizer(caller, max_tokens, aspects),
            lambda _: SummaryBudget(max_tokens, state=max_tokens),
        )
        outcome = yield from engine.run(
            history, compactor, lambda made: engine.count(summary_text(made))
        )
        made = outcome.drafts[0].message
        assert isinstance(made, HumanMessage)
        result = describe_outcome(outcome, summary_text(made), made)
        return report_result(result, span, engine)


def _compact(
    evicted_messages: Messages,
    existing: str | CompactionResult | None,
    model: Any,
    generate: GenerateTextFn | None,
    budget: int,
    options: Options,
) -> Steps[CompactionResult]:
    check_count("summary_budget", budget)
    evicted = read_messages(evicted_messages, "evicted_messages")
    text, message = _read_existing(existing)
    engine = Engine(options)
    with compaction_span("compact_conversation") as span:
        if not evicted:
            return report_result(_keep_unchanged(text, message, engine.count(text)), span, engine)
        history = [message, *evicted] if message else evicted
        result = yield from _write(history, model, generate, budget, (), engine)
        return report_result(result, span, engine)


def _read_existing(summary: str | CompactionResult | None) -> tuple[str, HumanMessage | None]:
    if isinstance(summary, CompactionResult):
        # If the caller edited the text, the edit counts and the message is stale.
        if summary.message and summary_text(summary.message) == summary.summary:
            return summary.summary, summary.message
        summary = summary.summary
    if not isinstance(summary, str | None):
        raise ConfigurationError(
            f"existing_summary must be text or a CompactionResult, not {type(summary).__name__}"
        )
    return summary or "", make_summary_message(summary) if summary and summary.strip() else None


def _keep_unchanged(summary: str, message: HumanMessage | None, tokens: int) -> CompactionResult:
    return CompactionResult(
        summary=summary,
        tokens_before=tokens,
        tokens_after=tokens,
        ratio=1,
        meta=CompactionMeta(summary_id=message.id if message else None),
        message=message,
    )


def describe_outcome(
    outcome: Outcome, summary: str, message: HumanMessage | None
) -> CompactionResult:
    """Gives the result of a run that made one summary."""
    [draft] = outcome.drafts
    meta = CompactionMeta(
        summary_id=draft.mark.summary_id,
        recorded=outcome.recorded,
        validation_status=draft.mark.validation_status,
        unsourced_facts=len(draft.review.inventions),
        findings=len(draft.review.flags),
    )
    return CompactionResult(
        summary=summary,
        tokens_before=outcome.tokens_before,
        tokens_after=outcome.tokens_after,
        ratio=outcome.ratio,
        meta=meta,
        message=message,
    )


def report_result(result: CompactionResult, span: trace.Span, engine: Engine) -> CompactionResult:
    """Makes the running `span` and the result name each other."""
    note_fields(
        span,
        thread_id=engine.thread_id,
        input_tokens=result.tokens_before,
        output_tokens=result.tokens_after,
        compression_ratio=result.ratio,
        **result.meta.model_dump(mode="json", exclude={"trace_id", "span_id"}),
    )
    context = span.get_span_context()
    if not context.is_valid:
        return result
    ids = {
        "trace_id": trace.format_trace_id(context.trace_id),
        "span_id": trace.format_span_id(context.span_id),
    }
    return result.model_copy(update={"meta": result.meta.model_copy(update=ids)})


def _read_focus(focus: str | Iterable[str] | None) -> list[str]:
    if focus is None:
        return []
    aspects = list(focus) if isinstance(focus, Iterable) and not isinstance(focus, str) else [focus]
    if not all(isinstance(aspect, str) for aspect in aspects):
        raise ConfigurationError("focus must be a list of strings")
    return [str(aspect) for aspect in aspects if aspect]
