"""Gives the package the operations on a store that `ProvenanceStore` does not make public."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar, cast

from sqlalchemy import Connection

from contextsage._util.steps import Steps, run
from contextsage.errors import SchemaError
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.formats.labels import Labels
from contextsage.formats.marks import Mark
from contextsage.records import Compaction, Head, Location
from contextsage.store import append, gate
from contextsage.store.api import ProvenanceStore, database_of, scope_of
from contextsage.store.append import Entry
from contextsage.store.db import codes
from contextsage.store.erase import EraseContent, Eraser
from contextsage.store.queries import facts, findings, history, overview, threads, traces
from contextsage.store.queries.erasures import read_erasures
from contextsage.store.queries.history import OrdinalRange
from contextsage.store.queries.paging import Filters
from contextsage.store.queries.scope import as_pairs, key_of

T = TypeVar("T")


class Epoch(NamedTuple):
    """Describes the time since a thread was last erased."""

    number: int = 0
    """This counts the thread's erasures."""
    began_at: datetime | None = None

    def includes(self, mark: Mark | None, saved_at: datetime) -> bool:
        """Tells whether a summary is of this epoch. Clocks decide only if its mark cannot."""
        if self.began_at is None:
            return True
        if mark and mark.epoch is not None and mark.epoch <= self.number:
            return mark.epoch == self.number
        return saved_at >= self.began_at


