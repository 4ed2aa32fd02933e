"""Finds where sentences begin and end, in any script."""

import re
from collections.abc import Iterator

# A stop counts only before a space, which spares identifiers, versions and URLs. The stops of
# scripts that use no spaces count anywhere. One leading character class keeps the scan fast.
_BOUNDARY = re.compile(
    r"""
    [.!?…。！？｡؟۔।։።\n\r\u2028\u2029]
    (?:
        (?<=[\n\r\u2028\u2029]) \s*+
      | (?<=[。！？｡؟۔।։።]) [。！？!?]*+ (?![」』）][とっ、，]) [」』）”’"')]*+
      | (?<=[!?]) (?=[\u3040-\u30ff\u4e00-\u9fff])
      | (?<=[\u3040-\u30ff\u4e00-\u9fff]\.) (?=[\u3040-\u30ff\u4e00-\u9fff])
      | ["'”“’»)\]*_]{0,4}+ (?:\ »)? (?=\s)
    )
    """,
    re.VERBOSE,
)
_ABBREVIATION = re.compile(
    r"""
    (?<![\w.'’/-])
    (?: (?i: mrs?|ms|dr|dra|prof|st|sra?|srta|mme|mlle|hr|fr|vs|cf|approx|aprox|incl|inkl|excl
           | bzw|ca|ggf|evtl|vgl|nr|ej|e\.g|i\.e|z\.b|d\.h|p\.ej|p\.ex )
      | [A-HJ-Z] (?<![a-z]{3}\ .) | z | z\.\ B | d | d\.\ h | p )
    \Z
    """,
    re.VERBOSE,
)
# These also end sentences, so the next word decides.
_SHORT_FORM = re.compile(
    r"""
    (?<![\w.'’/-])
    (?: etc|usw|inc|ltd|corp|co|jr|no|nos|núm|vol|fig|sec|ver|rev|ref|tel|ext|apt|ave|av|rd|str|ex
      | max|máx|min|mín|dept|env|pp|jan|feb|mar|apr|jun|jul|aug|sept?|oct|okt|nov|dec|dez
      | mon|tue|wed|thu|fri|(?:[^\W\d]\.){1,3}[^\W\d] )
    \Z
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<!\S)\d{1,2}\Z")
_GERMAN_MONTH = re.compile(
    r"\s(?:Januar|Februar|März|Mai|Juni|Juli|Oktober|Dezember|Stock|Etage)\b"
    r"|(?<=m \d\.)\s|(?<=m \d\d\.)\s(?=April|August|September|November)"
)
_NEXT = re.compile(r"[ \t\xa0]{1,8}(\S)")
_LONGEST_ABBREVIATION = 8
_WRAPPED_LINE = range(55, 121)


def find_sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[tuple[int, int]]:
    """Yields the spans of the sentences in `text[start:end]`, without surrounding space.

    A line break ends a sentence too, unless the line looks wrapped by an editor.
    """
    end = len(text) if end is None else min(end, len(text))
    for boundary in _BOUNDARY.finditer(text, start, end):
        stop, after = boundary.span()
        mark = text[stop]
        if mark == "." and _goes_on_after_dot(text, start, stop, end):
            continue
        if mark in "\r\n" and _is_wrapped(text, start, stop, after, end):
            continue
        if span := _trim_span(text, start, after):
            yield span
        start = after
    if span := _trim_span(text, start, end):
        yield span


def split_sentences(text: str, start: int = 0, end: int | None = None) -> list[str]:
    """Returns the text of each sentence that `find_sentences` finds."""
    return [text[first:last] for first, last in find_sentences(text, start, end)]


def _trim_span(text: str, start: int, end: int) -> tuple[int, int] | None:
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return (start, start + len(rest.rstrip())) if rest else None


def _goes_on_after_dot(text: str, start: int, dot: int, end: int) -> bool:
    following = _NEXT.match(text, dot + 1, end)
    if following is None:
        return False
    word_start = max(start, dot - _LONGEST_ABBREVIATION)
    if _ABBREVIATION.search(text, word_start, dot):
        return True
    if _NUMBER.search(text, word_start, dot):
        is_list_number = dot - start < _LONGEST_ABBREVIATION and text[start:dot].strip().isdigit()
        return is_list_number or _GERMAN_MONTH.match(text, dot + 1, end) is not None
    if following[1].isupper():
        return False
    return text.endswith(".", start, dot) or _SHORT_FORM.search(text, word_start, dot) is not None


def _is_wrapped(text: str, start: int, stop: int, after: int, end: int) -> bool:
    if stop == start or after == end or not text[after].islower():
        return False
    if text.count("\n", stop, after) != 1 or not (
        text[stop - 1].isalpha() or text[stop - 1] == ","
    ):
        return False
    line_start = text.rfind("\n", max(0, stop - _WRAPPED_LINE.stop), stop) + 1
    return stop - line_start in _WRAPPED_LINE
