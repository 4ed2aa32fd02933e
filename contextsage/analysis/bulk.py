"""Finds where bulk output says something new.

A long log or array is mostly repeats and timestamps, which a set discards far faster than a scan.
"""

import re
from collections.abc import Iterator
from itertools import compress

from contextsage.analysis.templates import shape_of as zeroed
from contextsage.analysis.values import BULK_NOISE, MAX_VALUE_CHARACTERS, PLAIN_IDENTIFIER

_BLOCK_CHARACTERS = 1_000_000
_REST_OF_WORD = re.compile(r"\S*+")
_ONE_IDENTIFIER = re.compile(
    rf"""["'(\[{{]*+(?:[A-Za-z_]{{1,40}}+=)?["']?({PLAIN_IDENTIFIER})["')\]}},;]*+"""
)

Reading = tuple[int, int, int]
"""Of a stretch that is one plain identifier: the length of its `key=`, its start and its end."""

OTHER: Reading = (0, 0, 0)
"""Of a stretch that needs a closer look."""


class _Readings(dict[str, Reading | None]):
    """By a stretch with zeros for its digits, which no pattern tells apart. None for noise."""

    def __missing__(self, shape: str) -> Reading | None:
        reading: Reading | None = None
        if len(shape) <= MAX_VALUE_CHARACTERS and (match := _ONE_IDENTIFIER.fullmatch(shape)):
            reading = (shape.find("=") + 1, *match.span(1))
        elif not BULK_NOISE.fullmatch(shape):
            reading = OTHER
        self[shape] = reading
        return reading


def novel_stretches(text: str, start: int, end: int) -> Iterator[tuple[str, int, Reading]]:
    """The stretches between spaces that may hold values, each at its first place."""
    readings = _Readings()
    while start < end:
        rest = _REST_OF_WORD.match(text, min(start + _BLOCK_CHARACTERS, end), end)
        stop = rest.end() if rest else end
        padded, position = f" {text[start:stop]} ", 0
        distinct = dict.fromkeys(padded.split())
        read = list(map(readings.__getitem__, zeroed(" ".join(distinct)).split()))
        for stretch, reading in zip(compress(distinct, read), filter(None, read), strict=True):
            position, size = padded.find(stretch, position), len(stretch)
            while not (padded[position - 1].isspace() and padded[position + size].isspace()):
                position = padded.find(stretch, position + size)
            yield stretch, start + position - 1, reading
            position += size
        start = stop
