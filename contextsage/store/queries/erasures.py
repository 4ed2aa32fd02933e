"""Queries a thread's tombstones."""

from sqlalchemy import Connection, bindparam, select

from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db.tables import erasures
from contextsage.store.integrity import chain

_TIMES = select(erasures.c.erased_at).where(erasures.c.thread_tag == bindparam("thread_tag"))


def read_erasures(connection: Connection, key: Fingerprinter, thread_id: str) -> list[int]:
    """Returns the `erased_at` of each of the thread's tombstones."""
    return list(connection.scalars(_TIMES, {"thread_tag": chain.thread_tag(key, thread_id)}))
