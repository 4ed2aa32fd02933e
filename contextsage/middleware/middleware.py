"""Defines the public middleware, with its arguments and the hooks that LangChain calls."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from langchain.agents.middleware.summarization import ContextSize, Summarizer
from langchain.agents.middleware.types import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.messages import HumanMessage
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.runtime import Runtime
from langgraph.store.base import BaseStore

from contextsage._util.arguments import check_optional_count
from contextsage._util.steps import Steps, arun, call_either, run
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.folding.custom import Parser
from contextsage.errors import ConfigurationError
from contextsage.middleware.archiving import Archiver
from contextsage.middleware.assess import Assessor
from contextsage.middleware.compact import Hook, PlanRunner
from contextsage.middleware.guard import OnInventedArgument, check_on_invented_argument, with_guard
from contextsage.middleware.hooks import Response, Supervisor
from contextsage.middleware.prefetch import Prefetcher
from contextsage.middleware.replay import CallModel
from contextsage.middleware.state import State
from contextsage.middleware.triggers import Trigger, Triggers
from contextsage.pipeline.budget import (
    DEFAULT_CONTEXT_TOKENS,
    DEFAULT_SAFETY_MARGIN,
    ContextBudget,
)
from contextsage.pipeline.chat_models import (
    ChatModel,
    find_silent_window,
    find_window,
    load_chat_model,
)
from contextsage.pipeline.check import OnFinding, Reviewer
from contextsage.pipeline.checkers import CheckerLike
from contextsage.pipeline.labelling import LabelsLike
from contextsage.pipeline.model import ModelCaller
from contextsage.pipeline.prompts import DEFAULT_SUMMARY_PROMPT, make_template_prompt
from contextsage.pipeline.record import OnStoreError, Recorder, StoreLike
from contextsage.pipeline.run import Pipeline
from contextsage.pipeline.summarize import ChunkedSummarizer
from contextsage.sources.archive import Archive
from contextsage.tokens import TokenCounter


class IntelligentSummarizationMiddleware(AgentMiddleware[State, Any, Any]):
    """Summarizes old messages, keeps the facts that matter, and records where each came from.

    It takes the arguments of LangChain's `SummarizationMiddleware`, with the same meaning.

    Args:
        model: The model whose window is managed. It writes the summaries unless `summarizer` does.
        trigger: When to summarize. By default, only when the history no longer fits the window.
        keep: How much of the history's end stays as it is.
        token_counter: Counts a list of messages; see `tiktoken_counter`.
        summary_prompt: The summary model's prompt, with a `{messages}` field.
        trim_tokens_to_summarize: Show the summary model only this many tokens. By default, all.
        summarizer: Another model, or a function or runnable from messages to their summary.
        provenance_store: A store, URL or path. By default, `ProvenanceStore()`.
        on_store_error: "warn" goes on unrecorded; "raise" stops the run with the history intact.
        observability_hook: Gets a `SummarizationEvent` for each compaction.
        maximum_context_tokens: The window. By default the model's own, else 128,000.
        reserved_output_tokens: Room for the reply.
        safety_margin: The fraction of the window left free for errors in counting.
        summarization_overhead_tokens: Room for the summary.
        fact_budget: The most tokens for the working state. By default it follows the history.
        identifier_patterns: Replaces `DEFAULT_IDENTIFIER_PATTERNS` for must-keep values.
        validation_enabled: Whether summaries are checked for lost and for invented facts.
        policy: "balanced", "maximum_preservation" or "maximum_compression".
        code_languages: The tree-sitter grammars that may be used.
        routes: Your own parsers, by a pattern of the text that they read.
        fence_routes: Your own parsers, by the language of a fenced block.
        checker: What checks a summary's prose beside the rules: "local", a chat model or a
            function.
        on_finding: "note" tells the agent what was found, and "record" does not. "revise" first
            asks the summary model once more.
        on_invented_argument: What happens to a tool call that passes a value which a summary made
            up. "record" lets it run, for `Recovery.uses` to find. "block" answers it with an error.
        labels: What each record says of its run, such as the tenant: names in the run's context,
            `configurable` or metadata, fixed values, or a function of its config. Use IDs.
        storage: A LangGraph store that keeps each summary and the messages that it replaced, so
            that they outlive the checkpoints.
        prefetch: The share of the trigger, such as 0.8, at which the summary is begun in the
            background, so that no step has to wait for it. One that is never used still costs.
    """

    state_schema = State

    def __init__(
        self,
        model: str | ChatModel,
        *,
        trigger: Trigger | None = None,
        keep: ContextSize = ("messages", 20),
        token_counter: TokenCounter = count_tokens_approximately,
        summary_prompt: str = DEFAULT_SUMMARY_PROMPT,
        trim_tokens_to_summarize: int | None = None,
        summarizer: Summarizer | None = None,
        provenance_store: StoreLike | None = None,
        on_store_error: OnStoreError = "warn",
        observability_hook: Hook | None = None,
        maximum_context_tokens: int | None = None,
        reserved_output_tokens: int | None = None,
        safety_margin: float = DEFAULT_SAFETY_MARGIN,
        summarization_overhead_tokens: int | None = None,
        fact_budget: int | None = None,
        identifier_patterns: Iterable[str | re.Pattern[str]] | None = None,
        validation_enabled: bool = True,
        policy: str = "balanced",
        code_languages: Iterable[str] | None = None,
        routes: Mapping[str | re.Pattern[str], Parser] | None = None,
        fence_routes: Mapping[str, Parser] | None = None,
        checker: CheckerLike | None = None,
        on_finding: OnFinding = "note",
        on_invented_argument: OnInventedArgument = "record",
        labels: LabelsLike | None = (),
        storage: BaseStore | None = None,
        prefetch: float | None = None,
    ) -> None:
        super().__init__()
        check_on_invented_argument(on_invented_argument, validation_enabled=validation_enabled)
        if on_invented_argument == "block":
            unguarded: Any = type(self)
            self.__class__ = with_guard(unguarded)
        check_optional_count("trim_tokens_to_summarize", trim_tokens_to_summarize)
        check_optional_count("fact_budget", fact_budget, 0)
        _check_hook(observability_hook)
        _check_prefetch(prefetch)
        model = load_chat_model(model)
        triggers = Triggers(model, trigger, keep, token_counter, prefetch or 1.0)
        if maximum_context_tokens is None:
            maximum_context_tokens = find_window(model) or _guess_window(triggers)
        window = ContextBudget.of(
            maximum_context_tokens,
            reserved_output_tokens,
            safety_margin,
            summarization_overhead_tokens,
        )
        analyzer = Analyzer(
            policy=policy,
            identifier_patterns=identifier_patterns,
            code_languages=code_languages,
            routes=routes,
            fence_routes=fence_routes,
        )
        reviewer = Reviewer.from_options(checker, on_finding)
        if not validation_enabled and (checker is not None or on_finding == "revise"):
            raise ConfigurationError('checker and on_finding="revise" need validation_enabled')
        recorder = Recorder(provenance_store, on_store_error, labels)
        caller = ModelCaller(model, "model", window)
        if summarizer is not None:
            caller = ModelCaller.from_summarizer(summarizer)
        runner = PlanRunner(
            pipeline=Pipeline(analyzer, triggers.counter, recorder, reviewer),
            summarizer=_make_summarizer(
                caller, summary_prompt, triggers.counter, trim_tokens_to_summarize
            ),
            validation_enabled=validation_enabled,
            hook=observability_hook,
            archiver=None if storage is None else Archiver(Archive(storage), on_store_error),
            fact_budget=fact_budget,
            trigger_tokens=min([window.available, *triggers.token_thresholds]),
            summary_reserve=window.summary_reserve,
        )
        # A trigger says how full the window may get, so then only the window itself overrules it,
        # unless the provider would cut a request without an error.
        may_fill = triggers.is_set and not find_silent_window(model)
        ceiling = window.size if may_fill else window.available
        assessor = Assessor(triggers, window, ceiling, runner.trigger_tokens)
        prefetcher = Prefetcher(prefetch, assessor, runner, recorder) if prefetch else None
        self._supervisor = Supervisor(assessor, runner, prefetcher)

    @property
    def name(self) -> str:
        """This is the stock middleware's name, so that this one takes its place in deepagents."""
        return "SummarizationMiddleware"

    def before_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Compacts the history when it is due."""
        return run(self._supervisor.before_model(state, runtime))

    async def abefore_model(self, state: State, runtime: Runtime[Any]) -> dict[str, Any] | None:
        """Compacts the history when it is due."""
        return await arun(self._supervisor.before_model(state, runtime))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> Response:
        """Measures the system prompt and tools, and tries once more after an overflow."""
        return run(self._supervisor.around_model(request, _as_steps(handler)))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> Response:
        """Measures the system prompt and tools, and tries once more after an overflow."""
        return await arun(self._supervisor.around_model(request, _as_steps(handler)))


def _as_steps(handler: Callable[[ModelRequest[Any]], Any]) -> CallModel:
    """LangChain's handler is sync in a sync run and async in an async one."""

    def call(request: ModelRequest[Any]) -> Steps[ModelResponse[Any]]:
        return call_either(lambda: handler(request), lambda: handler(request))

    return call


