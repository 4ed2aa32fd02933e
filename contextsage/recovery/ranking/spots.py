"""The stretches of one text where a query's terms stand close together."""

import re
from collections.abc import Iterable, Iterator, Sequence

from contextsage.recovery.ranking.index import Match
from contextsage.recovery.ranking.words import Span

_REACH = 200
# The best place to cut comes first: a line's end, a sentence's or a record's, a field's, a word's.
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n",
        r"(?<=[.!?])\s|(?<=\}),\s?|(?<=[。！？])",
        r"[,;]\s|,(?=\")|[、，]",
        r"\s",
    )
]


def spots(matches: Sequence[Match]) -> Iterator[Match]:
    """For each match, the shortest stretch from it that holds the most terms within reach."""
    for at, first in enumerate(matches):
        end, terms = first.end, first.terms
        for following in range(at + 1, len(matches)):
            match = matches[following]
            # From a repeat of the first match on, that repeat's own stretch is the shorter.
            if match.end - first.start > _REACH or match.terms >= first.terms:
                break
            if not match.terms <= terms:
                end, terms = match.end, terms | match.terms
        yield Match(first.start, end, terms)


def widened(text: str, span: Span, before: int, after: int) -> Span:
    """`span` with at most so many characters around it, cut where the text has a break."""
    start, end = span
    left, right = max(start - before, 0), min(end + after, len(text))
    if left > 0:
        left = min((found.end() for found in _breaks(text, left, start)), default=left)
    if right < len(text):
        right = max((found.start() for found in _breaks(text, end, right + 1)), default=right)
    lead, tail = text[left:start], text[end:right]
    return start - len(lead.lstrip()), end + len(tail.rstrip())


def pieces(text: str, size: int) -> Iterator[Span]:
    """Cuts all of `text` into stretches of at most `size` characters."""
    start = 0
    while len(text) - start > size:
        limit = start + size
        end = max((found.end() for found in _breaks(text, start + size // 3, limit)), default=limit)
        yield start, end
        start = end
    yield start, len(text)


def merged(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """The spans in order, with those joined that are at most `gap` apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined


def _breaks(text: str, start: int, end: int) -> list[re.Match[str]]:
    """The breaks of the best kind that the stretch has."""
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, start, end)):
            return found
    return []
