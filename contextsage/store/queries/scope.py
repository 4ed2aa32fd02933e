"""Finds a thread by its ID, and selects threads and records by their labels."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, RowMapping, bindparam, exists, func, select

from contextsage.errors import ConfigurationError
from contextsage.formats.labels import read_labels
from contextsage.store.db import codes
from contextsage.store.db.tables import AnySelect, compactions, labels, threads

Pairs = tuple[tuple[str, str], ...]
Conditions = list[ColumnElement[bool]]

_ROW = select(threads).where(threads.c.thread_key == bindparam("thread_key"))


class Scope(NamedTuple):
    """Describes the threads that a store sees. By default, it sees all."""

    owned: Pairs = ()
    """A thread must have each of these labels, and never another value under the same name."""
    carried: tuple[Pairs, ...] = ()
    """A thread must have, for each of these, a record with all its labels."""

    @property
    def is_limited(self) -> bool:
        """Tells whether it can leave a thread out."""
        return bool(self.owned or self.carried)

    def own(self, wanted: Mapping[str, object]) -> "Scope":
        """Narrows the scope to the threads that belong to these labels alone."""
        if not (added := read_labels(wanted)):
            raise ConfigurationError("name at least one label, as in scoped(tenant=...)")
        for name, value in self.owned:
            if added.get(name, value) != value:
                raise ConfigurationError(f"the store is scoped to another {name!r} already")
        return self._replace(owned=tuple((dict(self.owned) | added).items()))

    def carry(self, wanted: Mapping[str, object] | None) -> "Scope":
        """Narrows the scope to the threads that have a record with these labels."""
        return self._replace(carried=(*self.carried, its)) if (its := as_pairs(wanted)) else self

    def admits(self, thread_key: Any) -> Conditions:
        """Tests one thread's key, with a few probes of an index."""
        # As truth values, since PostgreSQL takes a comparison with a subquery to keep almost no
        # row, and then sorts all a fact's threads to find the first page.
        tests = [
            select(extreme(its.c.value) == value)
            .where(its.c.name == name, its.c.thread_key == thread_key)
            .correlate_except(its)
            for name, value in self.owned
            for extreme, its in ((func.min, labels.alias()), (func.max, labels.alias()))
        ]
        holders = map(_select_holders, self.carried)
        found = (one.where(one.selected_columns[0] == thread_key).exists() for one in holders)
        return [*(test.scalar_subquery().is_(True) for test in tests), *found]

    def lists(self, thread_key: ColumnElement[int]) -> Conditions:
        """Does what `admits` does, and lets a query start from the scope's threads."""
        if not self.is_limited:
            return []
        first = self.carried[0] if self.carried else self.owned[:1]
        return [thread_key.in_(_select_holders(first)), *self.admits(thread_key)]

    def holds(self, connection: Connection, thread_key: int) -> bool:
        """Tells whether the thread with this key is in the scope."""
        if not self.is_limited:
            return True
        return bool(connection.scalar(select(func.count()).where(*self.admits(thread_key))))


EVERY_THREAD = Scope()


def thread_row(connection: Connection, thread_key: int) -> RowMapping | None:
    """Returns the thread row that has the key, whichever ID it holds."""
    return connection.execute(_ROW, {"thread_key": thread_key}).mappings().first()


def key_of(connection: Connection, thread_id: str, scope: Scope) -> int | None:
    """Returns the key of a thread that has records and is in the scope.

    IDs that share a key are never confused.
    """
    thread_key = codes.id_key(thread_id)
    row = thread_row(connection, thread_key)
    is_there = row is not None and row["thread_id"] == thread_id
    return thread_key if is_there and scope.holds(connection, thread_key) else None


def as_pairs(wanted: Mapping[str, object] | None) -> Pairs:
    """Checks the labels that a caller filters by."""
    return () if wanted is None else tuple(read_labels(wanted).items())


def carries(pairs: Pairs, record: Any = compactions) -> Conditions:
    """Tests whether the record in a row of `record` has all the labels."""
    aliases = ((labels.alias(), name, value) for name, value in pairs)
    return [
        exists(its.c.sequence)
        .where(its.c.name == name, its.c.value == value)
        .where(its.c.thread_key == record.c.thread_key, its.c.sequence == record.c.sequence)
        .correlate_except(its)
        for its, name, value in aliases
    ]


def _select_holders(pairs: Pairs) -> AnySelect:
    its, (name, value) = labels.alias(), pairs[0]
    holders = select(its.c.thread_key).where(its.c.name == name, its.c.value == value)
    return holders.where(*carries(pairs[1:], its)).correlate_except(its)
