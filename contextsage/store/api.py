"""Defines `ProvenanceStore`, the store's public interface."""

from collections.abc import Callable, Iterable
from copy import copy
from datetime import datetime, timedelta
from typing import Self, TextIO, TypeVar
from uuid import UUID

from contextsage._util.workers import async_twin
from contextsage.errors import ConfigurationError
from contextsage.formats.labels import Labels, LabelValue
from contextsage.records import (
    Compaction,
    Erasure,
    Fact,
    Finding,
    FindingKind,
    Head,
    KeyRotation,
    LabelErasure,
    Page,
    Pruning,
    Source,
    Stats,
    Thread,
    Trace,
    Upgrade,
    Verification,
)
from contextsage.store import rotate
from contextsage.store.db.connect import Address
from contextsage.store.db.database import Database
from contextsage.store.db.key_sources import Key, OldKeys
from contextsage.store.erase import Eraser, PruneProgress
from contextsage.store.export import Format, export_records
from contextsage.store.integrity import verify
from contextsage.store.queries import facts, findings, history, stats, threads, traces
from contextsage.store.queries.paging import DEFAULT_LIMIT, Filters, PageRequest
from contextsage.store.queries.scope import EVERY_THREAD, Scope, as_pairs

S = TypeVar("S", bound="ProvenanceStore")
T = TypeVar("T")

ThreadId = str | UUID | int


