"""Decides which messages a summary may replace, so that every provider accepts what is left."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.formats.messages import REASONING_BLOCKS, call_ids, role_of
from contextsage.records import Role


def callers(history: Sequence[BaseMessage]) -> dict[int, int]:
    """Maps the position of each tool result to that of its call, if it has one."""
    latest: dict[str | None, int] = {}  # some providers reuse call IDs from turn to turn
    found = {}
    for position, message in enumerate(history):
        if isinstance(message, ToolMessage):
            if message.tool_call_id in latest:
                found[position] = latest[message.tool_call_id]
        else:
            for call_id in call_ids(message):
                latest[call_id] = position
    return found


def safe_cuts(history: Sequence[BaseMessage]) -> list[int]:
    """Gives each index where the kept messages can start without parting a call and its result."""
    caller_of = callers(history)
    cuts = [len(history)]
    earliest_call = len(history)
    for position in reversed(range(len(history))):
        earliest_call = min(earliest_call, caller_of.get(position, position))
        if earliest_call == position:
            cuts.append(position)
    return cuts[::-1]


def replaceable(history: Sequence[BaseMessage], cut: int) -> list[int]:
    """Gives the positions to replace before a safe `cut`, or none if all of them hold summaries."""
    instructions = sum(1 for _ in takewhile(lambda m: role_of(m) is Role.SYSTEM, history))
    pinned = _thinking_opener(history, cut)
    positions = [position for position in range(instructions, cut) if position not in pinned]
    if all(role_of(history[position]) is Role.SUMMARY for position in positions):
        return []
    return positions


def rewrite_history(
    history: Sequence[BaseMessage], made: Mapping[int, BaseMessage], removed: Collection[int]
) -> list[BaseMessage]:
    """Puts each message of `made` at its position, and leaves out the rest of `removed`."""
    gone = set(removed).difference(made)
    return [made.get(at, message) for at, message in enumerate(history) if at not in gone]


def _thinking_opener(history: Sequence[BaseMessage], cut: int) -> set[int]:
    """Finds the reply that opened the running turn, with its results, if the turn needs it.

    A provider that signs its reasoning refuses a tool loop whose first reply has lost it.
    """
    opener = None
    for position in reversed(range(len(history))):
        if role_of(history[position]) in (Role.USER, Role.SUMMARY):
            break
        if isinstance(history[position], AIMessage):
            opener = position
    if opener is None or opener >= cut or not _thinks(history[opener]):
        return set()
    first_kept = next((m for m in history[cut:] if isinstance(m, AIMessage)), None)
    if first_kept is None or _thinks(first_kept):
        return set()
    return {opener, *(result for result, call in callers(history).items() if call == opener)}


def _thinks(message: BaseMessage) -> bool:
    return isinstance(message.content, list) and any(
        isinstance(block, dict) and block.get("type") in REASONING_BLOCKS
        for block in message.content
    )
