"""Turns entries into rows at the end of their thread's chain."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain as flatten
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select

from contextsage.errors import StoreError, StoreKeyError
from contextsage.fingerprints import FINGERPRINT_VERSION, Fingerprinter
from contextsage.messages import RENDERING_VERSION
from contextsage.store import chain, codes, tables
from contextsage.store.backend import Columns
from contextsage.store.database import Database
from contextsage.store.entries import Entry, FactEntry, SourceEntry
from contextsage.store.tables import compactions
from contextsage.store.threads import last_link, thread_row

_COPIED_FIELDS = (
    "summary_id",
    "checkpoint_ns",
    "checkpoint_id",
    "generation",
    "input_tokens",
    "output_tokens",
    "source_count",
    "must_keep_facts",
    "summarized_facts",
    "restated_facts",
    "dropped_facts",
    "unsourced_facts",
    "trace_id",
    "key_id",
)

_NEW_THREAD = insert(tables.threads)
_NEW_RECORD = insert(compactions)
_RECORDED = select(compactions.c.summary_id).where(
    compactions.c.thread_key == bindparam("thread_key"),
    compactions.c.summary_key == bindparam("summary_key"),
)


def append(database: Database, entries: Sequence[Entry]) -> None:
    """Records one thread's entries in one transaction, but for those that are recorded already."""
    if not entries:
        return
    thread_id = entries[0].compaction.thread_id
    if any(entry.compaction.thread_id != thread_id for entry in entries):
        raise StoreError("the entries of one transaction must belong to one thread")
    # All that can be done before the lock is taken, is.
    prepared = [(compaction_row(entry), part_rows(entry)) for entry in entries]
    with database.writing() as (connection, key):
        database.backend.lock(connection, codes.id_key(thread_id))
        thread = _open_thread(connection, thread_id)
        link = last_link(connection, thread["thread_key"]) or (0, chain.FIRST_PREVIOUS_HASH)
        for row, parts in prepared:
            if connection.scalar(_RECORDED, row) == row["summary_id"]:
                continue
            row["sequence"], row["previous_hash"] = codes.stored(int, link[0]) + 1, link[1]
            row["hash"] = _sealed(key, thread, row, parts)
            connection.execute(_NEW_RECORD, row)
            record = (row["thread_key"], row["sequence"])
            for table, columns in zip(tables.PARTS, parts, strict=True):
                if columns:
                    database.backend.insert(connection, table, record, columns)
            link = (row["sequence"], row["hash"])


def new_thread_row(thread_id: str) -> dict[str, Any]:
    """The row that starts a chain."""
    return {
        "thread_key": codes.id_key(thread_id),
        "thread_id": thread_id,
        "sort_key": codes.id_bytes(thread_id)[: tables.SORT_KEY_BYTES],
        "chain_id": secrets.token_bytes(16),
    }


def _open_thread(connection: Connection, thread_id: str) -> Mapping[Any, Any]:
    found = thread_row(connection, codes.id_key(thread_id))
    if found is None:
        row = new_thread_row(thread_id)
        connection.execute(_NEW_THREAD, row)
        return row
    if found["thread_id"] != thread_id:
        raise StoreError("another thread ID holds this thread's key; run `contextsage verify`")
    return found


def _sealed(
    key: Fingerprinter, thread: Mapping[Any, Any], row: Mapping[str, Any], parts: Sequence[Columns]
) -> bytes:
    if row["key_id"] != key.key_id:
        raise StoreKeyError(
            f"the record was made with key ID {row['key_id']}, but the store's is {key.key_id}"
        )
    try:
        return chain.record_hash(key, thread, row, parts)
    except ValueError as error:
        raise StoreError(f"the record cannot be stored: {error}") from error


def compaction_row(entry: Entry) -> dict[str, Any]:
    """The entry's own row, without its place in the chain."""
    record = entry.compaction
    _check_ids([record.thread_id, record.summary_id, record.checkpoint_ns, record.checkpoint_id])
    return {
        **{name: getattr(record, name) for name in _COPIED_FIELDS},
        "thread_key": codes.id_key(record.thread_id),
        "summary_key": codes.id_key(record.summary_id),
        "step_id": None if entry.step_id is None else bytes.fromhex(entry.step_id),
        "location": codes.LOCATIONS.code[record.location],
        "kind": codes.KINDS.code[record.kind],
        "created_at": codes.to_microseconds(record.created_at),
        "trigger_reason": codes.TRIGGER_REASONS.code[record.trigger_reason],
        "validation_status": codes.VALIDATION_STATUSES.code[record.validation_status],
        "recovery_status": codes.RECOVERY_STATUSES.code[record.recovery_status],
        "skipped": codes.limits_mask(record.skipped),
        "summary_digest": bytes.fromhex(record.summary_digest),
        "backfilled": int(record.backfilled),
        "fingerprint_version": FINGERPRINT_VERSION,
        "rendering_version": RENDERING_VERSION,
        "chain_version": chain.CHAIN_VERSION,
    }


def part_rows(entry: Entry) -> list[Columns]:
    """The rows of `tables.PARTS`, each in the order of its primary key."""
    parent_ids = entry.compaction.parent_ids
    _check_ids(parent_ids)
    parents = [(number, codes.id_key(name), name) for number, name in enumerate(parent_ids)]
    return [_transposed(parents), _sources(entry.sources), *_facts(entry.facts)]


def _sources(sources: Sequence[SourceEntry]) -> Columns:
    if not sources:
        return []
    ordered = sorted(sources, key=itemgetter(0))
    position, ordinal, message_id, role, digest, shown, derived = _transposed(ordered)
    _check_ids(message_id)
    roles = _coded(codes.ROLES, role)
    return [position, ordinal, message_id, roles, digest, _flags(shown), _flags(derived)]


def _facts(facts: Sequence[FactEntry]) -> list[Columns]:
    if not facts:
        return [[], [], []]
    fact_id, kind, disposition, must_keep, superseded, mentions, spans = _transposed(facts)
    places = list(flatten.from_iterable(mentions))
    owners = [number for number, its in enumerate(mentions) for _ in its]
    return [
        [
            range(len(facts)),
            fact_id,
            _coded(codes.FACT_KINDS, kind),
            _coded(codes.DISPOSITIONS, disposition),
            _flags(must_keep),
            _flags(superseded),
        ],
        [owners, *_transposed(places)] if places else [],
        _transposed([(number, *span) for number, span in enumerate(spans) if span]),
    ]


def _transposed(rows: Sequence[tuple[Any, ...]]) -> Columns:
    # `zip(*rows)` makes an iterator for each row, which sets off the garbage collector.
    return [list(map(itemgetter(i), rows)) for i in range(len(rows[0]))] if rows else []


def _coded(enum: codes.Codes[codes.E], members: Iterable[codes.E]) -> list[int]:
    return list(map(enum.code.__getitem__, members))


def _flags(flags: Iterable[bool]) -> bytes:
    """A sequence of the integers 0 and 1, which drivers bind faster than booleans."""
    return bytes(flags)


def _check_ids(identifiers: Iterable[str | None]) -> None:
    """PostgreSQL cannot hold these, so neither database does."""
    joined = "".join(filter(None, identifiers))
    if "\0" in joined or joined.encode("utf-8", "replace") != codes.id_bytes(joined):
        raise StoreError("an ID that holds a NUL character or a lone surrogate cannot be stored")
