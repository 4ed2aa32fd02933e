"""Queries a thread's tombstones."""

from sqlalchemy import Connection, bindparam, select

from contextsage.formats.fingerprints import KeySet
from contextsage.store.db.tables import erasures
from contextsage.store.integrity import chain

_TIMES = select(erasures.c.erased_at).where(
    erasures.c.thread_tag.in_(bindparam("thread_tags", expanding=True))
)


def read_erasures(connection: Connection, keys: KeySet, thread_id: str) -> list[int]:
    """Returns the `erased_at` of each of the thread's tombstones, under any of the keys."""
    tags = [chain.thread_tag(key, thread_id) for key in keys]
    return list(connection.scalars(_TIMES, {"thread_tags": tags}))
