"""Finds the lines and JSON records that report an error."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, islice

from contextsage.analysis.text.outline import Outline

COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}[mK]")

# A substring search is many times faster than a pattern with alternatives. So each stem is
# searched for, and its pattern is tried only there, on the text in small letters.
_START = r"(?<![a-z0-9_/.-])"
_END = r"(?![a-z0-9_/(-]|\.[a-z])"
_THROWN = r"(?=: |:?\r?$)"
_STEMS = {
    "err": rf"{_START}err(?:ors?|ored|no|imagepull)?{_END}|(?<=[a-z.])error{_THROWN}"
    r"|error(?=[_-]?(?:message|msg|code)\\?[\"']?[:=])|(?<=[\"_]is[_])error\b|(?<=\"is)error\b",
    "fail": rf"{_START}fail(?:ed|ures?|(?=:| +\S+[/.:])){_END}",
    "fatal": rf"{_START}fatal{_END}",
    "exception": rf"(?<=[a-z])exception{_THROWN}|{_START}exception(?=\\?[\"']?[:=]| in | while )"
    r"|(?:(?<=unhandled )|(?<=uncaught )|(?<=caught )|(?<=unexpected )|(?<=got ))exception",
    "traceback": r"traceback \(most",
    "panic": rf"{_START}panic(?::|ked\b| -)",
    "denied": rf"{_START}denied{_END}",
    "refused": rf"{_START}refused{_END}",
    "timed out": r"timed out",
    "incident": rf"{_START}(?<!no )incident(?: |: |#)",
    "outage": rf"{_START}outage{_END}(?![\"'])",
    "segfault": r"segfault",
    "segmentation f": r"segmentation fault",
    "oomkill": r"oomkilled",
    "backoff": r"(?:(?<=crashloop)|(?<=imagepull))backoff",
    "no such file": r"no such file",
    "command not found": r"command not found",
}
_WORDS = [(stem, re.compile(rule, re.MULTILINE)) for stem, rule in _STEMS.items()]
# These count only as they are written here. Each begins with a literal, for the same reason.
_MARK_RULES = [
    ("crit", r"CRIT(?:ICAL)?\b"),
    ("crit", r"crit(?:(?<=level=crit)|(?<=[\[<]crit)|(?<=\"crit)(?=ical\"(?!:)))"),
    ("severe", r"SEVERE\b"),
    ("emerg", r"EMERG\b|emerg\]"),
    ("0 e ", r" E (?<=\d E )"),  # Android
    ("e/", r"E/(?<![^\s]E/)[\w.-]{1,60} {0,20}(?:\( {0,6}\d|: )"),
    ("e0000 ", r"E(?<![^\s]E)\d{4} \d\d:"),  # Kubernetes
    ("f0000 ", r"F(?<![^\s]F)\d{4} \d\d:"),
    ("http/0", r"HTTP/\d(?:\.\d)?\\?\"? [5]\d\d\b"),
    ("status", r"status(?:_?[cC]ode)?\\?\"?[:=] ?\"?[5]\d\d\b(?!\.\d)"),
    ('"level":00', r"\"level\":[56]0\b"),  # pino and bunyan
]
_MARKS = [(stem, re.compile(rule)) for stem, rule in _MARK_RULES]
# In the form of a line, the digit that tells an error is a zero like any other.
_MARKS_IN_FORMS = [(stem, re.compile(re.sub(r"\[56?\]", "0", rule))) for stem, rule in _MARK_RULES]
_OUTLINE = bytes.maketrans(b"123456789}", b"000000000\n")
_SHORT = 2_000
_NONE_BEFORE = re.compile(r"(?<![\w.:,/-])(?:0|no|zero|without|not) (?:[a-z]{1,12} )?\Z")
_NONE_AFTER = re.compile(
    r"[a-z_]{0,12}(?:\(s\))?\\?[\"']?(?: count)? ?[:=] {0,8}"
    r"(?:\\?\"\\?\"|''|\[\]|\{\}|(?:null|none|<?nil>?|false|0|0\.0|no)"
    r"(?=[,;})\]]| {0,8}(?:\r?$|\\n)| {1,8}[\w.]{1,30}[:=]))",
    re.MULTILINE,
)
_BRACE = re.compile(r"[{}]")
_JSON_KEY = re.compile(r"\{\s{0,200}\\?[\"']")
_ELEMENT = re.compile(r"(?:\[|\},)\s{0,200}\Z")
_REACH = 1_000
"""A span extends at most this far to either side of the word that reports the error."""
_MOST_BRACES = 40
_CLAUSE = 200
_CLAUSE_END = re.compile(r"\\n|[{}\[\]\n]")


def find_error_lines(
    text: str, start: int = 0, end: int | None = None
) -> Iterator[tuple[int, int]]:
    """Yields the spans of the lines, or JSON records, that report an error. None overlap."""
    part = text[start:end]
    positions = find_error_positions(part)
    return _find_error_spans(part, positions, start) if positions else iter(())


def find_outlined_error_lines(outline: Outline) -> Iterator[tuple[int, int]]:
    """Does the same for an outlined text, and reads only the lines whose form is suspect."""
    text, start = outline.text, outline.starts[0]
    lines = list(outline.find_lines(_find_suspect_forms(list(outline.counts))))
    positions = find_error_positions("\n".join(text[at : at + len(form)] for at, form in lines))
    offsets = list(accumulate((len(form) + 1 for _, form in lines), initial=0))
    holders = (bisect_right(offsets, position) - 1 for position in positions)
    moved = [
        lines[line][0] + position - offsets[line] - start
        for line, position in zip(holders, positions, strict=True)
    ]
    return _find_error_spans(text[start : outline.end], moved, start)


def may_report_error(forms: Iterable[str]) -> bool:
    """Tells whether any line that has one of these forms could report an error."""
    return bool(_find_suspect_forms(list(forms)))


def reports_error(text: str) -> bool:
    """Tells whether any line of `text` reports an error."""
    return bool(find_error_positions(text))


def find_error_positions(text: str) -> list[int]:
    """Returns the positions of the words that report an error, in order."""
    text = _blank_colours(text)
    encoded = text.encode("ascii", "replace").lower()  # a byte for each character
    lowered, outline = encoded.decode(), encoded.translate(_OUTLINE).decode()
    if len(text) > _SHORT:
        # The distinct lines of a log or an array are few, and show which stems to look for.
        outline = "\n".join(set(outline.split("\n")))
    positions: list[int] = []
    for stem, rule in _WORDS:
        if stem in outline:
            found = _find_stem(lowered, stem, rule)
            positions += [at for at, end in found if not _is_negated(lowered, at, end)]
    for stem, pattern in _MARKS:
        if stem in outline:
            positions += [mark.start() for mark in pattern.finditer(text)]
    return sorted(positions)


def _blank_colours(text: str) -> str:
    return COLOUR.sub(lambda colour: " " * len(colour[0]), text) if "\x1b" in text else text


def _find_suspect_forms(forms: list[str]) -> set[str]:
    """Finds the forms whose lines may report an error, as their digits decide."""
    joined = _blank_colours("\n".join(forms))
    lowered = joined.encode("ascii", "replace").lower().decode()
    positions = [at for stem, rule in _WORDS for at, _ in _find_stem(lowered, stem, rule)]
    for stem, pattern in _MARKS_IN_FORMS:
        positions += [one.start() for one in pattern.finditer(joined)] if stem in lowered else []
    ends = list(accumulate(len(form) + 1 for form in forms))
    return {forms[bisect_right(ends, position)] for position in positions}


def _find_error_spans(part: str, positions: Iterable[int], start: int) -> Iterator[tuple[int, int]]:
    done = 0
    for position in positions:
        if position >= done:
            first, last = _find_error_span(part, position)
            yield start + max(first, done), start + last
            done = last


def _find_stem(lowered: str, stem: str, rule: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    at = lowered.find(stem)
    while at >= 0:
        if match := rule.match(lowered, at):
            yield at, match.end()
        at = lowered.find(stem, at + 1)


def _is_negated(lowered: str, start: int, end: int) -> bool:
    return bool(
        _NONE_AFTER.match(lowered, end) or _NONE_BEFORE.search(lowered, max(0, start - 22), start)
    )


def _find_error_span(text: str, position: int) -> tuple[int, int]:
    low, high = max(0, position - _REACH), min(len(text), position + _REACH)
    start = text.rfind("\n", low, position) + 1 or low
    end = text.find("\n", position, high)
    end = high if end < 0 else end
    whole = (start == 0 or start > low) and (end == len(text) or end < high)
    end -= text.endswith("\r", position, end)
    record, listed = _find_enclosing_record(text, position, low, high)
    if record and (listed or not whole):
        return record
    if record:
        return min(start, record[0]), max(end, record[1])
    if whole and text.find("},", start, end) < 0:
        return start, end
    return _find_clause(text, position, start, end)


def _find_enclosing_record(
    text: str, position: int, low: int, high: int
) -> tuple[tuple[int, int] | None, bool]:
    """Finds the array element around `position`, or else the innermost object.

    Returns its span, if there is one, and whether it is an array element.
    """
    if text.find("{", low, position) < 0:
        return None, False
    openings = (position - 1 - at for at in _find_unmatched(text[low:position][::-1], "{"))
    closings = (position + 1 + at for at in _find_unmatched(text[position:high], "}"))
    innermost = None
    for start, end in zip(openings, closings, strict=False):
        if not _JSON_KEY.match(text, start):
            break
        if _ELEMENT.search(text, max(0, start - 40), start):
            return (start, end), True
        innermost = innermost or (start, end)
    if innermost and text.count("{", *innermost) > 3:
        return None, False  # it holds other records, which did not fail
    return innermost, False


def _find_unmatched(text: str, brace: str) -> Iterator[int]:
    depth = 0
    for match in islice(_BRACE.finditer(text), _MOST_BRACES):
        depth += -1 if match[0] == brace else 1
        if depth < 0:
            depth = 0
            yield match.start()


def _find_clause(text: str, position: int, start: int, end: int) -> tuple[int, int]:
    """Returns the span near `position`, for a line that holds much besides the error."""
    low, high = max(start, position - _CLAUSE), min(end, position + _CLAUSE)
    first = max((match.end() for match in _CLAUSE_END.finditer(text, low, position)), default=low)
    if first == low > start:
        first = text.find(" ", low, position) + 1 or position
    if closing := _CLAUSE_END.search(text, position + 1, high):
        return first, closing.start()
    space = text.rfind(" ", position + 1, high)
    return first, space if high < end and space > 0 else high
