"""Chooses which of many similar records to keep, and describes the others."""

import json
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate, compress, islice, product, zip_longest
from typing import Any, NamedTuple

from contextsage.analysis.folding.thresholds import Thresholds
from contextsage.analysis.text.log_templates import make_templater, zero_digits
from contextsage.analysis.text.outline import Outline
from contextsage.analysis.text.severity import find_error_positions, may_report_error

Column = Sequence[Any]
"""A column holds strings, integers, booleans and None. Other numbers are their source bytes."""

_RARE_SHARE = 0.05
_RARE_TOTAL_SHARE = 0.25
_MOST_TURNS = 10
_OUTLIER_IQRS = 3
"""A number is an outlier this many interquartile ranges outside the quartiles."""
_HUGE = 1e300
_LISTED_VALUES = 6
_LONGEST_LISTED = 60
_MOST_DESCRIBED = 20
_PROSE_CHARACTERS = 80
_PROSE_RECORDS = 5


class RecordSelection(NamedTuple):
    """Lists the positions of the records to keep, and describes the omitted ones."""

    kept: list[int]
    others: dict[str, Any]
    """Maps each field of the omitted records to its counts by value, or to its numeric range."""


def select_records(
    columns: Mapping[str, Column], size: int, thresholds: Thresholds
) -> RecordSelection | None:
    """Selects the first, last, failed and unusual of `size` records. None means keep them all."""
    counts = {name: Counter(column) for name, column in columns.items()}
    if size < thresholds.records * _PROSE_RECORDS and any(map(_is_prose, counts.values())):
        return None
    kept = {*range(thresholds.examples), size - 1}
    numbers = {name: _parse_numbers(column) for name, column in columns.items()}
    unusual = []
    for name, column in columns.items():
        kept.update(_find_failed_rows(name, column, counts[name], thresholds.outliers))
        unusual.append(_find_unusual_rows(column, counts[name], numbers[name], thresholds.outliers))
    # The fields take turns, so that one with a long tail does not crowd out the others.
    ranked = dict.fromkeys(at for turn in zip_longest(*unusual) for at in turn if at is not None)
    kept.update([at for at in ranked if at not in kept][: thresholds.outliers])
    if len(kept) > size - 2:
        return None
    others = {
        name: description
        for name, column in islice(columns.items(), _MOST_DESCRIBED)
        if (description := _describe_omitted(column, counts[name], numbers[name], kept))
    }
    return RecordSelection(sorted(kept), others)


def _is_prose(counts: Counter[Any]) -> bool:
    """Tells whether a field holds prose.

    Search results and comments share their fields, but each says something different.
    """
    texts = [one for one in counts if isinstance(one, str) and len(one) > _PROSE_CHARACTERS]
    wordings = {zero_digits(text).replace("0", "") for text in texts if text.count(" ") > 5}
    return len(wordings) * 2 > counts.total()


def _find_failed_rows(name: str, column: Column, counts: Counter[Any], most: int) -> list[int]:
    """Returns the rows whose field reports an error; above `most`, one per distinct error."""
    values = [value for value in counts if value and type(value) is not bytes]
    texts = list(map(str, values))
    label = f'\n"{name.rpartition(".")[2][-40:]}": '
    if "error" in name.lower().partition(".")[0]:  # anything inside an error object
        label = '\n"error": '
    forms = _list_forms(texts)
    starts = ("", zero_digits(label[1:]))  # a text's later lines stand without the label
    if len(forms) <= _LISTED_VALUES and not may_report_error(map("".join, product(starts, forms))):
        return []
    positions = find_error_positions(label.join(["", *texts]) if texts else "")
    if not positions:
        return []
    ends = list(accumulate(len(label) + len(text) for text in texts))
    failed = {values[bisect_right(ends, position)] for position in positions}
    rows = list(compress(range(len(column)), map(failed.__contains__, column)))
    if len(rows) <= most:
        return rows
    firsts = {column[at]: at for at in reversed(rows)}
    if len(firsts) <= most:
        return list(firsts.values())
    by_row = sorted(firsts.values(), reverse=True)
    template_of = make_templater()
    return list({template_of(zero_digits(str(column[at]))): at for at in by_row}.values())


