"""Knows which values the tools' results put with which record."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.effects import Effect, split_name
from contextsage.analysis.calls.records import STATUS_KEYS, as_rows
from contextsage.analysis.scan.amounts import find_amounts, read_numbers
from contextsage.analysis.scan.dates import Moment, find_moments
from contextsage.analysis.scan.fields import KeyKind, kind_of_key

Datum = str | int | tuple[int | None, int]
"""It is a text in small letters, an amount in hundredths, a month and day, or (None, minutes)."""

_LONGEST_RESULT = 200_000
_LONGEST_VALUE = 80
_DEEPEST = 6
_FIGURE = re.compile(r"-?[\d.,]{1,20}")
_ID = re.compile(r"(?=\D*\d)[\w#.:/@-]{4,64}")
_HAS_DIGIT = re.compile(r"\d")


@dataclass(eq=False)
class KnownRecord:
    """All that the results said about one ID or name."""

    key: str
    """It stands under this key. Records with the same one can be mistaken for each other."""
    fields: defaultdict[str, set[Datum]] = field(default_factory=lambda: defaultdict(set))
    """These are its values and those of its parts, by key."""
    related: set[Datum] = field(default_factory=set)
    """These are all its values, with those of the records around it and of the calls about it."""
    statuses: set[str] = field(default_factory=set)


class Holdings:
    """Indexes the records in the results of `calls`. A very long result is passed over."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.records: dict[str, KnownRecord] = {}
        self.names: set[str] = set()
        self.words: set[str] = set()
        """These are the words of all keys and short values, with which records are described."""
        self.holders: defaultdict[Datum, set[tuple[str, str]]] = defaultdict(set)
        """This gives, for each value, the IDs that hold it and its key there."""
        self.unread = [call.result or "" for call in calls if _is_too_long(call)]
        self._listed: dict[str, set[Datum]] = {}
        read = [call for call in calls if not _is_too_long(call)]
        for call in read:
            self._read(call.records, set(), 0)
        kinds = {_form_of(name): record.key for name, record in self.records.items()}
        for name, around in self._listed.items():
            if name not in self.records and (key := kinds.get(_form_of(name))):
                self.records[name] = KnownRecord(key, related=around)
        for call in read if self.records else ():
            self._relate(call)

    def _read(self, value: Any, around: set[Datum], depth: int) -> None:
        if depth > _DEEPEST or not isinstance(value, dict | list):
            return
        if (rows := as_rows(value)) or isinstance(value, list):
            for row in rows or value:
                self._read(row, around, depth + 1)
            return
        own = {one for key, item in value.items() for _, one in _list_data(item, key, _DEEPEST)}
        for key, item in value.items():
            if _is_id(key, item):
                self._note(spell(str(item)), key, value, own | around)
            elif isinstance(item, list) and all(_is_id("id", one) for one in item):
                for one in item:  # nothing is known of these but their names
                    self._listed[spell(str(one))] = own | around
            elif isinstance(item, str) and len(item) <= _LONGEST_VALUE:
                self.words.update(split_name(item))
                if kind_of_key(key) is KeyKind.NAME:
                    self.names.add(spell(item))
                    self._note(spell(item), key, value, own | around)
            self.words.update(split_name(key))
            self._read(item, own | around, depth + 1)

    def _note(self, name: str, key: str, fields: Mapping[str, Any], around: set[Datum]) -> None:
        record = self.records.setdefault(name, KnownRecord(key))
        record.related |= around
        record.statuses.update(spell(str(fields[one])) for one in STATUS_KEYS if one in fields)
        for its_key, datum in _list_data(fields, "", 0):
            record.fields[its_key].add(datum)
            record.related.add(datum)
            self.holders[datum].add((name, its_key))

    def _relate(self, call: Call) -> None:
        """A call ties its arguments to each other and to its result, unless that lists others."""
        given = {datum for _, datum in _list_data(call.arguments, "", 0)}
        named = [self.records[one] for one in given if isinstance(one, str) and one in self.records]
        if not named:
            return
        result = {datum for _, datum in _list_data(call.records, "", 0)}
        if call.records is None:
            result = read_data(call.result or "")
        for record in named:
            is_about_it = call.effect is not Effect.LOOKUP or len(named) == 1
            is_part = call.effect is not Effect.LOOKUP and len(named) > 1 and given & result
            record.related |= given | (result if is_about_it and not is_part else set())


def spell(text: str) -> str:
    """Gives the spelling by which texts are compared."""
    return text.casefold().removeprefix("#")


def read_moment(moment: Moment) -> set[Datum]:
    """Gives each reading of a date or a time."""
    return {*(day[1:] for day in moment.days if day.month), *((None, at) for at in moment.minutes)}


def read_data(text: str) -> set[Datum]:
    """Gives the numbers, dates, times and words that a text may hold."""
    moments = (datum for moment in find_moments(text) for datum in read_moment(moment))
    return {*read_numbers(text), *moments, *re.findall(r"\w(?:[\w.-]*\w)?", text.casefold())}


def _form_of(name: str) -> str:
    return _HAS_DIGIT.sub("0", name)


def _is_too_long(call: Call) -> bool:
    return len(call.result or "") > _LONGEST_RESULT


def _is_id(key: str, value: Any) -> bool:
    is_keyed = kind_of_key(key) >= KeyKind.CODE and isinstance(value, str | int)
    return is_keyed and bool(_ID.fullmatch(str(value)))


def _list_data(value: Any, key: str, depth: int) -> Iterator[tuple[str, Datum]]:
    if not isinstance(value, Mapping | list):
        yield from ((key, datum) for datum in _read_scalar(str(value)[:2_000]))
    elif depth < _DEEPEST:
        parts = value.items() if isinstance(value, Mapping) else ((key, one) for one in value)
        for name, part in parts:
            yield from _list_data(part, name, depth + 1)


@lru_cache(maxsize=4_000)
def _read_scalar(text: str) -> Iterable[Datum]:
    if not _HAS_DIGIT.search(text):
        return (spell(text),)
    if _FIGURE.fullmatch(text):
        return (text, *read_numbers(text))
    if len(text) > _LONGEST_VALUE or " " in text:
        return (spell(text), *read_data(text))
    moments = (datum for one in find_moments(text) if one.is_certain for datum in read_moment(one))
    return (spell(text), *moments, *(one for its in find_amounts(text) for one in its.readings))
