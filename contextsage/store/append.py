"""Turns a compaction into rows at the end of its thread's chain."""

import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, select

from contextsage._util.workers import computing, stop_if_cancelled
from contextsage.errors import ConfigurationError, StoreError, StoreKeyError
from contextsage.formats.fingerprints import FINGERPRINT_VERSION, Fingerprinter
from contextsage.formats.labels import read_labels
from contextsage.records import Compaction, Disposition, FactKind, Finding, Role
from contextsage.store.db import codes, tables
from contextsage.store.db.backend import Columns
from contextsage.store.db.database import Database
from contextsage.store.db.tables import compactions
from contextsage.store.integrity import chain
from contextsage.store.queries.erasures import read_erasures
from contextsage.store.queries.scope import EVERY_THREAD, Scope, thread_row
from contextsage.store.queries.threads import last_link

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
    "finding_count",
    "checker_model",
    "producer",
    "model",
    "model_input_tokens",
    "model_output_tokens",
    "latency_ms",
    "rendering_version",
)

_NEW_THREAD = insert(tables.threads)
_NEW_RECORD = insert(compactions)
_RECORDED = select(compactions.c.summary_id).where(
    compactions.c.thread_key == bindparam("thread_key"),
    compactions.c.summary_key == bindparam("summary_key"),
)


class ErasedError(StoreError):
    """The thread was erased after the compaction began."""


class OutOfScopeError(StoreError):
    """A scoped store was asked to write to a thread that is not its own."""


class StaleKeyError(StoreKeyError):
    """The entry was made under another key than the store's, as when that was just rotated."""


class SourceEntry(NamedTuple):
    """Holds a `Source` as it is written. Its fields are named after the columns."""

    position: int
    ordinal: int
    message_id: str | None
    role: Role
    digest: bytes
    shown: bool
    derived: bool


class FactEntry(NamedTuple):
    """Holds a `Fact` as it is written. A compaction has each `fact_id` once."""

    fact_id: bytes
    kind: FactKind
    disposition: Disposition
    must_keep: bool
    superseded: bool
    mentions: Sequence[tuple[int, int, int]]
    """Each is a source's position, a start and an end. The positions rise, and none repeats."""
    summary_span: tuple[int, int] | None = None
    quoted_in: Collection[int] = ()
    """In the sources at these positions, the mention is in a tool's or a document's words."""


class BulkEntry(NamedTuple):
    """Holds plain values and their mentions in columns. They follow an entry's other facts."""

    fact_ids: Sequence[bytes] = ()
    dispositions: Sequence[Disposition] = ()
    numbers: Sequence[int] = ()
    """This and the rest have a cell for each mention, sorted by its fact's place in `fact_ids`."""
    positions: Sequence[int] = ()
    starts: Sequence[int] = ()
    ends: Sequence[int] = ()


class Entry(NamedTuple):
    """Holds everything that is stored about one compaction."""

    compaction: Compaction
    step_id: str | None
    """This is 32 hex digits. An entry supersedes the thread's earlier ones with the same ID."""
    sources: Sequence[SourceEntry]
    facts: Sequence[FactEntry]
    epoch: int | None = None
    """If it is given, the entry is refused unless the thread has this many tombstones."""
    bulk: BulkEntry = BulkEntry()


