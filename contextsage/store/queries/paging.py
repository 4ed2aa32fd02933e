"""Selects part of a list: the filters on records, and paging by key.

A cursor holds the sort key of the last item, so all pages cost the same."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Table, exists, literal_column, tuple_

from contextsage.errors import ConfigurationError
from contextsage.records import Disposition, FactKind, Page, ValidationStatus
from contextsage.store.db import codes
from contextsage.store.db.tables import AnySelect, compactions, facts
from contextsage.store.queries.scope import EVERY_THREAD, Conditions, Pairs, Scope, carries, key_of

T = TypeVar("T")
R = TypeVar("R")

DEFAULT_LIMIT = 50
"""A page of a list across threads has this many items by default."""

_LARGEST_LIMIT = 2**62

_later = compactions.alias("later")
# With `SELECT *`, SQLite would walk all the later records instead of using the index of steps.
SUPERSEDED = (
    exists(_later.c.sequence)
    .where(
        _later.c.thread_key == compactions.c.thread_key,
        _later.c.step_id == compactions.c.step_id,
        _later.c.sequence > compactions.c.sequence,
    )
    .correlate_except(_later)
)
# PostgreSQL would make a join of NOT EXISTS: slow to plan, and quadratic in a long thread.
STANDING = SUPERSEDED.is_(False)
# With a parameter for the 0, a database could not tell that the index of flagged records applies.
FLAGGED = compactions.c.finding_count > literal_column("0")

# A status that this version does not know may be a failure, so the filter must not hide it.
_NOT_FAILED = codes.VALIDATION_STATUSES.encode_all(
    [ValidationStatus.PASSED, ValidationStatus.SKIPPED, ValidationStatus.DISABLED]
)
FAILED = compactions.c.validation_status.not_in(_NOT_FAILED)
LOST = compactions.c.validation_status == codes.VALIDATION_STATUSES.encode(
    ValidationStatus.FAILED_UNRECOVERED
)
LOST_FACT = (
    facts.c.must_keep == 1,
    facts.c.disposition == codes.DISPOSITIONS.encode(Disposition.DROPPED),
)
_LOST_A_STATEMENT = (
    exists(facts.c.number)
    .where(
        facts.c.thread_key == compactions.c.thread_key, facts.c.sequence == compactions.c.sequence
    )
    .where(*LOST_FACT, facts.c.kind != codes.FACT_KINDS.encode(FactKind.VALUE))
    .correlate_except(facts)
)


class PageRequest:
    """Describes the part of one kind of list that a caller asked for."""

    def __init__(
        self, name: str, limit: int | None, cursor: str | None, shape: Sequence[type]
    ) -> None:
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ConfigurationError(f"limit must be a positive integer or None, not {limit!r}")
        self._name = name
        self.limit = limit and min(limit, _LARGEST_LIMIT)
        self.after = None if cursor is None else self._decode(cursor, shape)

    def restrict(self, query: AnySelect, *order: ColumnElement[Any]) -> AnySelect:
        """Restricts a query to the page's rows and one more, which shows that a page follows."""
        if self.after is not None:
            query = query.where(tuple_(*order) > tuple_(*self.after))
        return query.order_by(*order).limit(self.limit and self.limit + 1)

    def build_page(
        self,
        rows: Sequence[R],
        key: Callable[[R], Sequence[int | bytes]],
        build: Callable[[Sequence[R]], Sequence[T]],
    ) -> Page[T]:
        """Returns the page that `build` makes of the rows that are within the limit."""
        shown = rows[: self.limit]
        cursor = self._encode(key(shown[-1])) if len(shown) < len(rows) else None
        return Page(build(shown) if shown else (), cursor)

    def _encode(self, key: Sequence[int | bytes]) -> str:
        parts = [part.hex() if isinstance(part, bytes) else part for part in key]
        text = json.dumps([self._name, *parts], separators=(",", ":"))
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    def _decode(self, cursor: str, shape: Sequence[type]) -> list[Any]:
        try:
            _, *parts = json.loads(base64.urlsafe_b64decode(cursor + "=="))
            key: list[Any] = [
                bytes.fromhex(part) if kind is bytes else int(part)
                for kind, part in zip(shape, parts, strict=True)
            ]
            fits = all(-(2**63) <= part < 2**63 for part in key if isinstance(part, int))
            if fits and self._encode(key) == cursor:
                return key
        except (ValueError, TypeError, OverflowError, RecursionError):
            pass
        raise ConfigurationError(f"cursor is not the `next_cursor` of a page of {self._name}")


@dataclass(frozen=True)
class Filters:
    """Holds the conditions that a record must all meet."""

    since: datetime | None = None
    until: datetime | None = None
    unsourced: bool = False
    failed: bool = False
    flagged: bool = False
    labels: Pairs = ()
    scope: Scope = EVERY_THREAD
    lost: bool = False
    """Keeps the records that dropped a must-keep fact. `lost_statement` leaves values aside."""
    lost_statement: bool = False
    producer: str | None = None
    model: str | None = None

    def __post_init__(self) -> None:
        self.conditions()  # a bad argument is refused even where there is no store to ask

    def select(self, connection: Connection, thread_id: str | None) -> Conditions:
        """Returns all the conditions on the records of one thread, or of the whole scope."""
        return [*self.conditions(), *self.select_threads(connection, thread_id, compactions)]

    def select_threads(
        self, connection: Connection, thread_id: str | None, table: Table
    ) -> Conditions:
        """Returns the conditions that keep a table's rows of the threads that may have a match."""
        if thread_id is None:
            return self.scope.carry(dict(self.labels)).lists(table.c.thread_key)
        return [table.c.thread_key == key_of(connection, thread_id, self.scope)]

    def conditions(self) -> Conditions:
        """Returns the conditions on a record itself, which leave the scope out."""
        conditions = carries(self.labels)
        if self.since is not None:
            conditions.append(compactions.c.created_at >= _moment("since", self.since))
        if self.until is not None:
            conditions.append(compactions.c.created_at < _moment("until", self.until))
        if self.unsourced:
            conditions.append(compactions.c.unsourced_facts > 0)
        if self.failed:
            conditions.append(FAILED)
        if self.flagged:
            conditions.append(FLAGGED)
        if self.lost:
            conditions.append(LOST)
        if self.lost_statement:
            conditions += [LOST, _LOST_A_STATEMENT]
        if self.producer is not None:
            conditions.append(compactions.c.producer == self.producer)
        if self.model is not None:
            conditions.append(compactions.c.model == self.model)
        return conditions


def _moment(name: str, moment: datetime) -> int:
    if not isinstance(moment, datetime):
        raise ConfigurationError(f"{name} must be a datetime, not {type(moment).__name__}")
    try:
        return codes.to_microseconds(moment)
    except (ValueError, OverflowError):
        raise ConfigurationError(f"{name} is out of range for a local time") from None
