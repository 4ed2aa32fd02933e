"""The record inside the messages that a compaction makes, and what it tells about a history.

Marks live in users' checkpoints, so every version must stay readable. docs/formats.md specifies it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import AfterValidator, Field, ValidationError

from contextsage.formats.annotations import ORDINAL_KEY
from contextsage.formats.labels import read_labels
from contextsage.formats.messages import role_of
from contextsage.records import (
    CompactionKind,
    Limit,
    RecoveryStatus,
    Role,
    TriggerReason,
    ValidationStatus,
    Value,
)

MARK_KEY = "contextsage"
MARK_VERSION = 1
RECALL_TAG = {MARK_KEY: "recall"}
"""This is the `metadata` of the recall tool, and the `artifact` of its results."""
PENDING_KEY = "contextsage_pending"
"""Under this state key, messages made during a model call wait to join the history."""

# Nothing says how many messages another summarizer replaced, so leave backfill room for them.
_FOREIGN_SUMMARY_ORDINALS = 1_000_000
_SUMMARY = Role.SUMMARY
# Release 0.1 distrusts a whole mark for one value of `skipped` that it does not know.
_FIRST_LIMITS = frozenset(
    {"message_size", "json_depth", "code_size", "mentions", "summary_chunks", "request_size"}
)
_CODED_FIELDS = frozenset({"kind", "trigger_reason", "validation_status", "recovery_status"})

# The bounds are those of the store's columns, with room to count on.
_Count = Annotated[int, Field(ge=0, lt=2**30)]
_Ordinal = Annotated[int, Field(ge=0, lt=2**62)]
_Hex = Annotated[str, Field(pattern="^[0-9a-f]{16}$")]
_Sealed = Annotated[str, Field(pattern="^[gk]:[1-9][0-9]?:[0-9a-f]{4}:[0-9a-f]{12}$")]


class SealedSecrets(Value):
    """The keyed hashes by which a later generation knows secrets again where they stand bare."""

    key_id: _Hex
    salt: _Hex
    hashes: tuple[_Sealed, ...]


class Mark(Value):
    """What a summary or a fold carries into the next generation."""

    version: int = MARK_VERSION
    kind: CompactionKind = CompactionKind.SUMMARY
    summary_id: str
    thread_id: str
    step_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")] | None = None
    """It is equal for two attempts at the same step of a graph."""
    generation: _Count
    parent_ids: tuple[str, ...] = ()
    trigger_reason: TriggerReason = TriggerReason.UNKNOWN
    validation_status: ValidationStatus = ValidationStatus.SKIPPED
    recovery_status: RecoveryStatus = RecoveryStatus.NONE_APPLICABLE
    skipped: tuple[Limit, ...] = ()
    kept: _Count = 0
    """This many messages followed it when it was made. Their token usage predates it."""
    pinned_ordinals: tuple[_Ordinal, ...] = ()
    """These are the ordinals of the messages right after it, kept from among its sources."""
    next_ordinal: _Ordinal = 0
    epoch: _Count | None = None
    """Its thread had been erased this many times when it was made, as far as that is known."""
    resumed_at: _Ordinal = 0
    """Messages with a lower ordinal date from before an erasure."""
    narrative: tuple[_Count, _Count] = (0, 0)
    """This is the span of the text that the model wrote."""
    request: tuple[_Count, _Count] | None = None
    """This is the span of the user's latest request, if it is quoted."""
    facts: tuple[dict[str, Any], ...] = ()
    """These are the user's statements and the changed values, which every release can read."""
    state: dict[str, Any] | None = None
    """This tells how to read the working state back from the text."""
    unsourced: tuple[str, ...] = ()
    """These are the inventions of this summary and of earlier ones that nobody has given since."""
    written: tuple[str, ...] = ()
    """A call may have saved these of the inventions, so a tool that returns one proves nothing."""
    secrets: tuple[SealedSecrets, ...] = ()
    """There is one entry for each key that has been used."""
    labels: Annotated[dict[str, str], AfterValidator(read_labels)] = Field(default={})
    """With these, backfill gives a record that an outage missed to its tenant."""

    def as_kwargs(self) -> dict[str, Any]:
        """Gives the entry for a message's `additional_kwargs`."""
        fields = self.model_dump(mode="json", exclude_defaults=True, exclude={"skipped"})
        fields |= self.model_dump(mode="json", include={"version", *_CODED_FIELDS})
        for limit in self.skipped:
            key = "skipped" if limit in _FIRST_LIMITS else "also_skipped"
            fields.setdefault(key, []).append(limit.value)
        return {MARK_KEY: fields}


