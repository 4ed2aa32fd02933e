"""Asks LangChain's own middleware when to summarize and where to cut."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

from langchain.agents.middleware import SummarizationMiddleware
from langchain.agents.middleware.summarization import ContextSize, TriggerClause
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from contextsage.errors import ConfigurationError
from contextsage.formats.marks import MARK_KEY, mark_of
from contextsage.pipeline.budget import profile_tokens
from contextsage.tokens import TokenCounter

Trigger = ContextSize | TriggerClause | list[ContextSize | TriggerClause]
_Stock = SummarizationMiddleware[Any, Any]


class _NoSummary(Runnable[Any, str]):
    """Stands in for the summarizer. A plain function would put the messages in a traced run."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> str:
        return ""


class Triggers:
    """Applies `trigger`, `keep` and `token_counter` as LangChain's middleware does."""

    def __init__(
        self,
        model: BaseChatModel,
        trigger: Trigger | None,
        keep: ContextSize,
        counter: TokenCounter,
    ) -> None:
        if not callable(counter):
            raise ConfigurationError("token_counter must be a function of a list of messages")

        def stock(when: Trigger | None) -> _Stock:
            return SummarizationMiddleware(
                model,
                trigger=when,
                keep=keep,
                token_counter=counter,
                trim_tokens_to_summarize=None,
                summarizer=_NoSummary(),
            )

        try:
            self._configured, self._always = stock(trigger), stock(("messages", 1))
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"trigger or keep is wrong: {error}") from error
        self.is_set = bool(trigger)
        self.counter: TokenCounter = self._configured.token_counter
        self.token_thresholds = list(_token_thresholds(trigger, profile_tokens(model)))

    def cut_if_due(self, history: Sequence[BaseMessage], tokens: int) -> int:
        """Gives the index where the kept messages start, or 0 if `trigger` is not met."""
        return self._cut(self._configured, history, tokens) if self.is_set else 0

    def cut(self, history: Sequence[BaseMessage], tokens: int) -> int:
        """Gives the index where the kept messages start, whether or not `trigger` is met."""
        return self._cut(self._always, history, tokens)

    def _cut(self, stock: _Stock, history: Sequence[BaseMessage], tokens: int) -> int:
        # It would give IDs to the state's own messages, and no checkpoint would have them.
        messages = [m if m.id is not None else m.model_copy() for m in history]
        # Counting is nearly all that an idle step costs, so hand over the count that we have.
        stock = copy.copy(stock)
        stock.token_counter = lambda given: tokens if given is messages else self.counter(given)
        update = stock.before_model(cast(Any, {"messages": messages}), Runtime())
        removal_and_summary = 2
        return len(messages) - len(update["messages"]) + removal_and_summary if update else 0


def without_stale_usage(history: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Gives `history` without the token usage that was reported before its latest compaction."""
    marks = (
        (position, mark_of(message))
        for position, message in enumerate(history)
        if MARK_KEY in message.additional_kwargs
    )
    fresh_from = max((at + mark.kept + 1 for at, mark in marks if mark), default=0)
    if not fresh_from:
        return history
    return [*without_usage(history[:fresh_from]), *history[fresh_from:]]


def without_usage(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Drops the reported token usage, so that a counter measures only the messages themselves."""
    return [
        message.model_copy(update={"usage_metadata": None})
        if isinstance(message, AIMessage) and message.usage_metadata
        else message
        for message in messages
    ]


def _token_thresholds(trigger: Trigger | None, window: int | None) -> Iterator[int]:
    for clause in trigger if isinstance(trigger, list) else [trigger or {}]:
        limits: Mapping[str, Any] = clause if isinstance(clause, Mapping) else dict([clause])
        if "tokens" in limits:
            yield int(limits["tokens"])
        if "fraction" in limits and window:
            yield int(limits["fraction"] * window)
