"""Finds the compactions that a thread's snapshots show, whether they have records or not.

To recognize another system's compactions, write a module like `langchain` beside this one and add
it to `READERS`. Backfill and verification then know it, in every message source.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Protocol

from langchain_core.messages import BaseMessage

from contextsage.formats.marks import mark_of
from contextsage.ingest import langchain
from contextsage.lineage import Identity, identify
from contextsage.pipeline.cuts import rewrite_history
from contextsage.pipeline.observed import ObservedCompaction
from contextsage.pipeline.prepare import SourceLocation
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.store.internal import Epoch

_NO_SOURCES = "it replaced no message here: it came into the thread ready-made"


class CompactionReader(Protocol):
    """Recognizes one system's compactions in snapshots. A module can implement it."""

    def find_summaries(self, snapshot: Snapshot) -> Iterable[BaseMessage]:
        """Returns the summaries and folds that the snapshot holds, old ones too."""

    def read_compaction(
        self, made: BaseMessage, before: Snapshot, after: Snapshot, location: SourceLocation
    ) -> ObservedCompaction | None:
        """Works out what `made` replaced in one step, or returns None if it replaced nothing."""


READERS: Sequence[CompactionReader] = [langchain]


class Survey:
    """Takes the snapshots of one thread in one source, and keeps only their summaries and folds."""

    def __init__(self, source: MessageSource, thread_id: str) -> None:
        self._source, self._thread_id = source, thread_id
        self._times: dict[Pointer, datetime] = {}
        self._parents: dict[Pointer, Pointer | None] = {}
        self._held: dict[Pointer, set[Identity]] = {}
        self._messages: dict[Identity, BaseMessage] = {}
        self._stated: list[tuple[BaseMessage, list[Pointer]]] = []

    def add(self, snapshot: Snapshot) -> None:
        """Takes in one snapshot of the source's scan."""
        pointer = snapshot.pointer
        self._times[pointer] = snapshot.created_at
        if snapshot.summary is not None:
            self._stated.append((snapshot.summary, [pointer]))
            return
        held = {identify(one): one for reader in READERS for one in reader.find_summaries(snapshot)}
        self._parents[pointer], self._held[pointer] = snapshot.parent, set(held)
        self._messages |= held

    def list_appearances(self, epoch: Epoch) -> list[tuple[BaseMessage, list[Pointer]]]:
        """Pairs each summary and fold with the snapshots that hold it while their parents do not.

        It lists those that are of `epoch`, oldest first, so each follows those it builds on.
        Their snapshots are oldest first too. A copy adds one, as from a subgraph to its parent.
        """
        firsts: dict[Identity, list[Pointer]] = {}
        for pointer in sorted(self._parents, key=lambda pointer: pointer.checkpoint_id or ""):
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
            for reader in READERS:
                if observed := reader.read_compaction(message, before, after, location):
                    return observed
        return obstacle
