"""Queries what an overview of many threads shows: totals, the latest threads and the filters."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, bindparam, exists, func, select, tuple_

from contextsage.records import CompactionKind, Disposition, FactKind, Page
from contextsage.store.db import codes
from contextsage.store.db.tables import AnyRow, compactions, erasures, facts, labels, threads
from contextsage.store.queries.facts import same
from contextsage.store.queries.paging import FLAGGED, LOST, STANDING, Filters, PageRequest
from contextsage.store.queries.scope import Scope

LATEST_ORDER = (int, int)

_MOST_CHOICES = 50

_records = compactions.c
_IS_SUMMARY = _records.kind == codes.KINDS.encode(CompactionKind.SUMMARY)
_THREADS = func.count(_records.thread_key.distinct())
_FINDINGS = func.coalesce(func.sum(_records.finding_count), 0)
_UNEXAMINED = func.count().filter(_IS_SUMMARY, _records.finding_count.is_(None))


class Totals(NamedTuple):
    """Adds up the standing records that meet some filters."""

    threads: int = 0
    records: int = 0
    summaries: int = 0
    unexamined: int = 0
    """Counts the summaries in which nothing looked for findings."""
    limited: int = 0
    """Counts the records for which some work was skipped."""
    findings: int = 0
    flagged_threads: int = 0
    unsourced_threads: int = 0
    losing_threads: int = 0
    """Counts the threads in which a must-keep fact was dropped."""
    lost_instructions: int = 0
    """Counts the must-keep statements that were dropped. `lost_values` counts the other facts."""
    lost_values: int = 0


class ThreadLine(NamedTuple):
    """Describes a whole thread in a list."""

    thread_id: str
    last_at: datetime
    producer: str | None
    """This, `model` and `labels` are those of its latest record."""
    model: str | None
    labels: dict[str, str]
    records: int
    summaries: int
    unexamined: int
    findings: int
    losses: int
    """Counts the records that dropped a must-keep fact."""


class Choices(NamedTuple):
    """Lists the first values that each filter can have."""

    producers: Sequence[str] = ()
    models: Sequence[str] = ()
    labels: Sequence[tuple[str, str]] = ()


class Stamp(NamedTuple):
    """Tells cheaply that a store has changed. It says nothing of any one thread."""

    newest_record: int | None = None
    erasures: int = 0


def read_stamp(connection: Connection) -> Stamp:
    """Reads the time of the newest record and the number of tombstones."""
    newest = select(func.max(_records.created_at)).scalar_subquery()
    erased = select(func.count()).select_from(erasures).scalar_subquery()
    return Stamp(*connection.execute(select(newest, erased)).one())


def count_records(connection: Connection, scope: Scope, most: int) -> int:
    """Counts the scope's records, and stops at `most`."""
    some = select(_records.sequence).where(*scope.lists(_records.thread_key)).limit(most)
    return connection.scalar(select(func.count()).select_from(some.subquery())) or 0


def add_up(connection: Connection, filters: Filters) -> Totals:
    """Returns the totals of the records that meet the filters."""
    wanted = [STANDING, *filters.select(connection, None)]
    of_records = select(
        _THREADS,
        func.count(),
        func.count().filter(_IS_SUMMARY),
        _UNEXAMINED,
        func.count().filter(_records.skipped != 0),
        _FINDINGS,
        _THREADS.filter(FLAGGED),
        _THREADS.filter(_records.unsourced_facts > 0),
        _THREADS.filter(LOST),
    )
    is_value = facts.c.kind == codes.FACT_KINDS.encode(FactKind.VALUE)
    of_facts = (
        select(func.count().filter(~is_value), func.count().filter(is_value))
        .select_from(compactions.join(facts, same(compactions, facts)))
        .where(LOST, facts.c.must_keep == 1)
        .where(facts.c.disposition == codes.DISPOSITIONS.encode(Disposition.DROPPED))
    )
    rows = (connection.execute(one.where(*wanted)).one() for one in (of_records, of_facts))
    return Totals(*(int(figure) for row in rows for figure in row))


