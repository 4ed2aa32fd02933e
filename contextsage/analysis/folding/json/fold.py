"""Folds JSON into shorter JSON that is still valid."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from typing import Any

from contextsage.analysis.folding.context import FoldContext
from contextsage.analysis.folding.json.detect import TOO_DEEP, JsonSeries, find_documents
from contextsage.analysis.folding.outliers import Column, RecordSelection, select_records
from contextsage.analysis.folding.thresholds import BULK_ITEMS, MAX_JSON_DEPTH
from contextsage.analysis.types import ContentKind, Unit
from contextsage.records import Limit

_SHORTEST_INLINE_ARRAY = 40
_LONG = 1_000
_LONG_STRING = 256
_COUNTED_SIZE = len('{"_count": 2, "_each": }')
_FIELD_DEPTH = 4
_USUAL_FIELD_ONE_IN = 4  # a field is usual if at least one record in this many has it
_WIDEST_ROW = 50
_SAMPLE = 1_000
_OMITTED = "_omitted"

_dump_scalar = json.JSONEncoder(ensure_ascii=False).encode


def find_json_blocks(context: FoldContext, start: int, end: int) -> Iterator[Unit]:
    """Yields the documents that are long or have lines of their own, so cannot be table cells."""
    text = context.text
    for found in find_documents(text, start, end):
        alone = found.start == start or text[found.start - 1] == "\n"
        alone = alone and (found.end == end or text[found.end] in "\r\n")
        if alone or found.end - found.start > _LONG or text.find("\n", found.start, found.end) > 0:
            yield _fold_series(context, found)


def find_inline_json(context: FoldContext, start: int, end: int) -> Iterator[Unit]:
    """Yields the documents inside a line, except short arrays: [1] is more likely a footnote."""
    for found in find_documents(context.text, start, end):
        if isinstance(found.values[0], dict) or found.end - found.start >= _SHORTEST_INLINE_ARRAY:
            yield _fold_series(context, found)


def _fold_series(context: FoldContext, found: JsonSeries) -> Unit:
    folder = _JsonFolder(context)
    size = found.end - found.start
    replacement = None
    try:
        if any(value is TOO_DEEP for value in found.values):
            raise RecursionError
        series = len(found.values) > 1
        values = (
            folder.fold_array(found.values, 0)
            if series
            else [folder.fold_value(found.values[0], 0)]
        )
        indented = size > _LONG and context.text.count("\n ", found.start, found.end) > 2
        if folder.folded or indented:
            separator = ", " if "," in found.separator else "\n"
            # A lone surrogate was an escape in the source, and could not be sent unescaped.
            written = separator.join(map(_dump, values)).encode(errors="backslashreplace")
            replacement = written.decode()
    except RecursionError:
        context.skipped.add(Limit.JSON_DEPTH)
    return Unit(ContentKind.JSON, found.start, found.end, folder.bulk, replacement)


class _JsonFolder:
    """Folds decoded JSON recursively, and notes whether any of it was folded or is bulk output."""

    def __init__(self, context: FoldContext) -> None:
        self._context = context
        self._thresholds = context.thresholds
        self.folded = False
        self.bulk = False

    def fold_value(self, value: Any, depth: int) -> Any:
        if isinstance(value, str):
            return self._fold_string(value) if len(value) >= _LONG_STRING else value
        if not isinstance(value, dict | list):
            return value
        if depth >= MAX_JSON_DEPTH:
            raise RecursionError
        if isinstance(value, list):
            return self.fold_array(value, depth + 1)
        return self._fold_object(value, depth + 1)

    def fold_array(self, items: list[Any], depth: int) -> list[Any]:
        self.bulk |= len(items) >= BULK_ITEMS
        fewest = self._thresholds.records
        # Counting is exact, so it goes first where it is enough. A sample often shows it is not.
        varied = len(items) >= fewest and len(set(map(repr, items[: fewest * 4]))) >= fewest
        counted = None if varied else self._count_repeats(items)
        if (counted is None or len(counted) >= fewest) and (chosen := self._select(items)):
            kept = [self.fold_value(items[at], depth) for at in chosen.kept]
            return [*kept, _make_marker(chosen, len(items))]
        entries = []
        for item, count in counted or self._count_repeats(items):
            entry = self.fold_value(item, depth)
            entries.append(entry if count == 1 else {"_count": count, "_each": entry})
            self.folded |= count > 1
        return entries

    def _fold_object(self, members: dict[str, Any], depth: int) -> dict[str, Any]:
        """Folds an object. One whose members are all records is a collection keyed by ID."""
        records = list(members.values())
        if len(records) >= BULK_ITEMS and all(isinstance(one, dict) for one in records):
            self.bulk = True
            if _OMITTED not in members and (chosen := self._select(records)):
                keys = list(members)
                kept = {keys[at]: self.fold_value(records[at], depth) for at in chosen.kept}
                return {**kept, _OMITTED: _make_marker(chosen, len(keys))}
        return {key: self.fold_value(member, depth) for key, member in members.items()}

    def _fold_string(self, text: str) -> str:
        folded = self._context.fold_inner(text)
        if len(folded) < len(text):
            self.folded = True
            self.bulk |= text.count("\n") >= BULK_ITEMS
        return folded

    def _select(self, records: list[Any]) -> RecordSelection | None:
        if len(records) < self._thresholds.records or not _are_similar(records):
            return None
        chosen = select_records(
            dict(_build_columns("", records, 0)), len(records), self._thresholds
        )
        self.folded |= chosen is not None
        return chosen

    def _count_repeats(self, items: list[Any]) -> list[tuple[Any, int]]:
        """Pairs each item with the number of equal items that it stands for.

        Equal objects are counted wherever they are. The order of other values matters, so only
        their runs are counted.
        """
        if len(items) < self._thresholds.repeats:
            return [(item, 1) for item in items]
        keys = list(map(repr, items))
        by_key = dict(zip(keys, items, strict=True))
        if all(isinstance(item, dict) for item in items):
            totals = Counter(keys)
            worthy = {key for key, count in totals.items() if self._is_worth_counting(key, count)}
            firsts = (key for key in keys if key not in worthy or key in totals)
            return [(by_key[key], totals.pop(key) if key in worthy else 1) for key in firsts]
        entries = []
        for key, run in groupby(keys):
            count = len(list(run))
            worth = self._is_worth_counting(key, count)
            entries += [(by_key[key], count)] if worth else [(by_key[key], 1)] * count
        return entries

    def _is_worth_counting(self, key: str, count: int) -> bool:
        return count >= self._thresholds.repeats and (len(key) + 2) * (count - 1) > _COUNTED_SIZE


def _make_marker(chosen: RecordSelection, size: int) -> dict[str, Any]:
    marker: dict[str, Any] = {_OMITTED: size - len(chosen.kept)}
    if chosen.others:
        marker["_values"] = chosen.others.get("") if list(chosen.others) == [""] else chosen.others
    return marker


def _are_similar(records: Sequence[Any]) -> bool:
    """Tells whether the records mostly share their fields."""
    sample = records[:: len(records) // _SAMPLE + 1]
    objects = [record for record in sample if type(record) is dict]
    fields = Counter(chain.from_iterable(objects))
    usual = sum(count for count in fields.values() if count * _USUAL_FIELD_ONE_IN >= len(objects))
    return usual * 2 >= fields.total()


def _build_columns(name: str, values: Sequence[Any], depth: int) -> Iterator[tuple[str, Column]]:
    """Yields a column for each usual field, with None where a record lacks it."""
    kinds = set(map(type, values))
    if dict not in kinds and list not in kinds:
        yield name, values
        return
    objects: Sequence[dict[str, Any]] = values
    if kinds != {dict}:
        objects = [_convert_to_object(value) for value in values]
        pairs = zip(values, objects, strict=True)
        cells = [None if isinstance(one, dict) or row else _flatten_cell(one) for one, row in pairs]
        if cells.count(None) < len(cells):
            yield name, cells
    fields = Counter(chain.from_iterable(objects))
    usual = {key for key, count in fields.items() if count * _USUAL_FIELD_ONE_IN >= len(values)}
    if depth >= _FIELD_DEPTH:
        usual = set()
    for key in fields:
        if key in usual:
            path = f"{name}.{key}" if name else key
            yield from _build_columns(path, [one.get(key) for one in objects], depth + 1)
    if len(usual) < len(fields):
        rest = ({key: one[key] for key in one if key not in usual} for one in objects)
        yield f"{name}.*" if name else "*", [_flatten_cell(one) if one else None for one in rest]


def _convert_to_object(value: Any) -> dict[str, Any]:
    """Reads a short array as a row whose fields are its positions."""
    if isinstance(value, list) and len(value) <= _WIDEST_ROW:
        return {str(at): cell for at, cell in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _flatten_cell(value: Any) -> Any:
    if not isinstance(value, dict | list):
        return value
    return json.dumps(value, ensure_ascii=False, default=bytes.decode) if value else None


def _dump(value: Any) -> str:
    if isinstance(value, dict):
        members = (f"{_dump(key)}: {_dump(member)}" for key, member in value.items())
        return f"{{{', '.join(members)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_dump, value))}]"
    return value.decode() if isinstance(value, bytes) else _dump_scalar(value)