def _find_unusual_rows(
    column: Column, counts: Counter[Any], numbers: dict[int, float], most: int
) -> list[int]:
    """Returns the rows that stand out in this field, the most remarkable first."""
    rows = _find_rare_rows(column, counts)
    if len(set(map(type, counts)) - {bytes}) > 1 or 0 < len(numbers) < len(column):
        rows += _find_rare_rows([int if type(value) is bytes else type(value) for value in column])
    if numbers:
        rows += _find_extreme_rows(numbers, most)
    elif len(counts) > _LISTED_VALUES:
        rows += _find_odd_texts([value if type(value) is str else "" for value in column], most)
    return list(dict.fromkeys(rows))[:most]


def _find_rare_rows(column: Column, counts: Counter[Any] | None = None) -> list[int]:
    """Returns the rows with a rare value, provided that most rows have a common one."""
    counts = counts or Counter(column)
    if len(counts) > len(column) * _RARE_TOTAL_SHARE + 1 / _RARE_SHARE:
        return []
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


def _find_extreme_rows(numbers: dict[int, float], most: int) -> list[int]:
    ordered = sorted(numbers.values())
    low, high = ordered[len(ordered) // 4], ordered[len(ordered) * 3 // 4]
    floor, ceiling = low - (high - low) * _OUTLIER_IQRS, high + (high - low) * _OUTLIER_IQRS
    if floor <= ordered[0] and ordered[-1] <= ceiling:
        return []
    distances = {
        at: max(floor - number, number - ceiling)
        for at, number in numbers.items()
        if not floor <= number <= ceiling
    }
    farthest = sorted(distances, key=distances.__getitem__, reverse=True)
    return farthest if len(farthest) <= most else farthest[:_LISTED_VALUES]


def _find_odd_texts(texts: list[str], most: int) -> list[int]:
    """Returns the rows of a mostly unique field whose text differs in more than its numbers."""
    if (joined := "\n".join(texts)).count("\n") >= len(texts):
        joined = "\n".join(text.replace("\n", " ") for text in texts)
    elif len(_list_forms(texts)) == 1:
        return []
    zeroed_lines = Outline.of(joined).coarse.forms
    template_of = make_templater()
    if len({template_of(zeroed) for zeroed in set(zeroed_lines)}) == 1:
        return []
    wordings = list(map(template_of, zeroed_lines))
    firsts = dict(zip(reversed(wordings), range(len(texts) - 1, -1, -1), strict=True))
    return sorted(firsts.values()) if len(firsts) <= most else _find_rare_rows(wordings)


def _list_forms(texts: list[str]) -> set[str]:
    """Gives the distinct lines of the texts with zeros for digits. A column of IDs has one."""
    zeroed = zero_digits("\n".join(texts)) + "\n"
    first = zeroed[: zeroed.index("\n") + 1]
    is_uniform = len(zeroed) == len(first) * len(texts) and zeroed == first * len(texts)
    return {first[:-1]} if is_uniform else set(zeroed[:-1].split("\n"))


def _parse_numbers(column: Column) -> dict[int, float]:
    """Maps rows to their finite numbers. It is empty unless the field is mostly numeric."""
    kinds = set(map(type, column))
    if kinds.isdisjoint((int, bytes)):
        return {}
    if kinds <= {int, bytes}:
        with suppress(OverflowError):
            every = list(map(float, column)) if bytes in kinds else column
            if sum(map(abs, every)) < _HUGE:
                return dict(enumerate(every))
    numbers = {
        at: number
        for at, value in enumerate(column)
        if (type(value) is bytes and abs(number := float(value)) < _HUGE)
        or (type(value) is int and abs(number := value) < _HUGE)
    }
    return numbers if len(numbers) * 2 > len(column) - column.count(None) else {}


def _describe_omitted(
    column: Column, counts: Counter[Any], numbers: dict[int, float], kept: set[int]
) -> dict[str, Any] | None:
    if len(counts) <= _LISTED_VALUES + len(kept):
        left = counts - Counter(column[at] for at in kept)
        named = {_format_value(value): count for value, count in left.most_common()}
        if len(named) == len(left) <= _LISTED_VALUES:
            return named if max(map(len, named)) <= _LONGEST_LISTED else None
    if not (rows := sorted(numbers.keys() - kept)):
        return None
    lowest, highest = min(rows, key=numbers.__getitem__), max(rows, key=numbers.__getitem__)
    return {"min": column[lowest], "max": column[highest]}


def _format_value(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, str) else json.dumps(value)
