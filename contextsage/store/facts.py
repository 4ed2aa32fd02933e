"""Queries about the facts of one record or thread."""

from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, Connection, Table, and_, bindparam, exists, or_, select

from contextsage.records import Disposition, Fact, Page
from contextsage.store import codes, values
from contextsage.store.filters import STANDING
from contextsage.store.paging import Window
from contextsage.store.tables import (
    AnyRow,
    compactions,
    facts,
    mentions,
    sources,
    summary_spans,
)

FACT_ORDER = (int,)


def same(first: Table, second: Table, *names: str) -> ColumnElement[bool]:
    """Joins two rows of one record that also agree in the named columns."""
    return and_(*(first.c[name] == second.c[name] for name in ("thread_key", "sequence", *names)))


PLACE = (
    mentions.c.position,
    mentions.c.span_start,
    mentions.c.span_end,
    sources.c.ordinal,
    sources.c.message_id,
    sources.c.role,
)
FACTS = select(facts, summary_spans.c.span_start, summary_spans.c.span_end).outerjoin_from(
    facts, summary_spans
)
MENTIONS = select(mentions.c.thread_key, mentions.c.sequence, mentions.c.number, *PLACE).join_from(
    mentions, sources, same(mentions, sources, "position")
)

_NOTABLE = or_(
    facts.c.must_keep == 1, facts.c.disposition == codes.DISPOSITIONS.code[Disposition.UNSOURCED]
)
_SOURCED = select(facts.c.fact_id).where(
    facts.c.fact_id.in_(bindparam("fact_ids", expanding=True)),
    facts.c.thread_key == bindparam("thread_key"),
    exists().where(same(facts, mentions, "number")),
    exists().where(same(facts, compactions), STANDING),
)
_IDS_PER_QUERY = 900


def list_facts(connection: Connection, record: AnyRow, window: Window) -> Page[Fact]:
    """A record's facts, in the order recorded."""

    def build(rows: Sequence[AnyRow]) -> list[Fact]:
        in_page = mentions.c.number.between(rows[0].number, rows[-1].number)
        return values.facts_of(record, rows, _mentions(connection, record, in_page))

    query = window.of(FACTS.where(_belongs(facts, record)), facts.c.number)
    return window.page(connection.execute(query).all(), lambda row: (row.number,), build)


def notable_facts(connection: Connection, record: AnyRow) -> list[Fact]:
    """A record's must-keep and unsourced facts."""
    query = FACTS.where(_belongs(facts, record), _NOTABLE).order_by(facts.c.number)
    numbers = select(facts.c.number).where(_belongs(facts, record), _NOTABLE)
    places = _mentions(connection, record, mentions.c.number.in_(numbers))
    return values.facts_of(record, connection.execute(query).all(), places)


def sourced(connection: Connection, thread_key: int, fact_ids: Collection[bytes]) -> set[bytes]:
    """Those of the facts that a standing record of the thread has a mention of."""
    wanted = list(fact_ids)
    found: set[bytes] = set()
    for start in range(0, len(wanted), _IDS_PER_QUERY):
        batch = wanted[start : start + _IDS_PER_QUERY]
        found.update(connection.scalars(_SOURCED, {"fact_ids": batch, "thread_key": thread_key}))
    return found


def _mentions(
    connection: Connection, record: AnyRow, condition: ColumnElement[bool]
) -> Sequence[AnyRow]:
    query = MENTIONS.where(_belongs(mentions, record), condition)
    return connection.execute(query.order_by(mentions.c.number, mentions.c.position)).all()


def _belongs(table: Table, record: AnyRow) -> ColumnElement[bool]:
    return and_(table.c.thread_key == record.thread_key, table.c.sequence == record.sequence)
