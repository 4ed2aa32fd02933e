"""Cuts text into words, and into passages that end between words.

Scripts that are written without spaces are cut into characters.
"""

import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

HAN = "\u3005\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai, Lao, Myanmar, Khmer and kana; and Hangul, whose particles cling to their words.
UNSPACED = (
    f"{HAN}\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3"
    "\u3041-\u3096\u30a1-\u30fa\u30fc\uff66-\uff9d\uac00-\ud7a3"
)
# `\w` leaves out combining marks, which would break up the words of most Indic scripts.
_MARKS = "".join(c for c in map(chr, range(0x300, 0x309B)) if unicodedata.category(c)[0] == "M")
_WORD = re.compile(
    rf"[{UNSPACED}][{_MARKS}\uff9e\uff9f]*+|(?:[^\W_{UNSPACED}]++[{_MARKS}]*+)++",
)
_ASCII_WORD = re.compile(r"[A-Za-z0-9]+")
# Tool results are often JSON, which spells line breaks and whole alphabets as escapes.
_ESCAPE = re.compile(
    r"\\\\|(?:\\r)?\\n(?:\\t)*+|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u(?!d[89a-f])[0-9a-f]{4}",
    re.IGNORECASE | re.ASCII,
)
_ACCENTS_AND_PUNCTUATION = re.compile("[\u0300-\u036f\0-/:-`{-\x7f]")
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


def split_words(text: str) -> list[str]:
    """Returns the words of `text`, as written."""
    plain = _ESCAPE.sub(_unescape, text) if "\\" in text else text
    return _choose_pattern(plain).findall(plain)


def locate_words(text: str) -> list[Span]:
    """Returns the span in `text` of each word that `split_words` gives."""
    plain = _ESCAPE.sub(_unescape, text)
    spans = [found.span() for found in _choose_pattern(plain).finditer(plain)]
    if len(plain) == len(text):
        return spans
    places, shifts = [0], [0]
    for escape in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        places.append(escape.end() - shifts[-1])

    def unshift(place: int) -> int:
        return place + shifts[bisect_right(places, place) - 1]

    return [(unshift(start), unshift(end)) for start, end in spans]


def fold_word(word: str) -> str:
    """Removes case, accents and width. The result is never empty and holds no separator."""
    if word.isascii():
        return word.lower()
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", _ACCENTS_AND_PUNCTUATION.sub("", apart)) or "\ufffd"


def widen_to_lines(text: str, span: Span, bounds: Span) -> Span:
    """Widens `span` to whole lines, but not past `bounds`."""
    earliest, latest = max(bounds[0], 0), min(bounds[1], len(text))
    line_end = text.find("\n", span[1], latest)
    return text.rfind("\n", earliest, span[0]) + 1 or earliest, latest if line_end < 0 else line_end


def widen_to_breaks(text: str, span: Span, before: int, after: int) -> Span:
    """Widens `span` by at most so many characters, and cuts where the text has a break."""
    start, end = span
    left, right = max(start - before, 0), min(end + after, len(text))
    if left > 0:
        left = min((found.end() for found in _find_breaks(text, left, start)), default=left)
    if right < len(text):
        right = max((found.start() for found in _find_breaks(text, end, right + 1)), default=right)
    lead, tail = text[left:start], text[end:right]
    return start - len(lead.lstrip()), end + len(tail.rstrip())


def split_into_pieces(text: str, size: int) -> Iterator[Span]:
    """Cuts all of `text` into stretches of at most `size` characters."""
    start = 0
    while len(text) - start > size:
        limit = start + size
        end = max(
            (found.end() for found in _find_breaks(text, start + size // 3, limit)), default=limit
        )
        yield start, end
        start = end
    yield start, len(text)


def merge_spans(spans: Iterable[Span], gap: int = 0) -> list[Span]:
    """Sorts the spans, and joins those that are at most `gap` apart."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1] + gap:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined


def _find_breaks(text: str, start: int, end: int) -> list[re.Match[str]]:
    """Returns the breaks of the best kind that the stretch has."""
    for pattern in _BREAKS:
        if found := list(pattern.finditer(text, start, end)):
            return found
    return []


def _choose_pattern(text: str) -> re.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD


def _unescape(escape: re.Match[str]) -> str:
    """Returns the one character that stands for an escape."""
    return str(json.loads(f'"{escape[0].lower()}"')) if escape[0][1] in "uU" else " "
