"""Cuts text into words. Scripts that are written without spaces are cut into characters."""

import json
import re
import unicodedata
from bisect import bisect_right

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


def words(text: str) -> list[str]:
    """The words of `text`, as written."""
    plain = _ESCAPE.sub(_unescaped, text) if "\\" in text else text
    return _pattern(plain).findall(plain)


def word_spans(text: str) -> list[Span]:
    """Where each of `words(text)` stands in `text`."""
    plain = _ESCAPE.sub(_unescaped, text)
    spans = [found.span() for found in _pattern(plain).finditer(plain)]
    if len(plain) == len(text):
        return spans
    places, shifts = [0], [0]
    for escape in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        places.append(escape.end() - shifts[-1])

    def original(place: int) -> int:
        return place + shifts[bisect_right(places, place) - 1]

    return [(original(start), original(end)) for start, end in spans]


def folded(word: str) -> str:
    """The word without case, accents or width. It is never empty and holds no separator."""
    if word.isascii():
        return word.lower()
    apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", _ACCENTS_AND_PUNCTUATION.sub("", apart)) or "\ufffd"


def _pattern(text: str) -> re.Pattern[str]:
    return _ASCII_WORD if text.isascii() else _WORD


def _unescaped(escape: re.Match[str]) -> str:
    """One character for each escape."""
    return str(json.loads(f'"{escape[0].lower()}"')) if escape[0][1] in "uU" else " "
