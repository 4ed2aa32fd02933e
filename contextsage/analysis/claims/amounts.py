"""Finds the sums of money that a summary has and that do not follow from its sources."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, combinations, islice
from typing import Any

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.records import as_rows
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.hedges import is_approximate
from contextsage.analysis.scan.amounts import Amount, find_amounts, read_numbers
from contextsage.analysis.types import Flag
from contextsage.records import FindingKind, Role

_ROUGHLY = 0.1
_LONGEST_SUM = 12
_NEIGHBOURS = 30
_CONTEXT = 80
_LARGEST_COUNT = 60
_FEW_PRICES = 60
_DEEPEST = 4
_PERCENT = re.compile(r"(?<![\d.,])(\d{1,3}(?:[.,]\d\d?)?) ?(?:%|percent)")
_SHELL_VARIABLE = re.compile(r"\$\d")
_PER_PERIOD = re.compile(r"year|annual|month|half|each|split|jahr|\ban\b|año|年", re.IGNORECASE)


def check_amounts(summary: str, amounts: Sequence[Amount], evidence: Evidence) -> Iterator[Flag]:
    """Flags each of the summary's `amounts` that is in no source and is no sum of others."""
    prices = _PriceList(evidence)
    claimed = [one for one in amounts if not _SHELL_VARIABLE.fullmatch(summary[slice(*one[:2])])]
    known = [prices.find(one, summary) for one in claimed]
    counts = _read_counts(summary)
    # A total may be worked out from another that was worked out before.
    for at, amount in [*enumerate(claimed)] * 2:
        if known[at] is None:
            near = list(filter(None, known[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]))
            products = _multiply(near, summary, amount)
            # Few multiples of an odd price are another amount by chance.
            totals = (
                one * count for one in near if len(str(one).strip("0")) > 2 for count in counts
            )
            results = sorted({*_add_up(near), *products, *totals, *prices.totals, *prices.products})
            known[at] = _find_nearest(results, amount, summary)
            if known[at] is None and prices.completes(amount, products):
                known[at] = amount.readings[0]
    for amount, value in zip(claimed, known, strict=True):
        if value is None:
            text = summary[amount.start : amount.end]
            reason = f"No source has {text}, and it is no sum or difference of the other amounts."
            yield Flag(FindingKind.AMOUNT, amount.start, amount.end, text, reason)


def _find_nearest(values: Sequence[int], amount: Amount, summary: str) -> int | None:
    """Finds the one of the sorted `values` that the amount states, exactly or rounded."""
    for reading in amount.readings:
        tolerance = amount.precision - 1
        if is_approximate(summary, amount.start):
            tolerance = max(tolerance, int(reading * _ROUGHLY))
        at = bisect_left(values, reading - tolerance)
        if not reading or (at < len(values) and values[at] <= reading + tolerance):
            return reading
    return None


def _add_up(values: Sequence[int]) -> Iterator[int]:
    """Yields the sum and the difference of each two, and the sum of each run."""
    for first, second in combinations(values, 2):
        yield from (first + second, abs(first - second))
    for start in range(len(values)):
        yield from accumulate(values[start : start + _LONGEST_SUM])


def _read_counts(text: str) -> set[int]:
    numbers = read_numbers(text)
    return {count for count in range(2, _LARGEST_COUNT + 1) if count * 100 in numbers}


def _multiply(values: Sequence[int], summary: str, amount: Amount) -> set[int]:
    """Gives the values that stand close to `amount`, times each count or percentage there."""
    around = summary[max(amount.start - _CONTEXT, 0) : amount.end + _CONTEXT]
    counts = _read_counts(around) | ({2, 12} if _PER_PERIOD.search(around) else set())
    factors = {1.0, *counts, *(1 / count for count in counts)}
    for written in _PERCENT.findall(around):
        share = float(written.replace(",", ".")) / 100
        factors |= {share, abs(1 - share), 1 + share}
    beside = {one for its in find_amounts(around) for one in its.readings}.intersection(values)
    return {round(value * factor) for value in beside for factor in factors}


class _PriceList:
    """Knows the numbers of the sources, and the totals of the lists that tools returned."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def find(self, amount: Amount, summary: str) -> int | None:
        if self._evidence.inventions.find(summary[amount.start : amount.end]):
            return None
        numbers = self._evidence.numbers
        for reading in amount.readings:
            if reading in numbers or reading * 100 in numbers:  # tools often count in cents
                return reading
        is_rounded = amount.precision > 100 or is_approximate(summary, amount.start)
        return _find_nearest(self._numbers if is_rounded else self._prices, amount, summary)

    def completes(self, amount: Amount, operands: Collection[int]) -> bool:
        """Tells whether a source has the rest of a sum, which with cents is rarely chance."""
        value, numbers = amount.readings[0], self._evidence.numbers
        if not value % 100:
            return False
        rests = {abs(value + sign * one) for one in operands for sign in (1, -1)}
        if any(rest in numbers or rest * 100 in numbers for rest in rests):
            return True
        few = set(self._prices) if len(self._prices) <= _FEW_PRICES else set()
        return any(value - one in few or value + one in few for one in few)

    @cached_property
    def totals(self) -> set[int]:
        records = (call.records for call in self._evidence.calls)
        sums = {one for its in records for one in _sum_columns(its, 0)}
        return sums | {one // 100 for one in sums}

    @cached_property
    def products(self) -> set[int]:
        """These follow from what the user asked for, as from "3 chairs at $49.99"."""
        said = (text for _, role, text in self._evidence.prose if role is Role.USER)
        priced = ((text, one) for text in said for one in find_amounts(text))
        return {
            product
            for text, amount in islice(priced, _FEW_PRICES)
            for product in _multiply(amount.readings, text, amount)
        }

    @cached_property
    def _numbers(self) -> list[int]:
        return sorted(self._evidence.numbers)

    @cached_property
    def _prices(self) -> list[int]:
        return [one for one in self._numbers if one % 100]


def _sum_columns(value: Any, depth: int) -> Iterator[int]:
    rows = as_rows(value) or []
    columns: dict[str, list[Collection[int]]] = {}
    for key, cell in (field for row in rows for field in row.items()):
        if isinstance(cell, int | float | str) and len(written := str(cell)) < 20:
            columns.setdefault(key, []).append(read_numbers(written))
    yield from (sum(max(one, default=0) for one in cells) for cells in columns.values())
    if depth < _DEEPEST and isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            if isinstance(part, dict | list):
                yield from _sum_columns(part, depth + 1)
