"""Reads dates and times in any ordinary spelling. The names of months and days are CLDR's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from contextsage.analysis.scan.tokens import blank_random_ids

MINUTES_IN_A_DAY = 24 * 60


class Day(NamedTuple):
    """A date, as far as it was spelled out."""

    year: int | None
    month: int | None
    day: int

    def agrees_with(self, other: "Day") -> bool:
        """Tells whether the two may be the same date."""
        return all(None in pair or pair[0] == pair[1] for pair in zip(self, other, strict=True))


class Moment(NamedTuple):
    """A date or a time in a text. 03/04/2026 has two readings, and so has 3:30."""

    start: int
    end: int
    days: frozenset[Day] = frozenset()
    minutes: frozenset[int] = frozenset()
    """These are the readings of a time, in minutes after midnight."""
    is_certain: bool = True
    """It is false for what may be something else, as 6/24 may be a fraction."""

    def agrees_with(self, other: "Moment") -> bool:
        """Tells whether the two may be the same date or the same time."""
        return bool(self.minutes & other.minutes) or any(
            one.agrees_with(its) for one in self.days for its in other.days
        )


_LOCALES = "de fr es pt it nl sv da nb fi pl cs ro tr el ru uk id ar he hi"
_ENGLISH = "january february march april may june july august september october november december"
_ENGLISH_MONTHS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_ENGLISH.split(), 1)
    for spelling in (name, name[:3])
}
_ORDINAL_WORDS = """
first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
"""
_ORDINALS = {word: number for number, word in enumerate(_ORDINAL_WORDS.split(), 1)}
_ORDINALS |= {f"twenty-{word}": 20 + number for word, number in _ORDINALS.items() if number < 10}
_ORDINALS |= {"thirtieth": 30, "thirty-first": 31}

_SUFFIX = r"(?:st|nd|rd|th|er|º|\.)"
_TO = r"(?: ?[-–—/&] ?|,? (?:to|through|until|and|or|bis|und|al?|au|et|y|e) )"
_YEAR = r"(?:(?:,? (?:de )?|[-/])?(?P<year>(?:19|20)\d\d)(?![\d:]))?"
_MERIDIEM = r" ?(?P<half>[ap])\.?m\b"
_NOT_A_DAY = r"(?![\d%]|[:.,]\d| ?[ap]\.?m\b)"
_YEAR_FIRST = re.compile(r"(?<!\d)((?:19|20)\d\d)([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d.])(\d\d?)([-/.])(\d\d?)(?:\2(\d{4}|\d\d))?(?!\d)")
_GERMAN_DAY = re.compile(r"\d\d\.0\d\.(?=[,)]| [a-z(])")
_EAST_ASIAN = re.compile(
    r"(?<!\d)(?:(?P<year>\d{4}) ?[年년] ?)?(?:(?P<month>\d\d?) ?[月월] ?)?"
    r"(?P<day>\d\d?)(?: ?[日号일](?!間)|(?=[-–〜~至到]\d\d?[日号일]))"
)
_DAY_FIRST = re.compile(
    rf"(?<![\w.:,])(?:(?P<other>\d\d?){_SUFFIX}?{_TO})?(?P<day>\d\d?){_SUFFIX}?(?: of | de |[ /-])?"
    rf"(?P<month>[^\W\d_]{{3,12}}+)(?:\.(?= \d{{4}}))?{_YEAR}"
)
_MONTH_FIRST = re.compile(
    rf"\b(?P<month>{'|'.join(_ENGLISH_MONTHS)})\.?(?: the | {{1,2}}|-)(?P<day>\d\d?)"
    rf"(?:st|nd|rd|th)?{_NOT_A_DAY}"
    rf"(?:{_TO}(?P<other>\d\d?)(?:st|nd|rd|th)?{_NOT_A_DAY})?(?![^\W\d]){_YEAR}",
    re.IGNORECASE,
)
_DAY_ALONE = re.compile(
    rf"\b(?:(\d\d?)(?:st|nd|rd|th)\b|(?:am|zum|vom|den|le|el|día|dia|il) (\d\d?)\b"
    rf"|(?:the|{'|'.join(_ENGLISH.split())}) ({'|'.join(_ORDINALS)})\b(?= of\b|[.,;?!]|$| at\b))",
    re.IGNORECASE | re.MULTILINE,
)
_CLOCK = re.compile(
    r"(?<!\d)(?<!\d\d:\d\d[:+-])(?P<hour>\d\d?)"
    r"(?::(?P<minute>\d\d)(?!\d)(?::\d\d(?:[.,]\d{1,9})?)?"
    r"|(?:\.(?P<dotted>\d\d))?(?= ?(?:[ap]\.?m|uhr|o['’]clock)\b)"
    r"| ?h ?(?P<french>\d\d)?\b| ?[時点點시](?![間간]) ?(?:(?P<thirty>[半반])|(?P<asian>\d\d?))?)"
    rf"(?:{_MERIDIEM}|(?P<named> uhr\b))?",
    re.IGNORECASE,
)
_MILITARY = re.compile(r"(?<=[ T])([01]\d|2[0-3])([0-5]\d)(?:\d\dZ|[Zh]|hrs)?\b")
# The words that lead up to an hour, and the hours' names, for each language.
_HOUR_LANGUAGES = {
    "half past|quarter past|quarter to|half|at|by|from|until|till|before|after|around|between|to": (
        "one two three four five six seven eight nine ten eleven twelve"
    ),
    "halb|um|ab": "eins zwei drei vier fünf sechs sieben acht neun zehn elf zwölf",
    "à": "une deux trois quatre cinq six sept huit neuf dix onze douze",
    "las": "una dos tres cuatro cinco seis siete ocho nueve diez once doce",
    "às": "uma duas três quatro cinco seis sete oito nove dez onze doze",
    "alle": "una due tre quattro cinque sei sette otto nove dieci undici dodici",
}
_HOUR_NAMES = {
    lead: names.split() for leads, names in _HOUR_LANGUAGES.items() for lead in leads.split("|")
}
_HOURS = {word: hour for names in _HOUR_NAMES.values() for hour, word in enumerate(names, 1)}
_HOUR_WORD = "|".join(_HOURS)
_MINUTES = dict.fromkeys(
    ["thirty", "y media", "et demie", "e meia", "e mezza"], 30
) | dict.fromkeys(["fifteen", "y cuarto", "et quart", "e un quarto"], 15)
_CLOCK_WORDS = _HOURS | _MINUTES
_HOUR_ALONE = re.compile(
    rf"\b(?:(?P<noon>noon|midday|midnight|mittag|midi|mediodía)\b"
    rf"|(?P<lead>{'|'.join(_HOUR_NAMES)}) (?P<hour>\d\d?|{_HOUR_WORD})\b(?![:/]\d)"
    rf"(?:(?: heures?)?[ .-](?P<minute>\d\d|{'|'.join(_MINUTES)})\b)?"
    rf"|(?P<leading>\d\d?|{_HOUR_WORD})(?= ?(?:[-–]|to |and |or )\d\d?(?::\d\d)? ?[ap]m\b"
    r"|(?<!\d) ?(?:[ap]m|o['’]clock)\b))",
    re.IGNORECASE,
)
_PARTS = {"half past": 30, "quarter past": 15, "quarter to": -15, "half": 30, "halb": -30}
_BEFORE_A_TIME = re.compile(r"(?:\b(?:at|by|from|until|um|à|las|de)|\d{4},?) $", re.IGNORECASE)
_JOINED = re.compile(r"[A-Za-z0-9_]|[A-Za-z0-9_][-/.:#=]")
_JOINED_AFTER = re.compile(r"[A-SU-Za-z_]|[-/.][A-Za-z0-9]")
_DIGIT = re.compile(r"\d")


def find_moments(text: str, *, is_blanked: bool = False) -> Iterator[Moment]:
    """Yields all that may be a date or a time. Two of them may overlap.

    `is_blanked` says that the text has been through `blank_random_ids`.
    """
    if _DIGIT.search(text):
        text = text if is_blanked else blank_random_ids(text)
        yield from _find_numeric_days(text)
        yield from _find_named_days(text)
        yield from _find_clock_times(text)
        for match in _MILITARY.finditer(text):
            minutes = frozenset({int(match[1]) * 60 + int(match[2])})
            yield Moment(*match.span(), minutes=minutes, is_certain=False)
    for match in _DAY_ALONE.finditer(text):
        day = int(match[1] or match[2] or _ORDINALS.get(match[3].lower(), 0))
        yield from _make_day(match.span(), [(None, None, day)], is_certain=False)
    yield from _find_hours(text)


@cache
def weekday_names() -> dict[str, int]:
    """Maps the names of the days of the week, in small letters, to numbers from Monday's 0."""
    from babel.dates import get_day_names

    return {
        name.lower().removesuffix("-feira"): number
        for locale in f"{_LOCALES} ja zh ko en".split()
        for width in (("wide", "abbreviated") if locale in ("zh", "en") else ("wide",))
        for number, name in get_day_names(width, locale=locale).items()
    }


