"""The stateless primitives that make a summary."""

from collections.abc import Iterable
from typing import Any, Unpack

from langchain_core.messages import BaseMessage, HumanMessage
from opentelemetry import trace

from contextsage.arguments import check_count
from contextsage.compaction.engine import Engine, Options, note, ratio
from contextsage.compaction.generators import GenerateTextFn, Generator
from contextsage.compaction.inputs import Messages, as_messages
from contextsage.compaction.results import CompactionMeta, CompactionResult
from contextsage.compaction.summarizer import Summarizer, as_aspects, summary_message, summary_text
from contextsage.errors import ConfigurationError
from contextsage.steps import Steps, arun, blocking, run
from contextsage.summary.spans import compaction_span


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
            `token_counter` and `identifier_patterns` as for the middleware.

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
    """The async twin of `summarize_messages`."""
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
    """The async twin of `compact_conversation`."""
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
    history, aspects, engine = as_messages(messages, "messages"), as_aspects(focus), Engine(options)
    with compaction_span("summarize_messages") as span:
        if not history:
            return _reported(_unchanged("", None, 0), span, engine)
        generator = yield from blocking(Generator, model, generate)
        summarizer = Summarizer(engine, generator, max_tokens, aspects)
        result = yield from engine.closing(_summary(history, summarizer, engine))
        return _reported(result, span, engine)


def _summary(
    history: list[BaseMessage], summarizer: Summarizer, engine: Engine
) -> Steps[CompactionResult]:
    site = engine.site()
    draft = yield from summarizer.draft(history, range(len(history)), site)
    summary = summary_text(draft.message)
    before, after = (yield from blocking(engine.counter, history)), engine.count(summary)
    meta = CompactionMeta(
        summary_id=draft.mark.summary_id,
        recorded=(yield from engine.record(draft, site, before, after)),
        validation_status=draft.mark.validation_status,
        unsourced_facts=len(draft.inventions),
    )
    return CompactionResult(
        summary=summary,
        tokens_before=before,
        tokens_after=after,
        ratio=ratio(before, after),
        meta=meta,
        message=draft.message,
    )


def _compact(
    evicted_messages: Messages,
    existing: str | CompactionResult | None,
    model: Any,
    generate: GenerateTextFn | None,
    budget: int,
    options: Options,
) -> Steps[CompactionResult]:
    check_count("summary_budget", budget)
    evicted = as_messages(evicted_messages, "evicted_messages")
    text, message = _existing(existing)
    engine = Engine(options)
    with compaction_span("compact_conversation") as span:
        if not evicted:
            return _reported(_unchanged(text, message, engine.count(text)), span, engine)
        history = [message, *evicted] if message else evicted
        result = yield from _summarize(history, model, generate, budget, None, options)
        return _reported(result, span, engine)


def _existing(summary: str | CompactionResult | None) -> tuple[str, HumanMessage | None]:
    if isinstance(summary, CompactionResult):
        # If the caller edited the text, the edit counts and the message is stale.
        if summary.message and summary_text(summary.message) == summary.summary:
            return summary.summary, summary.message
        summary = summary.summary
    if not isinstance(summary, str | None):
        raise ConfigurationError(
            f"existing_summary must be text or a CompactionResult, not {type(summary).__name__}"
        )
    return summary or "", summary_message(summary) if summary and summary.strip() else None


def _unchanged(summary: str, message: HumanMessage | None, tokens: int) -> CompactionResult:
    return CompactionResult(
        summary=summary,
        tokens_before=tokens,
        tokens_after=tokens,
        ratio=1,
        meta=CompactionMeta(summary_id=message.id if message else None),
        message=message,
    )


def _reported(result: CompactionResult, span: trace.Span, engine: Engine) -> CompactionResult:
    """Makes the running `span` and the result name each other."""
    note(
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
