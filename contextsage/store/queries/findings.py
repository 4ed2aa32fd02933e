"""Queries the findings of one thread or of all."""

from sqlalchemy import Connection, func, select, tuple_

from contextsage.errors import ConfigurationError
from contextsage.records import (
    CheckerStatus,
    CompactionKind,
    Finding,
    FindingKind,
    Page,
    ValidationStatus,
)
from contextsage.store.db import codes
from contextsage.store.db.tables import compactions, findings, threads
from contextsage.store.queries import reading
from contextsage.store.queries.paging import FLAGGED, STANDING, Filters, PageRequest
from contextsage.store.queries.scope import Scope

FINDING_ORDER = (int, int, int, int)

FINDINGS = reading.select_part(findings, reading.FINDING_COLUMNS)

# The index of flagged records has this order, so a page reads no record that has no finding.
_RECORD_ORDER = (compactions.c.created_at, compactions.c.thread_key, compactions.c.sequence)
_STANDING_FINDINGS = (
    FINDINGS.add_columns(
        findings.c.number, compactions.c.created_at, compactions.c.summary_id, threads.c.thread_id
    )
    .join_from(compactions, findings)
    .join(threads, threads.c.thread_key == compactions.c.thread_key)
    .where(FLAGGED, STANDING)
)
_IS_UNCHECKED = compactions.c.finding_count.is_(None)
_IS_UNFINISHED = compactions.c.checker_status != codes.CHECKER_STATUSES.encode(
    CheckerStatus.COMPLETE
)
_GAPS = select(func.count().filter(_IS_UNCHECKED), func.count().filter(_IS_UNFINISHED)).where(
    compactions.c.kind == codes.KINDS.encode(CompactionKind.SUMMARY),
    _IS_UNCHECKED | _IS_UNFINISHED,
    STANDING,
)
_DISABLED = codes.VALIDATION_STATUSES.encode(ValidationStatus.DISABLED)
_UNVALIDATED_THREADS = (
    select(threads.c.thread_id)
    .join_from(threads, compactions)
    .where(compactions.c.validation_status == _DISABLED, STANDING)
    .distinct()
)


def code_of_kind(kind: FindingKind | str | None) -> int | None:
    """Returns the stored number of the kind that a caller asked for, if any."""
    if kind is None:
        return None
    if kind not in list(FindingKind):
        raise ConfigurationError(f"kind must be one of {', '.join(FindingKind)}, not {kind!r}")
    return codes.FINDING_KINDS.encode(FindingKind(kind))


def list_findings(
    connection: Connection,
    thread_id: str | None,
    kind_code: int | None,
    filters: Filters,
    paging: PageRequest,
) -> Page[Finding]:
    """Lists the findings of standing records, oldest record first."""
    query = _STANDING_FINDINGS.where(*filters.select(connection, thread_id))
    if kind_code is not None:
        query = query.where(findings.c.kind == kind_code)
    if paging.after is not None:
        # The cursor spans two tables, so on its own it does not say where to enter the index.
        query = query.where(tuple_(*_RECORD_ORDER) >= tuple_(*paging.after[:-1]))
    return paging.build_page(
        connection.execute(paging.restrict(query, *_RECORD_ORDER, findings.c.number)).all(),
        lambda row: (row.created_at, row.thread_key, row.sequence, row.number),
        lambda rows: [reading.finding_of(row.thread_id, row.summary_id, row) for row in rows],
    )


def count_unchecked(
    connection: Connection, thread_id: str | None, filters: Filters
) -> tuple[int, int]:
    """Counts the standing summaries that were not checked, and those whose checker stopped."""
    query = _GAPS.where(*filters.select(connection, thread_id))
    unchecked, unfinished = connection.execute(query).one()
    return unchecked, unfinished


def list_unvalidated_threads(connection: Connection, scope: Scope) -> list[str]:
    """Lists the threads in which nobody looked for the inventions of a standing summary."""
    return list(connection.scalars(_UNVALIDATED_THREADS.where(*scope.lists(threads.c.thread_key))))
