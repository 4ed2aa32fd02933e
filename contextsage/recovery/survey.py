"""Finds every summary and fold in a thread's checkpoints."""

from datetime import datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.marks import is_derived
from contextsage.messages import canonical_bytes
from contextsage.recovery.checkpoints import Pointer, Snapshot

Name = str | bytes


class Appearance(NamedTuple):
    """A summary or a fold, with the checkpoints that hold it while their parents do not."""

    message: BaseMessage
    places: list[Pointer]
    """Oldest first. There are several if it was copied, as from a subgraph to its parent."""


class Survey:
    """Is shown a thread's checkpoints in any order, and keeps only their summaries and folds."""

    def __init__(self) -> None:
        self.parents: dict[Pointer, Pointer | None] = {}
        self._times: dict[Pointer, datetime] = {}
        self._names: dict[Pointer, set[Name]] = {}
        self._messages: dict[Name, BaseMessage] = {}

    def visit(self, snapshot: Snapshot) -> None:
        """Takes in one checkpoint."""
        derived = {name_of(message): message for message in snapshot.held if is_derived(message)}
        self.parents[snapshot.pointer] = snapshot.parent
        self._times[snapshot.pointer] = snapshot.created_at
        self._names[snapshot.pointer] = set(derived)
        self._messages |= derived

    def appearances(self, since: datetime) -> list[Appearance]:
        """Those made from `since` on, oldest first, so that each comes after those it builds on."""
        places: dict[Name, list[Pointer]] = {}
        for pointer in sorted(self.parents, key=lambda pointer: pointer.checkpoint_id or ""):
            parent = self.parents[pointer]
            inherited = self._names.get(parent, set()) if parent else set()
            for name in sorted(self._names[pointer] - inherited, key=repr):
                places.setdefault(name, []).append(pointer)
        return [
            Appearance(self._messages[name], found)
            for name, found in places.items()
            if self._times[found[0]] >= since
        ]


def name_of(message: BaseMessage) -> Name:
    """What tells a message from the others in its thread."""
    return message.id or canonical_bytes(message)