def list_choices(connection: Connection, scope: Scope) -> Choices:
    """Lists the producers, models and labels of the scope's records."""

    def first_values(column: Any, *conditions: Any) -> list[str]:
        in_scope = scope.lists(column.table.c.thread_key)
        query = select(column).where(column.is_not(None), *conditions, *in_scope).distinct()
        return list(connection.scalars(query.order_by(column).limit(_MOST_CHOICES)))

    return Choices(
        first_values(_records.producer),
        first_values(_records.model),
        [
            (name, value)
            for name in first_values(labels.c.name)
            for value in first_values(labels.c.value, labels.c.name == name)
        ],
    )


def list_latest(connection: Connection, filters: Filters, paging: PageRequest) -> Page[ThreadLine]:
    """Lists the threads that have a record which meets the filters, the latest first."""
    last, later = compactions.alias("last"), compactions.alias("after_last")
    is_followed = exists(later.c.sequence).where(
        later.c.thread_key == last.c.thread_key, later.c.sequence > last.c.sequence
    )
    order = (last.c.created_at, last.c.thread_key)
    query = select(*order, last.c.sequence, last.c.producer, last.c.model)
    query = query.where(is_followed.is_(False), *filters.scope.lists(last.c.thread_key))
    if conditions := filters.conditions():
        # Without the labels' index, a rare label would be sought in every record.
        holders = Scope().carry(dict(filters.labels)).lists(_records.thread_key)
        matching = select(_records.thread_key).where(*conditions, *holders, STANDING)
        query = query.where(last.c.thread_key.in_(matching))
    if paging.after is not None:
        query = query.where(tuple_(*order) < tuple_(*paging.after))
    query = query.order_by(*(one.desc() for one in order)).limit(paging.limit and paging.limit + 1)
    return paging.build_page(
        connection.execute(query).all(),
        lambda row: (row.created_at, row.thread_key),
        lambda rows: _describe_threads(connection, rows),
    )


def filter_visible(connection: Connection, thread_ids: Collection[str], scope: Scope) -> set[str]:
    """Returns those of the threads that have records and are in the scope."""
    query = select(threads.c.thread_id).where(
        _is_among(threads.c.thread_key, list(map(codes.id_key, thread_ids))),
        *scope.admits(threads.c.thread_key),
    )
    return set(connection.scalars(query)).intersection(thread_ids)


def _describe_threads(connection: Connection, last_records: Sequence[AnyRow]) -> list[ThreadLine]:
    keys = [row.thread_key for row in last_records]
    totals = (
        select(
            _records.thread_key,
            func.min(threads.c.thread_id),
            func.count(),
            func.count().filter(_IS_SUMMARY),
            _UNEXAMINED,
            _FINDINGS,
            func.count().filter(LOST),
        )
        .join_from(compactions, threads)
        .where(_is_among(_records.thread_key, keys), STANDING)
        .group_by(_records.thread_key)
    )
    by_key: dict[int, list[Any]] = {key: rest for key, *rest in connection.execute(totals)}
    named: dict[tuple[int, int], dict[str, str]] = defaultdict(dict)
    for one in connection.execute(select(labels).where(_is_among(labels.c.thread_key, keys))):
        named[one.thread_key, one.sequence][one.name] = one.value
    return [
        ThreadLine(
            found[0],
            codes.from_microseconds(row.created_at),
            row.producer,
            row.model,
            named[row.thread_key, row.sequence],
            *map(int, found[1:]),
        )
        for row in last_records
        if (found := by_key.get(row.thread_key))
    ]


def _is_among(column: Any, keys: Sequence[int]) -> Any:
    # Written into the statement, as there can be more of them than it may have parameters.
    return column.in_(bindparam(None, keys, type_=BigInteger, literal_execute=True))
