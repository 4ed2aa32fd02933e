"""What recovery gives back. Unlike the store's records, these values hold content."""

from enum import StrEnum

from langchain_core.messages import BaseMessage
from pydantic import SerializeAsAny

from contextsage.records import Problem, Role, Source, Value


class MessageStatus(StrEnum):
    """What came of looking for a message."""

    RECOVERED = "recovered"
    ALTERED = "altered"  # only a different message is kept in its place
    UNAVAILABLE = "unavailable"


class Recovered(Value):
    """A message that was looked for."""

    source: Source
    status: MessageStatus
    message: SerializeAsAny[BaseMessage] | None = None
    """None unless it was recovered, so that a wrong message cannot pass for the right one."""
    reason: str | None = None
    """Why it was not recovered, or why a summary stands where its sources should."""


class Excerpt(Value):
    """A short passage of an original message."""

    text: str
    """Empty unless the message was recovered."""
    message_id: str | None
    role: Role
    ordinal: int
    summary_id: str | None
    """The compaction that replaced the message; None while it is live."""
    start: int
    """Where `text` starts in the message's rendering, which mentions also point into."""
    highlights: tuple[tuple[int, int], ...] = ()
    """The spans of `text` that were asked for."""
    status: MessageStatus = MessageStatus.RECOVERED
    reason: str | None = None


class Sentence(Value):
    """A sentence of a summary, and the passages that share the most words with it."""

    text: str
    supported: bool
    overlap: float
    """The share of its words, weighted by rarity, that the excerpts hold: from 0 to 1."""
    excerpts: tuple[Excerpt, ...]
    """Best first. Those of an unsupported sentence are merely the nearest."""
    unsourced: tuple[str, ...] = ()
    """Its identifiers that no source holds. With one, it is never supported."""


class Explanation(Value):
    """A summary, sentence by sentence."""

    summary_id: str
    sentences: tuple[Sentence, ...]
    missing_messages: int
    """How many originals could not be recovered, and so could support nothing."""
    caveat: str = "Support means shared words. It is word overlap, not proof."


class Backfill(Value):
    """What a backfill did."""

    threads: int
    """How many were read."""
    records: int
    """How many were added."""
    problems: tuple[Problem, ...]
    """The summaries that stay unrecorded, each with the reason."""
