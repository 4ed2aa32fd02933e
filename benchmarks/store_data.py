"""Made-up records for the store's benchmark.

Of 21 threads, 20 compact once and one compacts ten times. IDs have 36 characters, a message holds
five mentions, and a fact has one or two, or none when it is only carried over. One record in 30
has a finding. Each record has two labels, and the threads are spread over ten tenants, two models
and a year.
"""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import repeat

from sqlalchemy import Table

from contextsage import ProvenanceStore
from contextsage.records import Disposition, FactKind
from contextsage.store.append import Entry, FactEntry, compaction_row, new_thread_row, part_rows
from contextsage.store.db import tables
from contextsage.store.integrity import chain
from contextsage.store.internal import RecordLog
from tests.store.builders import KEY, SIGNER, START, edit, editing, entry, fact_id, finding, source

COMMON_VALUE = "REGION-4471"
TENANTS = 10
DAYS = 365
THREADS_PER_UNIT = 21
MENTIONS_PER_UNIT = 20 * 50 + 10 * 100

_MENTIONS_PER_MESSAGE = 5
_UNITS_PER_LOAD = 100
_FLAGGED_GENERATION = 5


def long_thread(unit: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(unit)))


def tenant_of(unit: int) -> str:
    return f"tenant-{unit % TENANTS}"


def rare_value(thread_id: str, generation: int) -> str:
    return f"ORD-{uuid.uuid5(uuid.NAMESPACE_OID, f'{thread_id}/{generation}').int % 10**14}"


def fill(url: str, units: int) -> None:
    """Loads the rows that `RecordLog.append` would write, in bulk, which saves most of an hour."""
    with ProvenanceStore(url, key=KEY) as store:
        RecordLog(store).fingerprinter(create=True)
        for first in range(0, units, _UNITS_PER_LOAD):
            rows = defaultdict(list)
            for unit in range(first, min(first + _UNITS_PER_LOAD, units)):
                for entries in _threads(unit):
                    _add_rows(rows, [_place(one, unit) for one in entries])
            _load(url, rows)
        if not url.startswith("sqlite"):
            edit(url, "ANALYZE")  # as autovacuum does while a store grows
        checked = store.verify(long_thread(units - 1))
        assert (checked.ok, checked.records) == (True, 10)


def _place(one: Entry, unit: int) -> Entry:
    record = one.compaction
    fields = {
        "labels": {"tenant": tenant_of(unit), "user_id": str(unit)},
        "model": f"model-{unit % 2}",
        "created_at": START + timedelta(days=unit % DAYS, minutes=record.generation),
    }
    return one._replace(compaction=record.model_copy(update=fields))


def _threads(unit: int) -> Iterator[list[Entry]]:
    for _ in range(20):
        yield [typical_entry(str(uuid.uuid4()), mentions=50)]
    entries = [typical_entry(long_thread(unit))]
    while len(entries) < 10:
        entries.append(typical_entry(long_thread(unit), entries[-1]))
    yield entries


def _add_rows(rows: dict[Table, list[tuple]], entries: list[Entry]) -> None:
    thread = new_thread_row(entries[0].compaction.thread_id)
    rows[tables.threads].append(tuple(map(thread.get, tables.threads.columns.keys())))
    previous = chain.FIRST_PREVIOUS_HASH
    for sequence, one in enumerate(entries, 1):
        row = {**compaction_row(one), "sequence": sequence, "previous_hash": previous}
        parts = part_rows(one)
        previous = row["hash"] = chain.hash_record(SIGNER, thread, row, parts)
        rows[tables.compactions].append(tuple(map(row.get, tables.compactions.columns.keys())))
        record = {"thread_key": repeat(thread["thread_key"]), "sequence": repeat(sequence)}
        for table in tables.PARTS:
            if columns := parts.get(table.name):
                given = {**record, **columns}
                cells = (given.get(column.name, repeat(None)) for column in table.columns)
                rows[table] += zip(*cells, strict=False)


def _load(url: str, rows: dict[Table, list[tuple]]) -> None:
    with editing(url) as connection:
        driver = connection.connection.driver_connection
        for table, its_rows in rows.items():
            target = f"{table.name} ({', '.join(table.columns.keys())})"
            if connection.dialect.name == "sqlite":
                marks = ",".join("?" * len(table.columns))
                driver.execute("PRAGMA cache_size = -500000")
                driver.executemany(f"INSERT INTO {target} VALUES ({marks})", its_rows)
                continue
            with driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
                for row in its_rows:
                    copy.write_row(row)


def typical_entry(thread_id: str, parent: Entry | None = None, mentions: int = 100) -> Entry:
    generation = parent.compaction.generation + 1 if parent else 1
    messages = mentions // _MENTIONS_PER_MESSAGE
    sources = [
        source(position, str(uuid.uuid4()), ordinal=generation * messages + position)
        for position in range(1, messages + 1)
    ]
    ids = [fact_id(rare_value(thread_id, generation))]
    ids += [] if parent else [fact_id(COMMON_VALUE)]
    ids += (os.urandom(16) for _ in range(mentions * 7 // 10 - len(ids)))
    twice = mentions - len(ids)
    facts = [
        _fact(one, [1 + n % (messages - 1) + k for k in range(1 + (n < twice))], must_keep=n < 8)
        for n, one in enumerate(ids)
    ]
    if parent:
        sources.append(source(0, parent.compaction.summary_id, derived=True))
        facts += (_fact(one.fact_id, [], must_keep=True) for one in parent.facts[2:8])
    return _entry(thread_id, sources, facts, generation)


def shaped_entry(thread_id: str, sources: int = 3, facts: int = 20_000, each: int = 1) -> Entry:
    return _entry(
        thread_id,
        [source(position, str(uuid.uuid4())) for position in range(sources)],
        [
            _fact(os.urandom(16), [(n * each + k) % sources for k in range(each)])
            for n in range(facts)
        ],
    )


def _fact(identifier: bytes, positions: list[int], must_keep: bool = False) -> FactEntry:
    start = identifier[0] * 8
    return FactEntry(
        identifier,
        FactKind.VALUE,
        Disposition.RESTATED if must_keep else Disposition.DROPPED,
        must_keep,
        False,
        [(position, start, start + 12) for position in positions],
    )


def _entry(thread_id: str, sources: list, facts: list, generation: int = 1) -> Entry:
    return entry(
        str(uuid.uuid4()),
        thread_id,
        sources=sources,
        facts=facts,
        generation=generation,
        step=uuid.uuid4().int,
        checkpoint_id=str(uuid.uuid4()),
        findings=[finding("FAKE-7001")] if generation == _FLAGGED_GENERATION else [],
    )
