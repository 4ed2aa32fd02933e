"""Markdown's fenced blocks."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_MARK = re.compile(
    r"^[ \t\ufeff]{0,12}+(`{3,}+|~{3,}+)[ \t]*+([^\s`{,:]*+)([^`\n]*+)$", re.MULTILINE
)


class Fence(NamedTuple):
    """What stands between the two marks, without the last line break."""

    language: str
    start: int
    end: int


def fences(text: str, start: int, end: int) -> Iterator[Fence]:
    """A block that is never closed runs to the end, unless it names no language."""
    if text.find("```", start, end) < 0 and text.find("~~~", start, end) < 0:
        return
    opening = None
    for mark in _MARK.finditer(text, start, end):
        if opening is None:
            # Tildes with no language more often underline a heading or a traceback's line.
            opening = mark if mark[1][0] == "`" or mark[2][:1].isalpha() else None
        elif mark[1].startswith(opening[1]) and not (mark[2] + mark[3]).strip():
            yield from _fence(text, opening, mark.start() - 1)
            opening = None
    if opening and opening[2]:
        yield from _fence(text, opening, end)


def _fence(text: str, opening: re.Match[str], end: int) -> Iterator[Fence]:
    end -= text.endswith("\r", 0, end)
    if opening.end() + 1 < end:
        yield Fence(opening[2].lower(), opening.end() + 1, end)
