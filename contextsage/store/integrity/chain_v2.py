"""Defines chain format 2, which docs/chain.md specifies.

Stored hashes depend on every line here for ever. The format lists no columns: it hashes each value
with its type and the names of its table and column. A null or an empty table adds nothing, so the
schema can grow without changing a hash.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from contextsage.formats.fingerprints import Fingerprinter

_INTEGER, _TEXT, _BYTES = 1, 2, 3
_RECORD_KEY = ("thread_key", "sequence")

_Block = Mapping[str, Sequence[Any]]


def hash_record(
    key: Fingerprinter,
    thread: Mapping[Any, Any],
    compaction: Mapping[Any, Any],
    parts: Mapping[str, _Block],
) -> bytes:
    """Hashes the thread's row, the record's row, and the record's rows in every other table."""
    blocks: dict[str, _Block] = {
        table: {name: cells for name, cells in columns.items() if name not in _RECORD_KEY}
        for table, columns in parts.items()
        if columns
    }
    blocks["contextsage_threads"] = _block_of(thread)
    blocks["contextsage_compactions"] = _block_of(compaction, without="hash")
    return key.sign("record-2", _pack_blocks(blocks))


def sign_tombstone(key: Fingerprinter, tombstone: Mapping[Any, Any]) -> bytes:
    """Hashes the tombstone's row."""
    blocks = {"contextsage_erasures": _block_of(tombstone, without="signature")}
    return key.sign("tombstone-2", _pack_blocks(blocks))


def _block_of(row: Mapping[Any, Any], without: str = "") -> _Block:
    return {name: [cell] for name, cell in row.items() if cell is not None and name != without}


def _pack_blocks(blocks: Mapping[str, _Block]) -> bytes:
    """Packs rows column by column, so that a million values take a few calls."""
    try:
        return b"".join(
            piece for table in sorted(blocks) for piece in _pack_block(table, blocks[table])
        )
    except (struct.error, TypeError) as error:
        raise ValueError("a value is not of its column's type") from error


def _pack_block(table: str, columns: _Block) -> Iterator[bytes]:
    filled = [(name, packed) for name in sorted(columns) if (packed := _pack_column(columns[name]))]
    yield _pack_name(table)
    yield _pack_integers([len(next(iter(columns.values()), ())), len(filled)])
    for name, packed in filled:
        yield _pack_name(name)
        yield packed


def _pack_column(cells: Sequence[Any]) -> bytes:
    """Packs which rows are null, and the values of the others. It is empty if all are null."""
    try:
        # Few columns have nulls, and looking for them takes as long as packing.
        return _pack_integers([0]) + _pack_values(cells)
    except (struct.error, TypeError):
        nulls = [number for number, cell in enumerate(cells) if cell is None]
    values = [cell for cell in cells if cell is not None]
    return _pack_integers([len(nulls), *nulls]) + _pack_values(values) if values else b""


def _pack_values(values: Sequence[Any]) -> bytes:
    """Packs values of one type. Any that is not of the first one's type makes it raise."""
    if isinstance(values[0], int):
        return struct.pack(f">q{len(values)}q", _INTEGER, *values)
    kind = _BYTES
    if isinstance(values[0], str):
        kind, values = _TEXT, list(map(str.encode, values))
    return _pack_integers([kind, *map(len, values)]) + b"".join(values)


def _pack_name(name: str) -> bytes:
    encoded = name.encode()
    return len(encoded).to_bytes(8) + encoded


def _pack_integers(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}q", *numbers)
