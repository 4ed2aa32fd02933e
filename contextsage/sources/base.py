"""Defines what recovery, verification and backfill need from a place that holds messages.

To read messages from a new place, implement `MessageSource` in a module beside this one, add it to
the list that `Recovery` builds, and add it to the contract tests in tests/sources.
"""

import asyncio
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from langchain_core.messages import BaseMessage

from contextsage.errors import CheckpointError, ContextSageError
from contextsage.formats.making import Making
from contextsage.formats.messages import canonical_bytes
from contextsage.records import Compaction, Location


class Pointer(NamedTuple):
    """Names a snapshot of a thread. With no ID, it names the namespace's current history."""

    namespace: str
    checkpoint_id: str | None


class SideSummary(NamedTuple):
    """Holds a summary that a graph keeps in its state, outside the list of messages."""

    message: BaseMessage
    producer: str
    covered: Collection[int] = ()
    """It stands for the messages at these positions, although they are still in the list."""
    copies: Collection[int] = ()
    """The messages at these positions only repeat it, or an earlier summary."""
    is_fresh: bool = False
    """Says whether the snapshot's own step is known to have written it."""


class Snapshot(NamedTuple):
    """Holds a thread's messages at one moment, such as those of a checkpoint."""

    pointer: Pointer
    created_at: datetime
    messages: Sequence[BaseMessage]
    """A message's index here is the `position` that a record gives it."""
    parent: Pointer | None = None
    step: int | None = None
    pending: Mapping[str, Any] = MappingProxyType({})
    """Describes a compaction that was made during a model call, as `PENDING_KEY` specifies."""
    replayed: bool = False
    """Says whether `messages` was put together from earlier snapshots, so that it needs them."""
    summary: BaseMessage | None = None
    """Is set if the source itself states that this message replaced some of `messages`."""
    replaced: Sequence[int] = ()
    """Lists the positions of the messages that `summary` replaced, in order."""
    making: Making = Making()
    """Holds what the source knows of how `summary` was made."""
    side: SideSummary | None = None
    has_history: bool = True
    """It is false if the state lacks the key of the messages, as another graph's may."""
    caller: Pointer | None = None
    """For a subgraph, names the snapshot of the outermost graph from which it was run."""
    next_nodes: Sequence[str] = ()
    """Names the graph's nodes that run next, as far as the source knows them."""
    is_update: bool = False
    """Says whether a program wrote this snapshot from outside the graph."""
    metadata: Mapping[str, Any] = MappingProxyType({})
    """Holds the named values of the run that wrote it."""

    @property
    def held(self) -> list[BaseMessage]:
        """Returns `messages`, followed by the summaries and folds that are not among them."""
        others = (self.summary, self.side and self.side.message)
        return [*self.listed, *filter(None, others)]

    @property
    def listed(self) -> Sequence[BaseMessage]:
        """Returns `messages`, followed by the summaries and folds that wait to join them."""
        return [*self.messages, *self.pending.get("messages", ())]

    @property
    def in_view(self) -> Sequence[BaseMessage]:
        """Returns those of `messages` for which no side summary stands."""
        return self._leave_out({*self.side.covered, *self.side.copies} if self.side else ())

    @property
    def without_copies(self) -> Sequence[BaseMessage]:
        """Returns those of `messages` that do not merely repeat a side summary."""
        return self._leave_out(self.side.copies if self.side else ())

    @property
    def is_first(self) -> bool:
        """Says whether no step of the graph ran before this snapshot."""
        return self.parent is None and (self.step or 0) <= 0

    def follows(self, parent: "Snapshot") -> bool:
        """Says whether one step lies between the two. With durability="exit", a whole run does."""
        return self.step is None or parent.step is None or self.step <= parent.step + 1

    def _leave_out(self, positions: Collection[int]) -> Sequence[BaseMessage]:
        if not positions:
            return self.messages
        return [one for at, one in enumerate(self.messages) if at not in positions]


