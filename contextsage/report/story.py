"""Tells what happened in a conversation: what was asked, what was done and how it ended."""

from collections import defaultdict
from typing import NamedTuple

from contextsage.analysis.calls.effects import Effect, only_thinks
from contextsage.records import Limit, Location, Role
from contextsage.report.calls import Call, Calls
from contextsage.report.conversation import Conversation
from contextsage.report.messages import Message


class Outline(NamedTuple):
    """Holds the user's side of a conversation, and its end."""

    requests: list[Message]
    last_reply: Message | None
    """This is the agent's last message that has words of its own."""
    last: Message | None
    unreadable: int
    """Counts the messages that could not be recovered, and so are not told of."""


class Deeds(NamedTuple):
    """Groups the calls that changed something, or may have."""

    by_tool: dict[str, list[Call]]
    """Tools that were given a made-up value come first, then those that surely change things."""
    by_file: dict[str, list[Call]]
    lookups: int


def lacks_earlier_messages(conversation: Conversation) -> bool:
    """Tells whether the story may start late, as at a summary that has no record."""
    records = (one.record for one in conversation.steps.values() if not one.is_aside)
    return any(one.found.source.role is Role.SUMMARY for one in conversation.main_line) or any(
        one.missing_parent_ids or Limit.MISSING_SOURCES in one.skipped for one in records
    )


def lacks_later_messages(conversation: Conversation) -> bool:
    """Tells whether the story may end early, as it does if only the replaced messages were kept."""
    step = conversation.main_line[-1].replaced_by if conversation.main_line else None
    return step is not None and step.record.location is not Location.LOG


def outline(conversation: Conversation) -> Outline:
    """Picks the messages that tell the story."""
    messages = conversation.main_line
    replies = (one for one in reversed(messages) if one.found.source.role is Role.ASSISTANT)
    return Outline(
        [one for one in messages if one.spoken],
        next((one for one in replies if one.content.strip()), None),
        messages[-1] if messages else None,
        sum(one.passage is None for one in messages),
    )


def group_deeds(calls: Calls) -> Deeds:
    """Groups edits by their file, and the other calls by their tool."""
    by_tool: dict[str, list[Call]] = defaultdict(list)
    by_file: dict[str, list[Call]] = defaultdict(list)
    lookups = 0
    for call in calls.all:
        for path in call.edited_files:
            by_file[path].append(call)
        if (call.edited_files or only_thinks(call.action.tool)) and not call.is_invented:
            continue
        if call.is_lookup and not call.is_invented:
            lookups += 1
        else:
            by_tool[call.action.tool].append(call)
    ranked = sorted(by_tool.items(), key=lambda item: min(map(_rank, item[1])))
    return Deeds({tool: sorted(its, key=_rank) for tool, its in ranked}, dict(by_file), lookups)


def _rank(call: Call) -> tuple[bool, bool]:
    return not call.is_invented, call.effect is not Effect.CHANGE
