"""Queries what an overview of many threads shows: totals, the latest threads and the filters."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, Connection, bindparam, exists, func, select, tuple_

from contextsage.records import CompactionKind, FactKind, Page
from contextsage.store.db import codes
from contextsage.store.db.tables import AnyRow, compactions, erasures, facts, labels, threads
from contextsage.store.queries.facts import same
from contextsage.store.queries.paging import (
    FLAGGED,
    LOST,
    LOST_FACT,
    STANDING,
    Filters,
    PageRequest,
)
from contextsage.store.queries.scope import Conditions, Scope

LATEST_ORDER = (int, int)

_MOST_CHOICES = 50
_RECENT_RECORDS = 3000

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
    findings: int = 0
    flagged_threads: int = 0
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
    """This, `last_at`, `model` and `labels` are those of its last record that met the filters."""
    model: str | None
    labels: dict[str, str]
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
        _FINDINGS,
        _THREADS.filter(FLAGGED),
        _THREADS.filter(LOST),
    )
    is_value = facts.c.kind == codes.FACT_KINDS.encode(FactKind.VALUE)
    # With a join, SQLite would read every fact to find those of the few records that lost one.
    counts = (
        select(func.count()).where(same(compactions, facts), *LOST_FACT, its).correlate(compactions)
        for its in (~is_value, is_value)
    )
    sums = (func.coalesce(func.sum(one.scalar_subquery()), 0) for one in counts)
    of_facts = select(*sums).select_from(compactions).where(LOST)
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
    """Lists the threads by their last record that meets the filters, the latest first."""
    conditions, rows = [*filters.conditions(), STANDING], list[AnyRow]()
    # A common label fills a page from the newest records. A rare one is quicker by its own index.
    if paging.limit and (filters.labels or filters.scope.is_limited):
        recent = _records.created_at >= _find_recent(connection, filters, paging)
        nearby = [recent, *filters.scope.admits(_records.thread_key)]
        rows += _fetch_last(connection, conditions, nearby, paging)
    if len(rows) <= (paging.limit or 0):
        holders = filters.select_threads(connection, None, compactions)
        rows = list(_fetch_last(connection, conditions, holders, paging))
    return paging.build_page(
        rows,
        lambda row: (row.created_at, row.thread_key),
        lambda shown: _describe_threads(connection, shown),
    )


def _find_recent(connection: Connection, filters: Filters, paging: PageRequest) -> int:
    """Returns the time back to which a page's start is followed by `_RECENT_RECORDS` records."""
    times = select(_records.created_at).where(*Filters(until=filters.until).conditions())
    if paging.after is not None:
        times = times.where(_records.created_at <= paging.after[0])
    recent = times.order_by(_records.created_at.desc()).limit(_RECENT_RECORDS).subquery()
    return connection.scalar(select(func.min(recent.c.created_at))) or 0


def _fetch_last(
    connection: Connection, conditions: Conditions, among: Conditions, paging: PageRequest
) -> Sequence[AnyRow]:
    columns = ("created_at", "thread_key", "sequence", "producer", "model")
    last = select(*(_records[name] for name in columns)).where(*conditions, *among).subquery()
    is_followed = (
        exists(_records.sequence)
        .where(_records.thread_key == last.c.thread_key, _records.sequence > last.c.sequence)
        .where(*conditions)
        .correlate(last)
    )
    query, order = (
        select(last).where(is_followed.is_(False)),
        (last.c.created_at, last.c.thread_key),
    )
    if paging.after is not None:
        query = query.where(order[0] <= paging.after[0], tuple_(*order) < tuple_(*paging.after))
    query = query.order_by(*(one.desc() for one in order))
    return connection.execute(query.limit(paging.limit and paging.limit + 1)).all()


def list_summary_ids(connection: Connection, thread_id: str, filters: Filters) -> set[str]:
    """Returns the IDs of a thread's records that meet the filters."""
    query = select(_records.summary_id).where(*filters.select(connection, thread_id))
    return set(connection.scalars(query))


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
