"""Gives the package the operations on a store that `ProvenanceStore` does not make public."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple, TypeVar

from sqlalchemy import Connection

from contextsage._util.steps import Steps, run
from contextsage.errors import SchemaError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.formats.marks import Mark
from contextsage.records import Compaction
from contextsage.store import append, gate
from contextsage.store.api import ProvenanceStore, database_of
from contextsage.store.append import Entry
from contextsage.store.db import codes
from contextsage.store.queries import facts, findings, history, traces
from contextsage.store.queries.erasures import read_erasures
from contextsage.store.queries.paging import Filters
from contextsage.store.queries.threads import key_of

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
        self._database = database_of(store)

    def read(self, call: Callable[[], T]) -> Steps[T]:
        """Makes a call that reads the store, in a worker and under a deadline."""
        return gate.read(self._database.backend, call)

    def write(self, call: Callable[[], T]) -> Steps[T]:
        """Makes a call that writes to the store, in a worker and under a deadline."""
        return gate.write(self._database.backend, call)

    def fingerprinter(self, *, create: bool = False) -> Fingerprinter:
        """Returns the store's checked key. With `create`, an empty store is set up and gets one."""
        database = self._database
        if (checked := database.keyring.checked) and not database.is_absent():
            return checked
        if create:
            try:
                return self._stored_key(accept_older=False) or self._new_key()
            except SchemaError:  # a write upgrades an old SQLite file, or says the same again
                return self._new_key()
        return self._stored_key() or database.keyring.load_key()

    def local_key(self) -> Fingerprinter:
        """Returns the key without asking the database."""
        return self._database.keyring.checked or self._database.keyring.load_key()

    def append(self, entries: Sequence[Entry]) -> None:
        """Records one thread's entries, all or none. One that is recorded already is skipped."""
        append.append(self._database, entries)

    def sourced(self, thread_id: str, fact_ids: Collection[bytes]) -> set[bytes]:
        """Returns those of the facts that have an origin in the thread, as `trace` gives it."""
        return self._select(traces.sourced, thread_id, fact_ids)

    def held(self, thread_id: str, fact_ids: Collection[bytes]) -> set[bytes]:
        """Returns those of the facts that any record of the thread holds."""
        return self._select(facts.held_facts, thread_id, fact_ids)

    def recorded(self, thread_id: str, summary_ids: Collection[str]) -> set[str]:
        """Returns those of the summary IDs that the thread has records of."""
        return self._select(history.recorded_ids, thread_id, summary_ids)

    def records(self, thread_id: str) -> list[Compaction]:
        """Lists the thread's records in chain order, superseded ones too, with their sources."""
        with self._database.reading() as connection:
            return history.chain_of_records(connection, thread_id) if connection else []

    def count_unchecked(
        self, thread_id: str | None, since: datetime | None, until: datetime | None
    ) -> tuple[int, int]:
        """Counts the summaries that were not checked, and those whose checker did not finish."""
        with self._database.reading() as connection:
            if connection is None:
                return 0, 0
            return findings.count_unchecked(connection, thread_id, Filters(since, until))

    def list_unvalidated_threads(self) -> list[str]:
        """Lists the threads that have a summary which was made with validation off."""
        with self._database.reading() as connection:
            return findings.list_unvalidated_threads(connection) if connection else []

    def epoch(self, thread_id: str) -> Epoch:
        """Returns the thread's present epoch."""
        return self.key_and_epoch(thread_id)[1]

    def key_and_epoch(self, thread_id: str) -> tuple[Fingerprinter | None, Epoch]:
        """Returns the store's key, if it has one yet, and the thread's present epoch."""
        with self._database.reading() as connection:
            if connection is None or (key := self._database.key(connection)) is None:
                return None, Epoch()
            times = [
                codes.from_microseconds(at) for at in read_erasures(connection, key, thread_id)
            ]
        return key, Epoch(len(times), max(times, default=None))

    def _select(
        self,
        query: Callable[[Connection, int, Collection[T]], set[T]],
        thread_id: str,
        wanted: Collection[T],
    ) -> set[T]:
        if not wanted:
            return set()
        with self._database.reading() as connection:
            if connection is None or (thread_key := key_of(connection, thread_id)) is None:
                return set()
            return query(connection, thread_key, wanted)

    def _stored_key(self, *, accept_older: bool = True) -> Fingerprinter | None:
        with self._database.reading(accept_older=accept_older) as connection:
            return self._database.key(connection) if connection else None

    def _new_key(self) -> Fingerprinter:
        with self._database.writing() as (_, key):
            return key


class TimedRecordLog(RecordLog):
    """Puts the deadline on the reads of recovery, for when an agent waits for them."""

    def fingerprinter(self, *, create: bool = False) -> Fingerprinter:
        call = partial(super().fingerprinter, create=create)
        return run(self.write(call) if create else self.read(call))

    def records(self, thread_id: str) -> list[Compaction]:
        return run(self.read(partial(super().records, thread_id)))
