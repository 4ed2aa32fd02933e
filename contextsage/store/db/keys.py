"""Matches the keys that a store was given with those that its database names."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, insert, select

from contextsage.errors import StoreKeyError
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.store.db import tables
from contextsage.store.db.backend import Backend
from contextsage.store.db.key_sources import (
    KEY_VARIABLE,
    OLD_KEYS_VARIABLE,
    Key,
    KeySources,
    OldKeys,
)
from contextsage.store.db.rotations import Rotation, read_rotations

_REGISTERED = select(tables.keys.c.key_id)
_IN_USE = [select(table.c.key_id).limit(1) for table in (tables.compactions, tables.erasures)]


def registered_key_ids(connection: Connection) -> list[str]:
    """Returns the ID of the key that the store writes with. It has none before its first write."""
    return [str(key_id) for key_id in connection.scalars(_REGISTERED)]


def key_ids_in_use(connection: Connection) -> list[str]:
    """Returns the key IDs that one record and one tombstone name."""
    return [str(key_id) for query in _IN_USE for key_id in connection.scalars(query)]


class Keyring:
    """Holds a store's keys. Until a rotation, a new key waits and the old one is written with."""

    def __init__(self, backend: Backend, key: Key | None, old_keys: OldKeys | None) -> None:
        self._backend = backend
        self._sources = KeySources(key, old_keys, backend.key_file)
        self.makes_keys = bool(self._sources.file) or (
            backend.in_memory and not self._sources.is_given
        )
        """Says whether the store makes its own keys, since the caller gives none."""
        self.checked: KeySet | None = None
        """These are the keys that the store last accepted."""

    def check(self, connection: Connection, accepted: Collection[str]) -> KeySet:
        """Returns the store's keys, of which `accepted` names the one to write with."""
        checked = self.checked
        if checked is None or {checked.current.key_id} != set(accepted):
            self.checked = None
            checked = self.checked = self._match(self.load(), accepted, read_rotations(connection))
        return checked

    def load(self) -> KeySet:
        """Returns the keys as they were given, without checking them against the store."""
        if not (found := self._sources.load()):
            file = self._backend.key_file
            raise StoreKeyError(
                f"no key for the store at {self._backend.location}: "
                f"{f'restore {file}, ' if file else ''}set {KEY_VARIABLE} or pass key="
            )
        return KeySet(*found)

    def make_key(self) -> Fingerprinter:
        """Makes a new key. The caller's lock keeps other processes from making one."""
        self._sources.make_key()
        return self.load().current

    def register(self, connection: Connection) -> KeySet:
        """Gives a store its first key."""
        is_missing = self.makes_keys and not self._sources.load()
        key = self.make_key() if is_missing else self.load().current
        connection.execute(insert(tables.keys), {"key_id": key.key_id})
        return KeySet(key)

    def _match(
        self, given: KeySet, accepted: Collection[str], history: Sequence[Rotation]
    ) -> KeySet:
        held, store = given.by_id, f"the store at {self._backend.location}"
        authentic = [one for one in reversed(history) if one.is_authentic(held)]
        retired = [one.old_key_id for one in authentic]
        named = (*accepted, *(one.key_id for one in authentic))
        current = next((one for one in named if one in held and one not in retired), None)
        origin, lacking = self._sources.origin, [one for one in accepted if one not in held]
        if any(one.old_key_id in held and one.key_id in lacking for one in history):
            raise StoreKeyError(
                f"the key of {store} was rotated to key ID {lacking[0]}, but {origin} has "
                f"{given.current.key_id}: give the new key, and this one as an old key"
            )
        if current is None:
            raise StoreKeyError(
                f"wrong key for {store}: it was made with key ID "
                f"{', '.join(dict.fromkeys(accepted))}, but {origin} has {given.current.key_id}"
            )
        if missing := [one for one in retired if one not in held]:
            raise StoreKeyError(
                f"{store} also needs its old key with the ID {missing[0]}, for the records and "
                f"tombstones from before a rotation: set {OLD_KEYS_VARIABLE} or pass old_keys="
            )
        return KeySet(held[current], *(held[one] for one in retired))
