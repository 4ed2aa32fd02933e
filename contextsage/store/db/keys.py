"""Finds the store's key, and makes one for a new SQLite store."""

import os
import secrets
from collections.abc import Collection
from pathlib import Path

from sqlalchemy import Connection, insert, select

from contextsage.errors import ConfigurationError, StoreKeyError
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db import tables
from contextsage.store.db.backend import Backend

KEY_VARIABLE = "CONTEXTSAGE_KEY"

_REGISTERED = select(tables.keys.c.key_id)
_IN_USE = [select(table.c.key_id).limit(1) for table in (tables.compactions, tables.erasures)]


def registered_key_ids(connection: Connection) -> list[str]:
    """Returns the IDs of the keys that the store accepts. It has none before its first write."""
    return [str(key_id) for key_id in connection.scalars(_REGISTERED)]


def key_ids_in_use(connection: Connection) -> list[str]:
    """Returns the key IDs that one record and one tombstone name."""
    return [str(key_id) for query in _IN_USE for key_id in connection.scalars(query)]


class Keyring:
    """Takes the key from `key=`, else from the environment, else from the database's key file."""

    def __init__(self, backend: Backend, key: str | bytes | None) -> None:
        if not isinstance(key, str | bytes | None):
            raise ConfigurationError(f"key must be str or bytes, not {type(key).__name__}")
        self._backend = backend
        self._origin = KEY_VARIABLE if key is None else "key="
        if key is None:
            key = os.environ.get(KEY_VARIABLE, "").strip() or None
        self._given = None if key is None else Fingerprinter(key)
        self.checked: Fingerprinter | None = None
        """This is the key that the store last accepted."""

    def check_key(self, accepted: Collection[str]) -> Fingerprinter:
        """Returns the key, which must be one of the store's."""
        if self.checked is None or self.checked.key_id not in accepted:
            self.checked = None
            found = self.load_key()
            if found.key_id not in accepted:
                raise StoreKeyError(
                    f"wrong key for the store at {self._backend.location}: it was made with key "
                    f"ID {', '.join(dict.fromkeys(accepted))}, but "
                    f"{self._origin if self._given else self._backend.key_file} has {found.key_id}"
                )
            self.checked = found
        return self.checked

    def load_key(self) -> Fingerprinter:
        """Returns the key without checking it against the store."""
        found = self._find()
        if found is None:
            file = self._backend.key_file
            raise StoreKeyError(
                f"no key for the store at {self._backend.location}: "
                f"{f'restore {file}, ' if file else ''}set {KEY_VARIABLE} or pass key="
            )
        return found

    def register(self, connection: Connection) -> Fingerprinter:
        """Gives a store its first key. The caller's lock keeps other processes from making one."""
        if self._find() is None:
            if self._backend.key_file:
                _write_secret(self._backend.key_file, secrets.token_hex(32))
            elif self._backend.in_memory:
                self._given = Fingerprinter(secrets.token_hex(32))
        found = self.load_key()
        connection.execute(insert(tables.keys), {"key_id": found.key_id})
        return found

    def _find(self) -> Fingerprinter | None:
        file = self._backend.key_file
        if self._given or file is None or not file.exists():
            return self._given
        try:
            return Fingerprinter(file.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is empty or not UTF-8"
            raise StoreKeyError(f"cannot read the key file {file}: {cause}") from None


def _write_secret(path: Path, secret: str) -> None:
    """Writes the key file, so that it is whole and on disk before any record depends on it."""
    draft = path.with_suffix(".draft.key")
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(f"{secret}\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
