"""Describes how another system made a compaction, as far as that is known."""

from typing import NamedTuple

from contextsage.records import CompactionKind, Limit, TriggerReason

OWN_PRODUCER = "contextsage"
LANGCHAIN_PRODUCER = "langchain"
MARKING_PRODUCERS = frozenset({OWN_PRODUCER, LANGCHAIN_PRODUCER, None})
"""These put a marked summary in place of its sources. Release 0.1 named no producer."""
CUSTOM_PRODUCER = "custom"
"""This is the producer of a hand-built node's compactions."""


class Making(NamedTuple):
    """Holds what a record says of a compaction beside its messages."""

    producer: str | None = None
    model: str | None = None
    reason: TriggerReason = TriggerReason.UNKNOWN
    skipped: frozenset[Limit] = frozenset()
    """With `MISSING_SOURCES` or `SUMMARY_UNREADABLE`, the summary is not checked."""
    kind: CompactionKind = CompactionKind.SUMMARY
    """For a trim, an empty message stands in for the summary."""
