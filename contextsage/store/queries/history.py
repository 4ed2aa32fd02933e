"""Queries records and their sources."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, exists, func, or_, select

from contextsage._util.workers import computing
from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.records import Compaction, Location, Page, Source
from contextsage.store.db import codes
from contextsage.store.db.tables import (
    AnyRow,
    AnySelect,
    compactions,
    findings,
    labels,
    parents,
    sources,
    threads,
)
from contextsage.store.queries import reading
from contextsage.store.queries.facts import notable_facts
from contextsage.store.queries.findings import FINDINGS
from contextsage.store.queries.paging import STANDING, SUPERSEDED, Filters, PageRequest
from contextsage.store.queries.scope import Scope, key_of

HISTORY_ORDER = (int, int, int)
LINEAGE_ORDER = (int, int, int)

_LAST_ORDINAL = 2**63 - 1

RECORDS = select(compactions, threads.c.thread_id, SUPERSEDED.label("superseded")).join_from(
    compactions, threads
)
_ALL_OF_THREAD = RECORDS.where(compactions.c.thread_key == bindparam("thread_key"))
_STANDING_OF_THREAD = _ALL_OF_THREAD.where(STANDING)
_parent = compactions.alias("parent")
PARENTS = select(
    parents,
    exists(_parent.c.summary_key)
    .where(_parent.c.thread_key == parents.c.thread_key)
    .where(_parent.c.summary_key == parents.c.parent_key)
    .label("recorded"),
)
SOURCES = reading.select_part(sources, reading.SOURCE_COLUMNS)
LABELS = reading.select_part(labels, ("name", "value"))


def _in_range(query: AnySelect, table: Table) -> AnySelect:
    return query.where(
        table.c.thread_key == bindparam("thread_key"),
        table.c.sequence.between(bindparam("first"), bindparam("last")),
    ).order_by(*table.primary_key)


_PARENTS_IN_RANGE = _in_range(PARENTS, parents)
_LABELS_IN_RANGE = _in_range(LABELS, labels)
_SOURCES_IN_RANGE = _in_range(SOURCES, sources)
_FINDINGS_IN_RANGE = _in_range(FINDINGS, findings)


class OrdinalRange(NamedTuple):
    """Names the messages from one ordinal to another, or to the end."""

    first: int
    last: int | None
    live_ids: Collection[str]
    """These messages of the range are in the history, and may be in a record too."""

    def holds(self, ordinal: int) -> bool:
        """Tells whether an ordinal lies in the range."""
        return self.first <= ordinal and (self.last is None or ordinal <= self.last)


def find_record(
    connection: Connection | None, summary_id: str, thread_id: str | None, scope: Scope
) -> AnyRow:
    """Finds the one record that has the summary ID, as a row of `RECORDS`."""
    query = RECORDS.where(compactions.c.summary_key == codes.id_key(summary_id))
    query = query.where(*scope.admits(compactions.c.thread_key))
    if thread_id is not None:
        query = query.where(compactions.c.thread_key == codes.id_key(thread_id))
    found = [
        row
        for row in (connection.execute(query.limit(2)).all() if connection else ())
        if row.summary_id == summary_id and thread_id in (None, row.thread_id)
    ]
    if not found:
        where = "" if thread_id is None else f" in thread {thread_id!r}"
        raise NotFoundError(f"no record has the summary ID {summary_id!r}{where}")
    if len(found) > 1:
        raise ConfigurationError(
            f"the summary ID {summary_id!r} is in several threads, such as {found[0].thread_id!r} "
            f"and {found[1].thread_id!r}: name the thread"
        )
    return found[0]


def recorded_ids(connection: Connection, thread_key: int, summary_ids: Collection[str]) -> set[str]:
    """Returns those of the summary IDs that the thread has records of."""
    query = select(compactions.c.summary_id).where(
        compactions.c.thread_key == thread_key, compactions.c.summary_key == bindparam("key")
    )
    return {one for one in summary_ids if connection.scalar(query, {"key": codes.id_key(one)})}


def list_locations(connection: Connection, thread_id: str, scope: Scope) -> dict[str, Location]:
    """Returns the place that each of the thread's records names, by summary ID."""
    in_thread = compactions.c.thread_key == key_of(connection, thread_id, scope)
    query = select(compactions.c.summary_id, compactions.c.location).where(in_thread)
    return {name: codes.LOCATIONS.decode(code) for name, code in connection.execute(query).all()}


def list_history(
    connection: Connection, thread_id: str, filters: Filters, superseded: bool, paging: PageRequest
) -> Page[Compaction]:
    """Lists a thread's records, oldest first."""
    if not filters.scope.holds(connection, codes.id_key(thread_id)):
        return Page()
    query = (_ALL_OF_THREAD if superseded else _STANDING_OF_THREAD).where(*filters.conditions())
    order = (compactions.c.generation, compactions.c.created_at, compactions.c.sequence)
    found = connection.execute(
        paging.restrict(query, *order), {"thread_key": codes.id_key(thread_id)}
    )
    rows = [row for row in found.all() if row.thread_id == thread_id]

    def build(shown: Sequence[AnyRow]) -> list[Compaction]:
        its_parents = _by_sequence(connection, _PARENTS_IN_RANGE, shown)
        its_labels = _by_sequence(connection, _LABELS_IN_RANGE, shown)
        return [
            reading.compaction_of(row, its_parents[row.sequence], its_labels[row.sequence])
            for row in shown
        ]

    return paging.build_page(
        rows, lambda row: (row.generation, row.created_at, row.sequence), build
    )


