"""Running recorded conversations through a real agent that has the middleware."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel, FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig

from contextsage.cli.checkpoints import CheckpointDatabase
from contextsage.cli.conversations import Conversation
from contextsage.errors import ModelError
from contextsage.events import SummarizationEvent
from contextsage.middleware import IntelligentSummarizationMiddleware
from contextsage.records import RecoveryStatus
from contextsage.store import ProvenanceStore

KEPT_MESSAGES = 4

# It keeps nothing, so a replay shows what ContextSage preserves with any model at all.
_BLANK_SUMMARY = "No model wrote this summary."


class Replayer:
    """An agent whose model says what the recorded assistant said."""

    def __init__(
        self,
        store: ProvenanceStore,
        checkpoints: CheckpointDatabase,
        summarizer: BaseChatModel | None,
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

    def replay(self, conversation: Conversation) -> str:
        """Feeds a conversation in slices to a new thread, and returns the thread's ID."""
        thread_id = unused_thread_id(conversation.name, self._store, self._checkpoints)
        config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
        messages, start = conversation.messages, 0
        for end, reply in _slice_ends(messages, self._generations):
            self._model.messages = iter([reply])
            self._agent.invoke({"messages": messages[start:end]}, config)
            if self._model_failed:
                raise ModelError(f"the summary model failed in thread {thread_id}")
            start = end + 1
        if messages[start:]:
            self._agent.update_state(config, {"messages": messages[start:]}, as_node="model")
        return thread_id

    def _observe(self, event: SummarizationEvent) -> None:
        """An agent in service goes on without its summary model. A replay has no reason to."""
        if event.summary_id is None or event.recovery_status is RecoveryStatus.TRIMMED_FALLBACK:
            self._model_failed = True


def unused_thread_id(name: str, store: ProvenanceStore, checkpoints: CheckpointDatabase) -> str:
    """`name`, numbered if it is taken: a demo never adds to a thread, and never erases one."""
    candidates = (name if number == 1 else f"{name}.{number}" for number in count(1))
    return next(
        one for one in candidates if not (store.threads(thread_id=one) or checkpoints.holds(one))
    )


def _slice_ends(messages: Sequence[BaseMessage], slices: int) -> list[tuple[int, AIMessage]]:
    """Evenly spaced replies, with their positions. The last is the conversation's last."""
    replies = [
        (position, message)
        for position, message in enumerate(messages)
        if position and isinstance(message, AIMessage)
    ]
    slices = min(slices, len(replies))
    return [replies[len(replies) * number // slices - 1] for number in range(1, slices + 1)]
