"""A chat history that summarizes its own overflow."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar, Unpack

from langchain_core.messages import AIMessage, BaseMessage, MessageLikeRepresentation, ToolMessage
from langgraph.store.base import BaseStore

from contextsage._util.arguments import check_count
from contextsage._util.steps import FifoLock, Steps, arun, call_either, run
from contextsage._util.workers import run_in_worker
from contextsage.compaction.engine import Engine, Options
from contextsage.compaction.results import WindowStats
from contextsage.errors import ModelError
from contextsage.formats.marks import count_stale
from contextsage.formats.messages import call_ids
from contextsage.formats.openai import read_message
from contextsage.pipeline.compactors import SummaryBudget, SummaryCompactor
from contextsage.pipeline.compose import summary_text
from contextsage.pipeline.cuts import replaceable, rewrite_history, safe_cuts
from contextsage.pipeline.drafts import Draft
from contextsage.pipeline.model import GenerateTextFn, ModelCaller
from contextsage.pipeline.stale_replies import without_response_id
from contextsage.sources.window_storage import WindowStorage
from contextsage.telemetry import compaction_span, note_failure, note_fields

T = TypeVar("T")

_NO_SUMMARY = -1

DEFAULT_THREAD_ID = "default"


@dataclass(frozen=True)
class WindowState:
    """A window at one moment. All its fields but `messages` are saved as counts."""

    messages: Sequence[BaseMessage] = ()
    summary_at: int = _NO_SUMMARY
    evictions: int = 0
    nonce: int = field(default_factory=lambda: secrets.randbits(48))
    """Tells this window from an earlier one that had the same thread ID."""

    @classmethod
    def restore(cls, messages: Sequence[BaseMessage], counts: Mapping[str, int]) -> "WindowState":
        """Gives the state whose messages and counts were saved."""
        return cls(messages, counts["summary_at"], counts["evictions"], counts["nonce"])

    @property
    def counts(self) -> dict[str, int]:
        """The storage keeps these beside the messages."""
        return {"summary_at": self.summary_at, "evictions": self.evictions, "nonce": self.nonce}

    @property
    def summary(self) -> BaseMessage | None:
        """This is the running summary, if there is one."""
        return None if self.summary_at == _NO_SUMMARY else self.messages[self.summary_at]

    @property
    def windowed(self) -> int:
        """This many of the pushed messages are still here."""
        return len(self.messages) - (self.summary is not None)

    @property
    def step(self) -> str:
        """It is equal for two attempts at the same eviction."""
        return f"{self.nonce}:{self.evictions}"

    def push(self, message: BaseMessage) -> "WindowState":
        """Gives the state with one more message."""
        return replace(self, messages=[*self.messages, message])

    def overflow(self, size: int) -> list[int]:
        """Gives the fewest positions whose eviction leaves `size` messages, as far as is safe."""
        excess = self.windowed - size
        if excess <= 0:
            return []
        last = _last_cut(self.messages)
        positions: list[int] = []
        for cut in safe_cuts(self.messages):
            if self.summary_at < cut <= last:
                positions = replaceable(self.messages, cut)
                if len(positions) - (self.summary is not None) >= excess:
                    break
        return positions

    def evict(self, positions: Sequence[int], summary: BaseMessage) -> "WindowState":
        """Gives the state with `summary` in the place of `positions`."""
        return replace(
            self,
            messages=rewrite_history(self.messages, {positions[0]: summary}, positions),
            summary_at=positions[0],
            evictions=self.evictions + len(positions) - (self.summary is not None),
        )


def _as_request(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    stale = count_stale(messages)
    return [*map(without_response_id, messages[:stale]), *messages[stale:]]


def _last_cut(messages: Sequence[BaseMessage]) -> int:
    """The newest message always stays, and so does a call whose results may still come."""
    answered: set[str | None] = set()
    for position in reversed(range(len(messages))):
        message = messages[position]
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
        elif isinstance(message, AIMessage):
            return len(messages) - 1 if answered.issuperset(call_ids(message)) else position
    return len(messages) - 1


class _ErasedError(Exception):
    """The window was deleted from the storage during an eviction."""


class SlidingWindow:
    """The latest messages of one conversation, after a running summary of the earlier ones.

    Threads and tasks may share a window; their pushes take effect in the order of arrival.

    Args:
        window_size: How many messages stay as they are. A tool call stays with its results even
            if they are more, and system messages at the start are never evicted.
        model: A chat model or its name. With `generate`, anything that it understands.
        generate: Your own function to call instead of the model.
        summary_budget: The most tokens that the summary may count.
        storage: Keeps the window, and all that it evicts, under `thread_id`. Give each
            conversation its own: without one, they all share "default".
        options: `provenance_store` and `thread_id` to record each eviction; `on_store_error`,
            `token_counter`, `identifier_patterns` and `labels` as for the middleware.
    """

    def __init__(
        self,
        window_size: int,
        model: Any = None,
        generate: GenerateTextFn | None = None,
        summary_budget: int = 1000,
        storage: BaseStore | None = None,
        **options: Unpack[Options],
    ) -> None:
        check_count("window_size", window_size)
        check_count("summary_budget", summary_budget)
        self._size = window_size
        self._budget = summary_budget
        self._storage = None if storage is None else WindowStorage(storage)
        self._engine = Engine(options)
        self._thread_id = self._engine.thread_id or DEFAULT_THREAD_ID
        self._summarizer = self._engine.make_summarizer(
            ModelCaller.from_generate(model, generate), summary_budget
        )
        self._lock = FifoLock()
        self._unstored = WindowState()

    def push(self, message: MessageLikeRepresentation) -> None:
        """Adds the message, and summarizes what no longer fits.

        If the model fails, a warning is logged and the overflow stays until the next push.
        """
        run(self._lock.take(self._push(read_message(message, "message"))))

    async def apush(self, message: MessageLikeRepresentation) -> None:
        """This is the async twin of `push`."""
        await arun(self._lock.take(self._push(read_message(message, "message"))))

    def get_messages(self) -> list[BaseMessage]:
        """Gives what to send to the model: the summary, then the window."""
        return _as_request(run(self._load()).messages)

    async def aget_messages(self) -> list[BaseMessage]:
        """This is the async twin of `get_messages`."""
        return _as_request((await arun(self._load())).messages)

    def get_stats(self) -> WindowStats:
        """Gives the counts so far, over restarts too."""
        return self._stats(run(self._load()))

    async def aget_stats(self) -> WindowStats:
        """This is the async twin of `get_stats`."""
        return self._stats(await arun(self._load()))

    def _stats(self, state: WindowState) -> WindowStats:
        return WindowStats(
            total_messages=state.windowed + state.evictions,
            windowed_messages=state.windowed,
            summary_tokens=self._engine.count(summary_text(state.summary)) if state.summary else 0,
            evictions=state.evictions,
        )

    def _push(self, message: BaseMessage) -> Steps[None]:
        state = (yield from self._load()).push(message)
        yield from self._save(state)  # first, so that nothing that follows can lose the message
        if not (positions := state.overflow(self._size)):
            return
        with compaction_span("sliding_window") as span:
            note_fields(span, thread_id=self._engine.thread_id, input_messages=len(state.messages))
            try:
                after = yield from self._evict(state, positions)
                yield from self._check_not_erased(state)
            except _ErasedError:
                return
            except ModelError as error:
                note_failure(
                    span, error, f"the window of thread {self._thread_id!r} stays too long"
                )
                return
            yield from self._save(after)
            note_fields(span, output_messages=len(after.messages))

    def _evict(self, state: WindowState, positions: Sequence[int]) -> Steps[WindowState]:
        budget = SummaryBudget(self._budget, state=self._budget, request=self._budget // 2)
        outcome = yield from self._engine.run(
            state.messages,
            SummaryCompactor(positions, self._summarizer, lambda _: budget),
            lambda summary: self._engine.counter(state.evict(positions, summary).messages),
            None if self._storage is None else partial(self._archive, self._storage, state),
            state.step,
        )
        return state.evict(positions, outcome.drafts[0].message)

    def _archive(self, storage: WindowStorage, state: WindowState, draft: Draft) -> Steps[None]:
        yield from self._check_not_erased(state)
        sources = dict(zip(draft.prepared.positions, draft.prepared.sources, strict=True))
        thread_id, summary_id = self._thread_id, draft.mark.summary_id
        yield from _call_storage(
            partial(storage.save_eviction, thread_id, summary_id, sources, draft.message)
        )
        try:
            yield from self._check_not_erased(state)
        except _ErasedError:  # the erasure came between the check and the write
            yield from _call_storage(partial(storage.delete_eviction, thread_id, summary_id))
            raise

    def _check_not_erased(self, state: WindowState) -> Steps[None]:
        """Keeps an eviction from writing back what was deleted while the model worked."""
        if (yield from self._load()).nonce != state.nonce:
            raise _ErasedError

    def _load(self) -> Steps[WindowState]:
        if self._storage is None:
            return self._unstored
        # Read every time, since another worker may have served the conversation meanwhile.
        saved = yield from _call_storage(partial(self._storage.load_window, self._thread_id))
        return WindowState.restore(*saved) if saved else WindowState()

    def _save(self, state: WindowState) -> Steps[None]:
        if self._storage is None:
            self._unstored = state
        else:
            yield from _call_storage(
                partial(self._storage.save_window, self._thread_id, state.messages, state.counts)
            )


def _call_storage(call: Callable[[], T]) -> Steps[T]:
    """Makes the call off the event loop, in a worker, which can also reach an async-only store."""
    return call_either(call, partial(run_in_worker, call))
