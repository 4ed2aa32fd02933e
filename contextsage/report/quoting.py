"""Cuts passages out of texts, and finds a value among many texts."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

from contextsage.analysis.scan.tokens import find_whole
from contextsage.analysis.text.secrets.spans import lower_in_place
from contextsage.search.words import Span, merge_spans, widen_to_breaks

Quote = list[tuple[str, bool]]
"""Lists the pieces of a passage, each with whether it is highlighted."""

_IN_A_TIME = re.compile(r"(?<=\d:)\d")
_RUN = re.compile("[a-z0-9]+")  # those of a whole value are whole in the text too
_REACH = 110
_LONGEST_PASSAGE = 600
_NEIGHBOURS = 8  # enough to tell whether a value is part of a longer one


def highlight(text: str, spans: Iterable[Span] = (), window: Span | None = None) -> Quote:
    """Quotes a text, or a `window` of it with an ellipsis at each cut."""
    first, last = window or (0, len(text))
    pieces, done = [("… " * (first > 0), False)], first
    for start, end in merge_spans(spans):
        if (start := max(start, done)) < (end := min(end, last)):
            pieces += [(text[done:start], False), (text[start:end], True)]
            done = end
    pieces.append((text[done:last] + " …" * (last < len(text)), False))
    return [piece for piece in pieces if piece[0]]


def quote_around(
    text: str, spans: Sequence[Span], reach: int = _REACH, around: Span | None = None
) -> Quote:
    """Quotes the text `around` a place, by default the first span or else the text's start."""
    start, end = around or (spans[0] if spans else (0, 0))
    end = min(end, start + _LONGEST_PASSAGE, len(text))
    return highlight(text, spans, widen_to_breaks(text, (min(start, end), end), reach, reach))


def quote_opening(text: str, characters: int) -> Quote:
    """Quotes a text's start up to a word's end, since its first sentence may be only a greeting."""
    if len(text) <= characters:
        return highlight(text)
    space = max(text.rfind(one, characters // 2, characters + 1) for one in " \n")
    return highlight(text, window=(0, space if space > 0 else characters))


def split_opening(text: str, characters: int, lines: int) -> tuple[str, str]:
    """Splits a long text into its opening and the rest. A text that is hardly longer is whole."""
    opening = "\n".join(text[:characters].split("\n")[:lines])
    if len(text) <= 1.5 * characters and text.count("\n") < 1.5 * lines:
        return text, ""
    cut = len(opening)
    if text[cut : cut + 1] != "\n" and (space := opening.rfind(" ")) > cut // 2:
        cut = space
    return text[:cut], text[cut:]


class Haystack:
    """Joins many texts, so that looking for a value in all of them is one pass."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._whole = lower_in_place("\n".join(texts))
        self._starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        self._extents: dict[str, tuple[int, int]] = {}
        """Gives, for a run of letters and digits, the first text that has it and the last."""

    def expect(self, values: Iterable[str]) -> None:
        """Notes in one pass where the values can be, so that `find` need not read every text."""
        wanted = {run for value in values for run in _RUN.findall(lower_in_place(value))}
        for index, (start, end) in enumerate(pairwise(self._starts)):
            for run in wanted.intersection(_RUN.findall(self._whole, start, end)):
                self._extents[run] = self._extents.get(run, (index,))[0], index
        self._extents |= dict.fromkeys(wanted - self._extents.keys(), (0, -1))

    def find(self, value: str, before: int | None = None) -> Iterator[tuple[int, Span]]:
        """Yields the index of each text that has the whole value, in any case, and its span."""
        whole, starts, value = self._whole, self._starts, lower_in_place(value)
        at, limit = 0, starts[-1 if before is None else before]
        # A value with a line break may reach from one text into the next.
        for run in _RUN.findall(value) if self._extents and "\n" not in value else ():
            if extent := self._extents.get(run):
                at, limit = max(at, starts[extent[0]]), min(limit, starts[extent[1] + 1])
        while value and (at := whole.find(value, at, limit)) >= 0:
            left, end = max(at - _NEIGHBOURS, 0), at + len(value)
            is_whole = find_whole(whole[left : end + _NEIGHBOURS], value) == at - left
            if not is_whole or _IN_A_TIME.match(whole, at) or _IN_A_TIME.match(whole, end + 1):
                at = end
                continue
            index = bisect_right(starts, at) - 1
            yield index, (at - starts[index], end - starts[index])
            at = starts[index + 1]
