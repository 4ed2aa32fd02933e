"""A chat history that summarizes its own overflow."""

import logging
from collections.abc import Sequence
from typing import Any, Unpack

from langchain_core.messages import BaseMessage, MessageLikeRepresentation
from langgraph.store.base import BaseStore

from contextsage.arguments import check_count
from contextsage.compaction.engine import Engine, Options, note
from contextsage.compaction.generators import GenerateTextFn, Generator
from contextsage.compaction.inputs import as_message
from contextsage.compaction.results import WindowStats
from contextsage.compaction.summarizer import Summarizer, summary_text
from contextsage.compaction.turns import Turns
from contextsage.compaction.window_state import WindowState
from contextsage.errors import ConfigurationError, ModelError
from contextsage.records import Location
from contextsage.recovery import archive
from contextsage.steps import Steps, arun, blocking, run
from contextsage.summary.spans import compaction_span, note_error

DEFAULT_THREAD_ID = "default"

logger = logging.getLogger("contextsage")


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
            `token_counter` and `identifier_patterns` as for the middleware.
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
        if not isinstance(storage, BaseStore | None):
            kind = type(storage).__name__
            raise ConfigurationError(f"storage must be a LangGraph BaseStore, not {kind}")
        self._size = window_size
        self._budget = summary_budget
        self._storage = storage
        self._engine = Engine(options)
        self._thread_id = self._engine.thread_id or DEFAULT_THREAD_ID
        self._summarizer = Summarizer(self._engine, Generator(model, generate), summary_budget)
        self._turns = Turns()
        self._unstored = WindowState()

    def push(self, message: MessageLikeRepresentation) -> None:
        """Adds the message, and summarizes what no longer fits.

        If the model fails, a warning is logged and the overflow stays until the next push.
        """
        run(self._turns.take(self._push(as_message(message, "message"))))

    async def apush(self, message: MessageLikeRepresentation) -> None:
        """The async twin of `push`."""
        await arun(self._turns.take(self._push(as_message(message, "message"))))

    def get_messages(self) -> list[BaseMessage]:
        """What to send to the model: the summary, then the window."""
        return list(run(self._load()).messages)

    async def aget_messages(self) -> list[BaseMessage]:
        """The async twin of `get_messages`."""
        return list((await arun(self._load())).messages)

    def get_stats(self) -> WindowStats:
        """The counts so far, over restarts too."""
        return self._stats(run(self._load()))

    async def aget_stats(self) -> WindowStats:
        """The async twin of `get_stats`."""
        return self._stats(await arun(self._load()))

    def _stats(self, state: WindowState) -> WindowStats:
        return WindowStats(
            total_messages=state.windowed + state.evictions,
            windowed_messages=state.windowed,
            summary_tokens=self._engine.count(summary_text(state.summary)) if state.summary else 0,
            evictions=state.evictions,
        )

    def _push(self, message: BaseMessage) -> Steps[None]:
        state = (yield from self._load()).pushed(message)
        yield from self._save(state)  # first, so that nothing that follows can lose the message
        if not (positions := state.overflow(self._size)):
            return
        with compaction_span("sliding_window") as span:
            note(thread_id=self._engine.thread_id, input_messages=len(state.messages))
            try:
                yield from self._engine.closing(self._evict(state, positions))
            except ModelError as error:
                cause = error.__cause__ or error
                note_error(span, cause)
                logger.warning(
                    "The summary model failed, so the window of thread %r stays too long: %s: %s",
                    self._thread_id,
                    type(cause).__name__,
                    cause,
                )

    def _evict(self, state: WindowState, positions: Sequence[int]) -> Steps[None]:
        engine, storage = self._engine, self._storage
        site = engine.site(Location.NOWHERE if storage is None else Location.STORAGE, state.step)
        draft = yield from self._summarizer.draft(
            state.messages, positions, site, request_tokens=self._budget // 2
        )
        if storage is not None:
            eviction = archive.Eviction({at: state.messages[at] for at in positions}, draft.message)
            summary_id = draft.mark.summary_id
            yield from archive.save_eviction(storage, self._thread_id, summary_id, eviction)
        after = state.evicted(positions, draft.message)
        tokens = yield from blocking(lambda: [engine.counter(s.messages) for s in (state, after)])
        yield from engine.record(draft, site, *tokens)
        yield from self._save(after)
        note(output_messages=len(after.messages))

    def _load(self) -> Steps[WindowState]:
        if self._storage is None:
            return self._unstored
        # Read every time, since another worker may have served the conversation meanwhile.
        saved = yield from archive.load_window(self._storage, self._thread_id)
        return WindowState.restored(saved) if saved else WindowState()

    def _save(self, state: WindowState) -> Steps[None]:
        if self._storage is None:
            self._unstored = state
        else:
            yield from archive.save_window(self._storage, self._thread_id, state.saved())
