"""Queries the facts of one record."""

from collections.abc import Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, Table, and_, func, or_, select

from contextsage.records import Disposition, Fact, Page
from contextsage.store.db import codes
from contextsage.store.db.tables import AnyRow, facts, mentions, sources, summary_spans
from contextsage.store.queries import reading
from contextsage.store.queries.paging import PageRequest

FACT_ORDER = (int,)
_IDS_PER_QUERY = 500


def same(first: Table, second: Table, *names: str) -> ColumnElement[bool]:
    """Joins two rows of one record that also agree in the named columns."""
    return and_(*(first.c[name] == second.c[name] for name in ("thread_key", "sequence", *names)))


PLACE = (
    mentions.c.position,
    mentions.c.span_start,
    mentions.c.span_end,
    sources.c.ordinal,
    sources.c.message_id,
    func.coalesce(mentions.c.role, sources.c.role).label("role"),
)
FACTS = (
    reading.select_part(facts, reading.FACT_COLUMNS)
    .add_columns(summary_spans.c.span_start, summary_spans.c.span_end)
    .outerjoin_from(facts, summary_spans)
)
MENTIONS = select(mentions.c.thread_key, mentions.c.sequence, mentions.c.number, *PLACE).join_from(
    mentions, sources, same(mentions, sources, "position")
)

ORDINARY_DISPOSITIONS = (
    Disposition.DROPPED,
    Disposition.RESTATED,
    Disposition.SUMMARIZED,
    Disposition.UNKNOWN,
)
"""A fact with any other disposition is unsourced, or may be for all that this version knows."""

_ORDINARY_CODES = codes.DISPOSITIONS.encode_all(ORDINARY_DISPOSITIONS)
_NOTABLE = or_(facts.c.must_keep == 1, facts.c.disposition.not_in(_ORDINARY_CODES))


def list_facts(connection: Connection, record: AnyRow, paging: PageRequest) -> Page[Fact]:
    """Lists a record's facts, in the order recorded."""

    def build(rows: Sequence[AnyRow]) -> list[Fact]:
        in_page = mentions.c.number.between(rows[0].number, rows[-1].number)
        return reading.facts_of(record, rows, _mentions(connection, record, in_page))

    query = paging.restrict(FACTS.where(_belongs(facts, record)), facts.c.number)
    return paging.build_page(connection.execute(query).all(), lambda row: (row.number,), build)


def notable_facts(connection: Connection, record: AnyRow) -> list[Fact]:
    """Lists a record's must-keep and unsourced facts, and those of an unknown disposition."""
    query = FACTS.where(_belongs(facts, record), _NOTABLE).order_by(facts.c.number)
    numbers = select(facts.c.number).where(_belongs(facts, record), _NOTABLE)
    places = _mentions(connection, record, mentions.c.number.in_(numbers))
    return reading.facts_of(record, connection.execute(query).all(), places)


def held_facts(connection: Connection, thread_key: int, wanted: Mapping[bytes, str]) -> set[str]:
    """Returns the facts that any record of the thread holds. `wanted` maps IDs to facts."""
    query = select(facts.c.fact_id).distinct().where(facts.c.thread_key == thread_key)
    ids = list(wanted)
    batches = (ids[at : at + _IDS_PER_QUERY] for at in range(0, len(ids), _IDS_PER_QUERY))
    return {
        wanted[fact_id]
        for batch in batches
        for fact_id in connection.scalars(query.where(facts.c.fact_id.in_(batch))).all()
    }


def _mentions(
    connection: Connection, record: AnyRow, condition: ColumnElement[bool]
) -> Sequence[AnyRow]:
    query = MENTIONS.where(_belongs(mentions, record), condition)
    return connection.execute(query.order_by(mentions.c.number, mentions.c.position)).all()


def _belongs(table: Table, record: AnyRow) -> ColumnElement[bool]:
    return and_(table.c.thread_key == record.thread_key, table.c.sequence == record.sequence)