def mark_of(message: BaseMessage) -> Mark | None:
    """Reads as much of the message's mark as can be trusted.

    Without one, a summary counts as another system's work.
    """
    fields = message.additional_kwargs.get(MARK_KEY)
    return None if fields is None else _read_mark(fields)[0]


def mark_fault(message: BaseMessage) -> str | None:
    """Says why the message's mark cannot be read whole, if it has such a mark."""
    fields = message.additional_kwargs.get(MARK_KEY)
    return None if fields is None else _read_mark(fields)[1]


def _read_mark(stored: object) -> tuple[Mark | None, str | None]:
    """Passes over unknown keys and codes, and leaves out each field that is damaged."""
    if not isinstance(stored, dict):
        return None, "damaged"
    if isinstance(version := stored.get("version"), int) and version > MARK_VERSION:
        return None, "from a newer release"
    fields, fault = dict(stored), None
    limits = [fields.get(key, []) for key in ("skipped", "also_skipped")]
    if all(isinstance(some, list | tuple) for some in limits):
        fields["skipped"] = [limit for limit in Limit if any(limit in some for some in limits)]
    while True:
        try:
            return Mark.model_validate(fields), fault
        except ValidationError as error:
            wrong = {str(found["loc"][0]) for found in error.errors() if found["loc"]}
        if not wrong or not wrong <= fields.keys():  # it lacks a field that every mark has
            return None, "damaged"
        for name in wrong:
            is_new_code = isinstance(fields.pop(name), str) and name in _CODED_FIELDS
            fault = fault if is_new_code else "damaged"


def carries_inventions(messages: Iterable[BaseMessage]) -> bool:
    """Tells whether the mark of any of the messages lists an invention."""
    return any(mark.unsourced for mark in map(mark_of, messages) if mark)


def count_stale(history: Sequence[BaseMessage]) -> int:
    """Counts the messages at the start that were there at the history's latest compaction."""
    marks = (
        (at, mark_of(one)) for at, one in enumerate(history) if MARK_KEY in one.additional_kwargs
    )
    return max((at + mark.kept + 1 for at, mark in marks if mark), default=0)


def is_derived(message: BaseMessage) -> bool:
    """Tells whether a compaction, ours or another's, made the message."""
    return MARK_KEY in message.additional_kwargs or role_of(message) is _SUMMARY


def has_recall_tag(fields: Mapping[str, Any] | None) -> bool:
    """Tells whether a tool's `metadata`, or a result's `artifact`, is that of the recall tool."""
    return fields is not None and fields.get(MARK_KEY) == RECALL_TAG[MARK_KEY]


def is_recalled(message: BaseMessage) -> bool:
    """Tells whether the message is the recall tool's quotation of earlier messages."""
    return (
        isinstance(message, ToolMessage)
        and isinstance(message.artifact, dict)
        and has_recall_tag(message.artifact)
    )


def read_stated_ordinals(history: Sequence[BaseMessage]) -> list[int] | None:
    """Gives the places that a reader of logs has noted, if every message has one."""
    stated = [message.additional_kwargs.get(ORDINAL_KEY) for message in history]
    ordinals = [one for one in stated if isinstance(one, int)]
    return ordinals if len(ordinals) == len(stated) else None


def ordinals_of(history: Sequence[BaseMessage]) -> list[int]:
    """Gives each message's place in the conversation as if it had never been compacted."""
    if stated := read_stated_ordinals(history):
        return stated
    ordinals: list[int] = []
    pinned: list[int] = []
    upcoming = 0
    for message in history:
        if pinned:
            ordinals.append(pinned.pop())
            continue
        ordinals.append(upcoming)
        upcoming += 1
        if role_of(message) is _SUMMARY:
            mark = mark_of(message)
            pinned = list(reversed(mark.pinned_ordinals)) if mark else []
            upcoming = (
                max(upcoming, mark.next_ordinal) if mark else upcoming + _FOREIGN_SUMMARY_ORDINALS
            )
    return ordinals
