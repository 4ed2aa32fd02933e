"""Reads how far one moment lies from another: lengths of time, relative days and time zones."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from contextsage.analysis.scan.amounts import NUMBER_WORDS
from contextsage.analysis.scan.dates import MINUTES_IN_A_DAY, weekday_names

_HOUR, _DAY, _WORKING_DAY = 60, MINUTES_IN_A_DAY, -1
_MONTH, _YEAR = 43_830, 525_960
_UNITS = {
    1: "minutes?|mins?|minuten|minutos|分",
    _HOUR: "hours?|hrs?|h|stunden?|heures?|horas?|時間|小时",
    _WORKING_DAY: r"(?:business|working)[ _]days?|werktagen?|jours ouvr\w+|días hábiles"
    "|営業日|个工作日",
    _DAY: "(?:calendar )?days?|nights?|tagen?|nächte|jours?|nuits?|d[ií]as?|noches?|[日泊天晚]",
    7 * _DAY: "weeks?|wochen?|semaines?|semanas?|週間|周",
    _MONTH: "months?|monaten?|mois|mes(?:es)?|[かヶ个]月",
    _YEAR: "years?|jahren?|ans?(?= )|años?|年間",
}
_SMALL_COUNTS = ("a an einer einem une un una 一", "zwei deux dos 两 二", "drei trois tres 三")
_COUNTS: dict[str, float] = {**NUMBER_WORDS, "half an": 0.5} | {
    word: number for number, words in enumerate(_SMALL_COUNTS, 1) for word in words.split()
}
_UNIT = "|".join(f"(?P<unit{at}>{names})" for at, names in enumerate(_UNITS.values()))
_IN_PROSE = re.compile(
    rf"(?<![a-z\d.:月])(?P<count>\d{{1,4}}|{'|'.join(_COUNTS)})[ -]?(?:{_UNIT})(?![a-z])"
)
_IN_A_FIELD = re.compile(rf"(?<![a-z])(?:{_UNIT})[\"']?[:=] ?(?P<count>\d{{1,4}})(?![\d.])")
_BACKWARDS = re.compile(
    r"\b(?:ago|before|earlier|prior|ahead|notice|vor|avant|il y a|hace|antes)|前"
)
_SPAN_OF_ONE = re.compile(
    r"\b(?:(?:in|for|within|after|by|back|takes?) an? "
    r"|(?:from|after|before|later|earlier|ago|on)\b)"
)
_NAMED_DAYS = {
    (0,): "today|tonight|heute|aujourd'hui|hoy|hoje|oggi|今日|今天|오늘",
    (1,): "tomorrow|next day|overnight|morgen|demain|mañana|amanhã|domani|завтра|明日|明天|내일",
    (1, 2): "day after|übermorgen|après-demain|pasado mañana|明後日|后天",
    (-1,): "yesterday|last night|gestern|ayer|ontem|ieri|вчера|昨日|昨天|어제",
    (-1, -2): "day before|vorgestern|avant-hier|anteayer|一昨日|前天",
    tuple(range(14)): r"(?:next|this|following|coming) week(?:end)?|nächste\w* woche"
    "|semaine prochaine|próxima semana|来週|下周",
    tuple(range(-13, 0)): r"last week(?:end)?|letzte\w* woche|semaine dernière|先週|上周",
}
_NAMED_DAY = re.compile(
    rf"(?<![a-z])(?:{'|'.join(f'({names})' for names in _NAMED_DAYS.values())})(?![a-z])"
)
_WITH_ITS_DATE = re.compile(r"\.?,? (?:the |den |le )?(?:[a-z]{3,9}\.? )?\d\d?(?![\d:h]| ?[ap]m)")
_OFFSETS = {
    hours: re.compile(rf"\b(?:{names})\b")
    for hours, names in {
        (-8, -7): "P[SD]?T|Pacific",
        (-7, -6): "M[SD]?T|Mountain [Tt]ime",
        (-6, -5): "C[SD]?T|Central [Tt]ime",
        (-5, -4): "E[SD]?T|Eastern",
        (1, 2): "CES?T|MES?Z|BST",
        (5.5,): "IST",
        (8,): "SGT|HKT|CST",
        (9,): "[JK]ST",
        (10, 11): "AE[SD]T",
    }.items()
}
_OFFSET = re.compile(r"(?:UTC ?|GMT ?|:\d\d)([-+−])(\d\d?)(?::?(\d\d))?\b")
_ZONE_NAME = re.compile(r"\b(?:Europe|America|Asia|Australia|Africa|Pacific)/[A-Za-z_]{3,30}")
_SOME_ZONE = re.compile(
    r"\b(?!Eastern|Pacific)(?<=[a-zM\d] )[A-Z][a-z]+ time\b|(?:local|my|your|her|his) time"
    r"|[Oo]rtszeit|deutscher Zeit|heure (?:locale|de )|hora (?:local|de )|[本京地]時間|[京地]时间"
)


class Duration(NamedTuple):
    """A length of time in a text."""

    start: int
    minutes: list[int]
    """Months and working weeks vary, so it has several readings. A step back is negative."""
    is_field: bool


def find_durations(lowered: str) -> Iterator[Duration]:
    """Yields the lengths of time in a text that is in small letters."""
    for match in (*_IN_PROSE.finditer(lowered), *_IN_A_FIELD.finditer(lowered)):
        start, written = match.start(), match["count"]
        count = int(written) if written.isdecimal() else _COUNTS[written]
        unit = next(size for at, size in enumerate(_UNITS) if match[f"unit{at}"])
        # "24 hours" is mostly a limit in some terms, and "in 24 hours" a day.
        if unit == _HOUR and count >= 24 and not lowered.endswith(" in ", 0, start):
            continue
        around = lowered[max(start - 12, 0) : match.end() + 12]
        if written in ("a", "an") and not _SPAN_OF_ONE.search(around):  # as in "$9 a month"
            continue
        minutes = _measure(count, unit)
        if unit in (1, _HOUR) or _BACKWARDS.search(around):
            minutes += [-one for one in minutes]
        yield Duration(start, minutes, match.re is _IN_A_FIELD)


def read_relative_days(lowered: str) -> set[int]:
    """Gives the numbers of days from today that words such as "tomorrow" may mean."""
    meanings = list(_NAMED_DAYS)
    found = {match.lastindex or 1 for match in _NAMED_DAY.finditer(lowered)}
    return {days for group in found for days in meanings[group - 1]}


def read_weekdays(lowered: str) -> set[int]:
    """Gives the days of the week that are named without their date, counted from Monday's 0."""
    bare, dated = set(), set()
    for name, number in weekday_names().items():
        edge = r"\b" if name.isascii() else ""
        for match in re.finditer(rf"{name}{edge}(?<![a-z]{name})", lowered):
            if lowered.endswith(("next ", "last ", "every ", "following "), 0, match.start()):
                bare.add((number, True))
            elif _WITH_ITS_DATE.match(lowered, match.end()):
                dated.add(number)
            else:
                bare.add((number, False))
    return {number for number, is_another in bare if is_another or number not in dated}


