"""Says by which words an argument's value is known in a message, and finds those in one pass."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, count
from typing import Any, NamedTuple

from contextsage.analysis.calls.effects import split_name
from contextsage.analysis.claims.inventions import is_about_money
from contextsage.analysis.scan.dates import Day, find_moments
from contextsage.analysis.scan.tokens import MAX_VALUE_CHARACTERS, blank_escapes

Phrase = tuple[str, ...]

MAX_VALUE_WORDS = 40

_CURRENCY = "$"
_CURRENCY_WORDS = "usd eur gbp jpy cny chf cad aud inr dollar dollars euro euros"
_CURRENCIES = frozenset([*"$€£¥₹₩￥円元", *_CURRENCY_WORDS.split()])
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"
_END = rf"(?![-.@+]?{_LETTER})"
_NUMBER = re.compile(
    r"(?:(?<![\w)])-)?(?:[1-9]\d{0,2}(?:,\d{3}){1,6}|0|[1-9]\d{0,30})(?:\.\d{1,30})?"
)
# `ORD-1` is no word of `ORD-1-B`, but a path's parts are words, and so is a timestamp's date.
_WORD = re.compile(
    rf"{_NUMBER.pattern}{_END}"
    rf"|\d{{4}}-\d\d-\d\d(?=T\d)|{_LETTER}++(?:[-.@+]{_LETTER}++)*+|[$€£¥₹₩￥{_UNSPACED}]"
)
_COMMON_NUMBER = re.compile(r"-?(?:\d{1,3}|[1-9]\d?0+|\d\.\d)")
_ROUND_NUMBER = re.compile(r"-?(?:\d\d?|[1-9]0+)")
_SENTENCE_START = re.compile(r"(?:\A|[.!?\n])[\s*#>-]*\Z")
# No word begins with these. They mark a name in its exact spelling, and a date in any.
_NAME_MARK, _DATE_MARK = "^", "@"
_LONGEST_DATE = 30
_REACH = 8
_REMEMBERED_WORDS = 10_000


class Spellings(NamedTuple):
    """Lists the phrases that give a value, the most telling first."""

    phrases: tuple[Phrase, ...] = ()
    is_distinctive: bool = False
    """Says whether the value alone is a phrase. A common one is known only beside its name."""


def spell(key: str, value: object) -> Spellings:
    """Gives the phrases for a value that a call passed under `key`."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return Spellings()
    text = str(value)
    found = _WORD.findall(text) if len(text) <= MAX_VALUE_CHARACTERS else []
    words = tuple(map(_read_word, found))
    if not words or len(words) > MAX_VALUE_WORDS or words in (("0",), ("1",)):
        return Spellings()
    labelled = [one for label in split_name(key)[-1:] for one in ((label, *words), (*words, label))]
    if len(words) == 1 and _NUMBER.fullmatch(found[0]):
        is_money = is_about_money(key) or not _ROUND_NUMBER.fullmatch(words[0])
        priced = [(_CURRENCY, *words), (*words, _CURRENCY)] if is_money else []
        if _COMMON_NUMBER.fullmatch(words[0]):
            return Spellings((*priced, *labelled))
    elif len(words) == 1 and found[0].isalpha():
        name = [(_NAME_MARK + found[0],)] if _is_capitalized(found[0]) else []
        return Spellings((*name, *labelled))
    elif len(words) == 2 and text.isascii() and text.islower() and text.replace(" ", "").isalpha():
        return Spellings(tuple(labelled))
    return Spellings((words, *_spell_date(text)), is_distinctive=True)


class PhraseFinder:
    """Holds the wanted phrases as a tree of words, so a text is read once for all of them."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        self._tree: dict[str | None, Any] = {}
        for phrase in phrases:
            node = self._tree
            for word in phrase:
                node = node.setdefault(word, {})
            node[None] = phrase
        self._names = {one[1:] for one in self._tree if one and one.startswith(_NAME_MARK)}
        self._read_word = lru_cache(_REMEMBERED_WORDS)(_read_word)

    def find(self, text: str) -> Iterator[Phrase]:
        """Yields the wanted phrases that `text` holds, some more than once."""
        if not self._tree:
            return
        text = blank_escapes(text)
        if dates := self._tree.get(_DATE_MARK):
            said = (day for one in find_moments(text) if one.is_certain for day in one.days)
            yield from (dates[day][None] for day in map(_write_day, said) if day in dates)
        written = _WORD.findall(text)
        words = [*map(self._read_word, written), ""]  # no phrase goes on past the end
        for at in compress(count(), map(self._tree.__contains__, words)):
            node = self._tree
            while node := node.get(words[at], {}):
                at += 1
                if None in node:
                    yield node[None]
        if not self._names.isdisjoint(written):
            for found in _WORD.finditer(text):
                if found[0] in self._names and _is_name(text, found):
                    yield self._tree[_NAME_MARK + found[0]][None]


def _spell_date(text: str) -> Iterator[Phrase]:
    """People often leave out the year of a date, so it has a phrase without one too."""
    for moment in find_moments(text) if len(text) <= _LONGEST_DATE else ():
        if moment.is_certain and (moment.start, moment.end) == (0, len(text)):
            for day in (day for day in moment.days if day.month):
                yield _DATE_MARK, _write_day(day)
                yield _DATE_MARK, _write_day(day._replace(year=None))


def _write_day(day: Day) -> str:
    return "-".join(map(str, day))


def _read_word(written: str) -> str:
    if _NUMBER.fullmatch(written):
        number = written.replace(",", "")
        return number.rstrip("0").removesuffix(".") if "." in number else number
    word = written.casefold()
    return _CURRENCY if word in _CURRENCIES else word


def _is_capitalized(word: str) -> bool:
    return len(word) > 1 and word[0].isupper()


def _is_name(text: str, word: re.Match[str]) -> bool:
    """Tells whether a capital marks a name. It may only open a sentence, unless it stands alone."""
    if len(text) <= len(word[0]) + 1 or not word[0].istitle():
        return True
    start = max(word.start() - _REACH, 0)
    return not _SENTENCE_START.search(text, start, word.start())