class ProvenanceStore:
    """Keeps a record of every compaction: IDs, counts and keyed hashes, never content.

    `database` is a URL, the path of a SQLite file or a SQLAlchemy engine. It defaults to
    `CONTEXTSAGE_DATABASE_URL`, else `./.contextsage/provenance.db`. `key` defaults to
    `CONTEXTSAGE_KEY`, else, on SQLite, to a file beside the database. It may be a `SecretStr` or a
    function. `old_keys`, by default `CONTEXTSAGE_OLD_KEYS`, are the keys that it replaces. Nothing
    is opened until it is needed, and only a write creates anything. Threads may share one store.

    `labels=` keeps the records that have all those labels. Where a method works on whole threads,
    it keeps the threads that have such a record.

    Each method that does I/O has an async twin whose name begins with `a`.
    """

    def __init__(
        self, database: Address = None, *, key: Key | None = None, old_keys: OldKeys | None = None
    ) -> None:
        self._database, self._scope = Database(database, key, old_keys), EVERY_THREAD

    def __repr__(self) -> str:
        scope = f".scoped(**{dict(self._scope.owned)!r})" if self._scope.owned else ""
        return f"ProvenanceStore({self.location!r}){scope}"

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

    def scoped(self, /, **labels: LabelValue) -> Self:
        """Returns a store that sees and changes only the threads that belong to these labels.

        A thread belongs to a label if a record has it, and none has another value under its name.
        What the scoped store records gets the labels. It shares this store's connections.
        """
        return with_scope(self, self._scope.own(labels))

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
        labels: Labels | None = None,
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Thread]:
        """Lists the threads that have a record which meets the filters of `history`, by ID."""
        paging = PageRequest("threads", limit, cursor, threads.THREAD_ORDER)
        filters = Filters(since, until, unsourced, failed, flagged, as_pairs(labels), self._scope)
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
        labels: Labels | None = None,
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
        filters = Filters(since, until, unsourced, failed, flagged, as_pairs(labels), self._scope)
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
        labels: Labels | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Finding]:
        """Lists what was found wrong with summaries, oldest first. Superseded ones are left out.

        Without a `limit`, a page has all the findings of one thread, or 50 across threads.
        """
        paging = PageRequest("findings", _limit(limit, thread_id), cursor, findings.FINDING_ORDER)
        filters = Filters(since, until, labels=as_pairs(labels), scope=self._scope)
        wanted = optional_id_text(thread_id), findings.code_of_kind(kind), filters
        return self._read_page(findings.list_findings, *wanted, paging)

    def stats(
        self,
        by: str = "model",
        *,
        thread_id: ThreadId | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        labels: Labels | None = None,
    ) -> list[Stats]:
        """Adds the records up `by` "model", "prompt", "day", "producer" or a label's name.

        Superseded records are left out. Write "label:model" for a label with one of those names.
        """
        filters = Filters(since, until, labels=as_pairs(labels), scope=self._scope)
        wanted = stats.choose_grouping(by), optional_id_text(thread_id), filters
        with self._database.reading() as connection:
            return [] if connection is None else stats.add_up(connection, *wanted)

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
        labels: Labels | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Page[Trace]:
        """Finds where a value, the values in a sentence, or a fact ID came from, in each thread.

        Without a `limit`, a page has all the traces of one thread, or 50 across threads.
        """
        if not isinstance(text, str):
            raise ConfigurationError(f"text must be a str, not {type(text).__name__}")
        paging = PageRequest("traces", _limit(limit, thread_id), cursor, traces.TRACE_ORDER)
        scope = self._scope.carry(labels)
        return traces.trace(self._database, text, optional_id_text(thread_id), scope, paging)

    def verify(
        self,
        thread_id: ThreadId | None = None,
        *,
        heads: Iterable[Head] = (),
        labels: Labels | None = None,
    ) -> Verification:
        """Checks that no row was changed, removed, inserted or moved, in one thread or in all.

        Only `heads` that were exported earlier can reveal a removed tail or thread.
        """
        scope = self._scope.carry(labels)
        return verify.verify(self._database, optional_id_text(thread_id), scope, heads)

    def heads(
        self,
        *,
        thread_id: ThreadId | None = None,
        labels: Labels | None = None,
        limit: int | None = DEFAULT_LIMIT,
        cursor: str | None = None,
    ) -> Page[Head]:
        """Lists the end of each thread's chain. Keep these out of the database writers' reach."""
        paging = PageRequest("heads", limit, cursor, threads.THREAD_ORDER)
        scope = self._scope.carry(labels)
        return self._read_page(threads.list_heads, optional_id_text(thread_id), scope, paging)

    def forget(self, thread_id: ThreadId) -> Erasure:
        """Erases a thread's records, and leaves a tombstone. Its checkpoints remain."""
        return Eraser(self._database, self._scope).forget(id_text(thread_id))

    def forget_labelled(self, labels: Labels, *, dry_run: bool = False) -> LabelErasure:
        """Forgets every thread that has a record with all the labels, such as one user's."""
        return Eraser(self._database, self._scope).forget_labelled(labels, dry_run)

    def prune(
        self,
        older_than: timedelta,
        *,
        dry_run: bool = False,
        progress: PruneProgress | None = None,
        labels: Labels | None = None,
    ) -> Pruning:
        """Forgets the threads that have had no compaction for `older_than`.

        After each, `progress` is called with the thread, the number done and the total.
        """
        return Eraser(self._database, self._scope.carry(labels)).prune(
            older_than, dry_run, progress
        )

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
        labels: Labels | None = None,
    ) -> int:
        """Writes the records that meet the filters of `history`, and returns their number."""
        filters = Filters(since, until, unsourced, failed, flagged, as_pairs(labels), self._scope)
        return export_records(self._database, file, format, optional_id_text(thread_id), filters)

    def upgrade(self) -> Upgrade:
        """Creates the schema, or brings it up to date."""
        return self._whole_database("upgrade").upgrade()

    def rotate_key(self, *, progress: rotate.RotationProgress | None = None) -> KeyRotation:
        """Makes `key` the one to write with, and seals under it all that the `old_keys` made.

        Give every worker both keys first. A store that made its own key makes the new one too.
        If it is stopped, run it again. `progress` is called with the number sealed so far.
        """
        return rotate.rotate_key(self._whole_database("rotate_key"), progress)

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
    astats = async_twin(stats)
    aforget_labelled = async_twin(forget_labelled)
    arotate_key = async_twin(rotate_key)

    def _whole_database(self, action: str) -> Database:
        if self._scope.is_limited:
            raise ConfigurationError(f"{action} changes the whole store, so a scoped one refuses")
        return self._database

    def _read_page(self, query: Callable[..., Page[T]], *arguments: object) -> Page[T]:
        with self._database.reading() as connection:
            return Page() if connection is None else query(connection, *arguments)

    def _read_record(
        self, query: Callable[..., T], summary_id: str, thread_id: ThreadId | None, *rest: object
    ) -> T:
        with self._database.reading() as connection:
            record = history.find_record(
                connection, id_text(summary_id), optional_id_text(thread_id), self._scope
            )
            return query(connection, record, *rest)


def _limit(limit: int | None, thread_id: ThreadId | None) -> int | None:
    """Gives the default limit to a list across threads, and none to a list within one."""
    return DEFAULT_LIMIT if limit is None and thread_id is None else limit


def database_of(store: ProvenanceStore) -> Database:
    """Returns a store's database to `RecordLog`. Unlike a method, this is not public."""
    return store._database


def scope_of(store: ProvenanceStore) -> Scope:
    """Returns the threads that a store sees."""
    return store._scope


def with_scope(store: S, scope: Scope) -> S:
    """Returns a store on the same connections that sees the threads of `scope`."""
    view = copy(store)
    view._scope = scope
    return view


def with_labels(store: S, labels: Labels | None) -> S:
    """Narrows a store to the threads that have a record with the labels."""
    return with_scope(store, store._scope.carry(labels))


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
