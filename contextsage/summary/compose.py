"""The text of a summary message: the model's words, the user's request, the restated facts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.analysis.analyzer import Analysis
from contextsage.analysis.facts.secrets import mask_secrets
from contextsage.analysis.passages import Preservation
from contextsage.marks import mark_of
from contextsage.messages import SUMMARY_PREFIX, content_text, role_of
from contextsage.records import Role
from contextsage.tokens import TokenCounter, longest_prefix, text_counter

OPENING = f"{SUMMARY_PREFIX}\n\n"
_REQUEST_HEADING = "The user's latest request, verbatim:\n"
_REQUEST_GAP = "\n[the middle of the request is left out]\n"
_MEDIA_BLOCKS = frozenset(
    {"image", "image_url", "audio", "input_audio", "video", "file", "document"}
)


class Request(NamedTuple):
    """The user's latest request, for a summary to quote."""

    text: str = ""
    media: Sequence[dict[str, Any]] = ()
    shortened: bool = False


class Composed(NamedTuple):
    """A summary message's text, with the places of its parts."""

    text: str
    narrative: tuple[int, int]
    request: tuple[int, int] | None
    preservation: Preservation


def narrative_span(summary: BaseMessage) -> tuple[int, int]:
    """Where the model's own words stand in a summary, ours or another's."""
    if mark := mark_of(summary):
        return mark.narrative
    text = content_text(summary)
    return len(text) - len(text.removeprefix(SUMMARY_PREFIX).lstrip()), len(text)


def latest_request(
    history: Sequence[BaseMessage], positions: Sequence[int], budget: int, counter: TokenCounter
) -> Request:
    """The request that would be lost with `positions`, within `budget` tokens."""
    latest = (at for at in reversed(range(len(history))) if role_of(history[at]) is Role.USER)
    if (asked := next(latest, None)) is not None:
        if asked not in positions:
            return Request()
        message = history[asked]
        return _fitted(mask_secrets(content_text(message)), message, budget, counter)
    for position in reversed(positions):
        message = history[position]
        if (mark := mark_of(message)) and mark.request:
            return _fitted(content_text(message)[slice(*mark.request)], message, budget, counter)
    return Request()


def compose(
    analysis: Analysis,
    narrative: str,
    *,
    notice: str,
    request: str,
    fact_budget: int,
    room: int,
    count: Callable[[str], int],
) -> Composed:
    """Joins the parts, so that all after the opening counts at most `room` tokens."""
    fixed = [notice, f"{_REQUEST_HEADING}{request}" if request else ""]
    room -= sum(count(f"\n\n{part}") for part in fixed if part)
    separator = count("\n\n") + 1  # two counts can round to one token less than their sum

    def preserve(words: str, budget: int) -> Preservation:
        return analysis.preserve(words, max(budget, 0), count, quoted=request)

    # When both cannot have all they want, the facts get up to half and the model's words the rest.
    budget = min(fact_budget, max(room // 2, room - count(narrative)) - separator)
    preservation = preserve(narrative, budget)
    needed = count(preservation.appendix) + separator if preservation.appendix else 0
    if count(narrative) + needed > room:
        narrative = longest_prefix(narrative, max(room - needed, 0), count)
        preservation = preserve(narrative, min(budget, room - count(narrative) - separator))

    head = "\n\n".join(filter(None, [SUMMARY_PREFIX, narrative, *fixed]))
    return Composed(
        text="\n\n".join(filter(None, [head, preservation.appendix])),
        narrative=(len(OPENING), len(OPENING) + len(narrative)),
        request=(len(head) - len(request), len(head)) if request else None,
        preservation=preservation,
    )


def _fitted(text: str, message: BaseMessage, budget: int, counter: TokenCounter) -> Request:
    blocks = [] if isinstance(message.content, str) else message.content
    media = [b for b in blocks if isinstance(b, dict) and b.get("type") in _MEDIA_BLOCKS]
    if counter([HumanMessage([text, *media])]) <= budget:
        return Request(text, media)
    count = text_counter(counter)
    if count(text) > budget:
        half = max(budget - count(_REQUEST_GAP) - 8, 0) // 2
        head, tail = longest_prefix(text, half, count), longest_prefix(text[::-1], half, count)
        text = head + _REQUEST_GAP + tail[::-1]
    return Request(text, shortened=True)
