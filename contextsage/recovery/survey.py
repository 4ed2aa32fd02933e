"""Finds every summary and fold in a thread's checkpoints, and the step that made it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.marks import is_derived, mark_of
from contextsage.messages import canonical_bytes
from contextsage.records import CompactionKind
from contextsage.recovery.checkpoints import Pointer, Snapshot
from contextsage.summary.cuts import rewritten

Name = str | bytes


class Appearance(NamedTuple):
    """A summary or a fold, with the checkpoints that hold it while their parents do not."""

    message: BaseMessage
    places: list[Pointer]
    """Oldest first. There are several if it was copied, as from a subgraph to its parent."""


class Change(NamedTuple):
    """What one compaction did."""

    made: BaseMessage
    positions: Sequence[int]
    """Of its sources, in the history before."""
    after: Sequence[BaseMessage]


class Survey:
    """Is shown a thread's checkpoints in any order, and keeps only their summaries and folds."""

    def __init__(self) -> None:
        self.parents: dict[Pointer, Pointer | None] = {}
        self._names: dict[Pointer, set[Name]] = {}
        self._messages: dict[Name, BaseMessage] = {}

    def visit(self, snapshot: Snapshot) -> None:
        """Takes in one checkpoint."""
        derived = {name_of(message): message for message in snapshot.held if is_derived(message)}
        self.parents[snapshot.pointer] = snapshot.parent
        self._names[snapshot.pointer] = set(derived)
        self._messages |= derived

    def appearances(self) -> list[Appearance]:
        """Oldest first, so that each comes after those it builds on."""
        places: dict[Name, list[Pointer]] = {}
        for pointer in sorted(self.parents, key=lambda pointer: pointer.checkpoint_id or ""):
            parent = self.parents[pointer]
            inherited = self._names.get(parent, set()) if parent else set()
            for name in sorted(self._names[pointer] - inherited, key=repr):
                places.setdefault(name, []).append(pointer)
        return [Appearance(self._messages[name], found) for name, found in places.items()]


def name_of(message: BaseMessage) -> Name:
    """What tells a message from the others in its thread."""
    return message.id or canonical_bytes(message)


def change_between(before: Snapshot, after: Snapshot, name: Name) -> Change | None:
    """How the message called `name` came about. None if it replaced nothing in this step."""
    history = before.messages
    waiting = {name_of(message): message for message in after.pending.get("messages", ())}
    if name in waiting:
        made = waiting
        removed = list(after.pending["removed"])
        by_position = dict(zip(after.pending["positions"], waiting.values(), strict=True))
        result: Sequence[BaseMessage] = rewritten(history, by_position, removed)
    else:
        known = {name_of(message) for message in before.held if is_derived(message)}
        derived = {name_of(message): message for message in after.messages if is_derived(message)}
        made = {new: message for new, message in derived.items() if new not in known}
        removed, result = _removed(history, after.messages), after.messages
    # A fold has one source, and its mark says how many messages followed that.
    folded = {
        new: len(history) - mark.kept - 1
        for new, message in made.items()
        if (mark := mark_of(message)) and mark.kind is CompactionKind.FOLD
    }
    if name in folded:
        positions = {folded[name]}.intersection(removed)
    else:
        positions = set(removed).difference(folded.values())
    if name not in made or not positions or max(positions) >= len(history):
        return None
    return Change(made[name], sorted(positions), result)


def _removed(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> list[int]:
    old_ids, new_ids = ({message.id for message in side if message.id} for side in (before, after))
    # A message without an ID may get one in the same step, so those are matched by content,
    # from the end, which is the part that a summarizer keeps.
    unnamed = Counter(canonical_bytes(message) for message in after if message.id not in old_ids)
    removed = []
    for position in reversed(range(len(before))):
        message = before[position]
        if not message.id and unnamed[content := canonical_bytes(message)]:
            unnamed[content] -= 1
        elif message.id not in new_ids:
            removed.append(position)
    return removed
