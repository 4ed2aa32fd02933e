"""Adds records up by model, prompt, day, producer or label, in the database."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, ColumnElement, Connection, and_, func, literal_column, select

from contextsage.formats.labels import check_label_name
from contextsage.records import CompactionKind, RecoveryStatus, Stats
from contextsage.store.db import codes
from contextsage.store.db.tables import compactions, labels
from contextsage.store.queries.facts import same
from contextsage.store.queries.paging import FAILED, FLAGGED, STANDING, Filters

_MICROSECONDS_PER_DAY = 86_400_000_000
_LABEL_PREFIX = "label:"

_records = compactions.c


class Grouping(NamedTuple):
    """Says what records are grouped by, and how a group is named."""

    column: ColumnElement[Any]
    name: Callable[[Any], str | None] = str
    label: str | None = None


def _name_day(day: int) -> str:
    return codes.from_microseconds(day * _MICROSECONDS_PER_DAY).date().isoformat()


_GROUPINGS = {
    "model": Grouping(_records.model),
    "prompt": Grouping(_records.prompt_id, codes.to_hex),
    # With a parameter, PostgreSQL would not see that the column is the one that it groups by.
    "day": Grouping(
        _records.created_at // literal_column(str(_MICROSECONDS_PER_DAY), BigInteger), _name_day
    ),
    "producer": Grouping(_records.producer),
}


def _is_of(kind: CompactionKind) -> ColumnElement[bool]:
    return _records.kind == codes.KINDS.encode(kind)


_IS_SUMMARY = _is_of(CompactionKind.SUMMARY)
_FELL_BACK = _records.recovery_status == codes.RECOVERY_STATUSES.encode(
    RecoveryStatus.TRIMMED_FALLBACK
)
_TOTALS = {
    "compactions": func.count(),
    "threads": func.count(_records.thread_key.distinct()),
    "summaries": func.count().filter(_IS_SUMMARY),
    # The folds of a step repeat the sizes of its summary, and an extraction replaces nothing.
    "input_tokens": func.coalesce(func.sum(_records.input_tokens).filter(_IS_SUMMARY), 0),
    "output_tokens": func.coalesce(func.sum(_records.output_tokens).filter(_IS_SUMMARY), 0),
    "model_input_tokens": func.sum(_records.model_input_tokens),
    "model_output_tokens": func.sum(_records.model_output_tokens),
    "mean_latency_ms": func.avg(_records.latency_ms).filter(_IS_SUMMARY),
    "checked": func.count(_records.finding_count),
    "flagged": func.count().filter(FLAGGED),
    "findings": func.coalesce(func.sum(_records.finding_count), 0),
    "unsourced_facts": func.sum(_records.unsourced_facts),
    "failed_validations": func.count().filter(FAILED),
    "model_failures": func.count().filter(_FELL_BACK),
}


def choose_grouping(by: str) -> Grouping:
    """Reads the `by` of `stats`. Any name that is not built in is a label's."""
    if isinstance(by, str) and by in _GROUPINGS:
        return _GROUPINGS[by]
    name = by.removeprefix(_LABEL_PREFIX) if isinstance(by, str) else by
    return Grouping(labels.c.value, label=check_label_name(name))


def add_up(
    connection: Connection, grouping: Grouping, thread_id: str | None, filters: Filters
) -> list[Stats]:
    """Returns the totals of the standing records in each group, in order of the groups' names."""
    totals = (total.label(name) for name, total in _TOTALS.items())
    query = select(grouping.column, *totals).select_from(compactions)
    if grouping.label:
        is_its = and_(same(compactions, labels), labels.c.name == grouping.label)
        query = query.outerjoin(labels, is_its)
    query = query.where(STANDING, *filters.select(connection, thread_id))
    found = [
        Stats(
            group=None if group is None else grouping.name(group),
            **dict(zip(_TOTALS, totals, strict=True)),
        )
        for group, *totals in connection.execute(query.group_by(grouping.column)).all()
    ]
    return sorted(found, key=lambda one: (one.group is None, one.group))
