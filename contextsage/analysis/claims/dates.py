"""Finds the dates and times that a summary has and that do not follow from its sources."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from contextsage._util.cached import cached_property
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.hedges import is_approximate
from contextsage.analysis.scan.dates import MINUTES_IN_A_DAY, Day, Moment, find_moments
from contextsage.analysis.scan.durations import (
    Duration,
    find_durations,
    read_offsets,
    read_relative_days,
    read_weekdays,
)
from contextsage.analysis.types import Flag
from contextsage.records import FindingKind

_ROUGHLY_MINUTES = 15
_TWO_WEEKS, _TWO_MONTHS = 13, 62
_RECORD_CHARACTERS = 300
_EPOCH = re.compile(r"(?<![\w.])(1[4-9]\d{8})(?:\d{3}){0,3}(?!\d)")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_BEFORE_TODAY = re.compile(
    r"(?:today|current (?:date|time)|\bnow|\bit is|\bit's|heute|aujourd'hui|nous sommes|\bhoy"
    r"|今日|今天|本日)(?:'s date)?[\W_]{0,4}(?:(?:is|ist|es|le|der|[は是]) ?)?(?:\w+,? )?$"
)
_EDGE_OF_MONTH = re.compile(
    r"(?:end|start|beginning|first|last day) of|(?:next|last|this) (?:month|quarter)|month.end"
    r"|monatsende|ende des|fin d[eu]|月[末底初]"
)


def check_dates(summary: str, moments: Iterable[Moment], evidence: Evidence) -> Iterator[Flag]:
    """Flags each of the summary's `moments` that no source has, outright or as a relative one."""
    calendar = _Calendar(evidence, summary)
    seen = set()
    for moment in moments:
        text = summary[moment.start : moment.end]
        if (reading := (text, moment.days, is_approximate(summary, moment.start))) in seen:
            continue
        seen.add(reading)
        if not evidence.inventions.find(text):
            tolerance = _ROUGHLY_MINUTES if reading[-1] else 0
            if _is_quoted(text, evidence) or calendar.has(moment, tolerance):
                continue
        noun = "date" if moment.days else "time"
        reason = f"No source has the {noun} {text}, in any spelling."
        yield Flag(FindingKind.DATE, moment.start, moment.end, text, reason)


def _is_quoted(text: str, evidence: Evidence) -> bool:
    return bool(re.search(rf"{re.escape(text)}(?<!\d{re.escape(text)})(?!\d)", evidence.text))


