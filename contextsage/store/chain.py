"""The keyed hash chain. Stored rows depend on it for ever; docs/chain.md specifies it."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Column, Integer, Table, Text

from contextsage.fingerprints import HASH_BYTES, Fingerprinter
from contextsage.store import codes, tables
from contextsage.store.backend import Columns

CHAIN_VERSION = 1
FIRST_PREVIOUS_HASH = bytes(32)

_RECORD_KEY = ("thread_key", "sequence")


def _columns(table: Table, *, but: Sequence[str] = ()) -> list[Column[Any]]:
    return [column for column in table.columns if column.name not in but]


_THREAD = _columns(tables.threads)
_COMPACTION = _columns(tables.compactions, but=["hash"])
_PARTS = [_columns(table, but=_RECORD_KEY) for table in tables.PARTS]
_TOMBSTONE = _columns(tables.erasures, but=["signature"])


def record_hash(
    key: Fingerprinter,
    thread: Mapping[Any, Any],
    compaction: Mapping[Any, Any],
    parts: Sequence[Columns],
) -> bytes:
    """The hash of a record. `parts` follows `tables.PARTS`, without thread key and sequence.

    Raises ValueError if a value is not of its column's type.
    """
    blocks = [_row(_THREAD, thread), _row(_COMPACTION, compaction)]
    blocks += (_block(columns, part) for columns, part in zip(_PARTS, parts, strict=True))
    return key.sign("record", b"".join(blocks))


def tombstone_signature(key: Fingerprinter, tombstone: Mapping[Any, Any]) -> bytes:
    """The hash of a tombstone. Raises ValueError if a value is not of its column's type."""
    return key.sign("tombstone", _row(_TOMBSTONE, tombstone))


def thread_tag(key: Fingerprinter, thread_id: str) -> bytes:
    """Stands for an erased thread's ID, which only someone who has the key can confirm."""
    return key.sign("thread", codes.id_bytes(thread_id))[:HASH_BYTES]


def _row(columns: Sequence[Column[Any]], row: Mapping[Any, Any]) -> bytes:
    return _block(columns, [[row[column.name]] for column in columns])


def _block(columns: Sequence[Column[Any]], values: Columns) -> bytes:
    """Column by column, so that a million values are packed in a few calls."""
    if not values:
        return _integers([0])
    try:
        return b"".join([_integers([len(values[0])]), *_packed(columns, values)])
    except (struct.error, TypeError) as error:
        raise ValueError("a value is not of its column's type") from error


def _packed(columns: Sequence[Column[Any]], values: Columns) -> Iterator[bytes]:
    for column, cells in zip(columns, values, strict=True):
        if isinstance(column.type, Integer):
            yield _integers(cells)
            continue
        if isinstance(column.type, Text):
            cells = [None if cell is None else str.encode(cell) for cell in cells]
        if column.nullable:
            yield _integers([-1 if cell is None else len(cell) for cell in cells])
            yield b"".join([cell for cell in cells if cell is not None])
        else:
            yield _integers(list(map(len, cells)))
            yield b"".join(cells)


def _integers(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}q", *numbers)
