"""Erases whole threads."""

from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection, delete, func, insert, select

from contextsage._util.erasure_listeners import announce_erasure
from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import ConfigurationError, StoreError
from contextsage.formats.fingerprints import KeySet
from contextsage.formats.labels import Labels, read_labels
from contextsage.records import Erasure, Head, LabelErasure, Pruning, Thread
from contextsage.store.db import codes, tables
from contextsage.store.db.database import Database
from contextsage.store.integrity import chain
from contextsage.store.queries import threads
from contextsage.store.queries.erasures import read_erasures
from contextsage.store.queries.paging import PageRequest
from contextsage.store.queries.scope import Scope, thread_row

PruneProgress = Callable[[Thread, int, int], None]
EraseContent = Callable[[str], Mapping[str, bool]]
"""Deletes a thread's messages, and returns the fields of an `Erasure` that say what there was."""

_THREADS_PER_QUERY = 500
_NO_CHAIN = bytes(16)
_NO_LINK = (0, chain.FIRST_PREVIOUS_HASH)


class Eraser:
    """Erases the threads of one scope, each in a transaction of its own, and then purges once.

    Content goes first. If that fails, the records still show that the thread is not erased.
    """

    def __init__(
        self, database: Database, scope: Scope, erase_content: EraseContent | None = None
    ) -> None:
        self._database, self._scope, self._erase_content = database, scope, erase_content

    def forget(self, thread_id: str) -> Erasure:
        """Erases a thread. A second call finishes a purge that was held up."""
        receipt = self._forget(thread_id)
        return receipt.model_copy(update={"purged": self._purge()})

    def forget_labelled(
        self, labels: Labels, dry_run: bool, unrecorded: Collection[str] = ()
    ) -> LabelErasure:
        """Erases the threads that have a record with the labels, and the `unrecorded` ones."""
        if not (wanted := read_labels(labels)):
            raise ConfigurationError("name at least one label, or every thread would be erased")
        in_scope = self._scope.carry(wanted).lists(tables.threads.c.thread_key)
        with self._database.reading() as connection:
            query = select(tables.threads.c.thread_id).where(*in_scope)
            names = sorted({*(connection.scalars(query) if connection else ()), *unrecorded})
            records = sum(_total(connection, name)[0] for name in names) if connection else 0
        receipts = [] if dry_run else list(map(self._forget, names))
        purged = not dry_run and self._purge()
        return LabelErasure(
            labels=wanted,
            thread_ids=tuple(names),
            records=records if dry_run else sum(one.records for one in receipts),
            erasures=tuple(one.model_copy(update={"purged": purged}) for one in receipts),
            dry_run=dry_run,
            purged=purged,
        )

    def prune(
        self, older_than: timedelta, dry_run: bool, progress: PruneProgress | None
    ) -> Pruning:
        """Erases each thread that has been idle for that long."""
        if not isinstance(older_than, timedelta) or older_than < timedelta(0):
            raise ConfigurationError("older_than must be a timedelta that is not negative")
        now = codes.to_microseconds(datetime.now(UTC))
        cutoff = max(now - older_than // timedelta(microseconds=1), -(2**63))
        idle = threads.select_idle_threads(cutoff, self._scope)
        with self._database.reading() as connection:
            if connection is None:
                return Pruning(threads=0, records=0, dry_run=dry_run, purged=not dry_run)
            total = connection.execute(select(func.count()).select_from(idle.subquery())).scalar()
        done = records = 0
        for thread in self._list_all(idle):
            if erased := self._prune_thread(thread.thread_id, cutoff, dry_run):
                done, records = done + 1, records + erased
                if progress:
                    progress(thread, done, max(done, total or 0))
        purged = not dry_run and self._database.purge()
        return Pruning(threads=done, records=records, dry_run=dry_run, purged=purged)

    def _forget(self, thread_id: str) -> Erasure:
        stop_if_cancelled()
        thread_key, receipt = codes.id_key(thread_id), _receipt(thread_id, datetime.now(UTC), {})
        # The store's faults, such as a wrong key, come before any message is deleted.
        with self._database.reading() as connection:
            is_written = connection is not None and self._database.keys(connection) is not None
            is_visible = self._scope.holds(connection, thread_key) if connection else False
        if self._scope.is_limited and not is_visible:
            return receipt
        try:
            return self._erase_whole(receipt, is_written)
        finally:  # a part may be gone even after a failure
            announce_erasure(thread_id)

    def _erase_whole(self, receipt: Erasure, is_written: bool) -> Erasure:
        thread_id, thread_key = receipt.thread_id, codes.id_key(receipt.thread_id)
        deleted = self._erase_content(thread_id) if self._erase_content else {}
        try:
            if is_written:
                with self._database.writing() as (connection, keys):
                    self._database.backend.lock(connection, thread_key)
                    if self._scope.holds(connection, thread_key):
                        receipt = _erase(connection, keys, thread_id)
        except StoreError as error:
            if not any(deleted.values()):
                raise
            raise StoreError(
                f"the messages were deleted but the records remain, so run it again: {error}"
            ) from error
        if self._erase_content:  # a compaction may have been recorded, and kept more, meanwhile
            again = self._erase_content(thread_id)
            deleted = {name: had or again[name] for name, had in deleted.items()}
        return receipt.model_copy(update=deleted)

    def _prune_thread(self, thread_id: str, cutoff: int, dry_run: bool) -> int:
        """Returns the number of records erased. The thread may have woken since it was listed."""
        if dry_run or self._erase_content:
            with self._database.reading() as connection:
                count = self._count_if_idle(connection, thread_id, cutoff) if connection else 0
            return self._forget(thread_id).records if count and not dry_run else count
        with self._database.writing() as (connection, keys):
            self._database.backend.lock(connection, codes.id_key(thread_id))
            count = self._count_if_idle(connection, thread_id, cutoff)
            erased = count and _erase(connection, keys, thread_id).records
        if erased:
            announce_erasure(thread_id)
        return erased

    def _count_if_idle(self, connection: Connection, thread_id: str, cutoff: int) -> int:
        count, last_at = _total(connection, thread_id)
        is_idle = count and last_at < cutoff
        return count if is_idle and self._scope.holds(connection, codes.id_key(thread_id)) else 0

    def _list_all(self, query: tables.AnySelect) -> Iterator[Thread]:
        cursor = None
        while True:
            paging = PageRequest("threads", _THREADS_PER_QUERY, cursor, threads.THREAD_ORDER)
            with self._database.reading() as connection:
                if connection is None:
                    return
                page = threads.page_of_threads(connection, query, paging)
            yield from page
            if (cursor := page.next_cursor) is None:
                return

    def _purge(self) -> bool:
        with self._database.reading() as connection:
            is_written = connection is not None and self._database.keys(connection) is not None
        return not is_written or self._database.purge()


def _total(connection: Connection, thread_id: str) -> tuple[int, int]:
    """Returns the number of the thread's records, and the time of its latest."""
    records = tables.compactions.c
    totals = select(func.count(), func.max(records.created_at))
    count, last_at = connection.execute(
        totals.where(records.thread_key == codes.id_key(thread_id))
    ).one()
    return count, last_at


def _erase(connection: Connection, keys: KeySet, thread_id: str) -> Erasure:
    thread_key = codes.id_key(thread_id)
    row = thread_row(connection, thread_key)
    holder = thread_id if row is None else str(row["thread_id"])
    removed: dict[str, int] = {}
    link = None
    if holder == thread_id or codes.id_key(holder) != thread_key:  # else another ID has this key
        link = threads.last_link(connection, thread_key)
        if keys.old:
            records = tables.compactions.c
            hashes = select(records.hash).where(records.thread_key == thread_key)
            connection.execute(delete(tables.seals).where(tables.seals.c.hash.in_(hashes)))
        for table in reversed((tables.threads, tables.compactions, *tables.PARTS)):
            its_rows = delete(table).where(table.c.thread_key == thread_key)
            removed[table.name] = connection.execute(its_rows).rowcount
    # No tombstone vouches for a head that is damaged or not there. One is left all the same,
    # because a compaction that is under way learns of the erasure from nothing else.
    if row is None or link is None or [*map(type, (row["chain_id"], *link))] != [bytes, int, bytes]:
        now, _ = _leave_tombstone(connection, keys, thread_id, _NO_CHAIN, _NO_LINK)
        return _receipt(thread_id, now, removed)
    now, signature = _leave_tombstone(connection, keys, thread_id, row["chain_id"], link)
    head = threads.head_of(thread_id, row["chain_id"], link)
    return _receipt(thread_id, now, removed, head, signature.hex())


def _leave_tombstone(
    connection: Connection,
    keys: KeySet,
    thread_id: str,
    chain_id: bytes,
    link: tuple[int, bytes],
) -> tuple[datetime, bytes]:
    """Returns its time and its signature."""
    now, key = codes.to_microseconds(datetime.now(UTC)), keys.current
    taken = read_erasures(connection, keys, thread_id)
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
