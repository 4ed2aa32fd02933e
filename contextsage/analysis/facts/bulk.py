"""Finds where bulk output says something new.

A long log or array is mostly repeats and timestamps, which a set discards far faster than a scan.
"""

import re
from collections.abc import Iterator
from itertools import accumulate, compress

from contextsage.analysis.facts.values import BULK_NOISE, MAX_VALUE_CHARACTERS, PLAIN_IDENTIFIER
from contextsage.analysis.templates import shape_of as zeroed

_BLOCK_CHARACTERS = 1_000_000
_REST_OF_WORD = re.compile(r"\S*+")
_ONE_IDENTIFIER = re.compile(
    rf"""["'(\[{{]*+(?:[A-Za-z_]{{1,40}}+=)?["']?({PLAIN_IDENTIFIER})["')\]}},;]*+"""
)
_NEXT_MEMBER = re.compile(r'[,\n](?=\s{0,200}+["{\[])')
_KEYED = r'[\s\[{]*+"[A-Za-z_]{1,40}+": ?'
_IDENTIFIER_MEMBER = re.compile(rf'{_KEYED}"({PLAIN_IDENTIFIER})"[\s\]}}]*+')
_SMALL_NUMBER_MEMBER = re.compile(rf"{_KEYED}(-?\d{{1,3}}(?:\.\d{{1,30}})?)[\s\]}}]*+")

Reading = tuple[int, int, int]
"""Of a stretch that is one plain identifier: the length of its key, its start and its end."""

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


class _MemberReadings(dict[str, Reading | None]):
    """The same for the members of JSON objects."""

    def __missing__(self, shape: str) -> Reading | None:
        if len(shape) <= MAX_VALUE_CHARACTERS and (match := _IDENTIFIER_MEMBER.fullmatch(shape)):
            self[shape] = (match.start(1), *match.span(1))
            return self[shape]
        self[shape] = None if _SMALL_NUMBER_MEMBER.fullmatch(shape) else OTHER
        return OTHER  # the first with a small number still has a key to index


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


def novel_members(text: str, start: int, end: int) -> Iterator[tuple[str, int, Reading]]:
    """The stretches of JSON between commas that may hold values, each at its first place."""
    readings = _MemberReadings()
    while start < end:
        comma = _NEXT_MEMBER.search(text, min(start + _BLOCK_CHARACTERS, end), end)
        stop = comma.start() if comma else end
        members = _NEXT_MEMBER.split(text[start:stop])
        lengths_before = list(accumulate(map(len, members), initial=start))
        distinct, index = dict.fromkeys(members), 0
        # JSON has no raw NUL.
        read = list(map(readings.__getitem__, zeroed("\0".join(distinct)).split("\0")))
        for member, reading in zip(compress(distinct, read), filter(None, read), strict=True):
            index = members.index(member, index)
            yield member, lengths_before[index] + index, reading
        start = stop + 1