def read_offsets(text: str) -> set[int]:
    """Gives the offsets from UTC, in minutes, of the zones that a text names."""
    offsets = {
        int(hours * _HOUR) for its, names in _OFFSETS.items() if names.search(text) for hours in its
    }
    for sign, hours, minutes in set(_OFFSET.findall(text)):
        offsets.add((int(hours) * _HOUR + int(minutes or 0)) * (1 if sign == "+" else -1))
    for name in list(dict.fromkeys(_ZONE_NAME.findall(text)))[:50]:
        with suppress(ZoneInfoNotFoundError, OSError, ValueError):
            seasons = (
                datetime(2025, month, 1, tzinfo=ZoneInfo(name)).utcoffset() for month in (1, 7)
            )
            offsets.update(int(one.total_seconds()) // 60 for one in seasons if one)
    if not any(offsets) and _SOME_ZONE.search(text):
        return set(range(-11 * _HOUR, 13 * _HOUR, _HOUR))
    return {one for one in offsets if abs(one) <= 14 * _HOUR}


def _measure(count: float, unit: int) -> list[int]:
    if unit == _WORKING_DAY:
        return [days * _DAY for days in range(int(count), int(count) * 7 // 5 + 3)]
    if unit >= _MONTH:
        middle = round(count * unit / _DAY)
        return [days * _DAY for days in range(middle - 2, middle + 2)]
    return [int(count * unit)]
