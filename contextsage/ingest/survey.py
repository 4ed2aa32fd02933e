"""Finds the compactions that a thread's snapshots show, whether they have records or not.

A compaction shows in one of three ways: the source states it, a marked summary appears, or messages
leave the model's view with no marked summary in their place. The last is called a removal.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import compress
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.formats.marks import is_derived, mark_of
from contextsage.ingest import langchain
from contextsage.lineage import Identity, identify
from contextsage.pipeline.cuts import rewrite_history
from contextsage.pipeline.observed import ObservedCompaction
from contextsage.pipeline.prepare import SourceLocation
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.histories import HistoryMap
from contextsage.sources.removals import find_vanished
from contextsage.store.internal import Epoch

_NO_SOURCES = "it replaced no message here: it came into the thread ready-made"


class Removal(NamedTuple):
    """Holds one step, and the positions in `before.in_view` of the messages that it took away."""

    before: Snapshot
    after: Snapshot
    positions: Sequence[int]
    location: SourceLocation


class Survey:
    """Takes the snapshots of one thread in one source, and keeps only their summaries and folds."""

    def __init__(self, source: MessageSource, thread_id: str) -> None:
        self._source, self._thread_id = source, thread_id
        self._times: dict[Pointer, datetime] = {}
        self._parents: dict[Pointer, Pointer | None] = {}
        self._held: dict[Pointer, set[Identity]] = {}
        self._messages: dict[Identity, BaseMessage] = {}
        self._stated: list[tuple[BaseMessage, list[Pointer]]] = []
        self._children: dict[Pointer, list[Snapshot]] = {}
        """These snapshots wait to be compared with their parent, which a scan gives later."""
        self._unpaired: list[Pointer] = []
        self._removals: set[Pointer] = set()
        self._roots: set[Pointer] = set()
        self._mark_derived = HistoryMap(is_derived)

    def add(self, snapshot: Snapshot) -> None:
        """Takes in one snapshot of the source's scan."""
        pointer = snapshot.pointer
        self._times[pointer] = snapshot.created_at
        if snapshot.summary is not None:
            self._stated.append((snapshot.summary, [pointer]))
            return
        listed = snapshot.listed
        held = {identify(one): one for one in compress(listed, self._mark_derived(listed))}
        self._parents[pointer], self._held[pointer] = snapshot.parent, set(held)
        self._messages |= held
        if snapshot.is_first:
            self._roots.add(pointer)
        for child in self._children.pop(pointer, ()):
            if find_vanished(snapshot.in_view, child.in_view):
                self._removals.add(child.pointer)
        if snapshot.parent in self._parents:
            self._unpaired.append(pointer)
        elif snapshot.parent:
            self._children.setdefault(snapshot.parent, []).append(snapshot)

    def list_removals(self) -> Iterator[Removal]:
        """Yields the removals of every branch, oldest first."""
        for pointer in sorted({*self._removals, *self._unpaired}, key=_age):
            after = self._source.load(self._thread_id, pointer)
            before = after and after.parent and self._source.load(self._thread_id, after.parent)
            if after and before and (positions := find_vanished(before.in_view, after.in_view)):
                location = SourceLocation(self._thread_id, self._source.location, *before.pointer)
                yield Removal(before, after, positions, location)

    def list_ancestors(self, pointer: Pointer) -> Iterator[Pointer]:
        """Yields the snapshot and those that led to it, newest first, as far as they are kept."""
        ancestor: Pointer | None = pointer
        for _ in self._parents:  # which also ends a circle in damaged checkpoints
            if ancestor is None or ancestor not in self._parents:
                return
            yield ancestor
            ancestor = self._parents[ancestor]

    def has_start(self, pointer: Pointer) -> bool:
        """Says whether all the snapshots that led to this one are kept."""
        return not self._roots.isdisjoint(self.list_ancestors(pointer))

    def list_appearances(self, epoch: Epoch) -> list[tuple[BaseMessage, list[Pointer]]]:
        """Pairs each summary and fold with the snapshots that hold it while their parents do not.

        It lists those that are of `epoch`, oldest first, so each follows those it builds on.
        Their snapshots are oldest first too. A copy adds one, as from a subgraph to its parent.
        """
        firsts: dict[Identity, list[Pointer]] = {}
        for pointer in sorted(self._parents, key=_age):
            parent = self._parents[pointer]
            inherited = self._held.get(parent, set()) if parent else set()
            for identity in sorted(self._held[pointer] - inherited, key=repr):
                firsts.setdefault(identity, []).append(pointer)
        inferred = ((self._messages[one], pointers) for one, pointers in firsts.items())
        return [
            (message, pointers)
            for message, pointers in (*self._stated, *inferred)
            if epoch.includes(mark_of(message), self._times[pointers[0]])
        ]

    def observe(
        self, message: BaseMessage, pointers: Iterable[Pointer]
    ) -> ObservedCompaction | str:
        """Returns the compaction that made a summary or a fold, or why that cannot be known."""
        source, thread_id = self._source, self._thread_id
        obstacle = _NO_SOURCES
        for pointer in pointers:
            after = source.load(thread_id, pointer)
            if after and (made := after.summary) is not None:
                # The source finds such a snapshot by its summary's ID, so the record names none.
                location = SourceLocation(thread_id, source.location)
                history, replaced = after.messages, after.replaced
                left = rewrite_history(history, {replaced[0]: made}, replaced) if replaced else []
                return ObservedCompaction(
                    history,
                    replaced,
                    made,
                    left,
                    after.created_at,
                    location,
                    after.metadata,
                    after.making,
                )
            if after is None or after.is_first:
                continue
            before = source.load(thread_id, after.parent) if after.parent else None
            # Across several steps some sources would be unknown, and their facts seem invented.
            if before is None or not after.follows(before):
                obstacle = f"the checkpoint before it is missing: {source.why_missing}"
                continue
            location = SourceLocation(thread_id, source.location, *before.pointer)
            if observed := langchain.read_compaction(message, before, after, location):
                return observed
        return obstacle


def _age(pointer: Pointer) -> str:
    return pointer.checkpoint_id or ""
