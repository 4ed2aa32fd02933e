"""Steps back through the checkpoints of one branch, and sees which messages each step removed."""

from collections.abc import Callable, MutableMapping
from typing import NamedTuple

from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.removals import find_vanished

_MESSAGES_PER_CHECKPOINT = 10  # reading one costs about as much as decoding these


class Step(NamedTuple):
    """Describes the step that led to a checkpoint."""

    before: Snapshot
    """It has its messages only if some of them vanished."""
    vanished: frozenset[int]
    """These positions of `before.without_copies` left the history, with nothing in their place."""
    cost: int
    """This is the work of reading it, counted in messages."""


class Branch:
    """Reads the steps that led to a `head`, but for those that are `known`, which it adds to."""

    def __init__(
        self,
        source: MessageSource,
        thread_id: str,
        head: Snapshot,
        known: MutableMapping[Pointer, Step] | None = None,
        on_read: Callable[[MessageSource, Snapshot], None] | None = None,
    ) -> None:
        self.source, self.thread_id, self.head = source.open_reading(), thread_id, head
        self._known, self._on_read, self._last_read = known, on_read, head

    def step_back(self, after: Snapshot) -> Step | None:
        """Returns the step that led to a snapshot, or None if the one before it is gone."""
        if self._known is not None and (step := self._known.get(after.pointer)):
            return step
        whole = self._last_read if self._last_read.pointer == after.pointer else None
        whole = whole or self._load(after.pointer)
        if not (whole and after.parent and (before := self._load(after.parent))):
            return None
        vanished = frozenset(find_vanished(before.without_copies, whole.without_copies))
        kept = before if vanished else before._replace(messages=(), pending={}, metadata={})
        step = Step(kept, vanished, len(before.messages) + _MESSAGES_PER_CHECKPOINT)
        if self._known is not None:
            self._known[after.pointer] = step
        return step

    def _load(self, pointer: Pointer) -> Snapshot | None:
        if snapshot := self.source.load(self.thread_id, pointer):
            self._last_read = snapshot
            if self._on_read:
                self._on_read(self.source, snapshot)
        return snapshot
