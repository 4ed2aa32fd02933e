"""Cuts short passages out of recovered messages."""

from collections.abc import Iterable

from contextsage.messages import render
from contextsage.recovery.ranking.words import Span
from contextsage.recovery.results import Excerpt, Recovered

_CONTEXT_CHARACTERS = 160


def excerpt_of(found: Recovered, text: str, span: Span, highlights: Iterable[Span] = ()) -> Excerpt:
    """`span` of `text`, the message's rendering. `highlights` point into `text` too."""
    start, end = span
    source = found.source
    return Excerpt(
        text=text[start:end],
        message_id=source.message_id,
        role=source.role,
        ordinal=source.ordinal,
        summary_id=source.summary_id,
        start=start,
        highlights=tuple((first - start, last - start) for first, last in highlights),
        status=found.status,
        reason=found.reason,
    )


def excerpts_around(found: Recovered, spans: Iterable[Span]) -> list[Excerpt]:
    """The line around each span, shortened if it is long. Spans close together share one."""
    if found.message is None:
        return [excerpt_of(found, "", (0, 0))]
    text = render(found.message)
    passages: list[tuple[Span, list[Span]]] = []
    for span in sorted(spans):
        bounds = span[0] - _CONTEXT_CHARACTERS, span[1] + _CONTEXT_CHARACTERS
        start, end = lines_around(text, span, bounds)
        highlights = [span]
        if passages and start < passages[-1][0][1]:
            (start, earlier_end), earlier = passages.pop()
            end, highlights = max(end, earlier_end), [*earlier, span]
        passages.append(((start, end), highlights))
    return [excerpt_of(found, text, span, highlights) for span, highlights in passages]


def lines_around(text: str, span: Span, bounds: Span) -> Span:
    """`span` widened to whole lines, but not past `bounds`."""
    earliest, latest = max(bounds[0], 0), min(bounds[1], len(text))
    line_end = text.find("\n", span[1], latest)
    return text.rfind("\n", earliest, span[0]) + 1 or earliest, latest if line_end < 0 else line_end
