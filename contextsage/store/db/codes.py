"""Converts values to and from columns. Stored rows depend on every number here for ever."""

import hashlib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from contextsage.errors import StoreError
from contextsage.records import (
    CheckerKind,
    CheckerStatus,
    CompactionKind,
    Disposition,
    FactKind,
    FindingKind,
    Limit,
    Location,
    RecoveryStatus,
    Role,
    StoredEnum,
    TriggerReason,
    ValidationStatus,
)

E = TypeVar("E", bound=StoredEnum)
T = TypeVar("T")

DAMAGED = "a record is damaged; run `contextsage verify`"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class Codes(Generic[E]):
    """Converts between the members of one enum and their stored numbers."""

    def __init__(self, code: Mapping[E, int]) -> None:
        self.code = code
        self._members = {number: member for member, number in code.items()}
        self._enum = type(next(iter(code)))

    def __str__(self) -> str:
        return ", ".join(f"{number} {member}" for member, number in self.code.items())

    def encode(self, member: E) -> int:
        """Returns the number that is stored for `member`."""
        return self.encode_all([member])[0]

    def encode_all(self, members: Iterable[E]) -> list[int]:
        """Returns the number of each member. Only the release that knows a code may write it."""
        try:
            return list(map(self.code.__getitem__, members))
        except KeyError:
            raise StoreError(f"an unrecognized {self._enum.__name__} cannot be stored") from None

    def decode(self, number: int) -> E:
        """Returns the member stored as `number`, or an unrecognized value that names the number."""
        return self._members.get(number) or self._enum.unrecognized(check_type(int, number))

    def encode_optional(self, member: E | None) -> int | None:
        """Encodes the value of a nullable column."""
        return None if member is None else self.encode(member)

    def decode_optional(self, number: int | None) -> E | None:
        """Decodes the value of a nullable column."""
        return None if number is None else self.decode(number)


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
        Disposition.UNKNOWN: 4,
    }
)
KINDS = Codes(
    {
        CompactionKind.SUMMARY: 0,
        CompactionKind.FOLD: 1,
        CompactionKind.EXTRACTION: 2,
        CompactionKind.TRIM: 3,
    }
)
LOCATIONS = Codes(
    {Location.CHECKPOINT: 0, Location.STORAGE: 1, Location.NOWHERE: 2, Location.LOG: 3}
)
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
FINDING_KINDS = Codes(
    {
        FindingKind.IDENTIFIER: 0,
        FindingKind.DATE: 1,
        FindingKind.AMOUNT: 2,
        FindingKind.OWNER: 3,
        FindingKind.OUTCOME: 4,
        FindingKind.CLAIM: 5,
        FindingKind.CONSENT: 6,
    }
)
CHECKERS = Codes(
    {CheckerKind.RULES: 0, CheckerKind.LOCAL: 1, CheckerKind.JUDGE: 2, CheckerKind.FUNCTION: 3}
)
CHECKER_STATUSES = Codes(
    {CheckerStatus.COMPLETE: 0, CheckerStatus.PARTIAL: 1, CheckerStatus.NOT_RUN: 2}
)
LIMIT_BITS = Codes(
    {
        Limit.MESSAGE_SIZE: 1,
        Limit.JSON_DEPTH: 2,
        Limit.CODE_SIZE: 4,
        Limit.MENTIONS: 8,
        Limit.SUMMARY_CHUNKS: 16,
        Limit.REQUEST_SIZE: 32,
        Limit.SUMMARY_RECORD: 64,
        Limit.FINDINGS: 128,
        Limit.SUMMARY_CUT_OFF: 256,
        Limit.SUMMARY_REFUSED: 512,
        Limit.SUMMARY_SIZE: 1024,
        Limit.MISSING_SOURCES: 2048,
        Limit.SUMMARY_UNREADABLE: 4096,
    }
)


def encode_limits(limits: Iterable[Limit]) -> int:
    """Returns the bit mask of a set of limits."""
    return sum(set(LIMIT_BITS.encode_all(limits)))


def decode_limits(mask: int) -> tuple[Limit, ...]:
    """Returns a limit for each bit of the mask, also for those that this version does not know."""
    if check_type(int, mask) < 0:
        raise StoreError(DAMAGED)
    return tuple(LIMIT_BITS.decode(1 << bit) for bit in range(mask.bit_length()) if mask >> bit & 1)


def to_microseconds(moment: datetime) -> int:
    """Returns the microseconds since 1970. As everywhere in Python, a naive time is local."""
    return ((moment if moment.tzinfo else moment.astimezone()) - _EPOCH) // _MICROSECOND


def from_microseconds(microseconds: int) -> datetime:
    """Returns the UTC time that is so many microseconds after 1970."""
    try:
        return _EPOCH + microseconds * _MICROSECOND
    except (OverflowError, TypeError):
        raise StoreError(DAMAGED) from None


def check_type(kind: type[T], value: object) -> T:
    """Returns a column's value if it is of that type. SQLite lets an edit put any type there."""
    if not isinstance(value, kind):
        raise StoreError(DAMAGED)
    return value


def from_hex(digits: str | None) -> bytes | None:
    """Returns the bytes that are stored for a keyed hash which may be absent."""
    try:
        return None if digits is None else bytes.fromhex(digits)
    except ValueError:
        raise StoreError("a keyed hash that is not in hex cannot be stored") from None


def to_hex(value: object) -> str | None:
    """Returns the keyed hash in a nullable column, in hex."""
    return None if value is None else check_type(bytes, value).hex()


def id_bytes(identifier: str) -> bytes:
    """Encodes a thread ID or a summary ID in UTF-8, even if it holds lone surrogates."""
    return identifier.encode("utf-8", "surrogatepass")


def id_key(identifier: str) -> int:
    """Hashes an ID to the number that stands for it in keys, so that no counter is shared."""
    return int.from_bytes(hashlib.sha256(id_bytes(identifier)).digest()[:8], signed=True)