@cache
def _foreign_months() -> tuple[dict[str, int], dict[str, int]]:
    """Gives the full names, and the short ones, of which many are words such as "out" and "set"."""
    from babel.dates import get_month_names

    full, short = (
        {
            name.lower().rstrip("."): number
            for locale in reversed(_LOCALES.split())
            for number, name in get_month_names(width, locale=locale).items()
        }
        for width in ("wide", "abbreviated")
    )
    return full, short


def _make_day(
    span: tuple[int, int], readings: Iterable[tuple[int | None, int | None, int]], is_certain: bool
) -> Iterator[Moment]:
    days = [Day(*one) for one in readings]
    if valid := [one for one in days if 1 <= one.day <= 31 and one.month in (None, *range(1, 13))]:
        yield Moment(*span, frozenset(valid), is_certain=is_certain)


def _stands_alone(match: re.Match[str]) -> bool:
    """Tells a date from a part of a path, a version or an ID."""
    text, (start, end) = match.string, match.span()
    before = (text[max(start - size, 0) : start] for size in (1, 2))
    return not (any(map(_JOINED.fullmatch, before)) or _JOINED_AFTER.match(text, end))


def _find_numeric_days(text: str) -> Iterator[Moment]:
    for match in _YEAR_FIRST.finditer(text):
        if match[2] or len(match[0]) == len("YYYYMMDD"):
            reading = int(match[1]), int(match[3]), int(match[4])
            yield from _make_day(match.span(), [reading], bool(match[2]) and _stands_alone(match))
    for match in _YEAR_LAST.finditer(text):
        first, mark, second, written = int(match[1]), match[2], int(match[3]), match[4] or ""
        is_decimal = mark == "." and not written and not text.startswith(".", match.end())
        if is_decimal or (mark == "-" and not written):
            continue
        year = int(written) + 2000 * (len(written) == 2) if written else None
        is_whole = 1900 <= (year or 0) < 2100 and (len(written) == 4 or mark == "/")
        is_german = mark == "." and _GERMAN_DAY.match(text, match.start())
        readings = [(year, second, first), *([] if mark == "." else [(year, first, second)])]
        is_certain = bool(is_whole or is_german) and _stands_alone(match)
        yield from _make_day(match.span(), readings, is_certain)
    for match in () if text.isascii() else _EAST_ASIAN.finditer(text):
        year, month = (int(one) if one else None for one in match.group("year", "month"))
        yield from _make_day(match.span(), [(year, month, int(match["day"]))], bool(month))


