"""Runs recorded conversations through a real agent that has the middleware."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from contextsage.errors import ModelError
from contextsage.events import SummarizationEvent
from contextsage.middleware import IntelligentSummarizationMiddleware
from contextsage.pipeline.chat_models import ChatModel
from contextsage.records import RecoveryStatus
from contextsage.sources.connect import CheckpointDatabase
from contextsage.store import ProvenanceStore

KEPT_MESSAGES = 4

# It keeps nothing, so a replay shows what ContextSage preserves with any model at all.
_BLANK_SUMMARY = "No model wrote this summary."


class Replayer:
    """Drives an agent whose model repeats what the recorded assistant said."""

    def __init__(
        self,
        store: ProvenanceStore,
        checkpoints: CheckpointDatabase,
        summarizer: ChatModel | None,
        generations: int,
    ) -> None:
        self._store = store
        self._checkpoints = checkpoints
        self._generations = generations
        self._model = GenericFakeChatModel(messages=iter(()), disable_streaming=True)
        middleware = IntelligentSummarizationMiddleware(
            summarizer or FakeListChatModel(responses=[_BLANK_SUMMARY]),
            trigger=("messages", KEPT_MESSAGES + 1),
            keep=("messages", KEPT_MESSAGES),
            provenance_store=store,
            on_store_error="raise",
            observability_hook=self._observe,
        )
        self._model_failed = False
        # Without tools, a run ends at the model's reply; the next brings the recorded results.
        self._agent: Any = create_agent(
            self._model, middleware=[middleware], checkpointer=checkpoints.saver
        )

    def replay(self, name: str, messages: list[BaseMessage]) -> str:
        """Feeds a conversation in slices to a new thread, and returns the thread's ID."""
        thread_id = find_unused_thread_id(name, self._store, self._checkpoints)
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        start = 0
        for end, reply in _choose_slice_ends(messages, self._generations):
            self._model.messages = iter([reply])
            self._agent.invoke({"messages": messages[start:end]}, config)
            if self._model_failed:
                raise ModelError(f"the summary model failed in thread {thread_id}")
            start = end + 1
        if messages[start:]:
            self._agent.update_state(config, {"messages": messages[start:]}, as_node="model")
        return thread_id

    def _observe(self, event: SummarizationEvent) -> None:
        """Notes a failed summary model. A live agent would go on without it, but a replay stops."""
        if event.summary_id is None or event.recovery_status is RecoveryStatus.TRIMMED_FALLBACK:
            self._model_failed = True


def find_unused_thread_id(
    name: str, store: ProvenanceStore, checkpoints: CheckpointDatabase
) -> str:
    """Returns `name`, numbered if it is taken: a demo never adds to a thread or erases one."""
    candidates = (name if number == 1 else f"{name}.{number}" for number in count(1))
    return next(
        one for one in candidates if not (store.threads(thread_id=one) or checkpoints.holds(one))
    )


def _choose_slice_ends(messages: Sequence[BaseMessage], slices: int) -> list[tuple[int, AIMessage]]:
    """Picks evenly spaced replies with their positions, ending with the conversation's last."""
    replies = [
        (position, message)
        for position, message in enumerate(messages)
        if position and isinstance(message, AIMessage)
    ]
    slices = min(slices, len(replies))
    return [replies[len(replies) * number // slices - 1] for number in range(1, slices + 1)]
