"""Queries whole threads."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from contextsage.records import Head, Page, Thread
from contextsage.store.db import codes
from contextsage.store.db.tables import AnyRow, AnySelect, compactions, threads
from contextsage.store.queries.paging import STANDING, Filters, PageRequest
from contextsage.store.queries.scope import Scope, thread_row

THREAD_ORDER = (bytes, int)

_LAST_LINK = (
    select(compactions.c.sequence, compactions.c.hash)
    .where(compactions.c.thread_key == bindparam("thread_key"))
    .order_by(compactions.c.sequence.desc())
    .limit(1)
)
_ITS_RECORDS = compactions.c.thread_key == threads.c.thread_key


def last_link(connection: Connection, thread_key: int) -> tuple[int, bytes] | None:
    """Returns the sequence and hash of the thread's last record."""
    row = connection.execute(_LAST_LINK, {"thread_key": thread_key}).first()
    return None if row is None else (row.sequence, row.hash)


def find_head(connection: Connection, thread_id: str, scope: Scope) -> Head | None:
    """Returns the end of a thread's chain, if it has records and is in the scope."""
    thread_key = codes.id_key(thread_id)
    row = thread_row(connection, thread_key)
    if not (row and row["thread_id"] == thread_id and scope.holds(connection, thread_key)):
        return None
    link = last_link(connection, thread_key)
    return link and head_of(thread_id, row["chain_id"], link)


def list_threads(
    connection: Connection, thread_id: str | None, filters: Filters, paging: PageRequest
) -> Page[Thread]:
    """Lists the threads that have a standing record that meets the filters."""
    matches = exists().where(_ITS_RECORDS, STANDING, *filters.conditions())
    query = select(threads).where(*filters.select_threads(connection, thread_id, threads), matches)
    return page_of_threads(connection, query, paging)


def select_idle_threads(cutoff: int, scope: Scope) -> AnySelect:
    """Selects the scope's threads whose every record was made before `cutoff`."""
    recent = exists().where(_ITS_RECORDS, compactions.c.created_at >= cutoff)
    in_scope = scope.lists(threads.c.thread_key)
    return select(threads).where(*in_scope, exists().where(_ITS_RECORDS), ~recent)


def page_of_threads(connection: Connection, query: AnySelect, paging: PageRequest) -> Page[Thread]:
    """Returns a page of the threads that `query` selects, with their totals."""

    def total(aggregate: Any) -> Any:
        return select(aggregate).where(_ITS_RECORDS, STANDING).scalar_subquery()

    def build(rows: Sequence[AnyRow]) -> list[Thread]:
        return [
            Thread(
                thread_id=row.thread_id,
                compactions=row.standing,
                first_at=codes.from_microseconds(row.first_at),
                last_at=codes.from_microseconds(row.last_at),
            )
            for row in rows
        ]

    query = query.add_columns(
        total(func.count(compactions.c.sequence)).label("standing"),
        total(func.min(compactions.c.created_at)).label("first_at"),
        total(func.max(compactions.c.created_at)).label("last_at"),
    )
    return paging.build_page(_fetch_page(connection, query, paging), _place, build)


def list_heads(
    connection: Connection, thread_id: str | None, scope: Scope, paging: PageRequest
) -> Page[Head]:
    """Lists the last link of each thread's chain."""

    def last(column: Any) -> Any:
        newest_first = select(column).where(_ITS_RECORDS).order_by(compactions.c.sequence.desc())
        return newest_first.limit(1).scalar_subquery().label(column.name)

    def build(rows: Sequence[AnyRow]) -> list[Head]:
        return [head_of(row.thread_id, row.chain_id, (row.sequence, row.hash)) for row in rows]

    wanted = Filters(scope=scope).select_threads(connection, thread_id, threads)
    query = select(threads).where(*wanted, exists().where(_ITS_RECORDS))
    query = query.add_columns(last(compactions.c.sequence), last(compactions.c.hash))
    return paging.build_page(_fetch_page(connection, query, paging), _place, build)


def head_of(thread_id: str, chain_id: bytes, link: tuple[int, bytes]) -> Head:
    """Builds a `Head` from a chain's last sequence and hash."""
    return Head(
        thread_id=thread_id,
        chain_id=codes.check_type(bytes, chain_id).hex(),
        sequence=link[0],
        hash=codes.check_type(bytes, link[1]).hex(),
    )


def _fetch_page(connection: Connection, query: AnySelect, paging: PageRequest) -> Sequence[AnyRow]:
    return connection.execute(
        paging.restrict(query, threads.c.sort_key, threads.c.thread_key)
    ).all()


def _place(row: AnyRow) -> tuple[bytes, int]:
    return row.sort_key, row.thread_key