class _Calendar:
    """Knows the dates and times of the sources, and those that can be worked out from them."""

    def __init__(self, evidence: Evidence, summary: str) -> None:
        self._evidence, self._summary = evidence, summary

    @property
    def _text(self) -> str:
        return self._evidence.text_without_ids

    def has(self, moment: Moment, tolerance: int) -> bool:
        times = (
            one + shift for one in moment.minutes for shift in range(-tolerance, tolerance + 1)
        )
        return any(self._is_stated(day) or self._follows(day) for day in moment.days) or any(
            one % MINUTES_IN_A_DAY in self._times for one in times
        )

    def _is_stated(self, day: Day) -> bool:
        alike = [
            one for one in self._days[day.day] if one.month in (None, day.month) or not day.month
        ]
        # Beside June 20, 2026, a plain "June 20" does not excuse another year.
        return any(map(day.agrees_with, [one for one in alike if one.year] or alike))

    def _follows(self, day: Day) -> bool:
        """Tells whether a relative date in the sources, counted from a stated one, may mean it."""
        lengths = {one for its in self._durations for one in its.minutes}
        shifts = {one // MINUTES_IN_A_DAY for one in lengths if one % MINUTES_IN_A_DAY == 0}
        if not self._dates:  # nothing says when the conversation was, so nothing shows it wrong
            return bool(shifts or self._relative_days or self._weekdays)
        for year in [day.year] if day.year else {one.year for one in self._dates}:
            with suppress(ValueError, OverflowError):
                asked = date(year, day.month or 1, day.day)
                reach = _TWO_WEEKS if asked.weekday() in self._weekdays else 0
                if 1 in (day.day, (asked + timedelta(1)).day) and self._names_edge_of_month:
                    reach = _TWO_MONTHS
                near = self._relative_days.union(range(-reach, reach + 1))
                if any(asked - timedelta(days) in self._dates for days in shifts) or any(
                    asked - timedelta(days) in self._today for days in near
                ):
                    return True
        return False

    @cached_property
    def _lowered(self) -> str:
        return self._text.replace("İ", "i").lower()  # which keeps every position

    @cached_property
    def _moments(self) -> list[Moment]:
        return list(find_moments(self._text, is_blanked=True))

    @cached_property
    def _offsets(self) -> set[int]:
        """These are the differences between the zones that are named, and to UTC."""
        offsets = {0, *read_offsets(self._text), *read_offsets(self._summary)}
        return {one - other for one in offsets for other in offsets}

    @cached_property
    def _instants(self) -> set[datetime]:
        """These are the timestamps, as a clock in each of the zones shows them."""
        stamps = {datetime.fromtimestamp(int(one), UTC) for one in set(_EPOCH.findall(self._text))}
        for written in set(_STAMP.findall(self._text)) if len(self._offsets) > 1 else ():
            with suppress(ValueError):
                stamps.add(datetime.fromisoformat(written).replace(tzinfo=UTC))
        return {
            stamp + timedelta(minutes=offset)
            for stamp in stamps
            for offset in self._offsets
            if 1 < stamp.year < 9999
        }

    @cached_property
    def _days(self) -> defaultdict[int, set[Day]]:
        """These are the stated dates, by their day of the month."""
        days = defaultdict(set)
        stated = (day for moment in self._moments for day in moment.days)
        for day in (*stated, *(Day(*one.timetuple()[:3]) for one in self._instants)):
            days[day.day].add(day)
        return days

    @cached_property
    def _dates(self) -> set[date]:
        return self._place(day for alike in list(self._days.values()) for day in alike)

    @cached_property
    def _today(self) -> set[date]:
        """This is the date of the conversation if it is stated, and else every date that is."""
        return self._place(
            day
            for one in self._moments
            if one.days and _BEFORE_TODAY.search(self._lowered[max(one.start - 40, 0) : one.start])
            for day in one.days
        ) or self._dates  # fmt: skip

    def _place(self, days: Iterable[Day]) -> set[date]:
        """A date without a year may be in any that is named, or else in any near the present."""
        now = datetime.now(UTC).year
        named = {day.year for alike in self._days.values() for day in alike if day.year}
        dates = set()
        for day in (one for one in days if one.month):
            for year in [day.year] if day.year else named or range(now - 3, now + 2):
                with suppress(ValueError):
                    dates.add(date(year, day.month or 1, day.day))
        return dates

    @cached_property
    def _times(self) -> set[int]:
        stated = {minute for moment in self._moments for minute in moment.minutes}
        times = {one.hour * 60 + one.minute for one in self._instants}
        lengths = {one for its in self._durations if not its.is_field for one in its.minutes}
        shifts = self._offsets | {one for one in lengths if abs(one) < MINUTES_IN_A_DAY}
        times |= {minute + shift for minute in stated for shift in shifts}
        # The length in a field counts only from the times of its own record.
        fields = (one for one in self._durations if one.is_field)
        records = {
            (self._cut_record(one.start), one.minutes[0])
            for one in fields
            if one.minutes[0] % MINUTES_IN_A_DAY
        }
        for record, length in records:
            times |= {minute + length for one in find_moments(record) for minute in one.minutes}
        return {one % MINUTES_IN_A_DAY for one in times}

    def _cut_record(self, at: int) -> str:
        before = self._text[max(at - _RECORD_CHARACTERS, 0) : at]
        after = self._text[at : at + _RECORD_CHARACTERS]
        return before.rpartition("{")[2] + after.partition("}")[0]

    @cached_property
    def _durations(self) -> list[Duration]:
        return list(find_durations(self._lowered))

    @cached_property
    def _relative_days(self) -> set[int]:
        return read_relative_days(self._lowered)

    @cached_property
    def _weekdays(self) -> set[int]:
        return read_weekdays(self._lowered)

    @cached_property
    def _names_edge_of_month(self) -> bool:
        return bool(_EDGE_OF_MONTH.search(self._lowered))