def whole_record(connection: Connection, record: AnyRow, *, with_facts: bool = True) -> Compaction:
    """Returns a record with its sources, its findings, and its must-keep and unsourced facts."""

    def rows(query: AnySelect) -> list[AnyRow]:
        return _by_sequence(connection, query, [record])[record.sequence]

    return reading.compaction_of(
        record,
        rows(_PARENTS_IN_RANGE),
        rows(_LABELS_IN_RANGE),
        rows(_SOURCES_IN_RANGE),
        notable_facts(connection, record) if with_facts else (),
        rows(_FINDINGS_IN_RANGE),
    )


def chain_of_records(
    connection: Connection, thread_id: str, scope: Scope, after: int = 0
) -> list[Compaction]:
    """Lists all of a thread's records in the order written. Those `after` one get their sources."""
    in_thread = compactions.c.thread_key == key_of(connection, thread_id, scope)
    return _read_records(connection, in_thread, sources.c.sequence > after)


def records_of_range(
    connection: Connection, thread_id: str, scope: Scope, wanted: OrdinalRange
) -> list[Compaction]:
    """Lists the records from the first that has a message of the range, at whichever ordinal.

    Their only sources are those messages, and summaries and folds. The last record of each
    producer, location and key is among them, so that they show all of those that the thread has.
    """
    if (thread_key := key_of(connection, thread_id, scope)) is None:
        return []
    of_thread = sources.c.thread_key == thread_key
    in_range = sources.c.ordinal.between(
        wanted.first, _LAST_ORDINAL if wanted.last is None else wanted.last
    )
    found = connection.execute(
        select(sources.c.sequence, sources.c.message_id).where(of_thread, in_range)
    ).all()
    named = sources.c.message_id.in_({*wanted.live_ids, *(name for _, name in found if name)})
    repeated = connection.scalar(select(func.min(sources.c.sequence)).where(of_thread, named))
    starts = [sequence for sequence, _ in found] + ([repeated] if repeated else [])
    in_thread = compactions.c.thread_key == thread_key
    kinds = compactions.c.producer, compactions.c.location, compactions.c.key_id
    starts += connection.scalars(
        select(func.max(compactions.c.sequence)).where(in_thread).group_by(*kinds)
    )
    start = min(starts, default=0) if wanted.first > 0 else 0
    chosen = and_(in_thread, compactions.c.sequence >= start)
    return _read_records(connection, chosen, or_(sources.c.derived == 1, in_range, named))


def _read_records(
    connection: Connection, chosen: ColumnElement[bool], chosen_sources: ColumnElement[bool]
) -> list[Compaction]:
    rows = connection.execute(RECORDS.where(chosen).order_by(compactions.c.sequence)).all()
    if not rows:
        return []
    its_parents = _by_sequence(connection, _PARENTS_IN_RANGE, rows)
    its_labels = _by_sequence(connection, _LABELS_IN_RANGE, rows)
    its_sources = _by_sequence(connection, _SOURCES_IN_RANGE.where(chosen_sources), rows)
    with computing():
        return [
            reading.compaction_of(
                row, its_parents[row.sequence], its_labels[row.sequence], its_sources[row.sequence]
            )
            for row in rows
        ]


def list_lineage(connection: Connection, record: AnyRow, paging: PageRequest) -> Page[Source]:
    """Lists the original messages behind a record, in the order said."""
    in_thread = compactions.c.thread_key == record.thread_key
    named = select(compactions.c.sequence, compactions.c.summary_id).where(in_thread)
    names = connection.execute(named).all()
    summary_ids = {codes.check_type(int, number): name for number, name in names}
    ancestry = sorted(_ancestry(connection, record, summary_ids))
    query = SOURCES.where(
        sources.c.thread_key == record.thread_key,
        # Written into the statement, as there can be more of them than it may have parameters.
        sources.c.sequence.in_(bindparam("ancestry", ancestry, literal_execute=True)),
        or_(
            sources.c.derived == 0,
            sources.c.message_id.is_(None),
            sources.c.message_id.not_in(select(compactions.c.summary_id).where(in_thread)),
        ),
    )
    query = paging.restrict(query, sources.c.ordinal, sources.c.sequence, sources.c.position)
    return paging.build_page(
        connection.execute(query).all(),
        lambda row: (row.ordinal, row.sequence, row.position),
        lambda rows: [reading.source_of(summary_ids[row.sequence], row) for row in rows],
    )


def _ancestry(connection: Connection, record: AnyRow, summary_ids: dict[int, str]) -> set[int]:
    """Returns the sequences of the record and of those that it builds on."""
    sequences = {summary_id: sequence for sequence, summary_id in summary_ids.items()}
    derived = select(sources.c.sequence, sources.c.message_id).where(
        sources.c.thread_key == record.thread_key, sources.c.derived == 1
    )
    # A summary that was kept beside the messages is a parent without being a source.
    beside = select(parents.c.sequence, parents.c.parent_id).where(
        parents.c.thread_key == record.thread_key
    )
    builds_on = defaultdict(set)
    for sequence, message_id in connection.execute(derived.union(beside)).all():
        if message_id in sequences:
            builds_on[sequence].add(sequences[message_id])
    reached, frontier = {record.sequence}, [record.sequence]
    while frontier:
        new = builds_on[frontier.pop()] - reached
        reached |= new
        frontier += new
    return reached


def _by_sequence(
    connection: Connection, query: AnySelect, records: Iterable[AnyRow]
) -> defaultdict[int, list[AnyRow]]:
    places = [(record.thread_key, codes.check_type(int, record.sequence)) for record in records]
    (thread_key, first), (_, last) = min(places), max(places)
    grouped = defaultdict(list)
    bounds = {"thread_key": thread_key, "first": first, "last": last}
    for row in connection.execute(query, bounds).all():
        grouped[row.sequence].append(row)
    return grouped