def append(database: Database, entries: Sequence[Entry], scope: Scope = EVERY_THREAD) -> None:
    """Records one thread's entries in one transaction, skipping any that is recorded already."""
    if not entries:
        return
    thread_id = entries[0].compaction.thread_id
    if any(entry.compaction.thread_id != thread_id for entry in entries):
        raise StoreError("the entries of one transaction must belong to one thread")
    if not all(entry.compaction.labels.items() >= set(scope.owned) for entry in entries):
        raise OutOfScopeError("the record's labels are not those of the store's scope")
    # All that can be done before the lock is taken, is.
    with computing():
        prepared = [(compaction_row(entry), part_rows(entry)) for entry in entries]
    with database.writing() as (connection, keys):
        database.backend.lock(connection, thread_key := codes.id_key(thread_id))
        if not scope.holds(connection, thread_key) and thread_row(connection, thread_key):
            raise OutOfScopeError(f"thread {thread_id!r} is outside the store's scope")
        # An erasure holds the same lock, so it is either seen here or removes these rows.
        epoch = len(read_erasures(connection, keys, thread_id))
        if any(entry.epoch not in (None, epoch) for entry in entries):
            raise ErasedError(f"thread {thread_id!r} was erased after these messages were read")
        thread = _open_thread(connection, thread_id)
        link = last_link(connection, thread["thread_key"]) or (0, chain.FIRST_PREVIOUS_HASH)
        for row, parts in prepared:
            if connection.scalar(_RECORDED, row) == row["summary_id"]:
                continue
            row["sequence"], row["previous_hash"] = codes.check_type(int, link[0]) + 1, link[1]
            row["hash"] = _hash_record(keys.current, thread, row, parts)
            connection.execute(_NEW_RECORD, row)
            record = (row["thread_key"], row["sequence"])
            for table in tables.PARTS:
                if columns := parts.get(table.name):
                    database.backend.insert(connection, table, record, columns)
            link = (row["sequence"], row["hash"])
        # A later attempt at this step may be recorded by now, and this one would supersede it.
        stop_if_cancelled()


def new_thread_row(thread_id: str) -> dict[str, Any]:
    """Returns the row that starts a new chain."""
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


def _hash_record(
    key: Fingerprinter, thread: Mapping[Any, Any], row: Mapping[str, Any], parts: chain.Parts
) -> bytes:
    if row["key_id"] != key.key_id:
        raise StaleKeyError(
            f"the record was made with key ID {row['key_id']}, but the store's is {key.key_id}"
        )
    try:
        with computing():
            return chain.hash_record(key, thread, row, parts)
    except ValueError as error:
        raise StoreError(f"the record cannot be stored: {error}") from error


def compaction_row(entry: Entry) -> dict[str, Any]:
    """Returns the entry's row in `compactions`, without its place in the chain."""
    record = entry.compaction
    _check_ids([record.thread_id, record.summary_id, record.checkpoint_ns, record.checkpoint_id])
    _check_ids([record.checker_model, record.producer, record.model])
    if len(record.findings) > (record.finding_count or 0):  # lists find a record by its count
        raise StoreError("a record with more findings than its finding_count cannot be stored")
    return {
        **{name: getattr(record, name) for name in _COPIED_FIELDS},
        "thread_key": codes.id_key(record.thread_id),
        "summary_key": codes.id_key(record.summary_id),
        "step_id": codes.from_hex(entry.step_id),
        "location": codes.LOCATIONS.encode(record.location),
        "kind": codes.KINDS.encode(record.kind),
        "created_at": codes.to_microseconds(record.created_at),
        "trigger_reason": codes.TRIGGER_REASONS.encode(record.trigger_reason),
        "validation_status": codes.VALIDATION_STATUSES.encode(record.validation_status),
        "recovery_status": codes.RECOVERY_STATUSES.encode(record.recovery_status),
        "skipped": codes.encode_limits(record.skipped),
        "summary_digest": bytes.fromhex(record.summary_digest),
        "backfilled": int(record.backfilled),
        "checker": codes.CHECKERS.encode_optional(record.checker),
        "checker_status": codes.CHECKER_STATUSES.encode_optional(record.checker_status),
        "revised": int(record.revised),
        "prompt_id": codes.from_hex(record.prompt_id),
        "fingerprint_version": FINGERPRINT_VERSION,
        "chain_version": chain.CHAIN_VERSION,
    }


def part_rows(entry: Entry) -> chain.Parts:
    """Returns the entry's rows in `tables.PARTS`, each table's in the order of its primary key."""
    return {
        tables.parents.name: _parent_rows(entry.compaction.parent_ids),
        tables.sources.name: _source_rows(entry.sources),
        tables.facts.name: _fact_rows(entry.facts, entry.bulk),
        tables.mentions.name: _mention_rows(entry.facts, entry.bulk),
        tables.summary_spans.name: _summary_span_rows(entry.facts),
        tables.findings.name: _finding_rows(entry.compaction.findings),
        tables.labels.name: _label_rows(entry.compaction.labels),
    }


def _parent_rows(parent_ids: Sequence[str]) -> Columns:
    _check_ids(parent_ids)
    rows = [(number, codes.id_key(name), name) for number, name in enumerate(parent_ids)]
    return _transpose(rows, ("number", "parent_key", "parent_id"))


