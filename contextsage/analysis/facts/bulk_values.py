"""Holds the values that only bulk output has, in columns.

One result can have a million. As objects they would cost several times the time and memory, and
Python's garbage collector would stop every thread to search them.
"""

from array import array
from collections.abc import Iterable, Iterator, KeysView, Sequence
from itertools import compress, count, islice
from operator import add
from typing import NamedTuple

from contextsage.analysis.scan.bulk import Sightings, Traits
from contextsage.analysis.scan.tokens import Shape
from contextsage.formats.fingerprints import normalize

MOST_LISTED = 1_000
"""Of one log, table or array, the working state can list this many values of each shape."""

_NO_ROW = -1


class BulkMention(NamedTuple):
    """Describes a value's first place in one passage."""

    passage: int
    text: str
    start: int
    traits: Traits


class MentionColumns(NamedTuple):
    """Holds mentions in the order of their facts, and then of their passages."""

    numbers: list[int]
    """These are the places of their facts among the keys."""
    passages: list[int]
    starts: list[int]
    ends: list[int]


class BulkValues:
    """Has a row for each mention. A value that matters after all is taken out."""

    def __init__(self) -> None:
        self._last_rows: dict[str, int] = {}
        self._earlier_rows, self._passages, self._starts = array("q"), array("q"), array("q")
        self._texts: list[str] = []
        self._traits: list[Traits] = []

    def __len__(self) -> int:
        return len(self._last_rows)

    @property
    def keys(self) -> KeysView[str]:
        """These are the normalized texts, in the order that they were first seen."""
        return self._last_rows.keys()

    def add(self, passage: int, rows: dict[str, int], sightings: Sightings) -> int:
        """Notes the sightings at `rows`, which has them by key, and counts the new mentions."""
        first, added = len(self._texts), len(rows)
        self._earlier_rows += array("q", [_NO_ROW]) * len(sightings.starts)
        self._passages += array("q", [passage]) * len(sightings.starts)
        self._starts.extend(sightings.starts)
        self._texts += sightings.traits
        self._traits += sightings.traits.values()
        rows = {key: first + row for key, row in rows.items()} if first else rows
        for key in rows.keys() & self._last_rows.keys():
            if self._passages[last := self._last_rows[key]] == passage:
                rows[key], added = last, added - 1
            else:
                self._earlier_rows[rows[key]] = last
        self._last_rows.update(rows)
        return added

    def read(self, key: str) -> list[BulkMention]:
        """Lists the value's mentions in order."""
        return [
            BulkMention(self._passages[row], self._texts[row], self._starts[row], self._traits[row])
            for row in self._list_rows(self._last_rows[key])
        ]

    def remove(self, key: str) -> None:
        """Forgets the value, if it is here."""
        self._last_rows.pop(key, None)

    def find_keys_in(self, passages: KeysView[int]) -> Iterator[str]:
        """Yields the values that any of the passages mentions."""
        for key, last in self._last_rows.items():
            if any(self._passages[row] in passages for row in self._list_rows(last)):
                yield key

    def list_mentions(self) -> MentionColumns:
        """Gives all the mentions."""
        numbers, rows = list(range(len(self._last_rows))), list(self._last_rows.values())
        if max(self._earlier_rows, default=_NO_ROW) != _NO_ROW:
            numbers, lasts, rows = [], rows, []
            for number, last in enumerate(lasts):
                rows += self._list_rows(last)
                numbers += [number] * (len(rows) - len(numbers))
        starts = list(map(self._starts.__getitem__, rows))
        ends = map(add, starts, map(len, map(self._texts.__getitem__, rows)))
        return MentionColumns(
            numbers, list(map(self._passages.__getitem__, rows)), starts, list(ends)
        )

    def _list_rows(self, last: int) -> list[int]:
        rows = [last]
        while (last := self._earlier_rows[last]) != _NO_ROW:
            rows.append(last)
        return rows[::-1]


def divide_rows(
    texts: Sequence[str], traits: Sequence[Traits], known: KeysView[str]
) -> tuple[Iterable[int], dict[str, int]]:
    """Gives the places of the values that may be listed or are known, and by key the others'."""
    if len(texts) <= 2 * MOST_LISTED:
        return range(len(texts)), {}
    keys = list(map(normalize, texts))
    rows = dict(zip(keys, count()))
    if len(rows) < len(keys):  # the first spelling counts
        rows.update(zip(reversed(keys), reversed(range(len(keys))), strict=True))
    wanted = {keys[row] for row in _find_listable(traits)} | (rows.keys() & known)
    for key in ("", *wanted):
        rows.pop(key, None)
    return compress(count(), map(wanted.__contains__, keys)), rows


def _find_listable(traits: Sequence[Traits]) -> Iterator[int]:
    """Yields the places of the first identifiers and symbols. No other value is ever listed."""
    distinct = {one for one in set(traits) if not one.is_aside}
    symbols = {one for one in distinct if one.shape is Shape.SYMBOL}
    identifiers = {
        one
        for one in distinct - symbols
        if one.shape is Shape.IDENTIFIER or (one.placing and one.placing.identifies)
    }
    for alike in filter(None, (identifiers, symbols)):
        yield from islice(compress(count(), map(alike.__contains__, traits)), MOST_LISTED)
