"""Defines what recovery returns. Unlike the store's records, these values hold content."""

from collections.abc import Iterable
from copy import deepcopy
from enum import StrEnum

from langchain_core.messages import BaseMessage
from pydantic import SerializeAsAny

from contextsage.records import (
    CheckerKind,
    CheckerStatus,
    FindingKind,
    Problem,
    Role,
    Source,
    Value,
)


class MessageStatus(StrEnum):
    """Says what came of looking for a message."""

    RECOVERED = "recovered"
    ALTERED = "altered"  # only a different message is kept in its place
    UNAVAILABLE = "unavailable"


class Recovered(Value):
    """Holds the result of looking for one message."""

    source: Source
    status: MessageStatus
    message: SerializeAsAny[BaseMessage] | None = None
    """It is None unless it was recovered, so that a wrong message cannot pass for the right one."""
    reason: str | None = None
    """Says why the message was not recovered, or why a summary stands where its sources should."""


class Excerpt(Value):
    """Holds a short passage of an original message."""

    text: str
    """It is empty unless the message was recovered."""
    message_id: str | None
    role: Role
    ordinal: int
    summary_id: str | None
    """Names the compaction that replaced the message. It is None while the message is live."""
    start: int
    """Says where `text` starts in the message's rendering, which mentions also point into."""
    highlights: tuple[tuple[int, int], ...] = ()
    """Lists the spans of `text` that were asked for."""
    status: MessageStatus = MessageStatus.RECOVERED
    reason: str | None = None


class Verdict(StrEnum):
    """Says what is known about a sentence of a summary."""

    FLAGGED = "flagged"  # something in it is shown to be wrong, or has no source
    UNCONFIRMED = "unconfirmed"  # nothing was found, for it or against it
    SUPPORTED = "supported"


class Sentence(Value):
    """Holds a sentence of a summary, its verdict, and the passages that share its words."""

    text: str
    supported: bool
    """Says whether the verdict is "supported"."""
    overlap: float
    """Gives the share of its words, weighted by rarity, that the excerpts hold: from 0 to 1."""
    excerpts: tuple[Excerpt, ...]
    """The best comes first. Those of an unsupported sentence are merely the nearest."""
    unsourced: tuple[str, ...] = ()
    """Lists its identifiers, dates and amounts that no source holds."""
    verdict: Verdict = Verdict.UNCONFIRMED
    reason: str = ""
    findings: tuple[FindingKind, ...] = ()
    """Lists the kinds of finding for which it is flagged."""


class Explanation(Value):
    """Explains a summary sentence by sentence."""

    summary_id: str
    sentences: tuple[Sentence, ...]
    missing_messages: int
    """Counts the originals that could not be recovered, and so could support nothing."""
    caveat: str = "Support means shared words. It is word overlap, not proof."
    checked: tuple[FindingKind, ...] = ()
    """Lists the kinds of claim that were checked in the whole summary."""
    checker: CheckerKind | None = None
    """This checker for prose was asked just now, or else when the summary was made."""
    checker_status: CheckerStatus | None = None


class Backfill(Value):
    """Says what a backfill did."""

    threads: int
    """Counts the threads that were read."""
    records: int
    """Counts the records that were added."""
    problems: tuple[Problem, ...]
    """Lists the summaries that stay unrecorded, each with the reason."""


def copy_messages(found: Iterable[Recovered]) -> list[Recovered]:
    """Gives each result a message of its own, which a caller is free to change."""
    return [one.model_copy(update={"message": deepcopy(one.message)}) for one in found]