def _source_rows(sources: Sequence[SourceEntry]) -> Columns:
    if not sources:
        return {}
    given = _transpose(sorted(sources, key=itemgetter(0)), SourceEntry._fields)
    _check_ids(given["message_id"])
    return {
        **given,
        "role": codes.ROLES.encode_all(given["role"]),
        "shown": _encode_flags(given["shown"]),
        "derived": _encode_flags(given["derived"]),
    }


def _fact_rows(facts: Sequence[FactEntry], bulk: BulkEntry) -> Columns:
    if not (facts or bulk.fact_ids):
        return {}
    more = len(bulk.fact_ids)
    kinds = [*(fact.kind for fact in facts), *repeat(FactKind.VALUE, more)]
    dispositions = [*(fact.disposition for fact in facts), *bulk.dispositions]
    return {
        "number": range(len(facts) + more),
        "fact_id": [*(fact.fact_id for fact in facts), *bulk.fact_ids],
        "kind": codes.FACT_KINDS.encode_all(kinds),
        "disposition": codes.DISPOSITIONS.encode_all(dispositions),
        "must_keep": _encode_flags([fact.must_keep for fact in facts]) + bytes(more),
        "superseded": _encode_flags([fact.superseded for fact in facts]) + bytes(more),
    }


def _mention_rows(facts: Sequence[FactEntry], bulk: BulkEntry) -> Columns:
    places = [place for fact in facts for place in fact.mentions]
    if not (places or bulk.numbers):
        return {}
    owners = [number for number, fact in enumerate(facts) for _ in fact.mentions]
    rows: dict[str, Sequence[int | None]] = {
        "number": [*owners, *map(len(facts).__add__, bulk.numbers)],
        "position": [*map(itemgetter(0), places), *bulk.positions],
        "span_start": [*map(itemgetter(1), places), *bulk.starts],
        "span_end": [*map(itemgetter(2), places), *bulk.ends],
    }
    if any(fact.quoted_in for fact in facts):
        tool = codes.ROLES.encode(Role.TOOL)
        roles = (
            tool if one[0] in fact.quoted_in else None for fact in facts for one in fact.mentions
        )
        rows["role"] = [*roles, *repeat(None, len(bulk.numbers))]
    return rows


def _summary_span_rows(facts: Sequence[FactEntry]) -> Columns:
    rows = [(number, *fact.summary_span) for number, fact in enumerate(facts) if fact.summary_span]
    return _transpose(rows, ("number", "span_start", "span_end"))


def _finding_rows(findings: Sequence[Finding]) -> Columns:
    if not findings:
        return {}
    return {
        "number": range(len(findings)),
        "kind": codes.FINDING_KINDS.encode_all(one.kind for one in findings),
        **_transpose([one.span for one in findings], ("span_start", "span_end")),
        "fact_id": [codes.from_hex(one.fact_id) for one in findings],
        "checker": codes.CHECKERS.encode_all(one.checker for one in findings),
    }


def _label_rows(labels: Mapping[str, str]) -> Columns:
    try:
        checked = read_labels(labels)
    except ConfigurationError as error:
        raise StoreError(f"the record cannot be stored: {error}") from None
    rows = [(number, *label) for number, label in enumerate(sorted(checked.items()))]
    return _transpose(rows, ("number", "name", "value"))


def _transpose(rows: Sequence[tuple[Any, ...]], names: Sequence[str]) -> Columns:
    # `zip(*rows)` makes an iterator for each row, which sets off the garbage collector.
    return {name: list(map(itemgetter(i), rows)) for i, name in enumerate(names)} if rows else {}


def _encode_flags(flags: Iterable[bool]) -> bytes:
    """Converts flags to the integers 0 and 1, which drivers bind faster than booleans."""
    return bytes(flags)


def _check_ids(identifiers: Iterable[str | None]) -> None:
    """Refuses, on both databases, the IDs and names that PostgreSQL cannot hold."""
    joined = "".join(filter(None, identifiers))
    if "\0" in joined or joined.encode("utf-8", "replace") != codes.id_bytes(joined):
        raise StoreError("an ID or name with a NUL character or a lone surrogate cannot be stored")
