"""Finds the parts of bulk output that are not repeats or noise.

A long log or array is mostly repeats and timestamps, which a set discards far faster than a scan.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, compress

from contextsage.analysis.scan.tokens import BULK_NOISE, MAX_VALUE_CHARACTERS, PLAIN_IDENTIFIER
from contextsage.analysis.text.log_templates import zero_digits

_BLOCK_CHARACTERS = 1_000_000
_REST_OF_WORD = re.compile(r"\S*+")
_ONE_IDENTIFIER = re.compile(
    rf"""["'(\[{{]*+(?:[A-Za-z_]{{1,40}}+=)?["']?({PLAIN_IDENTIFIER})["')\]}},;]*+"""
)
_NEXT_MEMBER = re.compile(r'[,\n](?=\s{0,200}+["{\[])')
_KEYED = r'[\s\[{]*+"[A-Za-z_]{1,40}+": ?'
_IDENTIFIER_MEMBER = re.compile(rf'{_KEYED}"({PLAIN_IDENTIFIER})"[\s\]}}]*+')
_SMALL_NUMBER_MEMBER = re.compile(rf"{_KEYED}(-?\d{{1,3}}(?:\.\d{{1,30}})?)[\s\]}}]*+")

StretchClass = tuple[int, int, int]
"""For a stretch that is one plain identifier, this is its key's length, its start and its end."""

OTHER: StretchClass = (0, 0, 0)
"""This is the class of any other stretch that may hold values, which needs a full scan."""


def _classify_stretch(zeroed: str) -> StretchClass | None:
    """Returns the class of a stretch between spaces, or None for noise.

    The stretch comes with its digits zeroed, since no pattern tells one digit from another.
    """
    if len(zeroed) <= MAX_VALUE_CHARACTERS and (match := _ONE_IDENTIFIER.fullmatch(zeroed)):
        return (zeroed.find("=") + 1, *match.span(1))
    return None if BULK_NOISE.fullmatch(zeroed) else OTHER


def _classify_new_member(zeroed: str, known: dict[str, StretchClass | None]) -> StretchClass:
    """Returns the class of a JSON object's member, and notes in `known` that of later ones."""
    if len(zeroed) <= MAX_VALUE_CHARACTERS and (match := _IDENTIFIER_MEMBER.fullmatch(zeroed)):
        known[zeroed] = identifier = (match.start(1), *match.span(1))
        return identifier
    known[zeroed] = None if _SMALL_NUMBER_MEMBER.fullmatch(zeroed) else OTHER
    return OTHER  # the first with a small number still has a key to index


def find_novel_stretches(
    text: str, start: int, end: int
) -> Iterator[tuple[str, int, StretchClass]]:
    """Yields each distinct stretch between spaces that may hold values, with start and class."""
    classify = cache(_classify_stretch)
    while start < end:
        rest = _REST_OF_WORD.match(text, min(start + _BLOCK_CHARACTERS, end), end)
        stop = rest.end() if rest else end
        padded, position = f" {text[start:stop]} ", 0
        distinct = dict.fromkeys(padded.split())
        classes = list(map(classify, zero_digits(" ".join(distinct)).split()))
        for stretch, stretch_class in zip(
            compress(distinct, classes), filter(None, classes), strict=True
        ):
            position, size = padded.find(stretch, position), len(stretch)
            while not (padded[position - 1].isspace() and padded[position + size].isspace()):
                position = padded.find(stretch, position + size)
            yield stretch, start + position - 1, stretch_class
            position += size
        start = stop


def find_novel_members(text: str, start: int, end: int) -> Iterator[tuple[str, int, StretchClass]]:
    """Yields each distinct stretch of JSON between commas that may hold values.

    Each comes with the position of its first occurrence, and its class.
    """
    known: dict[str, StretchClass | None] = {}
    while start < end:
        comma = _NEXT_MEMBER.search(text, min(start + _BLOCK_CHARACTERS, end), end)
        stop = comma.start() if comma else end
        members = _NEXT_MEMBER.split(text[start:stop])
        lengths_before = list(accumulate(map(len, members), initial=start))
        distinct, index = dict.fromkeys(members), 0
        # JSON has no raw NUL.
        zeroed = zero_digits("\0".join(distinct)).split("\0")
        classes = [
            known[one] if one in known else _classify_new_member(one, known) for one in zeroed
        ]
        for member, stretch_class in zip(
            compress(distinct, classes), filter(None, classes), strict=True
        ):
            index = members.index(member, index)
            yield member, lengths_before[index] + index, stretch_class
        start = stop + 1
