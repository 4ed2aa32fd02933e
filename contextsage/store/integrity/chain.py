"""Hashes each record and tombstone in the format that its `chain_version` names.

A released format never changes. Format 2 covers new columns and tables as it is, so only another
way of hashing needs a new module in `FORMATS`.
"""

from collections.abc import Mapping
from typing import Any, Protocol

from contextsage.formats.fingerprints import HASH_BYTES, Fingerprinter
from contextsage.store.db import codes
from contextsage.store.db.backend import Columns
from contextsage.store.integrity import chain_v1, chain_v2

NamedRow = Mapping[Any, Any]
Parts = Mapping[str, Columns]
"""Maps a table's name to a record's rows in it, which are in the order of its primary key."""


class ChainFormat(Protocol):
    """A format's module has these functions. They raise ValueError for what it cannot hash."""

    def hash_record(
        self, key: Fingerprinter, thread: NamedRow, compaction: NamedRow, parts: Parts
    ) -> bytes:
        """Returns the record's `hash`."""

    def sign_tombstone(self, key: Fingerprinter, tombstone: NamedRow) -> bytes:
        """Returns the tombstone's `signature`."""


FORMATS: Mapping[int, ChainFormat] = {
    1: chain_v1,
    2: chain_v2,
}
CHAIN_VERSION = max(FORMATS)
"""New records and tombstones are written in this format."""
FIRST_PREVIOUS_HASH = bytes(32)


def hash_record(key: Fingerprinter, thread: NamedRow, compaction: NamedRow, parts: Parts) -> bytes:
    """Returns a record's hash. Raises ValueError for an unknown format or a damaged value."""
    return _format_of(compaction).hash_record(key, thread, compaction, parts)


def sign_tombstone(key: Fingerprinter, tombstone: NamedRow) -> bytes:
    """Returns a tombstone's hash. Raises ValueError for an unknown format or a damaged value."""
    return _format_of(tombstone).sign_tombstone(key, tombstone)


def thread_tag(key: Fingerprinter, thread_id: str) -> bytes:
    """Returns the stand-in for an erased thread's ID, which only the key's holder can confirm.

    It is the same in every format, because tombstones are looked up by it.
    """
    return key.sign("thread", codes.id_bytes(thread_id))[:HASH_BYTES]


def names_later_format(row: NamedRow) -> bool:
    """Tells whether a record or a tombstone says that a later release hashed it."""
    return isinstance(row["chain_version"], int) and row["chain_version"] > max(FORMATS)


def _format_of(row: NamedRow) -> ChainFormat:
    if row["chain_version"] not in FORMATS:
        raise ValueError("the chain format is unknown")
    return FORMATS[row["chain_version"]]
