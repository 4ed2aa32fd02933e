"""The package's own handle on a store, so that `ProvenanceStore` shows only what is public."""

from collections.abc import Collection, Sequence
from datetime import datetime

from contextsage.errors import SchemaError
from contextsage.fingerprints import Fingerprinter
from contextsage.records import Compaction
from contextsage.store import appending, erasure, facts, history
from contextsage.store.api import ProvenanceStore
from contextsage.store.entries import Entry
from contextsage.store.threads import key_of


class Journal:
    """Writes records, and reads them in bulk. Every failure is a `StoreError`."""

    def __init__(self, store: ProvenanceStore) -> None:
        self._database = store._database

    def fingerprinter(self, *, create: bool = False) -> Fingerprinter:
        """The store's key, checked once. With `create`, an empty store is set up and gets one."""
        database = self._database
        if (checked := database.keyring.checked) and not database.is_absent():
            return checked
        if create:
            try:
                return self._stored_key() or self._new_key()
            except SchemaError:  # a write upgrades an old SQLite file, or says the same again
                return self._new_key()
        return self._stored_key() or database.keyring.available()

    def append(self, entries: Sequence[Entry]) -> None:
        """Records one thread's entries, all or none. One that is recorded already is skipped."""
        appending.append(self._database, entries)

    def sourced(self, thread_id: str, fact_ids: Collection[bytes]) -> set[bytes]:
        """Those of the facts that have a mention in the thread."""
        if not fact_ids:
            return set()
        with self._database.reading() as connection:
            if connection is None or (thread_key := key_of(connection, thread_id)) is None:
                return set()
            return facts.sourced(connection, thread_key, fact_ids)

    def records(self, thread_id: str) -> list[Compaction]:
        """All the thread's records in chain order, superseded ones too, with their sources."""
        with self._database.reading() as connection:
            return history.chain_of_records(connection, thread_id) if connection else []

    def erased_at(self, thread_id: str) -> datetime | None:
        """When the thread was last forgotten, if ever."""
        return erasure.erased_at(self._database, thread_id)

    def _stored_key(self) -> Fingerprinter | None:
        with self._database.reading() as connection:
            return self._database.key(connection) if connection else None

    def _new_key(self) -> Fingerprinter:
        with self._database.writing() as (_, key):
            return key
