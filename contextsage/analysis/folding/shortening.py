"""Cutting a text down to a size, where folding was not enough."""

import re
from collections.abc import Iterable

from contextsage.analysis.severity import error_lines

_BREAKS = ' \t\r\n"{}[]，。、；：！？'
_BREAK = re.compile(f"[{re.escape(_BREAKS)}]|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_DIGITS = re.compile(r"\d+")
_SHORTEST_NOTICE = "[…]"

Span = tuple[int, int]


def shortened(text: str, limit: int) -> str:
    """At most `limit` characters: the error lines, the head and the tail, with the gaps named."""
    if len(text) <= limit:
        return text
    notice = len(_notice(len(text))) + 2
    room = limit - notice
    if room < 0:
        return _SHORTEST_NOTICE if limit >= len(_SHORTEST_NOTICE) else ""
    errors = []
    reserved = room // 4
    for start, end in _errors_by_novelty(text):
        if (cost := end - start + notice) <= room - reserved:
            errors.append((start, end))
            room -= cost
    head = _cut_before(text, room * 2 // 3)
    tail = _cut_after(text, len(text) - (room - head))
    return _joined(text, sorted([(0, head), *errors, (tail, len(text))]))


def _errors_by_novelty(text: str) -> list[Span]:
    """The first error of each wording, then their repetitions."""
    firsts: dict[str, Span] = {}
    repeats = []
    for span in error_lines(text):
        if firsts.setdefault(_DIGITS.sub("", text[slice(*span)]), span) != span:
            repeats.append(span)
    return [*firsts.values(), *repeats]


def _cut_before(text: str, position: int) -> int:
    """The end of a line if one is near, else of a word."""
    if (line_end := text.rfind("\n", position * 3 // 4, position + 1)) >= 0:
        return line_end
    found = _BREAK.search(text[: position + 1][::-1])
    return position - found.start() if found else 0


def _cut_after(text: str, position: int) -> int:
    near = position + (len(text) - position) // 4
    if (line_end := text.find("\n", position - 1, near)) >= 0:
        return line_end + 1
    found = _BREAK.search(text, position - 1)
    return found.end() if found else len(text)


def _joined(text: str, spans: Iterable[Span]) -> str:
    parts = []
    done = 0
    for start, end in spans:
        if start > done:
            gap, notice = text[done:start], f"\n{_notice(start - done)}\n"
            parts.append(min(gap, notice, key=len))
        parts.append(text[max(start, done) : end])
        done = max(done, end)
    return "".join(parts).strip("\n")


def _notice(characters: int) -> str:
    return f"[… {characters} characters left out]"
