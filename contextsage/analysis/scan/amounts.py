"""Reads sums of money and other numbers, in any ordinary spelling, as hundredths."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from contextsage.analysis.scan.tokens import blank_random_ids

_UNITS = """
zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen
"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_UNITS.split())} | {
    word: number * 10 for number, word in enumerate(_TENS.split(), 2)
}
_SCALES = {
    word: scale
    for scale, words in {
        100: "hundred",
        1_000: "k thousand grand tsd mil 千",
        10_000: "万 만",
        100_000: "lakh",
        1_000_000: "m mm mn million millions millionen millones mio",
        100_000_000: "億 亿 억",
        1_000_000_000: "b bn billion mrd",
    }.items()
    for word in words.split()
}
_SIGN = "[$€£¥₹₩￥₽₺]"
_CODE = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|SGD|HKD|KRW|ZAR|AED"
_NAME = r"[Dd]ollars?|[Ee]uros?|dólares|pesos|reais|yen|yuan|rupees|francs|Franken|kr|zł"
_SPACE = "[ \xa0\u202f]"
_GROUPED = r"\d{1,3}(?:(?:,\d\d){0,3}[,.'’\xa0\u202f]\d{3}){1,5}(?:[.,]\d\d?)?(?!\d)"
_SPACED = r"\d{1,3}(?: \d{3}){1,5}(?:[.,]\d\d?)?(?!\d)"
_PLAIN = r"\d{1,15}(?:[.,]\d{1,20})?(?!\d)"
_SCALE = rf"(?i: ?(?:{'|'.join(sorted(_SCALES, key=len, reverse=True))})(?![a-zà-ÿ]))"
_AMOUNT = re.compile(
    rf"(?:{_SIGN}|\b(?:{_CODE})){_SPACE}?(?P<after>{_GROUPED}|{_PLAIN})(?P<scale>{_SCALE})?"
    r"(?![A-Za-z_])"
    rf"|(?<![A-Za-z0-9_.,])(?:(?P<myriads>\d{{1,4}})[万만] ?)?"
    rf"(?P<before>{_GROUPED}|{_SPACED}|{_PLAIN})(?P<its_scale>{_SCALE})?"
    rf"{_SPACE}?(?:{_SIGN}(?!{_SPACE}?\d)|[円元원]|ドル|ユーロ|[美欧]元|(?:{_CODE}|{_NAME})\b(?!{_SPACE}?\d))"
)
# A number that is part of an ID, a date or a time is no amount.
_NUMBER = re.compile(
    rf"(?:(?<![A-Za-z0-9_#])(?<![A-Za-z][-/])(?<!\d:)|(?<={_CODE}))({_GROUPED}|{_PLAIN})({_SCALE})?"
)
_SPACED_NUMBER = re.compile(rf"(?<!\d){_SPACED}")
_MYRIADS = re.compile(r"(?<!\d)(\d{1,4})[万만] ?(\d,?\d{0,3})(千?)")
_WORD = "|".join([*NUMBER_WORDS, "hundred", "thousand", "grand", "million"])
_IN_WORDS = re.compile(rf"\b(?:{_WORD})(?:(?:[ -]| and )(?:{_WORD})){{0,12}}\b", re.IGNORECASE)
_GROUPING = re.compile(r"[^\d.,]")


class Amount(NamedTuple):
    """A figure with a currency. 1.250 has two readings, as its dot may group thousands."""

    start: int
    end: int
    readings: tuple[int, ...]
    """The likeliest comes first."""
    precision: int
    """This is the worth of its last digit, within which it may have been rounded."""


def find_amounts(text: str) -> Iterator[Amount]:
    """Yields the figures that have a currency's sign, code or name."""
    for match in _AMOUNT.finditer(blank_random_ids(text)):
        figure, scale = match["after"] or match["before"], match["scale"] or match["its_scale"]
        factor = _SCALES[scale.strip().casefold()] if scale else 1
        decimals = re.search(r"[.,](\d\d?)$", figure)
        precision = max(100 * factor // 10 ** (len(decimals[1]) if decimals else 0), 1)
        myriads = int(match["myriads"] or 0) * 1_000_000
        readings = tuple(myriads + one for one in _read_figure(figure, factor))
        yield Amount(*match.span(), readings, precision)


def read_numbers(text: str, *, is_blanked: bool = False) -> set[int]:
    """Gives every reading of every number in `text`, with or without a currency.

    `is_blanked` says that the text has been through `blank_random_ids`.
    """
    text = text if is_blanked else blank_random_ids(text)
    numbers: set[int] = set()
    for figure, scale in set(_NUMBER.findall(text)):
        numbers.update(_read_figure(figure))
        if scale:
            numbers.update(_read_figure(figure, _SCALES[scale.strip().casefold()]))
        if "," in figure:  # as in a row of CSV
            numbers.update(one for part in figure.split(",") for one in _read_figure(part))
    for figure in set(_SPACED_NUMBER.findall(text)):
        numbers.update(_read_figure(figure))
    for myriads, rest, thousands in () if text.isascii() else _MYRIADS.findall(text):
        numbers.add(int(myriads) * 1_000_000 + _read_figure(rest, 1_000 if thousands else 1)[0])
    return numbers | {_read_words(words) * 100 for words in set(_IN_WORDS.findall(text))}


def _read_figure(figure: str, factor: int = 1) -> tuple[int, ...]:
    *groups, last = re.split("[.,]", _GROUPING.sub("", figure))
    whole = "".join(groups)
    as_grouped = int(whole + last) * 100 * factor
    if not groups:
        return (as_grouped,)
    as_decimal = round(float(f"{whole}.{last}") * 100 * factor)
    return (as_grouped, as_decimal) if len(last) == 3 and int(whole) else (as_decimal,)


def _read_words(words: str) -> int:
    total = part = 0
    for word in re.findall(r"\w+", words.casefold()):
        if word == "hundred":
            part = max(part, 1) * 100
        elif word in _SCALES:
            total, part = total + max(part, 1) * _SCALES[word], 0
        else:
            part += NUMBER_WORDS.get(word, 0)
    return total + part
