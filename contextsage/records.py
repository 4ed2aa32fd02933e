"""What the store knows: IDs, positions, counts, statuses and keyed hashes, never content."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

T = TypeVar("T")


class Value(BaseModel):
    """An immutable value."""

    model_config = ConfigDict(frozen=True)


class Page(list[T]):
    """Part of a list. Pass `next_cursor` as `cursor=` for the rest; it is None on the last page."""

    def __init__(self, items: Iterable[T] = (), next_cursor: str | None = None) -> None:
        super().__init__(items)
        self.next_cursor = next_cursor


class Role(StrEnum):
    """Who wrote a message."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SUMMARY = "summary"
    OTHER = "other"


class CompactionKind(StrEnum):
    """What was made from the sources."""

    SUMMARY = "summary"
    FOLD = "fold"  # one oversized message, shortened without a model
    EXTRACTION = "extraction"  # a structured object; the sources are not replaced


class Location(StrEnum):
    """Where the content of a compaction's sources is kept."""

    CHECKPOINT = "checkpoint"
    STORAGE = "storage"  # a LangGraph `BaseStore`
    NOWHERE = "nowhere"


class FactKind(StrEnum):
    """What sort of thing a fact is."""

    VALUE = "value"
    SECRET = "secret"  # an API key or token: indexed, never restated
    INSTRUCTION = "instruction"
    CORRECTION = "correction"
    REMARK = "remark"  # a user's short sentence, not in English, that may state a wish
    CONFLICT = "conflict"


class Disposition(StrEnum):
    """What became of a fact in one compaction."""

    SUMMARIZED = "summarized"
    RESTATED = "restated"
    DROPPED = "dropped"
    UNSOURCED = "unsourced"


class ValidationStatus(StrEnum):
    """Whether the must-keep facts are in the summary."""

    PASSED = "passed"
    FAILED_RECOVERED = "failed_recovered"
    FAILED_UNRECOVERED = "failed_unrecovered"
    SKIPPED = "skipped"
    DISABLED = "disabled"


class RecoveryStatus(StrEnum):
    """What was done about a summary that fell short."""

    NONE_NEEDED = "none_needed"
    RESTATED_FACTS = "restated_facts"
    TRIMMED_FALLBACK = "trimmed_fallback"
    NONE_APPLICABLE = "none_applicable"


class TriggerReason(StrEnum):
    """Why a compaction ran."""

    TRIGGER = "trigger"  # the configured `trigger` was met
    WINDOW = "window"  # the request would not fit the model's window
    OVERFLOW = "overflow"  # the provider refused the request as too long
    REQUESTED = "requested"  # a primitive was called
    UNKNOWN = "unknown"  # something else made the summary, and backfill found it


class Limit(StrEnum):
    """A limit on work that was reached, so that something was skipped."""

    MESSAGE_SIZE = "message_size"
    JSON_DEPTH = "json_depth"
    CODE_SIZE = "code_size"
    MENTIONS = "mentions"
    SUMMARY_CHUNKS = "summary_chunks"
    REQUEST_SIZE = "request_size"


class Source(Value):
    """A message that a compaction replaced."""

    summary_id: str | None
    """The compaction that replaced it; None for a message of a transcript that is still live."""
    message_id: str | None
    role: Role
    position: int
    """Its index in the message list that was compacted."""
    ordinal: int
    """Sorts the messages of a branch as they were said, across generations. It may have gaps."""
    digest: str
    shown: bool
    """Whether the summary model was given it."""
    derived: bool
    """Whether it is itself a summary or a fold, so that `message_id` is a summary ID."""


class Mention(Value):
    """A fact's first place in one original message."""

    summary_id: str
    """The compaction that replaced the message."""
    message_id: str | None
    role: Role
    position: int
    ordinal: int
    checkpoint_ns: str
    checkpoint_id: str | None
    start: int
    end: int