class MessageSource(Protocol):
    """Holds the content of threads, as snapshots. Only `erase` changes anything.

    The methods are sync, and async callers run them in a worker. A source reaches a backend that
    may be async through `call_sync_or_async`, and raises `CheckpointError` if the backend fails.
    What it returns is not trusted: the caller checks each message against its digest.
    """

    location: Location
    """Is the location that a record gives if this source holds its messages."""
    keeps_copies: bool
    """Says whether a message is in many snapshots, so that a scan may find a missing one."""
    is_fallback: bool = False
    """Says whether it holds second copies, for the records of any location."""
    messages_key: str = "messages"
    """Names the key of a graph's state whose messages it reads."""
    why_missing: str = "it was deleted or expired"
    """Gives the likely reason why a snapshot is missing, as the end of a sentence."""

    def list_threads(self) -> set[str]:
        """Returns the IDs of the threads, as far as the source can name them."""

    def find_threads(self, labels: Mapping[str, str]) -> set[str]:
        """Returns the threads in which a run had all these values, as far as the source knows."""
        return set()

    def is_shared(self, thread_id: str, labels: Mapping[str, str]) -> bool:
        """Says whether the thread's history shows a run with another value for one of these."""
        return False

    def limit_to(self, summary_ids: Collection[str]) -> "MessageSource":
        """Returns the source without those of its separate copies that other records made."""
        return self

    def open_reading(self, *, keep_scan: bool = False) -> "MessageSource":
        """Returns the source for one piece of work that reads many snapshots, and then drops it.

        Those snapshots may share their messages, so the work must change none. With `keep_scan`,
        a second scan of a thread that has not moved on may give the snapshots of the first.
        """
        return self

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        """Names the snapshot that should hold the messages which `record` replaced.

        With `summary`, it names the one that should hold the message which the record made.
        The result is None if the record points to another source.
        """

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        """Returns one snapshot, or None if the source does not have it."""

    def stamp(self, thread_id: str, pointer: Pointer) -> Hashable:
        """Returns a value that changes when `pointer` comes to name another history, or None.

        A cache asks this on every use, so a source should answer it more cheaply than `load`.
        """
        if (head := self.load(thread_id, pointer)) is None:
            return None
        # A window slides at one length, and the last message of a log may still grow.
        ids = tuple(one.id for one in head.messages)
        return head.pointer, head.created_at, hash((ids, *map(canonical_bytes, head.messages[-1:])))

    def load_start(self, thread_id: str, namespace: str) -> Snapshot | None:
        """Returns the snapshot that first held the thread's input, if the source can find it."""
        return None

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        """Yields the snapshots that show the thread's compactions, on every branch.

        Those with a `summary` come oldest first. The others come in any order, and their IDs
        sort by age. The caller may call other methods between two snapshots. The snapshots of
        one scan may share their messages.
        """

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        """Says whether the snapshot may have lost its start with the earlier ones it builds on."""

    def describe(self, pointer: Pointer) -> str:
        """Names a snapshot for the text of a problem, as in "checkpoint 1f0a"."""

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        """Gives the likely reason why a message of `record` is in none of the snapshots `seen`."""

    def erase(self, thread_id: str) -> bool:
        """Deletes all the thread's content, and says whether there was any.

        An erasure that failed can be run again.
        """


@contextmanager
def translate_errors(action: str) -> Iterator[None]:
    """Turns a backend's error into a `CheckpointError`.

    It names only the type of the cause, whose text can quote a message or a connection string.
    """
    try:
        yield
    except ContextSageError:
        raise
    except asyncio.InvalidStateError:
        raise CheckpointError(
            f"Could not {action}: it is async, and this call would block its event loop. "
            "Await the method whose name starts with `a` instead."
        ) from None
    except NotImplementedError as error:
        raise CheckpointError(
            f"Could not {action}: it lacks a method for that. If it is async, await the method "
            "whose name starts with `a` instead."
        ) from error
    except Exception as error:
        kind = type(error)
        raise CheckpointError(f"Could not {action}: {kind.__module__}.{kind.__name__}") from error
