"""Decides which messages a summary may replace, so that every provider accepts what is left."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from contextsage.formats.blocks import unwrap
from contextsage.formats.messages import call_ids, role_of
from contextsage.pipeline.stale_replies import has_reasoning
from contextsage.records import Role

_REFERENCE_KEYS = ("tool_use_id", "tool_call_id", "tool_id", "approval_request_id")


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
    caller_of, block_caller_of = callers(history), _find_block_callers(history)
    cuts = [len(history)]
    earliest_call = len(history)
    for at in reversed(range(len(history))):
        earliest_call = min(earliest_call, caller_of.get(at, at), block_caller_of.get(at, at))
        if earliest_call == at:
            cuts.append(at)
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
    if opener is None or opener >= cut or not has_reasoning(history[opener]):
        return set()
    first_kept = next((m for m in history[cut:] if isinstance(m, AIMessage)), None)
    if first_kept is None or has_reasoning(first_kept):
        return set()
    cuts = safe_cuts(history)
    after = bisect_right(cuts, opener)
    return set(range(cuts[after - 1], cuts[after]))


def _find_block_callers(history: Sequence[BaseMessage]) -> dict[int, int]:
    """Maps a message to the earliest call that one of its content blocks answers or continues.

    The result of a tool that the provider runs can come several replies after its call.
    """
    latest: dict[str, int] = {}
    found: dict[int, int] = {}
    for position, message in enumerate(history):
        if isinstance(message.content, str):
            continue
        for block in (unwrap(one) for one in message.content if isinstance(one, dict)):
            if call_id := block.get("id"):
                latest[str(call_id)] = position
            for named in filter(latest.__contains__, _list_references(block)):
                found[position] = min(latest[named], found.get(position, position))
    return found


def _list_references(fields: Mapping[str, Any]) -> Iterator[str]:
    yield from (str(fields[key]) for key in _REFERENCE_KEYS if key in fields)
    for key in ("extras", "caller"):
        if isinstance(fields.get(key), dict):
            yield from _list_references(fields[key])
