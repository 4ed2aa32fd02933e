"""How values are written in columns. Stored rows depend on every number here for ever."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Generic, TypeVar

from contextsage.errors import StoreError
from contextsage.records import (
    CompactionKind,
    Disposition,
    FactKind,
    Limit,
    Location,
    RecoveryStatus,
    Role,
    TriggerReason,
    ValidationStatus,
)

E = TypeVar("E", bound=StrEnum)
T = TypeVar("T")

DAMAGED = "a record is damaged; run `contextsage verify`"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Codes(Generic[E]):
    """The stored numbers of one enum."""

    def __init__(self, code: Mapping[E, int]) -> None:
        self.code = code
        self._members = {number: member for member, number in code.items()}

    def __str__(self) -> str:
        return ", ".join(f"{number} {member}" for member, number in self.code.items())

    def member(self, number: int) -> E:
        """The member stored as `number`."""
        try:
            return self._members[number]
        except KeyError:
            raise StoreError(
                "a record holds a code that this version does not know: "
                "upgrade ContextSage, or run `contextsage verify`"
            ) from None


# SQLite stores 0 and 1 in no bytes at all, so they go to the commonest members.
ROLES = Codes(
    {Role.TOOL: 0, Role.ASSISTANT: 1, Role.USER: 2, Role.SYSTEM: 3, Role.SUMMARY: 4, Role.OTHER: 5}
)
FACT_KINDS = Codes(
    {
        FactKind.VALUE: 0,
        FactKind.INSTRUCTION: 1,
        FactKind.CORRECTION: 2,
        FactKind.CONFLICT: 3,
        FactKind.SECRET: 4,
        FactKind.REMARK: 5,
    }
)
DISPOSITIONS = Codes(
    {
        Disposition.DROPPED: 0,
        Disposition.RESTATED: 1,
        Disposition.SUMMARIZED: 2,
        Disposition.UNSOURCED: 3,
    }
)
KINDS = Codes({CompactionKind.SUMMARY: 0, CompactionKind.FOLD: 1, CompactionKind.EXTRACTION: 2})
LOCATIONS = Codes({Location.CHECKPOINT: 0, Location.STORAGE: 1, Location.NOWHERE: 2})
TRIGGER_REASONS = Codes(
    {
        TriggerReason.TRIGGER: 0,
        TriggerReason.WINDOW: 1,
        TriggerReason.OVERFLOW: 2,
        TriggerReason.REQUESTED: 3,
        TriggerReason.UNKNOWN: 4,
    }
)
VALIDATION_STATUSES = Codes(
    {
        ValidationStatus.PASSED: 0,
        ValidationStatus.FAILED_RECOVERED: 1,
        ValidationStatus.FAILED_UNRECOVERED: 2,
        ValidationStatus.SKIPPED: 3,
        ValidationStatus.DISABLED: 4,
    }
)
RECOVERY_STATUSES = Codes(
    {
        RecoveryStatus.NONE_NEEDED: 0,
        RecoveryStatus.RESTATED_FACTS: 1,
        RecoveryStatus.TRIMMED_FALLBACK: 2,
        RecoveryStatus.NONE_APPLICABLE: 3,
    }
)
LIMIT_BITS = Codes(
    {
        Limit.MESSAGE_SIZE: 1,
        Limit.JSON_DEPTH: 2,
        Limit.CODE_SIZE: 4,
        Limit.MENTIONS: 8,
        Limit.SUMMARY_CHUNKS: 16,
        Limit.REQUEST_SIZE: 32,
    }
)


def limits_mask(limits: Iterable[Limit]) -> int:
    """A set of limits as one number."""
    return sum({LIMIT_BITS.code[limit] for limit in limits})


def limits_in(mask: int) -> tuple[Limit, ...]:
    """The inverse of `limits_mask`."""
    return tuple(limit for limit, bit in LIMIT_BITS.code.items() if mask & bit)


def to_microseconds(moment: datetime) -> int:
    """Microseconds since 1970. As everywhere in Python, a naive time is local."""
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    """The inverse of `to_microseconds`, in UTC."""
    try:
        return _EPOCH + microseconds * _MICROSECOND
    except (OverflowError, TypeError):
        raise StoreError(DAMAGED) from None


def stored(kind: type[T], value: object) -> T:
    """A value from a column of that type. SQLite lets an edit put any type there."""
    if not isinstance(value, kind):
        raise StoreError(DAMAGED)
    return value


def id_bytes(identifier: str) -> bytes:
    """A thread ID or summary ID in UTF-8, whatever it holds."""
    return identifier.encode("utf-8", "surrogatepass")


def id_key(identifier: str) -> int:
    """The number that stands for an ID in keys: short for any ID, and no counter to share."""
    return int.from_bytes(hashlib.sha256(id_bytes(identifier)).digest()[:8], signed=True)
