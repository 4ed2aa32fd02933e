"""Signs and reads the history of a store's keys. docs/chain.md specifies both signatures."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db.tables import rotations, seals

_ALL = select(rotations).order_by(rotations.c.number)


class Rotation(NamedTuple):
    """Holds a row of the table of rotations."""

    number: int
    old_key_id: str
    key_id: str
    rotated_at: int
    signature: bytes = b""

    def sign(self, key: Fingerprinter) -> "Rotation":
        """Returns the row with its signature."""
        fields = " ".join(map(str, self[:-1])).encode("utf-8", "replace")
        return self._replace(signature=key.sign("rotation", fields))

    def is_authentic(self, held: Mapping[str, Fingerprinter]) -> bool:
        """Tells whether the key that it names as the new one is held, and signed it."""
        return self.key_id in held and self.sign(held[self.key_id]) == self


def read_rotations(connection: Connection) -> list[Rotation]:
    """Returns the rotations, oldest first, without checking them."""
    return [Rotation(*row) for row in connection.execute(_ALL).all()]


def make_seal(key: Fingerprinter, sealed_hash: bytes) -> dict[str, Any]:
    """Returns the row by which `key` vouches for a hash that an earlier key made."""
    return {"hash": sealed_hash, "key_id": key.key_id, "signature": key.sign("seal", sealed_hash)}


def select_seal(key: Fingerprinter, sealed_hash: ColumnElement[bytes] | bytes) -> Any:
    """Selects the signature of the hash's seal under `key`, as a column that is null if none."""
    found = select(seals.c.signature).where(seals.c.hash == sealed_hash)
    return found.where(seals.c.key_id == key.key_id).scalar_subquery()


def is_sealed(key: Fingerprinter, sealed_hash: object, signature: object) -> bool:
    """Tells whether what `select_seal` gave is the true seal of the hash."""
    return isinstance(sealed_hash, bytes) and make_seal(key, sealed_hash)["signature"] == signature


def list_unfinished(
    connection: Connection, key: Fingerprinter, history: Sequence[Rotation]
) -> list[Rotation]:
    """Lists the rotations that `key` has not sealed. It seals them after all else."""
    signatures = {
        one.signature: connection.scalar(select(select_seal(key, one.signature))) for one in history
    }
    return [one for one in history if not is_sealed(key, one.signature, signatures[one.signature])]
