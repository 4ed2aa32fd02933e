"""Reads many records in constant memory, with one query for each table."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection

from contextsage.store.tables import AnyResult, AnyRow, AnySelect

_ROWS_PER_FETCH = 250
_RECORD = itemgetter(0, 1)
# SQLite lets an edit put any type in any column, and sorts the types so.
_TYPE_RANKS = {int: 0, float: 0, str: 1, bytes: 2}

Rows = list[AnyRow]


def streamed(connection: Connection, query: AnySelect) -> AnyResult:
    """The query's rows, fetched as they are needed. Close the result."""
    return connection.execute(query, execution_options={"yield_per": _ROWS_PER_FETCH})


@contextmanager
def merged(connection: Connection, queries: Sequence[AnySelect]) -> Iterator[Iterator[list[Rows]]]:
    """Record by record, the rows of each query.

    The first two columns of each query are the thread key and the sequence, and it is ordered by
    them. A record that only some of the queries know has no rows from the others.
    """
    with ExitStack() as stack:
        results = [stack.enter_context(streamed(connection, query)) for query in queries]
        yield _by_record(results)


def _by_record(results: Sequence[Iterable[AnyRow]]) -> Iterator[list[Rows]]:
    groups = heapq.merge(*(_groups(number, rows) for number, rows in enumerate(results)))
    for _, its_groups in groupby(groups, itemgetter(0)):
        record: list[Rows] = [[] for _ in results]
        for _, number, rows in its_groups:
            record[number] = rows
        yield record


def _groups(number: int, rows: Iterable[AnyRow]) -> Iterator[tuple[Any, int, Rows]]:
    for record, its_rows in groupby(rows, _RECORD):
        yield [(_TYPE_RANKS[type(part)], part) for part in record], number, list(its_rows)