class Fact(Value):
    """A fact, and what one compaction did with it."""

    fact_id: str
    kind: FactKind
    disposition: Disposition
    must_keep: bool
    superseded: bool
    """Whether the user corrected this value to another."""
    mentions: tuple[Mention, ...] = ()
    """Its places in this compaction's sources. Empty when it was only carried over."""
    summary_span: tuple[int, int] | None = None
    """Where an unsourced fact stands in the summary message."""


class Compaction(Value):
    """One new message, whose ID is `summary_id`, replacing source messages."""

    summary_id: str
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str | None
    """The checkpoint that holds the sources."""
    location: Location
    kind: CompactionKind
    generation: int
    """One more than the summary that it builds on. A fold has that of the summary to come."""
    parent_ids: tuple[str, ...]
    """The summaries and folds among its sources."""
    created_at: datetime
    trigger_reason: TriggerReason
    validation_status: ValidationStatus
    recovery_status: RecoveryStatus
    input_tokens: int
    """The size of the whole history before."""
    output_tokens: int
    """The size of the whole history after."""
    source_count: int
    must_keep_facts: int
    summarized_facts: int
    restated_facts: int
    dropped_facts: int
    unsourced_facts: int
    skipped: tuple[Limit, ...]
    summary_digest: str
    key_id: str
    trace_id: str | None
    backfilled: bool
    sequence: int = 0
    """Its place in the thread's chain, from 1."""
    superseded: bool = False
    """Whether a later attempt at the same step took its place."""
    missing_parent_ids: tuple[str, ...] = ()
    """Parents that have no record: a gap, which backfill can fill."""
    sources: tuple[Source, ...] = ()
    """Filled by `ProvenanceStore.compaction` alone, like `facts`."""
    facts: tuple[Fact, ...] = ()
    """The must-keep and the unsourced facts."""


class Thread(Value):
    """A conversation that has records."""

    thread_id: str
    compactions: int
    first_at: datetime
    last_at: datetime


class Fate(Value):
    """What one compaction did with a traced fact."""

    summary_id: str
    generation: int
    disposition: Disposition
    superseded: bool


class Trace(Value):
    """Where a fact came from in one thread, and what became of it."""

    fact_id: str
    kind: FactKind
    thread_id: str
    origin: Mention | None
    """The earliest mention. None when no recorded original message holds the fact."""
    mentions: tuple[Mention, ...]
    fates: tuple[Fate, ...]


class ProblemKind(StrEnum):
    """What a verification found."""

    CHANGED = "changed"  # a record's rows do not match its hash
    BROKEN_CHAIN = "broken_chain"  # a record was removed, inserted or moved
    HEAD_MISMATCH = "head_mismatch"  # an exported head is no longer in the chain
    UNRECORDED = "unrecorded"  # a summary in the checkpoints has no record
    NO_EFFECT = "no_effect"  # a record's summary is in no checkpoint
    ALTERED = "altered"  # a checkpointed message does not match its digest


class Problem(Value):
    """One finding of a verification."""

    kind: ProblemKind
    thread_id: str | None
    summary_id: str | None
    detail: str


class Verification(Value):
    """The result of checking records."""

    ok: bool
    problems: tuple[Problem, ...]
    threads: int
    records: int


class Head(Value):
    """The end of a thread's chain. Kept elsewhere, it reveals a removed tail or thread."""

    thread_id: str
    chain_id: str
    """Tells the chain from that of an erased thread with the same ID."""
    sequence: int
    hash: str


class Erasure(Value):
    """The receipt for a forgotten thread. The counts are of removed rows."""

    thread_id: str
    erased_at: datetime
    records: int
    sources: int
    facts: int
    mentions: int
    head: Head | None
    """None when the thread had no records."""
    signature: str | None
    """The keyed hash of the tombstone that authenticates `head`."""
    purged: bool
    """Whether the bytes have left the database's files. A server does that in its own time."""


class Pruning(Value):
    """How many idle threads, and records of theirs, were forgotten or would be."""

    threads: int
    records: int
    dry_run: bool
    purged: bool
    """See `Erasure.purged`."""


class Upgrade(Value):
    """The schema's revision before and after an upgrade."""

    before: str | None
    """None when the database had no store."""
    after: str
