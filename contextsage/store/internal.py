"""Gives the package the operations on a store that `ProvenanceStore` does not make public."""

from collections.abc import Collection, Sequence
from datetime import datetime

from contextsage.errors import SchemaError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.records import Compaction
from contextsage.store import append, erase
from contextsage.store.api import ProvenanceStore, database_of
from contextsage.store.append import Entry
from contextsage.store.queries import findings, history, traces
from contextsage.store.queries.paging import Filters
from contextsage.store.queries.threads import key_of


class RecordLog:
    """Writes records, and reads them in bulk. Every failure is a `StoreError`."""

    def __init__(self, store: ProvenanceStore) -> None:
        self._database = database_of(store)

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

    def append(self, entries: Sequence[Entry]) -> None:
        """Records one thread's entries, all or none. One that is recorded already is skipped."""
        append.append(self._database, entries)

    def sourced(self, thread_id: str, fact_ids: Collection[bytes]) -> set[bytes]:
        """Returns those of the facts that have an origin in the thread, as `trace` gives it."""
        if not fact_ids:
            return set()
        with self._database.reading() as connection:
            if connection is None or (thread_key := key_of(connection, thread_id)) is None:
                return set()
            return traces.sourced(connection, thread_key, fact_ids)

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

    def erased_at(self, thread_id: str) -> datetime | None:
        """Returns when the thread was last forgotten, if ever."""
        return erase.erased_at(self._database, thread_id)

    def _stored_key(self, *, accept_older: bool = True) -> Fingerprinter | None:
        with self._database.reading(accept_older=accept_older) as connection:
            return self._database.key(connection) if connection else None

    def _new_key(self) -> Fingerprinter:
        with self._database.writing() as (_, key):
            return key