def _find_named_days(text: str) -> Iterator[Moment]:
    matches = [*_MONTH_FIRST.finditer(text), *_DAY_FIRST.finditer(text)]
    # In "room 12 June 20", only one of the two numbers is the day.
    readings = Counter(match.start("month") for match in matches)
    for match in matches:
        name, year = match["month"], int(match["year"]) if match["year"] else None
        month, is_certain = _ENGLISH_MONTHS.get(name.lower()), name[0].isupper() or bool(year)
        if month is None:
            full, short = _foreign_months()
            month = full.get(name.lower()) or short.get(name.lower())
            is_certain = name.lower() in full or bool(year)
        if month is None:
            continue
        is_certain &= readings[match.start("month")] == 1
        yield from _make_day(match.span(), [(year, month, int(match["day"]))], is_certain)
        if other := match["other"]:
            is_range = (int(other) > int(match["day"])) == (match.re is _MONTH_FIRST)
            is_dashed = not any(map(str.isalpha, _between(match).replace("th", "")))
            reading = (year, month if is_range else None, int(other))
            yield from _make_day(match.span(), [reading], is_certain and is_range and is_dashed)


def _between(match: re.Match[str]) -> str:
    (_, start), (end, _) = sorted([match.span("day"), match.span("other")])
    return match.string[start:end]


def _find_clock_times(text: str) -> Iterator[Moment]:
    for match in _CLOCK.finditer(text):
        hour, start = int(match["hour"]), match.start()
        written = next(filter(None, match.group("minute", "dotted", "french", "asian")), "0")
        minute, half = 30 if match["thirty"] else int(written), match["half"]
        if hour > 24 or minute > 59:
            continue
        is_stamp = start > 1 and text[start - 1] == "T" and text[start - 2].isdigit()
        if half and hour <= 12:
            hours = [hour % 12 + 12 * (half in "pP")]
        elif hour > 12 or is_stamp or match["hour"][0] == "0":
            hours = [hour % 24]
        else:
            hours = [hour % 12, hour % 12 + 12]
        is_clock = match["minute"] and (
            len(match["hour"]) == 2 or _BEFORE_A_TIME.search(text[max(start - 8, 0) : start])
        )
        is_named = half or match["named"] or match["french"] or not match[0].isascii()
        is_part = _JOINED.fullmatch(text[max(start - 1, 0) : start]) or text.endswith(
            (":", "[", "+", "="), 0, start
        )
        is_certain = is_stamp or bool((is_clock or is_named) and not is_part)
        minutes = frozenset(one * 60 + minute for one in hours)
        yield Moment(*match.span(), minutes=minutes, is_certain=is_certain)


def _find_hours(text: str) -> Iterator[Moment]:
    for match in _HOUR_ALONE.finditer(text):
        lead, name = (match["lead"] or "").casefold(), (match["hour"] or "").lower()
        # "At once" is no time, although "a las once" is.
        if name.isalpha() and name not in _HOUR_NAMES.get(lead, ()):
            continue
        hour, minute = (
            int(word) if word.isdigit() else _CLOCK_WORDS.get(word.lower(), 0)
            for word in (match["hour"] or match["leading"] or "12", match["minute"] or "0")
        )
        if hour <= 24:
            shifts = [_PARTS[lead]] if lead in _PARTS else [0, minute]
            minutes = (hour * 60 + shift + half for shift in shifts for half in (0, 720))
            readings = frozenset(one % MINUTES_IN_A_DAY for one in minutes)
            yield Moment(*match.span(), minutes=readings, is_certain=False)
