"""Begins every transaction, checks the schema and the key, and translates errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from sqlalchemy import Connection, event
from sqlalchemy.exc import SQLAlchemyError, StatementError

from contextsage._util.workers import is_in_worker, report_progress
from contextsage.errors import StoreError
from contextsage.formats.fingerprints import KeySet
from contextsage.records import Upgrade
from contextsage.store.db import migrate, tables
from contextsage.store.db.codes import DAMAGED
from contextsage.store.db.connect import Address, backend_for
from contextsage.store.db.key_sources import Key, OldKeys
from contextsage.store.db.keys import Keyring, key_ids_in_use, registered_key_ids


class Database:
    """Holds a store's database and keys."""

    def __init__(self, address: Address, key: Key | None, old_keys: OldKeys | None) -> None:
        self.backend = backend_for(address)
        self.keyring = Keyring(self.backend, key, old_keys)
        self._has_version_table = False

    @contextmanager
    def reading(self, *, accept_older: bool = True) -> Iterator[Connection | None]:
        """Yields one snapshot of the store, or None if there is no store yet. It changes nothing.

        A store at an older revision reads as if it had been upgraded, unless `accept_older` is off.

        Fetch a result whole before decoding it, or close it. An error that leaves one half read
        keeps SQLite's pooled connection on this snapshot, even after the transaction has ended.
        """
        with self._translate_errors("read"):
            if self.backend.is_absent():
                self._has_version_table = False
                yield None
                return
            with self._transaction(write=False) as connection:
                revision = self._revision(connection)
                if revision is None:
                    migrate.check_empty(connection)
                elif revision < migrate.REVISION:
                    if not accept_older:
                        raise migrate.too_old_error(revision)
                    migrate.read_as_current(connection, revision)
                yield None if revision is None else connection

    @contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[tuple[Connection, KeySet]]:
        """Yields one transaction, with the checked keys. An empty database is set up first.

        With `alone`, no other write that has read the keys is under way, or begins meanwhile.
        """
        with self._write_transaction() as connection:
            revision = self._revision(connection)
            if revision is None or revision < migrate.REVISION:
                if revision is not None and not self.backend.upgrades_itself:
                    raise migrate.too_old_error(revision)
                self._migrate(connection)
            if alone:
                self.backend.lock_table(connection, tables.keys)
            yield connection, self.keys(connection) or self._first_keys(connection)

    def keys(self, connection: Connection) -> KeySet | None:
        """Returns the checked keys, or None if nothing was ever written."""
        # Emptying the table of keys must not make room for another key.
        accepted = registered_key_ids(connection) or key_ids_in_use(connection)
        return self.keyring.check(connection, accepted) if accepted else None

    def is_absent(self) -> bool:
        """Returns whether connecting would create the database."""
        with self._translate_errors("read"):
            return self.backend.is_absent()

    def close(self) -> None:
        """Closes the idle connections. A database in memory ends here."""
        self._has_version_table = False
        self.backend.close()

    def upgrade(self) -> Upgrade:
        """Brings the schema up to date. It needs no key."""
        with self._write_transaction() as connection:
            return self._migrate(connection)

    def purge(self) -> bool:
        """Tries to get deleted rows out of the database's files, and returns whether they are."""
        with self._translate_errors("write"):
            return self.backend.purge()

    @contextmanager
    def _write_transaction(self) -> Iterator[Connection]:
        with self._translate_errors("write"):
            if self.backend.is_absent():
                self._has_version_table = False
            with self._transaction(write=True) as connection:
                yield connection

    @contextmanager
    def _transaction(self, *, write: bool) -> Iterator[Connection]:
        """Counts each answer of the database as progress, for a caller that has a deadline."""
        with self.backend.transaction(write=write) as connection:
            if is_in_worker():
                report_progress()
                event.listen(connection, "after_cursor_execute", lambda *_: report_progress())
            yield connection

    def _revision(self, connection: Connection) -> str | None:
        """Reads the revision anew each time, since another process may upgrade at any moment."""
        if not self._has_version_table and not migrate.has_version_table(connection):
            return None
        self._has_version_table = True
        return migrate.revision_of(connection)

    def _migrate(self, connection: Connection) -> Upgrade:
        self.backend.lock(connection, migrate.SETUP_LOCK)
        before = self._revision(connection)
        if before is None:
            migrate.check_empty(connection)
        elif before >= migrate.REVISION:
            return Upgrade(before=before, after=before)
        migrate.migrate(connection)
        return Upgrade(before=before, after=migrate.REVISION)

    def _first_keys(self, connection: Connection) -> KeySet:
        self.backend.lock(connection, migrate.SETUP_LOCK)
        return self.keys(connection) or self.keyring.register(connection)

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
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
