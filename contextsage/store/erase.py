"""Erases whole threads."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, func, insert, select

from contextsage.errors import ConfigurationError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.records import Erasure, Head, Pruning, Thread
from contextsage.store.db import codes, tables
from contextsage.store.db.database import Database
from contextsage.store.integrity import chain
from contextsage.store.queries import threads
from contextsage.store.queries.erasures import read_erasures
from contextsage.store.queries.paging import PageRequest

PruneProgress = Callable[[Thread, int, int], None]

_THREADS_PER_QUERY = 500
_NO_CHAIN = bytes(16)
_NO_LINK = (0, chain.FIRST_PREVIOUS_HASH)


def forget(database: Database, thread_id: str) -> Erasure:
    """Erases a thread. A second call finishes a purge that was held up."""
    with database.reading() as connection:
        written_to = connection is not None and database.key(connection) is not None
    if not written_to:
        return _receipt(thread_id, datetime.now(UTC), {}).model_copy(update={"purged": True})
    with database.writing() as (connection, key):
        database.backend.lock(connection, codes.id_key(thread_id))
        receipt = _erase(connection, key, thread_id)
    return receipt.model_copy(update={"purged": database.purge()})


def prune(
    database: Database, older_than: timedelta, dry_run: bool, progress: PruneProgress | None
) -> Pruning:
    """Erases each idle thread in a transaction of its own, and purges once."""
    if not isinstance(older_than, timedelta) or older_than < timedelta(0):
        raise ConfigurationError("older_than must be a timedelta that is not negative")
    now = codes.to_microseconds(datetime.now(UTC))
    cutoff = max(now - older_than // timedelta(microseconds=1), -(2**63))
    with database.reading() as connection:
        if connection is None:
            return Pruning(threads=0, records=0, dry_run=dry_run, purged=not dry_run)
        counted = select(func.count()).select_from(threads.select_idle_threads(cutoff).subquery())
        total = connection.execute(counted).scalar_one()
    done = records = 0
    for thread in _idle(database, cutoff):
        erased = (_count_if_idle if dry_run else _erase_if_idle)(database, thread.thread_id, cutoff)
        if erased:
            done, records = done + 1, records + erased
            if progress:
                progress(thread, done, max(done, total))
    purged = not dry_run and database.purge()
    return Pruning(threads=done, records=records, dry_run=dry_run, purged=purged)


def _idle(database: Database, cutoff: int) -> Iterator[Thread]:
    cursor = None
    while True:
        paging = PageRequest("threads", _THREADS_PER_QUERY, cursor, threads.THREAD_ORDER)
        with database.reading() as connection:
            if connection is None:
                return
            page = threads.page_of_threads(connection, threads.select_idle_threads(cutoff), paging)
        yield from page
        if (cursor := page.next_cursor) is None:
            return


def _idle_records(connection: Connection, thread_id: str, cutoff: int) -> int:
    """Returns how many records the thread has, or 0 if one of them is recent."""
    records = tables.compactions
    totals = select(func.count(), func.max(records.c.created_at))
    count, last_at = connection.execute(
        totals.where(records.c.thread_key == codes.id_key(thread_id))
    ).one()
    return count if count and last_at < cutoff else 0


def _count_if_idle(database: Database, thread_id: str, cutoff: int) -> int:
    with database.reading() as connection:
        return _idle_records(connection, thread_id, cutoff) if connection else 0


def _erase_if_idle(database: Database, thread_id: str, cutoff: int) -> int:
    with database.writing() as (connection, key):
        database.backend.lock(connection, codes.id_key(thread_id))
        # It may have woken since it was listed.
        if not _idle_records(connection, thread_id, cutoff):
            return 0
        return _erase(connection, key, thread_id).records


def _erase(connection: Connection, key: Fingerprinter, thread_id: str) -> Erasure:
    thread_key = codes.id_key(thread_id)
    row = threads.thread_row(connection, thread_key)
    holder = thread_id if row is None else str(row["thread_id"])
    removed: dict[str, int] = {}
    link = None
    if holder == thread_id or codes.id_key(holder) != thread_key:  # else another ID has this key
        link = threads.last_link(connection, thread_key)
        for table in reversed((tables.threads, tables.compactions, *tables.PARTS)):
            its_rows = delete(table).where(table.c.thread_key == thread_key)
            removed[table.name] = connection.execute(its_rows).rowcount
    # No tombstone vouches for a head that is damaged or not there. One is left all the same,
    # because a compaction that is under way learns of the erasure from nothing else.
    if row is None or link is None or [*map(type, (row["chain_id"], *link))] != [bytes, int, bytes]:
        now, _ = _leave_tombstone(connection, key, thread_id, _NO_CHAIN, _NO_LINK)
        return _receipt(thread_id, now, removed)
    now, signature = _leave_tombstone(connection, key, thread_id, row["chain_id"], link)
    head = threads.head_of(thread_id, row["chain_id"], link)
    return _receipt(thread_id, now, removed, head, signature.hex())


def _leave_tombstone(
    connection: Connection,
    key: Fingerprinter,
    thread_id: str,
    chain_id: bytes,
    link: tuple[int, bytes],
) -> tuple[datetime, bytes]:
    """Returns its time and its signature."""
    now, taken = codes.to_microseconds(datetime.now(UTC)), read_erasures(connection, key, thread_id)
    while now in taken:  # a coarse clock gives two erasures the same primary key
        now += 1
    tombstone = {
        "thread_tag": chain.thread_tag(key, thread_id),
        "erased_at": now,
        "chain_id": chain_id,
        "sequence": link[0],
        "head_hash": link[1],
        "key_id": key.key_id,
        "chain_version": chain.CHAIN_VERSION,
    }
    signature = chain.sign_tombstone(key, tombstone)
    connection.execute(insert(tables.erasures), {**tombstone, "signature": signature})
    return codes.from_microseconds(now), signature


def _receipt(
    thread_id: str,
    erased_at: datetime,
    removed: dict[str, int],
    head: Head | None = None,
    signature: str | None = None,
) -> Erasure:
    return Erasure(
        thread_id=thread_id,
        erased_at=erased_at,
        records=removed.get(tables.compactions.name, 0),
        sources=removed.get(tables.sources.name, 0),
        facts=removed.get(tables.facts.name, 0),
        mentions=removed.get(tables.mentions.name, 0),
        head=head,
        signature=signature,
        purged=False,
    )