def _check_hook(hook: Hook | None) -> None:
    if hook is not None and (not callable(hook) or inspect.iscoroutinefunction(hook)):
        raise ConfigurationError("observability_hook must be a plain function of one event")


def _check_prefetch(share: object) -> None:
    if share is not None and not (isinstance(share, int | float) and 0 < share < 1):
        raise ConfigurationError(
            f"prefetch must be None or a share above 0 and below 1, such as 0.8, not {share!r}"
        )


def _guess_window(triggers: Triggers) -> int:
    """Whoever sets a trigger above the default window knows that the model has a larger one."""
    return max([DEFAULT_CONTEXT_TOKENS, *(tokens * 5 // 4 for tokens in triggers.token_thresholds)])


def _make_summarizer(
    caller: ModelCaller, template: str, counter: TokenCounter, trim_tokens: int | None
) -> ChunkedSummarizer:
    """A chat model gets the prompt, and any other summarizer the messages themselves."""
    room = caller.budget.available
    if not caller.takes_prompts:
        return ChunkedSummarizer(caller, list, counter, room, trim_tokens)
    prompt = make_template_prompt(template)
    room += caller.budget.summary_reserve - counter([HumanMessage(template)])
    return ChunkedSummarizer(caller, prompt, counter, room, trim_tokens, template)
