"""Tells a hand-built summary from the other messages that a step adds while it removes some.

Most of those are a reply, the user's next words or a new system prompt. To take one for a summary
would raise false findings, so a message counts only if something speaks for it.
"""

import re
from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage
from langgraph.graph import START

from contextsage.formats.messages import call_ids, canonical_bytes, content_text, role_of
from contextsage.ingest.survey import Removal
from contextsage.records import Role

_SUMMARIZING_NODE = re.compile(r"summar|condens|compress|compact|recap", re.IGNORECASE)
_SUMMARY_HEADING = re.compile(
    r"\W{0,9}(?:\w+ ){0,3}(?:summary|recap)\b[^\n.:]{0,60}(?:[:\]>\n]|\*\*)", re.IGNORECASE
)


def is_named_summarizer(removal: Removal) -> bool:
    """Tells whether the name of the step's node says that it summarizes."""
    return any(map(_SUMMARIZING_NODE.search, removal.before.next_nodes))


def find_summary_message(removal: Removal, earlier: BaseMessage | None) -> BaseMessage | None:
    """Finds the new message with the most signs of a summary. `earlier` is the branch's last."""
    before, after, removed = removal.before.in_view, removal.after.in_view, set(removal.positions)
    said = [at for at, one in enumerate(before) if role_of(one) is not Role.SYSTEM]
    # To take back only the latest message is an edit, and so is a change of the system prompt.
    if removed.isdisjoint(said[:-1] or said):
        return None
    old, new = list(map(canonical_bytes, before)), list(map(canonical_bytes, after))
    prompts = {old[at] for at in range(len(before)) if role_of(before[at]) is Role.SYSTEM}
    prompts.discard(canonical_bytes(earlier) if earlier else b"")
    kept = prompts | {content for at, content in enumerate(old) if at not in removed}
    last_kept = max((at for at, content in enumerate(new) if content in kept), default=-1)
    signs = {
        at: _count_signs(
            removal, message, is_inserted=at < last_kept, has_lost_prompt=not prompts <= set(new)
        )
        for at, message in enumerate(after)
        if new[at] not in kept and _is_prose(message)
    }
    best = max(signs, key=signs.__getitem__, default=None)
    return after[best] if best is not None and signs[best] else None


def _count_signs(
    removal: Removal, message: BaseMessage, *, is_inserted: bool, has_lost_prompt: bool
) -> int:
    before, after, positions, _ = removal
    role, text = role_of(message), content_text(message)
    is_input = START in before.next_nodes
    # A message that was only edited keeps both its ID and its role.
    is_edited = any(
        one.id and one.id == message.id and role_of(one) is role for one in before.in_view
    )
    if role is Role.SYSTEM:
        is_out_of_turn = not has_lost_prompt
    elif is_inserted:
        is_out_of_turn = not is_edited
    elif role is Role.USER:
        is_out_of_turn = not (is_input or after.is_update or is_edited) and len(positions) > 1
    else:
        is_out_of_turn = not is_edited and _ends_with_a_reply(before.in_view)
    may_be_said = message is after.in_view[-1] and (role is Role.ASSISTANT or is_input)
    repeats_side = after.side is not None and content_text(after.side.message) in text
    return sum(
        [
            is_out_of_turn,
            repeats_side and not may_be_said,
            bool(_SUMMARY_HEADING.match(text)) and not may_be_said,
            is_named_summarizer(removal) and not (may_be_said and after.side),
        ]
    )


def _is_prose(message: BaseMessage) -> bool:
    is_call = role_of(message) is Role.TOOL or call_ids(message)
    return not is_call and bool(content_text(message).strip())


def _ends_with_a_reply(history: Sequence[BaseMessage]) -> bool:
    return isinstance(history[-1], AIMessage) and not call_ids(history[-1])
