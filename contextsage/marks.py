"""The record inside the messages that a compaction makes, and what it tells about a history.

Marks live in users' checkpoints, so every version must stay readable. docs/formats.md specifies it.
"""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from pydantic import ValidationError

from contextsage.messages import role_of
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
"""The `metadata` of the recall tool, and the `artifact` of its results."""
PENDING_KEY = "contextsage_pending"
"""The state key whose `messages` were made during a model call and join the history at the next."""

# Nothing says how many messages another summarizer replaced, so leave backfill room for them.
_FOREIGN_SUMMARY_ORDINALS = 1_000_000
_SUMMARY = Role.SUMMARY


class Mark(Value):
    """What a summary or a fold carries into the next generation."""

    version: int = MARK_VERSION
    kind: CompactionKind
    summary_id: str
    thread_id: str
    step_id: str | None = None
    """Equal for two attempts at the same step of a graph."""
    generation: int
    parent_ids: tuple[str, ...] = ()
    trigger_reason: TriggerReason
    validation_status: ValidationStatus
    recovery_status: RecoveryStatus
    skipped: tuple[Limit, ...] = ()
    kept: int = 0
    """How many messages followed it when it was made. Their token usage predates it."""
    pinned_ordinals: tuple[int, ...] = ()
    """The ordinals of the messages right after it that were kept from among its sources."""
    next_ordinal: int = 0
    narrative: tuple[int, int] = (0, 0)
    """The span of the text that the model wrote."""
    request: tuple[int, int] | None = None
    """The span of the quoted user request."""
    facts: tuple[dict[str, Any], ...] = ()
    """The facts that stay required, as the analysis wrote them."""
    unsourced: tuple[str, ...] = ()
    """The model's inventions, which must not pass for facts in the next generation."""

    def as_kwargs(self) -> dict[str, Any]:
        """The entry for a message's `additional_kwargs`."""
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return {MARK_KEY: {"version": self.version, **fields}}


def mark_of(message: BaseMessage) -> Mark | None:
    """The message's mark. One that is damaged or too new counts as another summarizer's work."""
    fields = message.additional_kwargs.get(MARK_KEY)
    if fields is None:
        return None
    try:
        mark = Mark.model_validate(fields)
    except ValidationError:
        return None
    return mark if mark.version <= MARK_VERSION else None


def is_derived(message: BaseMessage) -> bool:
    """Whether a compaction, ours or another's, made the message."""
    return MARK_KEY in message.additional_kwargs or role_of(message) is _SUMMARY


def is_recalled(message: BaseMessage) -> bool:
    """Whether the message is the recall tool's quotation of earlier messages."""
    return (
        isinstance(message, ToolMessage)
        and isinstance(message.artifact, dict)
        and message.artifact.get(MARK_KEY) == RECALL_TAG[MARK_KEY]
    )


def ordinals_of(history: Sequence[BaseMessage]) -> list[int]:
    """Each message's place in the conversation as it would be had it never been compacted."""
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
