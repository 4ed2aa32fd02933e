"""Tells a hand-built summary from the other messages that a step adds while it removes some.

Most of those are a reply, the user's next words or a new system prompt. To take one for a summary
would raise false findings and leave it out of the transcript, so the doubtful ones do not count.
"""

import re

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.graph import START

from contextsage.formats.messages import (
    as_summary,
    call_ids,
    canonical_bytes,
    content_text,
    role_of,
)
from contextsage.ingest.survey import Removal
from contextsage.records import Role

_SUMMARIZING_NODE = re.compile(r"summar|condens|compress|compact|recap", re.IGNORECASE)
_HEADING = re.compile(
    r"^[^\w\n]{0,9}(?:[\w']+ ){0,3}(?:summary|recap)\b[^\n.:]{0,60}(?:[:\]>\n]|\*\*)",
    re.IGNORECASE | re.MULTILINE,
)
_NARRATION = re.compile(r"\W{0,9}(?:the (?:user|customer|human|conversation)|so far)\b", re.I)
_PROMPT = re.compile(r"\W{0,9}(?:you are|you're|your (?:role|job|task)|act as)\b", re.IGNORECASE)


def is_named_summarizer(removal: Removal) -> bool:
    """Tells whether the names of the step's nodes say that it only summarizes."""
    nodes = removal.before.next_nodes
    return bool(nodes) and all(map(_SUMMARIZING_NODE.search, nodes))


def find_summary_message(removal: Removal, earlier: BaseMessage | None) -> BaseMessage | None:
    """Finds the summary among a step's new messages. `earlier` is the branch's last one."""
    before, after, removed = removal.before.in_view, removal.after.in_view, set(removal.positions)
    said = [at for at, one in enumerate(before) if role_of(one) is not Role.SYSTEM]
    # To take back only the latest message is an edit, and so is a change of the system prompt.
    if removed.isdisjoint(said[:-1] or said):
        return None
    old, new = list(map(canonical_bytes, before)), list(map(canonical_bytes, after))
    prompts = {old[at] for at in range(len(before)) if role_of(before[at]) is Role.SYSTEM}
    prompts.discard(canonical_bytes(earlier) if earlier else b"")
    kept = {content for at, content in enumerate(old) if at not in removed}
    last_kept = max((at for at, content in enumerate(new) if content in kept), default=-1)
    candidates = []
    for at, message in enumerate(after):
        if new[at] in kept or not _is_prose(message):
            continue
        if role_of(message) is Role.SYSTEM:
            is_summary = _is_system_summary(removal, message, replaces_prompt=not prompts <= {*new})
        elif any(one.id == message.id and one.type == message.type for one in before if one.id):
            is_summary = _reads_as_summary(removal, message)  # or else it was only edited
        else:
            is_summary = at < last_kept or _is_appended_summary(removal, at)
        candidates += [message] if is_summary else []
    # A summary may come with a question that it answers, or with an acknowledgement.
    best = max(candidates, key=lambda one: len(content_text(one)), default=None)
    return best and _mark(best)


def _is_system_summary(removal: Removal, message: BaseMessage, *, replaces_prompt: bool) -> bool:
    text = content_text(message)
    if _HEADING.search(text) or _reads_as_summary(removal, message):
        return True
    return not _PROMPT.match(text) and (is_named_summarizer(removal) or not replaces_prompt)


def _is_appended_summary(removal: Removal, position: int) -> bool:
    before, after, _, _ = removal
    message = after.in_view[position]
    if START in before.next_nodes or not after.follows(before):  # the step has a run's input
        return False
    last = before.in_view[-1]
    is_users_turn = isinstance(last, AIMessage) and not call_ids(last)
    is_last_word = position == len(after.in_view) - 1 and not after.next_nodes
    has_sign = is_named_summarizer(removal) or _reads_as_summary(removal, message)
    if role_of(message) is Role.USER:
        # The user's words follow a reply, and get one.
        return has_sign or (not after.is_update and (is_last_word or not is_users_turn))
    return has_sign and (is_users_turn or not is_last_word)


def _reads_as_summary(removal: Removal, message: BaseMessage) -> bool:
    text, side = content_text(message), removal.after.side
    repeats_side = side is not None and content_text(side.message) in text
    return repeats_side or bool(_HEADING.match(text) or _NARRATION.match(text))


def _mark(summary: BaseMessage) -> BaseMessage:
    """A summary may follow a prompt in one message, whose own values are no inventions."""
    text = content_text(summary)
    heading = _HEADING.search(text) if _PROMPT.match(text) else None
    return as_summary(summary, heading and (heading.start(), len(text)))


def _is_prose(message: BaseMessage) -> bool:
    is_call = role_of(message) is Role.TOOL or call_ids(message)
    return not is_call and bool(content_text(message).strip())
