"""Defines `ProvenanceStore`, the store's public interface."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Self, TextIO, TypeVar
from uuid import UUID

from contextsage._util.workers import async_twin
from contextsage.errors import ConfigurationError
from contextsage.records import (
    Compaction,
    Erasure,
    Fact,
    Finding,
    FindingKind,
    Head,
    Page,
    Pruning,
    Source,
    Thread,
    Trace,
    Upgrade,
    Verification,
)
from contextsage.store import erase
from contextsage.store.db.connect import Address
from contextsage.store.db.database import Database
from contextsage.store.erase import PruneProgress
from contextsage.store.export import Format, export_records
from contextsage.store.integrity import verify
from contextsage.store.queries import facts, findings, history, threads, traces
from contextsage.store.queries.paging import DEFAULT_LIMIT, Filters, PageRequest

T = TypeVar("T")

ThreadId = str | UUID | int


class ProvenanceStore:
    """Keeps a record of every compaction: IDs, counts and keyed hashes, never content.

    `database` is a URL, the path of a SQLite file or a SQLAlchemy engine. It defaults to
    `CONTEXTSAGE_DATABASE_URL`, else `./.contextsage/provenance.db`. `key` defaults to
    `CONTEXTSAGE_KEY`, else, on SQLite, to a file beside the database. Nothing is opened until it
    is needed, and only a write creates anything. Threads may share one store.

    Each method that does I/O has an async twin whose name begins with `a`.
    """

    def __init__(self, database: Address = None, *, key: str | bytes | None = None) -> None:
        self._database = Database(database, key)

    def __repr__(self) -> str:
        return f"ProvenanceStore({self.location!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    @property
    def location(self) -> str:
        """Returns the database's path, or its URL without the password."""
        return self._database.backend.location

    @property
    def _lane(self) -> str:
        return self.location

    def close(self) -> None:
        """Closes the store's own connections. An engine that was handed in is left open."""
        self._database.close()

    def exists(self) -> bool:
        """Returns whether the database holds a store. One that does not reads as empty."""
        with self._database.reading() as connection:
            return connection is not None

    def threads(
        self,
        *,
        thread_id: ThreadId | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        unsourced: bool = False,
        failed: bool = False,
        flagged: bool = False,
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Thread]:
        """Lists the threads that have a record which meets the filters of `history`, by ID."""
        paging = PageRequest("threads", limit, cursor, threads.THREAD_ORDER)
        filters = Filters(since, until, unsourced, failed, flagged)
        return self._read_page(threads.list_threads, optional_id_text(thread_id), filters, paging)

    def history(
        self,
        thread_id: ThreadId,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        unsourced: bool = False,
        failed: bool = False,
        flagged: bool = False,
        include_superseded: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Compaction]:
        """Lists a thread's compactions, oldest first.

        The filters keep those made from `since` on and before `until`, those with `unsourced`
        facts, those `flagged` with a finding, and those whose validation `failed`, recovered or
        not. A validation status that this version does not know may be a failure, so `failed`
        keeps it too.
        """
        paging = PageRequest("history", limit, cursor, history.HISTORY_ORDER)
        filters = Filters(since, until, unsourced, failed, flagged)
        name = id_text(thread_id)
        return self._read_page(history.list_history, name, filters, include_superseded, paging)

    def compaction(self, summary_id: str, thread_id: ThreadId | None = None) -> Compaction:
        """Returns one compaction, with its sources, findings, and must-keep and unsourced facts."""
        return self._read_record(history.whole_record, summary_id, thread_id)

    def facts(
        self,
        summary_id: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Fact]:
        """Lists all the facts of a compaction, dropped ones included."""
        paging = PageRequest("facts", limit, cursor, facts.FACT_ORDER)
        return self._read_record(facts.list_facts, summary_id, thread_id, paging)

    def findings(
        self,
        thread_id: ThreadId | None = None,
        *,
        kind: FindingKind | str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Finding]:
        """Lists what was found wrong with summaries, oldest first. Superseded ones are left out.

        Without a `limit`, a page has all the findings of one thread, or 50 across threads.
        """
        paging = PageRequest("findings", _limit(limit, thread_id), cursor, findings.FINDING_ORDER)
        wanted = optional_id_text(thread_id), findings.code_of_kind(kind), Filters(since, until)
        return self._read_page(findings.list_findings, *wanted, paging)

    def lineage(
        self,
        summary_id: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Source]:
        """Lists the original messages behind a summary, through all generations, oldest first.

        An earlier summary that has no record stands for its own sources, and is `derived`.
        """
        paging = PageRequest("lineage", limit, cursor, history.LINEAGE_ORDER)
        return self._read_record(history.list_lineage, summary_id, thread_id, paging)

    def trace(
        self,
        text: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Trace]:
        """Finds where a value, the values in a sentence, or a fact ID came from, in each thread.

        Without a `limit`, a page has all the traces of one thread, or 50 across threads.
        """
        if not isinstance(text, str):
            raise ConfigurationError(f"text must be a str, not {type(text).__name__}")
        paging = PageRequest("traces", _limit(limit, thread_id), cursor, traces.TRACE_ORDER)
        return traces.trace(self._database, text, optional_id_text(thread_id), paging)

    def verify(
        self, thread_id: ThreadId | None = None, *, heads: Iterable[Head] = ()
    ) -> Verification:
        """Checks that no row was changed, removed, inserted or moved, in one thread or in all.

        Only `heads` that were exported earlier can reveal a removed tail or thread.
        """
        return verify.verify(self._database, optional_id_text(thread_id), heads)

    def heads(
        self,
        *,
        thread_id: ThreadId | None = None,
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Head]:
        """Lists the end of each thread's chain. Keep these out of the database writers' reach."""
        paging = PageRequest("heads", limit, cursor, threads.THREAD_ORDER)
        return self._read_page(threads.list_heads, optional_id_text(thread_id), paging)

    def forget(self, thread_id: ThreadId) -> Erasure:
        """Erases a thread's records, and leaves a tombstone. Its checkpoints remain."""
        return erase.forget(self._database, id_text(thread_id))

    def prune(
        self, older_than: timedelta, *, dry_run: bool = False, progress: PruneProgress | None = None
    ) -> Pruning:
        """Forgets the threads that have had no compaction for `older_than`.

        After each, `progress` is called with the thread, the number done and the total.
        """
        return erase.prune(self._database, older_than, dry_run, progress)

    def export(
        self,
        file: TextIO,
        format: Format = "jsonl",
        *,
        thread_id: ThreadId | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        unsourced: bool = False,
        failed: bool = False,
        flagged: bool = False,
    ) -> int:
        """Writes the records that meet the filters of `history`, and returns their number."""
        filters = Filters(since, until, unsourced, failed, flagged)
        return export_records(self._database, file, format, optional_id_text(thread_id), filters)

    def upgrade(self) -> Upgrade:
        """Creates the schema, or brings it up to date."""
        return self._database.upgrade()

    aclose = async_twin(close)
    aexists = async_twin(exists)
    athreads = async_twin(threads)
    ahistory = async_twin(history)
    acompaction = async_twin(compaction)
    afacts = async_twin(facts)
    afindings = async_twin(findings)
    alineage = async_twin(lineage)
    atrace = async_twin(trace)
    averify = async_twin(verify)
    aheads = async_twin(heads)
    aforget = async_twin(forget)
    aprune = async_twin(prune)
    aexport = async_twin(export)
    aupgrade = async_twin(upgrade)

    def _read_page(self, query: Callable[..., Page[T]], *arguments: object) -> Page[T]:
        with self._database.reading() as connection:
            return Page() if connection is None else query(connection, *arguments)

    def _read_record(
        self, query: Callable[..., T], summary_id: str, thread_id: ThreadId | None, *rest: object
    ) -> T:
        with self._database.reading() as connection:
            record = history.find_record(
                connection, id_text(summary_id), optional_id_text(thread_id)
            )
            return query(connection, record, *rest)


def _limit(limit: int | None, thread_id: ThreadId | None) -> int | None:
    """Gives the default limit to a list across threads, and none to a list within one."""
    return DEFAULT_LIMIT if limit is None and thread_id is None else limit


def database_of(store: ProvenanceStore) -> Database:
    """Returns a store's database to `RecordLog`. Unlike a method, this is not public."""
    return store._database


def id_text(identifier: ThreadId) -> str:
    """Returns an ID as LangGraph's checkpointers spell it."""
    if not isinstance(identifier, ThreadId):
        raise ConfigurationError(
            f"an ID must be a str, a UUID or an int, not {type(identifier).__name__}"
        )
    return str(identifier)


def optional_id_text(identifier: ThreadId | None) -> str | None:
    """Returns an ID as `id_text` does, or None for None."""
    return None if identifier is None else id_text(identifier)
