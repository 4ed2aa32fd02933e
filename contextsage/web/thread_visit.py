"""Reads one thread for a request, through the cache."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

from starlette.responses import HTMLResponse

from contextsage.errors import CheckpointError, NotFoundError, StoreKeyError
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import cache_of, reader_of, with_reader
from contextsage.recovery.memory import remember
from contextsage.report.calls import Activity, Calls, read_activity
from contextsage.report.concerns import Loss, list_later_losses, may_lose_unrecorded
from contextsage.report.conversation import Conversation, read_conversation
from contextsage.report.integrity import Integrity, check_integrity
from contextsage.report.values import Values
from contextsage.report.word_search import Hit, find_words
from contextsage.search.growing import GrowingIndex
from contextsage.store import ProvenanceStore
from contextsage.web import cache as caching
from contextsage.web.cache import Answer
from contextsage.web.failures import describe_failure
from contextsage.web.visit import Visit

T = TypeVar("T")

_NO_THREAD = (
    "no conversation with this ID has a record here. It may never have been summarized, or it was "
    "erased"
)
_GONE = (
    "the heads file names this conversation, but all its records are gone. If the full check "
    "lists it, they were deleted in some other way than by an erasure"
)


class _State(NamedTuple):
    era: Hashable
    """Changes when the thread is erased, or a source loses or withholds it. Results end with it."""
    stamp: Hashable
    """Changes with each new record and each new message."""


@dataclass
class Reading:
    """Holds a conversation, and why it has no content although there is a source of that."""

    conversation: Conversation
    failure: str | None = None
    index: GrowingIndex = field(default_factory=GrowingIndex)
    _calls: Calls | None = None

    def join(self, activity: Activity) -> Calls:
        """Sets calls beside the conversation, once for as long as they stay the same."""
        if (calls := self._calls) is None or calls.activity is not activity:
            calls = self._calls = Calls(self.conversation, activity)
        return calls

    @property
    def size(self) -> int:
        """Estimates its bytes, for the cache."""
        return self.conversation.size


def read_what_is_there(
    store: ProvenanceStore, thread_id: str, recovery: Recovery | None
) -> Reading:
    """Reads a conversation, and falls back on its records if its messages cannot be read."""
    if recovery is None:
        return Reading(read_conversation(store, thread_id, None))
    try:
        memory = remember(cache_of(recovery), reader_of(recovery), thread_id, "", caching.lifetime)
        with memory as reader:
            conversation = read_conversation(store, thread_id, with_reader(recovery, reader))
            return Reading(conversation, index=reader.open_index("explorer"))
    except (CheckpointError, StoreKeyError) as error:
        return Reading(read_conversation(store, thread_id, None), describe_failure(error))


class ThreadVisit:
    """Is made only for a thread that the visit's scope sees at this moment."""

    def __init__(self, visit: Visit, thread_id: str, state: _State, reading: Reading) -> None:
        self.visit, self.thread_id, self._state = visit, thread_id, state
        self.conversation, self._reading = reading.conversation, reading
        self.to = visit.links.of(thread_id)
        self.recovery = visit.recovery if reading.conversation.has_content else None
        """An audit reads through this, since the conversation's own answers from the cache."""

    @classmethod
    async def open(cls, visit: Visit, thread_id: str | None = None) -> Self:
        """Reads the conversation, by default the one that the address names."""
        name = visit.required("id") if thread_id is None else thread_id
        heads = await visit.run(lambda: visit.store.heads(thread_id=name))
        if not heads:
            visit.forget(name)
            was_known = await visit.run(lambda: visit.list_heads(name))
            raise NotFoundError(_GONE if was_known else _NO_THREAD)
        ends = await visit.cache.refresh(
            visit.key(name, "ends"), heads[0], lambda: _read_ends(visit.recovery, name)
        )
        state = _State((heads[0].chain_id, tuple(map(bool, ends))), (heads[0].hash, ends))
        reading = await visit.cache.fetch(
            visit.key(name, ("conversation", state.era)),
            state.stamp,
            lambda: read_what_is_there(visit.store, name, visit.recovery),
        )
        return cls(visit, name, state, reading)

    async def fetch(self, name: Hashable, work: Callable[[], T]) -> T:
        """Waits for something that is worked out from this very reading of the conversation."""
        key = self.visit.key(self.thread_id, (name, self._state.era))
        return await self.visit.cache.fetch(key, self.conversation, work)

    async def poll(self, name: Hashable, work: Callable[[], T]) -> Answer[T]:
        """Gives the latest result of slow work on the thread."""
        state = self._state
        return await self.visit.poll(self.thread_id, (name, state.era), state.stamp, work)

    async def read_values(self) -> Values:
        """Reads all the thread's facts."""
        return await self.fetch("values", lambda: Values(self.conversation))

    async def poll_tallies(self) -> Answer[dict[str, Counter[str | None]]]:
        """Counts the fates of each record's values, which takes reading all the thread's facts."""

        def count() -> dict[str, Counter[str | None]]:
            tallies, steps = Values(self.conversation).tallies, self.conversation.steps
            return {summary_id: tallies[step] for summary_id, step in steps.items()}

        return await self.poll("tallies", count)

    async def find_words(self, query: str) -> list[Hit]:
        """Searches the messages and summaries."""
        index = self._reading.index
        return await self.fetch(
            ("words", query), lambda: find_words(self.conversation, query, index)
        )

    async def poll_calls(self) -> Answer[Calls]:
        """Reads the calls on all branches. Without content, the answer stays empty."""
        if (recovery := self.recovery) is None:
            return Answer()
        found = await self.poll("activity", lambda: read_activity(recovery, self.thread_id))
        calls = None
        if (activity := found.value) is not None:
            calls = await self.visit.run(lambda: self._reading.join(activity))
        return Answer(calls, found.error, found.as_of, found.is_pending)

    async def poll_later_losses(self) -> Answer[list[Loss]]:
        """Follows the instructions through another producer's summaries, if there are such."""
        conversation = self.conversation
        if not (
            conversation.has_content and any(map(may_lose_unrecorded, conversation.steps.values()))
        ):
            return Answer()
        return await self.poll("later losses", lambda: list_later_losses(Values(conversation)))

    async def poll_integrity(self) -> Answer[Integrity]:
        """Verifies the thread's records and messages."""
        visit, name, recovery = self.visit, self.thread_id, self.recovery
        return await self.poll(
            ("integrity", recovery is None),
            lambda: check_integrity(visit.store, recovery, name, visit.list_heads(name)),
        )

    async def show(self, template: str, **values: Any) -> HTMLResponse:
        """Renders a page, which warns of tampering unless it shows the `integrity` itself."""
        if "integrity" not in values:
            values["alarm"] = await self.poll_integrity()
        return await self.visit.show(
            template,
            to=self.to,
            conversation=self.conversation,
            failure=self._reading.failure,
            **values,
        )


def _read_ends(recovery: Recovery | None, thread_id: str) -> tuple[Hashable, ...]:
    try:
        return reader_of(recovery).read_stamps(thread_id, "") if recovery else ()
    except CheckpointError:
        return ()
