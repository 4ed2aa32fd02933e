"""Conditions on records that several queries share."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, exists

from contextsage.errors import ConfigurationError
from contextsage.records import ValidationStatus
from contextsage.store import codes
from contextsage.store.tables import compactions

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

_FAILED = [
    codes.VALIDATION_STATUSES.code[ValidationStatus.FAILED_RECOVERED],
    codes.VALIDATION_STATUSES.code[ValidationStatus.FAILED_UNRECOVERED],
]


@dataclass(frozen=True)
class Filters:
    """What a record must meet, all at once."""

    since: datetime | None = None
    until: datetime | None = None
    unsourced: bool = False
    failed: bool = False

    def __post_init__(self) -> None:
        self.conditions()  # a bad argument is refused even where there is no store to ask

    def conditions(self) -> list[ColumnElement[bool]]:
        """The same, on the table of compactions."""
        conditions: list[ColumnElement[bool]] = []
        if self.since is not None:
            conditions.append(compactions.c.created_at >= _moment("since", self.since))
        if self.until is not None:
            conditions.append(compactions.c.created_at < _moment("until", self.until))
        if self.unsourced:
            conditions.append(compactions.c.unsourced_facts > 0)
        if self.failed:
            conditions.append(compactions.c.validation_status.in_(_FAILED))
        return conditions


def _moment(name: str, moment: datetime) -> int:
    if not isinstance(moment, datetime):
        raise ConfigurationError(f"{name} must be a datetime, not {type(moment).__name__}")
    try:
        return codes.to_microseconds(moment)
    except (ValueError, OverflowError):
        raise ConfigurationError(f"{name} is out of range for a local time") from None
