"""Recognizes a known identifier, amount or date in a text, in whatever spelling."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from contextsage.analysis.scan.amounts import Amount, find_amounts, read_numbers
from contextsage.analysis.scan.dates import Moment, find_moments
from contextsage.analysis.scan.tokens import blank_escapes, find_whole

_SEPARATOR = "[-_ #]?"
_NUMBERED = re.compile(r"(?=[a-z]{2})(?=.*\d{3})[a-z\d_-]{5,60}")


class Identifier(NamedTuple):
    """An identifier in small letters. One like TX-77123 may also be written with other joints."""

    text: str
    pattern: re.Pattern[str] | None

    def is_in(self, lowered: str) -> bool:
        """Tells whether a text in small letters has it whole."""
        if self.text in lowered and find_whole(lowered, self.text) >= 0:
            return True
        return bool(self.pattern and self.pattern.search(lowered))


def find_values(values: Iterable[str], text: str, priced: str | None = None) -> list[str]:
    """Lists those of `values` that `text` holds. Amounts are sought in `priced`, if it is given."""
    text, read = blank_escapes(text), {one: read_value(one) for one in values}
    kinds, lowered = set(map(type, read.values())), text.casefold()
    numbers = read_numbers(text if priced is None else priced) if Amount in kinds else set()
    moments = _list_distinct_moments(text) if Moment in kinds else set()

    def is_held(value: Amount | Moment | Identifier) -> bool:
        if isinstance(value, Amount):  # tools often count in cents
            return any({one, one * 100} & numbers for one in value.readings)
        if isinstance(value, Moment):
            return any(map(value.agrees_with, moments))
        return value.is_in(lowered)

    return [one for one, value in read.items() if is_held(value)]


@lru_cache(maxsize=2_000)
def read_value(text: str) -> Amount | Moment | Identifier:
    """Tells by its spelling what kind of value `text` is."""
    whole = (0, len(text))
    for amount in find_amounts(text):
        if (amount.start, amount.end) == whole:
            return amount
    if moments := [one for one in find_moments(text) if (one.start, one.end) == whole]:
        return moments[0]._replace(days=frozenset(day for one in moments for day in one.days))
    name = text.casefold().removeprefix("#")
    if not _NUMBERED.fullmatch(name):
        return Identifier(name, None)
    first, *rest = re.findall(r"\d+|[a-z]+", name)
    # With the letters first, the search skips ahead to them.
    joined = _SEPARATOR.join([rf"{first}(?<![a-z\d]{first})", *rest])
    return Identifier(name, re.compile(rf"{joined}(?![a-z\d]|[-.]\d)"))


def _list_distinct_moments(text: str) -> set[Moment]:
    return {one._replace(start=0, end=0) for one in find_moments(text) if one.is_certain}
