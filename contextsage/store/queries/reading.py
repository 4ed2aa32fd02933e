"""Reads rows in constant memory, and turns them into public values."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, Table, select

from contextsage.records import Compaction, Fact, Finding, Mention, Source
from contextsage.store.db import codes
from contextsage.store.db.tables import AnyResult, AnyRow, AnySelect

SOURCE_COLUMNS = ("position", "ordinal", "message_id", "role", "digest", "shown", "derived")
FACT_COLUMNS = ("number", "fact_id", "kind", "disposition", "must_keep", "superseded")
FINDING_COLUMNS = ("kind", "span_start", "span_end", "fact_id", "checker")

_ROWS_PER_FETCH = 250
# SQLite lets an edit put any type in any column, and sorts the types so.
_TYPE_RANKS = {int: 0, float: 0, str: 1, bytes: 2}

Rows = list[AnyRow]


def select_part(table: Table, names: Sequence[str]) -> AnySelect:
    """Selects the thread key, the sequence and the named columns of one of `tables.PARTS`.

    Its rows can be unpacked, which is fast, whatever other columns the table gains.
    """
    return select(*(table.c[name] for name in ("thread_key", "sequence", *names)))


def compaction_of(
    record: AnyRow,
    parents: Sequence[AnyRow],
    labels: Iterable[AnyRow],
    sources: Iterable[AnyRow] = (),
    facts: Iterable[Fact] = (),
    findings: Iterable[AnyRow] = (),
) -> Compaction:
    """Builds a `Compaction` from its facts, and from the rows that `history` queries."""
    # Reading a row by name is several times slower than making a dict of it.
    fields = dict(zip(record._fields, record, strict=True))
    fields.update(
        location=codes.LOCATIONS.decode(fields["location"]),
        kind=codes.KINDS.decode(fields["kind"]),
        created_at=codes.from_microseconds(fields["created_at"]),
        trigger_reason=codes.TRIGGER_REASONS.decode(fields["trigger_reason"]),
        validation_status=codes.VALIDATION_STATUSES.decode(fields["validation_status"]),
        recovery_status=codes.RECOVERY_STATUSES.decode(fields["recovery_status"]),
        skipped=codes.decode_limits(fields["skipped"]),
        summary_digest=codes.check_type(bytes, fields["summary_digest"]).hex(),
        parent_ids=[parent.parent_id for parent in parents],
        missing_parent_ids=[parent.parent_id for parent in parents if not parent.recorded],
        sources=[source_of(fields["summary_id"], row) for row in sources],
        facts=facts,
        findings=[finding_of(fields["thread_id"], fields["summary_id"], row) for row in findings],
        checker=codes.CHECKERS.decode_optional(fields["checker"]),
        checker_status=codes.CHECKER_STATUSES.decode_optional(fields["checker_status"]),
        revised=fields["revised"] or False,
        labels={name: value for _, _, name, value in labels},
        prompt_id=codes.to_hex(fields["prompt_id"]),
    )
    return Compaction.model_validate(fields)


def source_of(summary_id: str, row: AnyRow) -> Source:
    """Builds a `Source` from a row of `history.SOURCES`."""
    _, _, position, ordinal, message_id, role, digest, shown, derived = row
    return Source(
        summary_id=summary_id,
        message_id=message_id,
        role=codes.ROLES.decode(role),
        position=position,
        ordinal=ordinal,
        digest=codes.check_type(bytes, digest).hex(),
        shown=shown,
        derived=derived,
    )


def finding_of(thread_id: str, summary_id: str, row: AnyRow) -> Finding:
    """Builds a `Finding` from a row that begins like those of `findings.FINDINGS`."""
    _, _, kind, start, end, fact_id, checker, *_ = row
    return Finding(
        thread_id=thread_id,
        summary_id=summary_id,
        kind=codes.FINDING_KINDS.decode(kind),
        span=(start, end),
        fact_id=codes.to_hex(fact_id),
        checker=codes.CHECKERS.decode(checker),
    )


def mention_of(record: tuple[str, str, str | None], place: Sequence[Any]) -> Mention:
    """Builds a `Mention` from a summary ID, namespace and checkpoint ID, and `facts.PLACE`."""
    position, start, end, ordinal, message_id, role = place
    return Mention(
        summary_id=record[0],
        checkpoint_ns=record[1],
        checkpoint_id=record[2],
        message_id=message_id,
        role=codes.ROLES.decode(role),
        position=position,
        ordinal=ordinal,
        start=start,
        end=end,
    )


def facts_of(record: AnyRow, facts: Iterable[AnyRow], mentions: Iterable[AnyRow]) -> list[Fact]:
    """Builds each `Fact` from rows of `history.RECORDS`, `facts.FACTS` and `facts.MENTIONS`."""
    whereabouts = (record.summary_id, record.checkpoint_ns, record.checkpoint_id)
    by_number = defaultdict(list)
    for _, _, number, *place in mentions:
        by_number[number].append(mention_of(whereabouts, place))
    return [
        Fact(
            fact_id=codes.check_type(bytes, fact_id).hex(),
            kind=codes.FACT_KINDS.decode(kind),
            disposition=codes.DISPOSITIONS.decode(disposition),
            must_keep=must_keep,
            superseded=superseded,
            mentions=tuple(by_number.get(number, ())),
            summary_span=None if start is None else (start, end),
        )
        for _, _, number, fact_id, kind, disposition, must_keep, superseded, start, end in facts
    ]


@contextmanager
def stream(connection: Connection, query: AnySelect) -> Iterator[AnyResult]:
    """Runs a query whose rows are fetched as they are needed."""
    result = connection.execute(query, execution_options={"yield_per": _ROWS_PER_FETCH})
    # On a connection that was cut, the first attempt to close a server's cursor fails.
    with closing(result.cursor), result:
        yield result


@contextmanager
def merge_by_record(
    connection: Connection, queries: Sequence[AnySelect]
) -> Iterator[Iterator[list[Rows]]]:
    """Streams the rows of several queries, grouped by the record that they belong to.

    Each query has the columns `thread_key` and `sequence`, and is ordered by them. A record that
    only some of the queries know has no rows from the others.
    """
    with ExitStack() as stack:
        results = [stack.enter_context(stream(connection, query)) for query in queries]
        yield _by_record(results)


def _by_record(results: Sequence[AnyResult]) -> Iterator[list[Rows]]:
    groups = heapq.merge(*(_groups(number, rows) for number, rows in enumerate(results)))
    for _, its_groups in groupby(groups, itemgetter(0)):
        record: list[Rows] = [[] for _ in results]
        for _, number, rows in its_groups:
            record[number] = rows
        yield record


def _groups(number: int, rows: AnyResult) -> Iterator[tuple[Any, int, Rows]]:
    names = list(rows.keys())
    record_of = itemgetter(names.index("thread_key"), names.index("sequence"))
    for record, its_rows in groupby(rows, record_of):
        yield [(_TYPE_RANKS[type(part)], part) for part in record], number, list(its_rows)
