"""Reads a tool's result as records."""

import ast
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, takewhile
from typing import Any

from contextsage.analysis.scan.fields import (
    KeyKind,
    find_pair_fields,
    find_table_fields,
    kind_of_key,
)
from contextsage.analysis.types import (
    ContentKind,
    Unit,
)

STATUS_KEYS = frozenset({"status", "state", "phase"})
# These differ between any two looks at a record.
VOLATILE = re.compile(
    r"(?i:(?<![a-z])(?:ts|timestamp|uptime|elapsed|took|latency|message|msg)"
    r"|(?:(?:creat|updat|modifi|fetch|retriev|check|generat|observ)ed|seen|last\w*)_?at)$|^AGE$"
)


_MOST_CELLS = 20_000
_MOST_BLOCKS = 60
_DEEPEST_NAME = 2
_LONGEST_TEXT = 20_000
_WORDS_IN_A_PAIR = 3
_NOTE_KEY = re.compile(
    r"message|msg|note|hint|ok|success|query|page|has_?more|total\w*|\w*count", re.IGNORECASE
)
_LITERAL_START = re.compile(r"[\[{(]+['\d]")
_PAIR_LINE = re.compile(r"([^\W\d][\w .-]{0,30}):[ \t]++(\S[^\n]*+)")
# Python's parser prints a warning for an unknown escape, and for a number that touches a keyword.
_WARNED_OF = re.compile(r"\\[^\\'\"nrtxu]|\d(?:and|else|for|i[fns]|or|not)")
_decode = json.JSONDecoder().raw_decode


def read_records(text: str, units: Sequence[Unit] = ()) -> Any:
    """Reads JSON, a table or `key: value` pairs as dicts and lists. Other text gives None."""
    if (bare := text.lstrip())[:1] in ("{", "["):
        try:
            return _read_json(bare)
        except (ValueError, RecursionError):
            return _read_literal(bare)
    tables = [unit for unit in units if unit.kind is ContentKind.TABLE]
    if len(tables) == 1 and tables[0].end - tables[0].start > len(text) // 2:
        rows: dict[int | None, dict[str, str]] = {}
        for key, cell, _, row in islice(find_table_fields(text, *tables[0][1:3]), _MOST_CELLS):
            if cell.strip("-:+ "):
                rows.setdefault(row, {})[key.strip()] = cell.strip()
        return list(rows.values()) or None
    return _read_pairs(bare) if len(bare) <= _LONGEST_TEXT else None


def _read_json(text: str) -> Any:
    """Several objects are rows if they have IDs, as an MCP tool's blocks do, and else a log."""
    values = []
    while text[:1] in ("{", "["):
        value, end = _decode(text)
        values.append(value)
        text = text[end:].lstrip()
        is_row = isinstance(value, dict) and "id" in value and len(values) <= _MOST_BLOCKS
        if not is_row and (values[1:] or text[:1] in ("{", "[")):
            return None
    return values if values[1:] else values[0]


def _read_literal(text: str) -> Any:
    """Reads what `str` made of a tool's return value."""
    if len(text) > _LONGEST_TEXT or not _LITERAL_START.match(text) or _WARNED_OF.search(text):
        return None
    try:
        return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _read_pairs(text: str) -> dict[str, str] | None:
    lines = text.splitlines()
    if len(lines) == 1:
        pairs = [(key, value) for key, value, *_ in find_pair_fields(text, 0, len(text))]
        if sum(len(key) + len(value) + 3 for key, value in pairs) < len(text) * 0.8:
            return None
    else:
        # What follows other text may be about something else.
        found = takewhile(bool, map(_PAIR_LINE.fullmatch, lines))
        pairs = [(pair[1], pair[2].strip()) for pair in found if pair]
        if len(pairs) < 2:
            return None
    # A key that comes twice belongs to two records, and nothing says where the second begins.
    if not pairs or len(dict(pairs)) < len(pairs):
        return None
    # Anyone can write such lines, as in a mail, and several would add up to an instruction.
    return {key: value for key, value in pairs if len(value.split()) <= _WORDS_IN_A_PAIR}


def find_subject(record: Mapping[str, Any], asked: Iterable[str] = ()) -> str | None:
    """Finds the ID that the record is about: its `id`, one that was asked for, or its first."""
    named = {key: str(value) for key, value in record.items() if isinstance(value, str | int)}
    ids = {key: value for key, value in named.items() if kind_of_key(key) is KeyKind.ID}
    wanted = set(asked)
    choices = (
        *(value for key, value in ids.items() if key.lower() == "id"),
        *(value for value in ids.values() if value in wanted),
        *ids.values(),
        *(value for key, value in islice(named.items(), 1) if kind_of_key(key)),
    )
    return next(filter(None, choices), None)


def find_names(value: Any, key: str = "", depth: int = 0) -> Iterator[str]:
    """Yields what the first records are called, as a user would speak of them."""
    if isinstance(value, str) and kind_of_key(key) is KeyKind.NAME:
        yield value
    elif isinstance(value, dict | list) and depth <= _DEEPEST_NAME:
        parts = value.items() if isinstance(value, dict) else ((key, one) for one in value)
        for name, part in islice(parts, _MOST_BLOCKS):
            yield from find_names(part, name, depth + 1)


def as_rows(value: Any) -> list[dict[str, Any]] | None:
    """Gives the records of a list of them, or of an object that has them under their IDs."""
    if isinstance(value, list):
        return value if value and all(isinstance(row, dict) for row in value) else None
    if not (isinstance(value, dict) and value):
        return None
    if not all(isinstance(row, dict) and re.search(r"\d", key) for key, row in value.items()):
        return None
    return [
        row if key in map(str, row.values()) else {"key": key, **row} for key, row in value.items()
    ]


def is_empty(value: Any) -> bool:
    """Tells whether a result is an empty list, with at most a note or a count beside it."""
    if isinstance(value, dict):
        rest = [key for key, one in value.items() if one not in ([], None)]
        is_note = all(map(_NOTE_KEY.fullmatch, rest))
        return not value or ([] in value.values() and is_note)
    return bool(value == [])
