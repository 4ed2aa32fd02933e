"""Works out what a compaction did from what it left behind."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from langchain_core.messages import BaseMessage, SystemMessage

from contextsage.marks import is_derived, mark_of
from contextsage.messages import canonical_bytes
from contextsage.records import CompactionKind
from contextsage.recovery.archive import Eviction
from contextsage.recovery.checkpoints import Checkpoints, Pointer, Snapshot
from contextsage.recovery.survey import Appearance, Name, name_of
from contextsage.steps import Steps
from contextsage.summary.cuts import rewritten

_NO_STEP_BEFORE = (
    "the checkpoint before it is missing: checkpoints were pruned, "
    'or the run used durability="exit"'
)
_NO_SOURCES = "it replaced no message here: it came into the thread ready-made"


class Change(NamedTuple):
    """`made` replaced `history` at `positions` and left `after`."""

    history: Sequence[BaseMessage]
    positions: Sequence[int]
    made: BaseMessage
    after: Sequence[BaseMessage]
    made_at: datetime
    pointer: Pointer | None
    """The checkpoint that holds `history`. A sliding window has none."""


def change_of(eviction: Eviction) -> Change:
    """An eviction holds only what was replaced, so blanks keep the places of the rest."""
    sources, summary = eviction.sources, eviction.summary
    history = [sources.get(position, SystemMessage("")) for position in range(max(sources) + 1)]
    return Change(history, sorted(sources), summary, [summary], eviction.saved_at, None)


def change_behind(
    appearance: Appearance, checkpoints: Checkpoints, thread_id: str
) -> Steps[Change | str]:
    """The change that made a checkpointed summary or fold, or why it cannot be known."""
    obstacle = _NO_SOURCES
    for place in appearance.places:
        after = yield from checkpoints.load(thread_id, place)
        if after is None or after.is_first:
            continue
        before = (yield from checkpoints.load(thread_id, after.parent)) if after.parent else None
        # Across several steps some sources would be unknown, and their facts would seem invented.
        if before is None or not after.follows(before):
            obstacle = _NO_STEP_BEFORE
        elif change := _change_between(before, after, name_of(appearance.message)):
            return change
    return obstacle


def _change_between(before: Snapshot, after: Snapshot, name: Name) -> Change | None:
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
    return Change(history, sorted(positions), made[name], result, after.created_at, before.pointer)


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
