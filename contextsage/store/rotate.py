"""Rotates a store's key, and seals under the new key all that earlier keys made.

Nothing is rewritten. A record's hash binds the whole chain before it, even for someone who knows
its key, so one seal on a chain's last record under an old key protects them all.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, delete, insert, select, tuple_

from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import ConfigurationError, StoreKeyError
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.records import KeyRotation
from contextsage.store.db import codes, rotations, tables
from contextsage.store.db.database import Database
from contextsage.store.db.key_sources import KEY_VARIABLE, OLD_KEYS_VARIABLE
from contextsage.store.db.rotations import Rotation, is_sealed
from contextsage.store.db.tables import AnyRow, compactions, erasures, threads

RotationProgress = Callable[[int], object]

BATCH = 500


class _Sealable(NamedTuple):
    """Describes a chain or a tombstone by the hashes that need seals."""

    last: bytes | None
    """This is its last hash under any old key."""
    earlier: bytes | None
    """This is its last hash from before the previous rotation, which must have sealed it."""
    earlier_seal: bytes | None
    """It is read in the same snapshot, since an erasure deletes both."""


def rotate_key(database: Database, progress: RotationProgress | None) -> KeyRotation:
    """Finishes a rotation that was stopped, and then rotates to the key that was given."""
    with database.reading() as connection:
        if connection is None or database.keys(connection) is None:
            raise ConfigurationError(f"the store at {database.backend.location} has no key yet")
    sealer = _Sealer(database, progress)
    was_resumed = sealer.finish()
    if _switch(database, make_key=database.keyring.makes_keys and not was_resumed):
        sealer.finish()
    with database.writing() as (_, keys):
        return KeyRotation(
            key_id=keys.current.key_id,
            old_key_ids=tuple(key.key_id for key in keys.old),
            rotated=sealer.has_finished_one,
            **sealer.counts,
        )


def _switch(database: Database, *, make_key: bool) -> bool:
    """Makes the given key the one to write with, once no write under the old one is under way."""
    with database.writing() as (_, keys):
        if not make_key and database.keyring.load().current.key_id == keys.current.key_id:
            return False
    with database.writing(alone=True) as (connection, keys):
        history = rotations.read_rotations(connection)
        if rotations.list_unfinished(connection, keys.current, history):
            return True  # another process has just switched
        new = database.keyring.load().current
        if new.key_id == keys.current.key_id:
            if not make_key:
                return False
            new = database.keyring.make_key()
        if new.key_id in keys.by_id:
            raise StoreKeyError(
                f"key ID {new.key_id} was retired, and cannot be used again: give a new key as "
                f"key= or {KEY_VARIABLE}, and all others as old_keys= or {OLD_KEYS_VARIABLE}"
            )
        now = codes.to_microseconds(datetime.now(UTC))
        rotation = Rotation(len(history) + 1, keys.current.key_id, new.key_id, now).sign(new)
        connection.execute(insert(tables.rotations), rotation._asdict())
        connection.execute(delete(tables.keys))
        connection.execute(insert(tables.keys), {"key_id": new.key_id})
    return True


class _Sealer:
    """Seals in small transactions, so that agents go on writing and a stop loses little."""

    def __init__(self, database: Database, progress: RotationProgress | None) -> None:
        self.counts = dict.fromkeys(["chains", "tombstones", "refused"], 0)
        self.has_finished_one = False
        self._database, self._progress = database, progress

    def finish(self) -> bool:
        """Seals what the latest rotation has left, and says whether it was unfinished.

        After that nothing is sealed, since whatever an old key adds then is forged.
        """
        with self._database.writing() as (connection, keys):
            history = rotations.read_rotations(connection)
            if not rotations.list_unfinished(connection, keys.current, history[-1:]):
                return False
        for kind, query, order in _list_queries(keys):
            for rows in self._read_batches(query, order):
                self._seal(kind, keys, [_Sealable(*row[-3:]) for row in rows])
        with self._database.writing() as (connection, _):
            authentic = [one.signature for one in history if one.is_authentic(keys.by_id)]
            self._insert_seals(connection, keys.current, authentic)
        self.has_finished_one = True
        return True

    def _read_batches(self, query: Any, order: Sequence[Any]) -> Iterator[Sequence[AnyRow]]:
        rest = query
        while True:
            stop_if_cancelled()
            with self._database.reading() as connection:
                batch = rest.order_by(*order).limit(BATCH)
                rows = connection.execute(batch).all() if connection else []
            yield rows
            if len(rows) < BATCH:  # what is written from now on is under the new key
                return
            rest = query.where(tuple_(*order) > tuple_(*rows[-1][: len(order)]))

    def _seal(self, kind: str, keys: KeySet, found: Sequence[_Sealable]) -> None:
        wanted = [one for one in found if isinstance(one.last, bytes)]
        # To seal what failed the last rotation's seal would make a forgery pass.
        sound = [
            last
            for last, earlier, seal in wanted
            if last and (earlier is None or is_sealed(keys.old[0], earlier, seal))
        ]
        with self._database.writing() as (connection, _):
            self.counts[kind] += self._insert_seals(connection, keys.current, sound)
            self.counts["refused"] += len(wanted) - len(sound)
        if self._progress:
            self._progress(sum(self.counts.values()))

    def _insert_seals(
        self, connection: Connection, key: Fingerprinter, hashes: Sequence[bytes]
    ) -> int:
        self._database.backend.lock(connection, codes.id_key(tables.seals.name))
        seals = tables.seals.c
        sealed = select(seals.hash).where(seals.key_id == key.key_id, seals.hash.in_(hashes))
        if new := set(hashes).difference(connection.scalars(sealed).all()):
            connection.execute(insert(tables.seals), [rotations.make_seal(key, one) for one in new])
        return len(new)


def _list_queries(keys: KeySet) -> Iterator[tuple[str, Any, Sequence[Any]]]:
    """Yields a query of the chains and one of the tombstones, with the columns that order it.

    Each has those columns, and then the fields of a `_Sealable`.
    """
    newer = {"last": [keys.current.key_id], "earlier": [keys.current.key_id, keys.old[0].key_id]}
    its = select(compactions.c.hash).where(compactions.c.thread_key == threads.c.thread_key)
    latest = its.order_by(compactions.c.sequence.desc()).limit(1)
    of_chains = (
        latest.where(compactions.c.key_id.not_in(ids)).scalar_subquery().label(name)
        for name, ids in newer.items()
    )
    of_tombstones = (
        case((erasures.c.key_id.not_in(ids), erasures.c.signature)).label(name)
        for name, ids in newer.items()
    )
    for kind, table, hashes in (
        ("chains", threads, of_chains),
        ("tombstones", erasures, of_tombstones),
    ):
        found = select(*table.primary_key, *hashes).subquery()
        order = [found.c[column.name] for column in table.primary_key]
        yield kind, select(found, rotations.select_seal(keys.old[0], found.c.earlier)), order
