"""Joins the text of a summary message: the model's words, then the working state."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.analysis.passages import read_passage
from contextsage.analysis.state.working_state import WorkingState
from contextsage.analysis.statements.own_words import find_spoken
from contextsage.analysis.text.brevity import cut_at, enquote, flatten
from contextsage.analysis.types import Flag, Preservation, Span
from contextsage.formats.blocks import unwrap
from contextsage.formats.marks import mark_of
from contextsage.formats.media import MEDIA_KINDS
from contextsage.formats.messages import NARRATIVE_KEY, SUMMARY_PREFIX, content_text, role_of
from contextsage.pipeline.prepare import PreparedInput
from contextsage.records import CheckerKind, FindingKind, Role
from contextsage.tokens import TokenCounter, cut_middle, make_text_counter, truncate_to_tokens

OPENING = f"{SUMMARY_PREFIX}\n\n"
_REQUEST_GAP = "\n[the middle of the request is left out]\n"
_MOST_CUTS = 3
_MOST_NOTED = 10
_LONGEST_NOTED = 160


def narrative_span(summary: BaseMessage) -> tuple[int, int]:
    """Finds where the model's own words stand in a summary, ours or another's."""
    if mark := mark_of(summary):
        return mark.narrative
    match summary.additional_kwargs.get(NARRATIVE_KEY):
        case [int(start), int(end)]:
            return start, end
    text = content_text(summary)
    return len(text) - len(text.removeprefix(SUMMARY_PREFIX).lstrip()), len(text)


def find_latest_request(
    prepared: PreparedInput, budget: int, counter: TokenCounter
) -> tuple[str, list[dict[str, Any]], bool]:
    """Gives the request's text and media within `budget` tokens, and whether any was left out.

    There is nothing to give if a later request stays in the history.
    """
    quote = prepared.analysis.state.log.request
    kept = prepared.given.history[prepared.positions[-1] + 1 :]
    passages = (read_passage(message, {}) for message in kept if role_of(message) is Role.USER)
    if not (quote and budget) or any(find_spoken(one.text, one.sent) for one in passages):
        return "", [], False
    text, content = quote.verbatim, prepared.sources[quote.passage].content
    blocks = [] if isinstance(content, str) else content
    media = [b for b in blocks if isinstance(b, dict) and str(unwrap(b).get("type")) in MEDIA_KINDS]
    if counter([HumanMessage([text, *media])]) <= budget:
        return text, media, False
    count = make_text_counter(counter)
    if count(text) > budget:
        text = cut_middle(text, budget, count, _REQUEST_GAP)
    return text, [], True


def write_note(flags: Sequence[Flag], room: int, count: Callable[[str], int]) -> str:
    """Writes the one line that warns the agent, with as many of the flags as fit in `room`."""
    for size in range(min(len(flags), _MOST_NOTED), 0, -1):
        shown, parts = flags[:size], []
        if values := [
            cut_at(flatten(one.text), _LONGEST_NOTED) for one in shown if one.is_invention
        ]:
            parts.append(f"Not found in the conversation, so check before use: {', '.join(values)}")
        if wrong := [_describe_error(one) for one in shown if not one.is_invention]:
            parts.append(f"At odds with the conversation, so check before use: {' '.join(wrong)}")
        note = "; ".join(parts) + f" (and {len(flags) - size} more)" * (size < len(flags))
        if count(note) <= room:
            return note
    return ""


def _describe_error(flag: Flag) -> str:
    """A checker's reason is left out, since it may quote any text of a tool."""
    quoted = enquote(cut_at(flatten(flag.text), _LONGEST_NOTED))
    if flag.checker is not CheckerKind.RULES:
        return quoted
    return flatten(flag.reason if flag.kind is FindingKind.OWNER else f"{quoted} ({flag.reason})")


def compose_text(
    state: WorkingState,
    narrative: str,
    *,
    notice: str,
    request: str,
    state_budget: int,
    room: int,
    count: Callable[[str], int],
) -> tuple[str, Span, Preservation]:
    """Joins the parts, so that all after the opening counts at most `room` tokens.

    Gives the text, the span of what is left of the narrative, and the state that ends the text.
    """
    notice = state.log.secrets.hide(notice)  # a finding's reason may quote the conversation
    separator = count("\n\n") + 1  # two counts can round to one token less than their sum
    room -= count(notice) + separator if notice else 0

    def size_of(appendix: str) -> int:
        return count(appendix) + separator if appendix else 0

    def preserve(words: str, budget: int) -> Preservation:
        return state.preserve(words, max(budget, 0), count, request)

    # When both cannot have all they want, the state gets up to half and the model's words the rest.
    free = room - size_of(state.write_request(request))
    budget = min(state_budget, max(free // 2, free - count(narrative)) - separator)
    preservation = preserve(narrative, budget)
    # A cut can take values out of the model's words, and the state then grows to list them.
    for _ in range(_MOST_CUTS):
        if count(narrative) + (needed := size_of(preservation.appendix)) <= room:
            break
        narrative = truncate_to_tokens(narrative, max(room - needed, 0), count)
        preservation = preserve(narrative, budget)
    if count(narrative) + size_of(preservation.appendix) > room:
        preservation = preserve(narrative, min(budget, free - count(narrative) - separator))

    text = "\n\n".join(filter(None, [SUMMARY_PREFIX, narrative, notice, preservation.appendix]))
    return text, (len(OPENING), len(OPENING) + len(narrative)), preservation


def summary_text(message: BaseMessage) -> str:
    """Gives what a summary message says after its opening line."""
    return str(message.text).removeprefix(SUMMARY_PREFIX).removeprefix("\n\n")


def make_summary_message(text: str) -> HumanMessage:
    """Makes a summary of bare text, so that it is never taken for the user's words."""
    content = text if text.startswith(SUMMARY_PREFIX) else OPENING + text
    return HumanMessage(content, additional_kwargs={"lc_source": "summarization"})
