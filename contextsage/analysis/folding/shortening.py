"""Cuts a text down to a given size when folding is not enough."""

import re
from collections.abc import Iterable

from contextsage.analysis.text.severity import find_error_lines

_BREAKS = ' \t\r\n"{}[]，。、；：！？'
_BREAK = re.compile(f"[{re.escape(_BREAKS)}]|[\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff]")
_MARKER_COUNT = re.compile(
    r"(?<!\d)\d++ (?:characters(?: left out)?\]|lines left out)"
    r"|\+\d++ (?:similar|identical)(?: (?:at|among) lines? [\d,-]++)?"
    r'|"_(?:omitted|count)": \d++'
)
_DIGITS = re.compile(r"\d+")
_SHORTEST_NOTICE = "[…]"

Span = tuple[int, int]


def shorten_text(text: str, limit: int) -> str:
    """Keeps the error lines, head and tail within `limit` characters, and marks the gaps."""
    if len(text) <= limit:
        return text
    notice = len(_format_notice(len(text))) + 2
    room = limit - notice
    if room < 0:
        return _SHORTEST_NOTICE if limit >= len(_SHORTEST_NOTICE) else ""
    errors = []
    reserved = room // 4
    for start, end in _rank_error_lines(text):
        if (cost := end - start + notice) <= room - reserved:
            errors.append((start, end))
            room -= cost
    head = _find_cut_before(text, room * 2 // 3)
    tail = _find_cut_after(text, len(text) - (room - head))
    return _join_spans(text, sorted([(0, head), *errors, (tail, len(text))]))


def _rank_error_lines(text: str) -> list[Span]:
    """Returns the error lines, with the first of each wording ahead of all repetitions."""
    firsts: dict[str, Span] = {}
    repeats = []
    for span in find_error_lines(text):
        if firsts.setdefault(_DIGITS.sub("", text[slice(*span)]), span) != span:
            repeats.append(span)
    return [*firsts.values(), *repeats]


def _find_cut_before(text: str, position: int) -> int:
    """Returns a line's end shortly before `position`, or else the end of the last whole word."""
    if (line_end := text.rfind("\n", position * 3 // 4, position + 1)) >= 0:
        return line_end
    found = _BREAK.search(text[: position + 1][::-1])
    return position - found.start() if found else 0


def _find_cut_after(text: str, position: int) -> int:
    near = position + (len(text) - position) // 4
    if (line_end := text.find("\n", position - 1, near)) >= 0:
        return line_end + 1
    found = _BREAK.search(text, position - 1)
    return found.end() if found else len(text)


def _join_spans(text: str, spans: Iterable[Span]) -> str:
    parts = []
    done = 0
    for start, end in spans:
        if start > done:
            gap, notice = text[done:start], f"\n{_format_notice(start - done)}\n"
            parts.append(min(gap, notice, key=len))
        parts.append(text[max(start, done) : end])
        done = max(done, end)
    return "".join(parts).strip("\n")


def _format_notice(characters: int) -> str:
    return f"[… {characters} characters left out]"


def blank_marker_counts(folded: str) -> str:
    """Overwrites the counts and line numbers in a fold's markers, which can look like IDs."""
    return _MARKER_COUNT.sub(lambda match: " " * len(match[0]), folded)
