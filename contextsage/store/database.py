"""The one place that begins transactions, checks schema and key, and translates errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError, StatementError

from contextsage.errors import StoreError
from contextsage.fingerprints import Fingerprinter
from contextsage.records import Upgrade
from contextsage.store import schema
from contextsage.store.addresses import Address, backend_for
from contextsage.store.codes import DAMAGED
from contextsage.store.keys import Keyring, key_ids_in_use, registered_key_ids


class Database:
    """A store's database and key."""

    def __init__(self, address: Address, key: str | bytes | None) -> None:
        self.backend = backend_for(address)
        self.keyring = Keyring(self.backend, key)
        self._has_version_table = False

    @contextmanager
    def reading(self) -> Iterator[Connection | None]:
        """One snapshot of the store, or None if there is no store yet. It changes nothing.

        Fetch a result whole before decoding it, or close it. An error that leaves one half read
        keeps SQLite's pooled connection on this snapshot, even after the transaction has ended.
        """
        with self._failing_to("read"):
            if self.backend.is_absent():
                self._has_version_table = False
                yield None
                return
            with self.backend.transaction(write=False) as connection:
                revision = self._revision(connection)
                if revision is None:
                    schema.check_empty(connection)
                elif revision < schema.REVISION:
                    raise schema.too_old(revision)
                yield None if revision is None else connection

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, Fingerprinter]]:
        """One transaction, with the checked key. An empty database is set up first."""
        with self._write_transaction() as connection:
            revision = self._revision(connection)
            if revision is None or revision < schema.REVISION:
                if revision is not None and not self.backend.upgrades_itself:
                    raise schema.too_old(revision)
                self._migrate(connection)
            yield connection, self.key(connection) or self._first_key(connection)

    def key(self, connection: Connection) -> Fingerprinter | None:
        """The checked key, or None if nothing was ever written."""
        # Emptying the table of keys must not make room for another key.
        accepted = registered_key_ids(connection) or key_ids_in_use(connection)
        return self.keyring.matching(accepted) if accepted else None

    def is_absent(self) -> bool:
        """See `Backend.is_absent`."""
        with self._failing_to("read"):
            return self.backend.is_absent()

    def close(self) -> None:
        """See `Backend.close`. A database in memory ends here."""
        self._has_version_table = False
        self.backend.close()

    def upgrade(self) -> Upgrade:
        """Brings the schema up to date. It needs no key."""
        with self._write_transaction() as connection:
            return self._migrate(connection)

    def purge(self) -> bool:
        """See `Backend.purge`."""
        with self._failing_to("write"):
            return self.backend.purge()

    @contextmanager
    def _write_transaction(self) -> Iterator[Connection]:
        with self._failing_to("write"):
            if self.backend.is_absent():
                self._has_version_table = False
            with self.backend.transaction(write=True) as connection:
                yield connection

    def _revision(self, connection: Connection) -> str | None:
        """Asked in every transaction, since another process may upgrade at any time."""
        if not self._has_version_table and not schema.has_version_table(connection):
            return None
        self._has_version_table = True
        return schema.revision_of(connection)

    def _migrate(self, connection: Connection) -> Upgrade:
        self.backend.lock(connection, schema.SETUP_LOCK)
        before = self._revision(connection)
        if before is None:
            schema.check_empty(connection)
        elif before >= schema.REVISION:
            return Upgrade(before=before, after=before)
        schema.migrate(connection)
        return Upgrade(before=before, after=schema.REVISION)

    def _first_key(self, connection: Connection) -> Fingerprinter:
        self.backend.lock(connection, schema.SETUP_LOCK)
        return self.key(connection) or self.keyring.register(connection)

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error, OSError, ValidationError) as error:
            self._has_version_table = False
            cause = error.orig if isinstance(error, StatementError) else error
            raise StoreError(
                f"cannot {verb} the store at {self.backend.location}: {_describe(cause)}"
            ) from cause


def _describe(cause: BaseException | None) -> str:
    if isinstance(cause, ValidationError):
        return DAMAGED
    # Later lines quote the statement or the row.
    return str(cause).strip().partition("\n")[0] or type(cause).__name__
