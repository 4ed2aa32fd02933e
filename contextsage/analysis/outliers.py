"""Which of many similar records to show, and how to describe the others."""

import json
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import accumulate, compress, islice, zip_longest
from typing import Any, NamedTuple

from contextsage.analysis.severity import error_positions
from contextsage.analysis.templates import Templates, shape_of
from contextsage.analysis.thresholds import Thresholds

Column = Sequence[Any]
"""Strings, integers, booleans and None. Other numbers are the bytes they were written as."""

_RARE_SHARE = 0.05
_RARE_TOTAL_SHARE = 0.25
_MOST_TURNS = 10
_FENCE = 3
"""A number is an outlier this many interquartile ranges outside the quartiles."""
_LISTED_VALUES = 6
_LONGEST_LISTED = 60
_MOST_DESCRIBED = 20
_PROSE_CHARACTERS = 80
_PROSE_RECORDS = 5


class Selection(NamedTuple):
    """The records that stay."""

    kept: list[int]
    others: dict[str, Any]
    """For a field of the omitted ones: the count of each value, or the range of its numbers."""


def selection(columns: Mapping[str, Column], size: int, thresholds: Thresholds) -> Selection | None:
    """The first, the last, the failed and the unusual of `size` records; None to keep them all."""
    counts = {name: Counter(column) for name, column in columns.items()}
    if size < thresholds.records * _PROSE_RECORDS and any(map(_is_prose, counts.values())):
        return None
    kept = {*range(thresholds.examples), size - 1}
    unusual = []
    for name, column in columns.items():
        kept.update(_failed(name, column, counts[name], thresholds.outliers))
        unusual.append(_unusual(column, counts[name], thresholds.outliers))
    # The fields take turns, so that one with a long tail does not crowd out the others.
    ranked = dict.fromkeys(at for turn in zip_longest(*unusual) for at in turn if at is not None)
    kept.update([at for at in ranked if at not in kept][: thresholds.outliers])
    if len(kept) > size - 2:
        return None
    others = {}
    for name, column in columns.items():
        if len(others) < _MOST_DESCRIBED:
            if description := _described(counts[name], Counter(column[at] for at in kept)):
                others[name] = description
    return Selection(sorted(kept), others)


def _is_prose(counts: Counter[Any]) -> bool:
    """Search results and comments share their fields, but each says something else."""
    texts = [one for one in counts if isinstance(one, str) and len(one) > _PROSE_CHARACTERS]
    wordings = {shape_of(text).replace("0", "") for text in texts if text.count(" ") > 5}
    return len(wordings) * 2 > counts.total()


def _failed(name: str, column: Column, counts: Counter[Any], most: int) -> list[int]:
    """The records whose field reports an error; of very many, one for each distinct error."""
    values = [value for value in counts if value and not isinstance(value, bytes)]
    texts = list(map(str, values))
    label = f'\n"{name.rpartition(".")[2][-40:]}": '
    if "error" in name.lower().partition(".")[0]:  # anything inside an error object
        label = '\n"error": '
    positions = error_positions(label.join(["", *texts]) if texts else "")
    if not positions:
        return []
    ends = list(accumulate(len(label) + len(text) for text in texts))
    failed = {values[bisect_right(ends, position)] for position in positions}
    rows = list(compress(range(len(column)), map(failed.__contains__, column)))
    if len(rows) <= most:
        return rows
    templates = Templates()
    firsts = {column[at]: at for at in reversed(rows)}
    if len(firsts) <= most:
        return list(firsts.values())
    by_row = sorted(firsts.values(), reverse=True)
    return list({templates[shape_of(str(column[at]))]: at for at in by_row}.values())


def _unusual(column: Column, counts: Counter[Any], most: int) -> list[int]:
    """The rows that stand out in this field, the most remarkable first."""
    rows = _rare(column, counts)
    kinds = Counter(map(type, counts))
    if len(kinds) > 1:
        rows += _rare([int if type(value) is bytes else type(value) for value in column])
    if kinds[int] + kinds[bytes] > kinds[str]:
        rows += _extreme([_number(value) for value in column], most)
    elif len(counts) > _LISTED_VALUES:
        rows += _odd_texts([value if type(value) is str else "" for value in column], most)
    return list(dict.fromkeys(rows))[:most]


def _rare(column: Sequence[Hashable], counts: Counter[Any] | None = None) -> list[int]:
    """The rows with a rare value, in a field where most rows have a common one."""
    counts = counts or Counter(column)
    threshold = max(1, len(column) * _RARE_SHARE)
    common = sum(count for count in counts.values() if count > threshold)
    if not len(column) * (1 - _RARE_TOTAL_SHARE) <= common < len(column):
        return []
    rows: defaultdict[Hashable, list[int]] = defaultdict(list)
    for at, value in enumerate(column):
        if counts[value] <= threshold:
            rows[value].append(at)
    turns = zip_longest(*sorted(rows.values(), key=len))
    return [at for turn in islice(turns, _MOST_TURNS) for at in turn if at is not None]


def _extreme(numbers: list[float | None], most: int) -> list[int]:
    ordered = sorted(number for number in numbers if number is not None)
    if not ordered:
        return []
    low, high = ordered[len(ordered) // 4], ordered[len(ordered) * 3 // 4]
    floor, ceiling = low - (high - low) * _FENCE, high + (high - low) * _FENCE
    if floor <= ordered[0] and ordered[-1] <= ceiling:
        return []
    distances = {
        at: max(floor - number, number - ceiling)
        for at, number in enumerate(numbers)
        if number is not None and not floor <= number <= ceiling
    }
    farthest = sorted(distances, key=distances.__getitem__, reverse=True)
    return farthest if len(farthest) <= most else farthest[:_LISTED_VALUES]


def _odd_texts(texts: list[str], most: int) -> list[int]:
    """Where nearly every text is different: those that differ in more than their numbers."""
    shapes = shape_of("\n".join(text.replace("\n", " ") for text in texts)).split("\n")
    wordings = list(map(Templates().__getitem__, shapes))
    firsts = dict(zip(reversed(wordings), range(len(texts) - 1, -1, -1), strict=True))
    return sorted(firsts.values()) if len(firsts) <= most else _rare(wordings)


def _number(value: object) -> float | None:
    if type(value) is int:
        return value if abs(value) < 1e300 else None
    if type(value) is bytes and math.isfinite(number := float(value)):
        return number
    return None


def _described(counts: Counter[Any], shown: Counter[Any]) -> dict[str, Any] | None:
    if len(counts) <= _LISTED_VALUES + len(shown):
        left = (counts - shown).most_common()
        names = [_name(value) for value, _ in left]
        if len(set(names)) == len(left) <= _LISTED_VALUES:
            if max(map(len, names), default=0) <= _LONGEST_LISTED:
                return {name: count for name, (_, count) in zip(names, left, strict=True)}
            return None
    numbers = [
        value
        for value, count in counts.items()
        if type(value) is not str and count > shown.get(value, 0) and _number(value) is not None
    ]
    if len(numbers) * 2 < len(counts) - len(shown) or not numbers:
        return None
    return {"min": min(numbers, key=float), "max": max(numbers, key=float)}


def _name(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, str) else json.dumps(value)
