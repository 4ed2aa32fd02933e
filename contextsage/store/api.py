"""The public face of the store."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable
from datetime import datetime, timedelta
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TextIO, TypeVar
from uuid import UUID

from contextsage.errors import ConfigurationError
from contextsage.records import (
    Compaction,
    Erasure,
    Fact,
    Head,
    Page,
    Pruning,
    Source,
    Thread,
    Trace,
    Upgrade,
    Verification,
)
from contextsage.store import erasure, export, facts, history, threads, traces, verification
from contextsage.store.addresses import Address
from contextsage.store.database import Database
from contextsage.store.erasure import Progress
from contextsage.store.export import Format
from contextsage.store.filters import Filters
from contextsage.store.paging import DEFAULT_LIMIT, Window

P = ParamSpec("P")
T = TypeVar("T")

ThreadId = str | UUID | int


def _twin(
    method: Callable[Concatenate["ProvenanceStore", P], T],
) -> Callable[Concatenate["ProvenanceStore", P], Coroutine[Any, Any, T]]:
    """The method as a coroutine function, which runs it off the event loop."""

    @wraps(method)
    async def twin(store: "ProvenanceStore", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(method, store, *args, **kwargs)

    twin.__name__ = f"a{method.__name__}"
    twin.__qualname__ = f"ProvenanceStore.{twin.__name__}"
    return twin


class ProvenanceStore:
    """The record of every compaction: IDs, counts and keyed hashes, never content.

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
        """The database's path, or its URL without the password."""
        return self._database.backend.location

    def close(self) -> None:
        """Closes the store's own connections. An engine that was handed in is left open."""
        self._database.close()

    def exists(self) -> bool:
        """Whether the database holds a store. One that does not reads as empty."""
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
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Thread]:
        """The threads, by ID, that have a record which meets the filters of `history`."""
        window = Window("threads", limit, cursor, threads.THREAD_ORDER)
        filters = Filters(since, until, unsourced, failed)
        return self._page(threads.list_threads, optional_id_text(thread_id), filters, window)

    def history(
        self,
        thread_id: ThreadId,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        unsourced: bool = False,
        failed: bool = False,
        include_superseded: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Compaction]:
        """A thread's compactions, oldest first.

        The filters keep those made from `since` on and before `until`, those with `unsourced`
        facts, and those whose validation `failed`, recovered or not.
        """
        window = Window("history", limit, cursor, history.HISTORY_ORDER)
        filters = Filters(since, until, unsourced, failed)
        name = id_text(thread_id)
        return self._page(history.list_history, name, filters, include_superseded, window)

    def compaction(self, summary_id: str, thread_id: ThreadId | None = None) -> Compaction:
        """One compaction, with its sources and its must-keep and unsourced facts."""
        return self._about(history.whole_record, summary_id, thread_id)

    def facts(
        self,
        summary_id: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Fact]:
        """All the facts of a compaction, dropped ones included."""
        window = Window("facts", limit, cursor, facts.FACT_ORDER)
        return self._about(facts.list_facts, summary_id, thread_id, window)

    def lineage(
        self,
        summary_id: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Source]:
        """The original messages behind a summary, through all generations, in the order said.

        An earlier summary that has no record stands for its own sources, and is `derived`.
        """
        window = Window("lineage", limit, cursor, history.LINEAGE_ORDER)
        return self._about(history.list_lineage, summary_id, thread_id, window)

    def trace(
        self,
        text: str,
        thread_id: ThreadId | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Trace]:
        """Where a value, the values in a sentence, or a fact ID came from, in each thread.

        Without a `limit`, a page has all the traces of one thread, or 50 across threads.
        """
        if not isinstance(text, str):
            raise ConfigurationError(f"text must be a str, not {type(text).__name__}")
        if limit is None and thread_id is None:
            limit = DEFAULT_LIMIT
        window = Window("traces", limit, cursor, traces.TRACE_ORDER)
        return traces.trace(self._database, text, optional_id_text(thread_id), window)

    def verify(
        self, thread_id: ThreadId | None = None, *, heads: Iterable[Head] = ()
    ) -> Verification:
        """Checks that no row was changed, removed, inserted or moved, in one thread or in all.

        Only `heads` that were exported earlier can reveal a removed tail or thread.
        """
        return verification.verify(self._database, optional_id_text(thread_id), heads)

    def heads(
        self,
        *,
        thread_id: ThreadId | None = None,
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Head]:
        """The end of each thread's chain, to be kept where the database's writers cannot reach."""
        window = Window("heads", limit, cursor, threads.THREAD_ORDER)
        return self._page(threads.list_heads, optional_id_text(thread_id), window)

    def forget(self, thread_id: ThreadId) -> Erasure:
        """Erases a thread's records, and leaves a tombstone. Its checkpoints remain."""
        return erasure.forget(self._database, id_text(thread_id))

    def prune(
        self, older_than: timedelta, *, dry_run: bool = False, progress: Progress | None = None
    ) -> Pruning:
        """Forgets the threads that have had no compaction for `older_than`.

        After each, `progress` is called with the thread, the number done and the total.
        """
        return erasure.prune(self._database, older_than, dry_run, progress)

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
    ) -> int:
        """Writes the records that meet the filters of `history`, and returns their number."""
        filters = Filters(since, until, unsourced, failed)
        return export.export(self._database, file, format, optional_id_text(thread_id), filters)

    def upgrade(self) -> Upgrade:
        """Creates the schema, or brings it up to date."""
        return self._database.upgrade()

    aclose = _twin(close)
    aexists = _twin(exists)
    athreads = _twin(threads)
    ahistory = _twin(history)
    acompaction = _twin(compaction)
    afacts = _twin(facts)
    alineage = _twin(lineage)
    atrace = _twin(trace)
    averify = _twin(verify)
    aheads = _twin(heads)
    aforget = _twin(forget)
    aprune = _twin(prune)
    aexport = _twin(export)
    aupgrade = _twin(upgrade)

    def _page(self, query: Callable[..., Page[T]], *arguments: object) -> Page[T]:
        with self._database.reading() as connection:
            return Page() if connection is None else query(connection, *arguments)

    def _about(
        self, query: Callable[..., T], summary_id: str, thread_id: ThreadId | None, *rest: object
    ) -> T:
        with self._database.reading() as connection:
            record = history.find_record(
                connection, id_text(summary_id), optional_id_text(thread_id)
            )
            return query(connection, record, *rest)


def id_text(identifier: ThreadId) -> str:
    """An ID as LangGraph's checkpointers spell it."""
    if not isinstance(identifier, ThreadId):
        raise ConfigurationError(
            f"an ID must be a str, a UUID or an int, not {type(identifier).__name__}"
        )
    return str(identifier)


def optional_id_text(identifier: ThreadId | None) -> str | None:
    """Like `id_text`, but None stays None."""
    return None if identifier is None else id_text(identifier)
