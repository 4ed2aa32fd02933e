"""Reads the compactions of LangChain's middleware and of ours, which both rewrite `messages`."""

from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from contextsage.formats.making import LANGCHAIN_PRODUCER, Making
from contextsage.formats.marks import is_derived, mark_of
from contextsage.lineage import identify
from contextsage.pipeline.cuts import rewrite_history
from contextsage.pipeline.observed import ObservedCompaction
from contextsage.pipeline.prepare import SourceLocation
from contextsage.records import CompactionKind
from contextsage.sources.base import Snapshot
from contextsage.sources.removals import find_removed


def read_compaction(
    made: BaseMessage, before: Snapshot, after: Snapshot, location: SourceLocation
) -> ObservedCompaction | None:
    """Compares two snapshots to see what `made` replaced, or returns None if that is nothing."""
    history, identity = before.messages, identify(made)
    waiting = {identify(message): message for message in after.pending.get("messages", ())}
    if identity in waiting:
        new = waiting
        removed = list(after.pending["removed"])
        by_position = dict(zip(after.pending["positions"], waiting.values(), strict=True))
        result: Sequence[BaseMessage] = rewrite_history(history, by_position, removed)
    else:
        known = set(map(identify, filter(is_derived, before.listed)))
        derived = {identify(message): message for message in after.messages if is_derived(message)}
        new = {one: message for one, message in derived.items() if one not in known}
        removed, result = find_removed(history, after.messages), after.messages
    # A fold has one source, and its mark says how many messages followed that.
    folded = {
        one: len(history) - mark.kept - 1
        for one, message in new.items()
        if (mark := mark_of(message)) and mark.kind is CompactionKind.FOLD
    }
    if identity in folded:
        positions = {folded[identity]}.intersection(removed)
    else:
        positions = set(removed).difference(folded.values())
    if identity not in new or not positions or max(positions) >= len(history):
        return None
    return ObservedCompaction(
        history,
        sorted(positions),
        new[identity],
        result,
        after.created_at,
        location,
        after.metadata,
        Making(LANGCHAIN_PRODUCER),
    )
