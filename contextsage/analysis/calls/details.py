"""Writes the values of a result's records that matter, each with its key."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from contextsage.analysis.calls.records import STATUS_KEYS, VOLATILE, as_rows
from contextsage.analysis.scan.fields import KeyKind, kind_of_key
from contextsage.analysis.scan.tokens import Shape, shape_of
from contextsage.analysis.text.brevity import CUT, show_value

_ALL = 3
_LONGEST_DESCRIPTION = 12
_FIGURES = frozenset({Shape.NUMBER, Shape.TIME, Shape.AMOUNT})
_NETWORK_ADDRESS = re.compile(r"\d+[.:/][\d.:/,TCUDP]+")
_ONE_ID = re.compile(r"\w+_id=\S+")
MEASURE = re.compile(r"\d{1,5}(?:[.x]\d{1,4})?-?[^\W\d]{0,6}%?")
_MOST_ITEMS = 60
_DEEPEST = 4
_LONGEST_KEY = 40
_YES_OR_NO = frozenset({"yes", "no", "true", "false", "none"})


def write_records(value: Any, detail: int, key: str = "", depth: int = 0) -> str:
    """Writes the statuses. `detail` 1 adds IDs and names, 2 figures, and 3 all short values."""
    if depth > _DEEPEST:
        return ""
    if rows := as_rows(value):
        return _write_rows(rows, detail, depth) if detail else ""
    if isinstance(value, list) and value and all(isinstance(row, list) for row in value):
        return _write_tuples(value) if detail else ""
    if isinstance(value, list):
        texts = (write_records(item, detail, key, depth + 1) for item in value[:_MOST_ITEMS])
        items = list(filter(None, texts))
        return _join_items(items + [CUT] * bool(items and len(value) > _MOST_ITEMS))
    if not isinstance(value, dict):
        return show_scalar(value) if _rank(key, value) <= detail else ""
    if key and _is_description(value):  # half an address would mislead
        return _write_description(value, depth) if _rank_description(key, value) <= detail else ""
    return _write_fields(value, detail, depth)


def show_scalar(value: Any) -> str:
    """Writes one value, or nothing if it is empty or prose."""
    if isinstance(value, str):
        return show_value(value)
    if isinstance(value, float):
        return f"{value:.12g}"  # sums of prices end in ...0000003
    if isinstance(value, int) and value.bit_length() < 200:
        return str(value).lower()
    return ""


def show_key(key: object) -> str:
    """Writes a key, which a tool chose as freely as a value."""
    return show_value(str(key)) if len(str(key)) <= _LONGEST_KEY else ""


def _write_fields(record: Mapping[str, Any], detail: int, depth: int) -> str:
    """Writes the record's own fields, and then its parts."""
    fields, parts = [], []
    if detail >= _ALL and _is_mostly_prose(record):
        detail = _ALL - 1  # the few short entries would read as all that it says
    for name, item in islice(record.items(), _MOST_ITEMS):
        if not (
            (label := show_key(name)) and (text := write_records(item, detail, name, depth + 1))
        ):
            continue
        if not (isinstance(item, dict) or as_rows(item)):
            fields.append(f"{label}={text}")
        elif depth:
            parts.append(f"{label} {{{text}}}")
        else:
            # The name of a list adds nothing if it is all there is, or gives a single ID.
            is_obvious = isinstance(item, list) and (len(record) == 1 or _ONE_ID.fullmatch(text))
            parts.append(text if is_obvious else f"{label}: {text}")
    if (fields or parts) and len(record) > _MOST_ITEMS:
        parts.append(CUT)
    return (", " if depth else "; ").join(filter(None, [", ".join(fields), *parts]))


def _is_mostly_prose(record: Mapping[str, Any]) -> bool:
    entries = list(islice(record.values(), _MOST_ITEMS))
    prose = [one for one in entries if isinstance(one, str) and one and not show_value(one)]
    return len(prose) * 2 > len(entries)


def _write_description(fields: Mapping[str, Any], depth: int) -> str:
    """Marks what is too long to show, or the other entries would read as all that there are."""
    if not any(map(show_scalar, fields.values())):
        return ""
    marked = {key: one if show_scalar(one) or not one else CUT for key, one in fields.items()}
    return _write_fields(marked, _ALL, depth)


def _join_items(items: Sequence[str]) -> str:
    return ("/" if " " in "".join(items) else " ").join(items)