class RecordLog:
    """Writes records, and reads them in bulk. Every failure is a `StoreError`.

    The methods wait for as long as the store does. An agent calls them through `read` or `write`.
    """

    def __init__(self, store: ProvenanceStore) -> None:
        self._database, self.scope = database_of(store), scope_of(store)

    def read(self, call: Callable[[], T]) -> Steps[T]:
        """Makes a call that reads the store, in a worker and under a deadline."""
        return gate.read(self._database.backend, call)

    def write(self, call: Callable[[], T]) -> Steps[T]:
        """Makes a call that writes to the store, in a worker and under a deadline."""
        return gate.write(self._database.backend, call)

    def keys(self, *, create: bool = False) -> KeySet:
        """Returns the store's checked keys. With `create`, an empty store is set up with one."""
        if create:
            try:
                return self._stored_keys(accept_older=False) or self._new_keys()
            except SchemaError:  # a write upgrades an old SQLite file, or says the same again
                return self._new_keys()
        return self._stored_keys() or self._database.keyring.load()

    def fingerprinter(self, *, create: bool = False) -> Fingerprinter:
        """Returns the key that the store writes with."""
        return self.keys(create=create).current

    def local_keys(self) -> KeySet:
        """Returns the keys without asking the database."""
        return self._database.keyring.checked or self._database.keyring.load()

    def append(self, entries: Sequence[Entry]) -> None:
        """Records one thread's entries, all or none. One that is recorded already is skipped."""
        append.append(self._database, entries, self.scope)

    def make_eraser(self, erase_content: EraseContent | None) -> Eraser:
        """Returns an eraser that also deletes the threads' messages."""
        return Eraser(self._database, self.scope, erase_content)

    def sourced(self, thread_id: str, normalized: Collection[str]) -> set[str]:
        """Returns those of the facts that have an origin in the thread, as `trace` gives it."""
        return self._select_facts(traces.sourced, thread_id, normalized)

    def held(self, thread_id: str, normalized: Collection[str]) -> set[str]:
        """Returns those of the facts that any record of the thread holds."""
        return self._select_facts(facts.held_facts, thread_id, normalized)

    def recorded(self, thread_id: str, summary_ids: Collection[str]) -> set[str]:
        """Returns those of the summary IDs that the thread has records of."""
        return self._select(history.recorded_ids, thread_id, summary_ids)

    def locations(self, thread_id: str) -> dict[str, Location]:
        """Returns the place that each of the thread's records names, by summary ID."""
        with self._database.reading() as connection:
            return history.list_locations(connection, thread_id, self.scope) if connection else {}

    def records(self, thread_id: str, after: int = 0) -> list[Compaction]:
        """Lists the thread's records in chain order, superseded ones too, with their sources.

        Those up to the sequence `after` come without sources.
        """
        with self._database.reading() as connection:
            if connection is None:
                return []
            return history.chain_of_records(connection, thread_id, self.scope, after)

    def records_of_range(self, thread_id: str, wanted: OrdinalRange) -> list[Compaction]:
        """Lists the records that lead to a range of messages, without their other sources."""
        with self._database.reading() as connection:
            if connection is None:
                return []
            return history.records_of_range(connection, thread_id, self.scope, wanted)

    def read_state(self, thread_id: str) -> tuple[Head | None, int]:
        """Returns the end of the thread's chain, and the number of tombstones in the store."""
        with self._database.reading() as connection:
            if connection is None:
                return None, 0
            if head := threads.find_head(connection, thread_id, self.scope):
                self._database.keys(connection)  # a cache must not answer under a wrong key
            return head, overview.read_stamp(connection).erasures

    def record(self, thread_id: str, summary_id: str) -> Compaction:
        """Returns one record without its facts, or raises `NotFoundError`."""
        with self._database.reading() as connection:
            row = history.find_record(connection, summary_id, thread_id, self.scope)
            return history.whole_record(cast(Connection, connection), row, with_facts=False)

    def count_unchecked(
        self,
        thread_id: str | None,
        since: datetime | None,
        until: datetime | None,
        labels: Labels | None = None,
    ) -> tuple[int, int]:
        """Counts the summaries that were not checked, and those whose checker did not finish."""
        with self._database.reading() as connection:
            if connection is None:
                return 0, 0
            filters = Filters(since, until, labels=as_pairs(labels), scope=self.scope)
            return findings.count_unchecked(connection, thread_id, filters)

    def list_unvalidated_threads(self) -> list[str]:
        """Lists the threads that have a summary which was made with validation off."""
        with self._database.reading() as connection:
            return findings.list_unvalidated_threads(connection, self.scope) if connection else []

    def keys_and_epoch(self, thread_id: str) -> tuple[KeySet | None, Epoch]:
        """Returns the store's keys, if it has any yet, and the thread's present epoch."""
        with self._database.reading() as connection:
            if connection is None or (keys := self._database.keys(connection)) is None:
                return None, Epoch()
            times = [
                codes.from_microseconds(at) for at in read_erasures(connection, keys, thread_id)
            ]
        return keys, Epoch(len(times), max(times, default=None))

    def _select_facts(
        self,
        query: Callable[[Connection, int, Mapping[bytes, str]], set[str]],
        thread_id: str,
        normalized: Collection[str],
    ) -> set[str]:
        def select(connection: Connection, thread_key: int, texts: Collection[str]) -> set[str]:
            keys = self._database.keys(connection) or ()
            return query(connection, thread_key, {k.fact(one): one for k in keys for one in texts})

        return self._select(select, thread_id, normalized)

    def _select(
        self,
        query: Callable[[Connection, int, Collection[str]], set[str]],
        thread_id: str,
        wanted: Collection[str],
    ) -> set[str]:
        if not wanted:
            return set()
        with self._database.reading() as connection:
            if connection is None or (key := key_of(connection, thread_id, self.scope)) is None:
                return set()
            return query(connection, key, wanted)

    def _stored_keys(self, *, accept_older: bool = True) -> KeySet | None:
        with self._database.reading(accept_older=accept_older) as connection:
            return self._database.keys(connection) if connection else None

    def _new_keys(self) -> KeySet:
        with self._database.writing() as (_, keys):
            return keys


class TimedRecordLog(RecordLog):
    """Puts the deadline on the reads of recovery, for when an agent waits for them."""

    def keys(self, *, create: bool = False) -> KeySet:
        call = partial(super().keys, create=create)
        return run(self.write(call) if create else self.read(call))

    def records(self, thread_id: str, after: int = 0) -> list[Compaction]:
        return run(self.read(partial(super().records, thread_id, after)))

    def read_state(self, thread_id: str) -> tuple[Head | None, int]:
        return run(self.read(partial(super().read_state, thread_id)))

    def locations(self, thread_id: str) -> dict[str, Location]:
        return run(self.read(partial(super().locations, thread_id)))
