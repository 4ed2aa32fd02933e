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
from contextsage.store.queries.paging import PageRequest

PruneProgress = Callable[[Thread, int, int], None]

_THREADS_PER_QUERY = 500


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


def erased_at(database: Database, thread_id: str) -> datetime | None:
    """Returns the time of the thread's latest tombstone."""
    with database.reading() as connection:
        if connection is None or (key := database.key(connection)) is None:
            return None
        its_own = tables.erasures.c.thread_tag == chain.thread_tag(key, thread_id)
        latest = connection.scalar(select(func.max(tables.erasures.c.erased_at)).where(its_own))
    return None if latest is None else codes.from_microseconds(latest)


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
    now, thread_key = datetime.now(UTC), codes.id_key(thread_id)
    row = threads.thread_row(connection, thread_key)
    holder = thread_id if row is None else str(row["thread_id"])
    if holder != thread_id and codes.id_key(holder) == thread_key:  # another ID with the same key
        return _receipt(thread_id, now, {})
    link = threads.last_link(connection, thread_key)
    removed = {
        table.name: connection.execute(
            delete(table).where(table.c.thread_key == thread_key)
        ).rowcount
        for table in reversed((tables.threads, tables.compactions, *tables.PARTS))
    }
    # A damaged thread is erased too, but no tombstone vouches for a head that is not there.
    if row is None or link is None or [*map(type, (row["chain_id"], *link))] != [bytes, int, bytes]:
        return _receipt(thread_id, now, removed)
    tombstone = {
        "thread_tag": chain.thread_tag(key, thread_id),
        "erased_at": codes.to_microseconds(now),
        "chain_id": row["chain_id"],
        "sequence": link[0],
        "head_hash": link[1],
        "key_id": key.key_id,
        "chain_version": chain.CHAIN_VERSION,
    }
    signature = chain.sign_tombstone(key, tombstone)
    connection.execute(insert(tables.erasures), {**tombstone, "signature": signature})
    head = threads.head_of(thread_id, row["chain_id"], link)
    return _receipt(thread_id, now, removed, head, signature.hex())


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