def _write_rows(rows: Sequence[Mapping[str, Any]], detail: int, depth: int) -> str:
    """Names the columns once. A field that all rows share is written once too."""
    if len(rows) == 1:
        return write_records(rows[0], detail, depth=depth + 1)
    shown = rows[:_MOST_ITEMS]
    columns, shared = {}, []
    for key in islice(dict.fromkeys(key for row in shown for key in row), _MOST_ITEMS):
        values = [row.get(key) for row in shown]
        # A column is shown whole or not at all, or a blank would read as "none".
        if VOLATILE.search(key) or not any(
            write_records(one, detail, key, depth + 1) for one in values
        ):
            continue
        cells = [_write_cell(one, detail, key, depth + 1) for one in values]
        if not (label := show_key(key)):
            continue
        if len(set(cells)) == 1 and len(shown) == len(rows):
            shared.append(f"{label}={cells[0]}")
        else:
            columns[label] = cells
    parts = [f"all {len(rows)} with {', '.join(shared)}"] if shared else []
    if len(columns) == 1 and len(shown) == len(rows):
        [(label, cells)] = columns.items()
        each = _join_items([cell for cell in dict.fromkeys(cells) if cell])
        parts.append(f"and in turn {label}={each}" if shared else f"{label}={each}")
    elif columns:
        lines = [
            ", ".join(cell or "-" for cell in row) for row in zip(*columns.values(), strict=True)
        ]
        more = [f"{len(rows) - len(shown):,} more"] if len(rows) > len(shown) else []
        parts.append(f"[{', '.join(columns)}] {' | '.join([*dict.fromkeys(lines), *more])}")
    return " ".join(parts)


def _write_tuples(rows: Sequence[Sequence[Any]]) -> str:
    """Writes rows without keys, as a database gives them. They make sense only whole."""
    lines = [
        ", ".join(_show_cell(cell) or "-" for cell in row[:_MOST_ITEMS])
        for row in rows[:_MOST_ITEMS]
    ]
    return " | ".join(lines + [f"{len(rows) - len(lines):,} more"] * (len(rows) > len(lines)))


def _show_cell(value: Any) -> str:
    return show_scalar(value) or (CUT if value else "")


def _write_cell(value: Any, detail: int, key: str, depth: int) -> str:
    if not isinstance(value, dict | list):
        return _show_cell(value)
    if isinstance(value, dict) and _is_description(value):
        # "blue/cotton" speaks for itself, while a figure or a "yes" needs its key.
        return "/".join(
            text if isinstance(item, str) and text not in _YES_OR_NO else f"{show_key(name)}={text}"
            for name, item in islice(value.items(), _MOST_ITEMS)
            if (text := show_scalar(item))
        )
    text = write_records(value, detail, key, depth)
    return f"{{{text}}}" if "," in text else text


def _is_description(fields: Mapping[str, Any]) -> bool:
    """Tells an address or a set of options from a record that has an ID or parts of its own."""
    return len(fields) <= _LONGEST_DESCRIPTION and not any(
        isinstance(item, dict | list)
        or kind_of_key(name) is KeyKind.ID
        or (_is_identifier(item) and len(item) > 5)
        for name, item in fields.items()
    )


def _rank_description(key: str, fields: Mapping[str, Any]) -> int:
    if kind_of_key(key) or "status" in fields:
        return 1
    return 2 if any(isinstance(item, int | float) for item in fields.values()) else _ALL


def _is_identifier(value: Any) -> bool:
    """A figure with a unit, such as 500ml or 80%, has an identifier's shape too."""
    if not isinstance(value, str) or " " in value or MEASURE.fullmatch(value):
        return False
    return shape_of(value) is Shape.IDENTIFIER


def _rank(key: str, value: Any) -> int:
    """Gives the least detail at which a field is shown."""
    if key.lower() in STATUS_KEYS:
        return 0
    if VOLATILE.search(key) or value in (False, 0):
        return _ALL
    if kind_of_key(key):
        return 1
    if _is_identifier(value):
        return 2 if _NETWORK_ADDRESS.fullmatch(value) else 1
    shape = shape_of(value) if isinstance(value, str) else None
    if shape is Shape.DATE or (shape is Shape.SYMBOL and not value.isalpha() and " " not in value):
        return 1
    return 2 if shape in _FIGURES or isinstance(value, int | float) else _ALL
