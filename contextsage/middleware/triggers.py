"""Asks LangChain's own middleware when to summarize and where to cut."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from langchain.agents.middleware import SummarizationMiddleware
from langchain.agents.middleware.summarization import ContextSize, TriggerClause
from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from contextsage.errors import ConfigurationError
from contextsage.middleware.usage import Count, without_usage
from contextsage.pipeline.chat_models import ChatModel, find_chat_model, find_window
from contextsage.tokens import TokenCounter, refine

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
        given: ChatModel,
        trigger: Trigger | None,
        keep: ContextSize,
        counter: TokenCounter,
        early_share: float = 1.0,
    ) -> None:
        if not callable(counter):
            raise ConfigurationError("token_counter must be a function of a list of messages")

        model, window = cast(Any, find_chat_model(given)), find_window(given)
        if window and (getattr(model, "profile", None) or {}).get("max_input_tokens") != window:
            model = model.model_copy(update={"profile": {"max_input_tokens": window}})

        def stock(when: Trigger | None, counter: TokenCounter) -> _Stock:
            return SummarizationMiddleware(
                model,
                trigger=when,
                keep=keep,
                token_counter=counter,
                trim_tokens_to_summarize=None,
                summarizer=_NoSummary(),
            )

        try:
            self.counter = for_keep = counter
            self.count_alone: Count = lambda given: counter(without_usage(given))
            """This counts messages without regard to the usage that they report."""
            if counter is count_tokens_approximately:
                # LangChain adapts it to the model, and has it follow the usage, but not for `keep`.
                adapted: Any = stock(None, counter).token_counter
                self.counter = refine(adapted)
                unscaled = partial(adapted, use_usage_metadata_scaling=False)
                self.count_alone = for_keep = refine(unscaled)
            self._configured = stock(trigger, for_keep)
            self._always = stock(("messages", 1), for_keep)
            self._early = stock(
                [_scale(one, early_share) for one in _list_clauses(trigger)], for_keep
            )
        except (TypeError, ValueError) as error:
            raise ConfigurationError(f"trigger or keep is wrong: {error}") from error
        self.is_set = bool(trigger)
        self.token_thresholds = list(_token_thresholds(trigger, window))

    def cut_if_due(self, history: Sequence[BaseMessage], tokens: int) -> int:
        """Gives the index where the kept messages start, or 0 if `trigger` is not met."""
        return self._cut(self._configured, history, tokens) if self.is_set else 0

    def cut_if_near(self, history: Sequence[BaseMessage], tokens: int) -> int:
        """Does what `cut_if_due` does, with each limit of `trigger` at its `early_share`."""
        return self._cut(self._early, history, tokens) if self.is_set else 0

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


def _list_clauses(trigger: Trigger | None) -> list[Mapping[str, Any]]:
    clauses = trigger if isinstance(trigger, list) else [trigger] if trigger else []
    return [clause if isinstance(clause, Mapping) else dict([clause]) for clause in clauses]


def _scale(limits: Mapping[str, Any], share: float) -> TriggerClause:
    scaled = {
        kind: limit * share if kind == "fraction" else max(round(limit * share), 1)
        for kind, limit in limits.items()
    }
    return cast(TriggerClause, scaled)


def _token_thresholds(trigger: Trigger | None, window: int | None) -> Iterator[int]:
    for limits in _list_clauses(trigger):
        if "tokens" in limits:
            yield int(limits["tokens"])
        if "fraction" in limits and window:
            yield int(limits["fraction"] * window)
