"""Defines chain format 1, which docs/chain.md specifies.

Stored hashes depend on every line here for ever. So the columns are written out, and are never
taken from the live tables: a column or a table that is added later is no part of this format.
A value in one is refused, because the hash would not vouch for it.
"""

import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal

from contextsage.formats.fingerprints import Fingerprinter

ColumnTypes = Mapping[str, Literal["integer", "text", "text or null", "bytes", "bytes or null"]]

THREAD: ColumnTypes = {
    "thread_key": "integer",
    "thread_id": "text",
    "sort_key": "bytes",
    "chain_id": "bytes",
}
COMPACTION: ColumnTypes = {
    "thread_key": "integer",
    "sequence": "integer",
    "summary_key": "integer",
    "summary_id": "text",
    "step_id": "bytes or null",
    "checkpoint_ns": "text",
    "checkpoint_id": "text or null",
    "location": "integer",
    "kind": "integer",
    "generation": "integer",
    "created_at": "integer",
    "trigger_reason": "integer",
    "validation_status": "integer",
    "recovery_status": "integer",
    "input_tokens": "integer",
    "output_tokens": "integer",
    "source_count": "integer",
    "must_keep_facts": "integer",
    "summarized_facts": "integer",
    "restated_facts": "integer",
    "dropped_facts": "integer",
    "unsourced_facts": "integer",
    "skipped": "integer",
    "summary_digest": "bytes",
    "trace_id": "text or null",
    "backfilled": "integer",
    "key_id": "text",
    "fingerprint_version": "integer",
    "rendering_version": "integer",
    "chain_version": "integer",
    "previous_hash": "bytes",
}
PARTS: Mapping[str, ColumnTypes] = {
    "contextsage_parents": {
        "number": "integer",
        "parent_key": "integer",
        "parent_id": "text",
    },
    "contextsage_sources": {
        "position": "integer",
        "ordinal": "integer",
        "message_id": "text or null",
        "role": "integer",
        "digest": "bytes",
        "shown": "integer",
        "derived": "integer",
    },
    "contextsage_facts": {
        "number": "integer",
        "fact_id": "bytes",
        "kind": "integer",
        "disposition": "integer",
        "must_keep": "integer",
        "superseded": "integer",
    },
    "contextsage_mentions": {
        "number": "integer",
        "position": "integer",
        "span_start": "integer",
        "span_end": "integer",
    },
    "contextsage_summary_spans": {
        "number": "integer",
        "span_start": "integer",
        "span_end": "integer",
    },
}
TOMBSTONE: ColumnTypes = {
    "thread_tag": "bytes",
    "erased_at": "integer",
    "chain_id": "bytes",
    "sequence": "integer",
    "head_hash": "bytes",
    "key_id": "text",
    "chain_version": "integer",
}


def hash_record(
    key: Fingerprinter,
    thread: Mapping[Any, Any],
    compaction: Mapping[Any, Any],
    parts: Mapping[str, Mapping[str, Sequence[Any]]],
) -> bytes:
    """Hashes the thread's row, the record's row, and then the record's rows in each of `PARTS`."""
    for table, columns in parts.items():
        known = [*PARTS[table], "thread_key", "sequence"] if table in PARTS else []
        _refuse_other_values(columns, known)
    blocks = [_pack_row(THREAD, thread), _pack_row(COMPACTION, compaction, "hash")]
    blocks += (_pack_block(types, parts.get(table, {})) for table, types in PARTS.items())
    return key.sign("record", b"".join(blocks))


def sign_tombstone(key: Fingerprinter, tombstone: Mapping[Any, Any]) -> bytes:
    """Hashes the tombstone's row."""
    return key.sign("tombstone", _pack_row(TOMBSTONE, tombstone, "signature"))


def _refuse_other_values(columns: Mapping[str, Sequence[Any]], known: Collection[str]) -> None:
    if any(cell is not None for name in columns.keys() - known for cell in columns[name]):
        raise ValueError("a value is in a column that format 1 does not have")


def _pack_row(types: ColumnTypes, row: Mapping[Any, Any], *unhashed: str) -> bytes:
    columns = {name: [cell] for name, cell in row.items()}
    _refuse_other_values(columns, [*types, *unhashed])
    return _pack_block(types, columns)


def _pack_block(types: ColumnTypes, columns: Mapping[str, Sequence[Any]]) -> bytes:
    """Packs rows column by column, so that a million values take a few calls."""
    if not columns:
        return _pack_integers([0])
    count = len(columns[next(iter(types))])
    try:
        return b"".join([_pack_integers([count]), *_pack_columns(types, columns)])
    except (struct.error, TypeError) as error:
        raise ValueError("a value is not of its column's type") from error


def _pack_columns(types: ColumnTypes, columns: Mapping[str, Sequence[Any]]) -> Iterator[bytes]:
    for name, kind in types.items():
        cells = columns[name]
        if kind == "integer":
            yield _pack_integers(cells)
            continue
        if kind in ("text", "text or null"):
            cells = [None if cell is None else str.encode(cell) for cell in cells]
        if kind in ("text or null", "bytes or null"):
            yield _pack_integers([-1 if cell is None else len(cell) for cell in cells])
            yield b"".join([cell for cell in cells if cell is not None])
        else:
            yield _pack_integers(list(map(len, cells)))
            yield b"".join(cells)


def _pack_integers(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}q", *numbers)
