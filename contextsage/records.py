"""Defines the store's values. They hold IDs, counts, statuses and keyed hashes, never content."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, computed_field

T = TypeVar("T")

_UNRECOGNIZED = re.compile(r"unrecognized_-?[0-9]{1,19}")


class Value(BaseModel):
    """A value cannot be changed once it is made."""

    model_config = ConfigDict(frozen=True)


class Page(list[T]):
    """Holds part of a list. Pass `next_cursor` as `cursor=` for more, until it is None."""

    def __init__(self, items: Iterable[T] = (), next_cursor: str | None = None) -> None:
        super().__init__(items)
        self.next_cursor = next_cursor


class StoredEnum(StrEnum):
    """The store keeps these enums as numbers, to which a later release may add.

    A number that this version does not know, such as 7, reads as the value `unrecognized_7`. That
    is an instance of the enum which equals none of its members, and is not listed among them.
    """

    @classmethod
    def unrecognized(cls, code: int) -> Self:
        """Returns the value that stands for a stored number which this version does not know."""
        return cls(f"unrecognized_{code}")

    @property
    def is_recognized(self) -> bool:
        """Tells whether this version knows what the value means."""
        return self.name in type(self).__members__

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, str) or not _UNRECOGNIZED.fullmatch(value):
            return None
        stand_in = str.__new__(cls, value)
        stand_in._name_, stand_in._value_ = value.upper(), value
        return stand_in

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # Python 3.11 pickles a member by its name, under which an unrecognized value is not found.
        return type(self), (self.value,)


class Role(StoredEnum):
    """Says who wrote a message."""

    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"
    SUMMARY = "summary"
    OTHER = "other"


class CompactionKind(StoredEnum):
    """Says what was made from the sources."""

    SUMMARY = "summary"
    FOLD = "fold"  # one oversized message, shortened without a model
    EXTRACTION = "extraction"  # a structured object; the sources are not replaced
    TRIM = "trim"  # nothing: the sources were removed without a summary


class Location(StoredEnum):
    """Says where the content of a compaction's sources is kept."""

    CHECKPOINT = "checkpoint"
    STORAGE = "storage"  # a LangGraph `BaseStore`
    NOWHERE = "nowhere"
    LOG = "log"  # a coding agent's own log file


class FactKind(StoredEnum):
    """Says what sort of thing a fact is."""

    VALUE = "value"
    SECRET = "secret"  # an API key or token: indexed, never restated
    INSTRUCTION = "instruction"
    CORRECTION = "correction"
    REMARK = "remark"  # a user's short sentence, not in English, that may state a wish
    CONFLICT = "conflict"


class Disposition(StoredEnum):
    """Says what became of a fact in one compaction."""

    SUMMARIZED = "summarized"
    RESTATED = "restated"
    DROPPED = "dropped"
    UNSOURCED = "unsourced"
    UNKNOWN = "unknown"  # the summary cannot be read


class ValidationStatus(StoredEnum):
    """Says whether the must-keep facts are in the summary."""

    PASSED = "passed"
    FAILED_RECOVERED = "failed_recovered"
    FAILED_UNRECOVERED = "failed_unrecovered"
    SKIPPED = "skipped"
    DISABLED = "disabled"


class RecoveryStatus(StoredEnum):
    """Says what was done about a summary that fell short."""

    NONE_NEEDED = "none_needed"
    RESTATED_FACTS = "restated_facts"
    TRIMMED_FALLBACK = "trimmed_fallback"
    NONE_APPLICABLE = "none_applicable"


class TriggerReason(StoredEnum):
    """Says why a compaction ran."""

    TRIGGER = "trigger"  # the configured `trigger` was met
    WINDOW = "window"  # the request would not fit the model's window
    OVERFLOW = "overflow"  # the provider refused the request as too long
    REQUESTED = "requested"  # a primitive was called
    UNKNOWN = "unknown"  # something else made the summary, and backfill found it


class Limit(StoredEnum):
    """Names a limit on work or on what is known, because of which something was skipped."""

    MESSAGE_SIZE = "message_size"
    JSON_DEPTH = "json_depth"
    CODE_SIZE = "code_size"
    MENTIONS = "mentions"
    SUMMARY_CHUNKS = "summary_chunks"
    REQUEST_SIZE = "request_size"
    SUMMARY_RECORD = "summary_record"  # the record inside an earlier summary is damaged or newer
    FINDINGS = "findings"  # the rules did not check all of the summary
    SUMMARY_CUT_OFF = "summary_cut_off"  # a reply of the model ended early, and was not used
    SUMMARY_REFUSED = "summary_refused"  # the model refused, or a filter stopped its reply
    SUMMARY_SIZE = "summary_size"  # the model's text was too long, and was cut
    MISSING_SOURCES = "missing_sources"  # it replaced messages that nothing kept, beside these
    SUMMARY_UNREADABLE = "summary_unreadable"  # the summary is encrypted, or was not saved


class FindingKind(StoredEnum):
    """Says what is wrong with a part of a summary."""

    IDENTIFIER = "identifier"  # an ID, a path or a symbol that has no source
    DATE = "date"  # a date or a time that has no source
    AMOUNT = "amount"  # a sum of money that has no source, and follows from no others
    OWNER = "owner"  # a value that the tools' results put with another record
    OUTCOME = "outcome"  # an outcome that the calls contradict
    CLAIM = "claim"  # a sentence that a checker found contradicted
    CONSENT = "consent"  # a wish or an approval that a checker found at odds with the user's words


class CheckerKind(StoredEnum):
    """Says what checked a summary."""

    RULES = "rules"
    LOCAL = "local"  # an entailment model on this machine
    JUDGE = "judge"  # a chat model
    FUNCTION = "function"  # the caller's own


class CheckerStatus(StoredEnum):
    """Says how far a checker for prose got with a summary."""

    COMPLETE = "complete"
    PARTIAL = "partial"  # it judged some sentences, and then failed or reached a limit
    NOT_RUN = "not_run"  # it failed or timed out before it had judged any


class Finding(Value):
    """Locates a part of a summary that has no source, or is shown to be wrong."""

    thread_id: str
    summary_id: str
    kind: FindingKind
    span: tuple[int, int]
    """This is its place in the summary message."""
    fact_id: str | None
    """This names the value. A finding about a whole statement has none."""
    checker: CheckerKind


class Source(Value):
    """Describes a message that a compaction replaced."""

    summary_id: str | None
    """This names the compaction that replaced it. It is None for a message that is still live."""
    message_id: str | None
    role: Role
    position: int
    """This is its index in the message list that was compacted."""
    ordinal: int
    """Sorts the messages of a branch as they were said, across generations. It may have gaps."""
    digest: str
    shown: bool
    """Says whether the summary model was given it."""
    derived: bool
    """Says whether it is itself a summary or a fold, so that `message_id` is a summary ID."""


class Mention(Value):
    """Locates a fact's first place in one original message."""

    summary_id: str
    """This names the compaction that replaced the message."""
    message_id: str | None
    role: Role
    """This says whose words they are: a tool's, if the message quotes a result or a document."""
    position: int
    ordinal: int
    checkpoint_ns: str
    checkpoint_id: str | None
    start: int
    end: int


class Fact(Value):
    """Describes a fact, and what one compaction did with it."""

    fact_id: str
    kind: FactKind
    disposition: Disposition
    must_keep: bool
    superseded: bool
    """Says whether the user corrected this value to another."""
    mentions: tuple[Mention, ...] = ()
    """These are its places in this compaction's sources. A fact that was carried over has none."""
    summary_span: tuple[int, int] | None = None
    """Says where an unsourced fact stands in the summary message."""


class Compaction(Value):
    """Records that one new message, whose ID is `summary_id`, replaced source messages."""

    summary_id: str
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str | None
    """This names the checkpoint that holds the sources."""
    location: Location
    kind: CompactionKind
    generation: int
    """This is one more than that of the summary it builds on. A fold has the next summary's."""
    parent_ids: tuple[str, ...]
    """These name the summaries and folds among its sources."""
    created_at: datetime
    trigger_reason: TriggerReason
    validation_status: ValidationStatus
    recovery_status: RecoveryStatus
    input_tokens: int
    """This is the size of the whole history before the compaction."""
    output_tokens: int
    """This is the size of the whole history after the compaction."""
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
    """This is its place in the thread's chain, from 1."""
    superseded: bool = False
    """Says whether a later attempt at the same step took its place."""
    missing_parent_ids: tuple[str, ...] = ()
    """These parents have no record. Backfill can fill such a gap."""
    sources: tuple[Source, ...] = ()
    """Only `ProvenanceStore.compaction` fills this and `facts`."""
    facts: tuple[Fact, ...] = ()
    """These are the must-keep and unsourced facts, and any of an unrecognized disposition."""
    finding_count: int | None = None
    """It is None if nothing looked for findings, as in a fold or a record of release 0.1."""
    findings: tuple[Finding, ...] = ()
    """Like `sources`, these are filled only by `ProvenanceStore.compaction`."""
    checker: CheckerKind | None = None
    """This checker for prose was asked, beside the rules."""
    checker_model: str | None = None
    checker_status: CheckerStatus | None = None
    revised: bool = False
    """Says whether the text is the model's second, written after it was told of its findings."""
    labels: Mapping[str, str] = {}
    """These are named values of the run, such as its tenant, as the caller gave them."""
    producer: str | None = None
    """This names the system that made the new message."""
    model: str | None = None
    """This names the model that wrote it."""
    prompt_id: str | None = None
    """This is a keyed hash of the prompt that the model was given, in hex."""
    model_input_tokens: int | None = None
    """This and `model_output_tokens` are the usage that the model reported."""
    model_output_tokens: int | None = None
    latency_ms: int | None = None
    """This is how long the compaction took."""
    rendering_version: int = 1
    """The spans of its mentions point into this version of the messages' rendering."""

    def __hash__(self) -> int:
        # Pydantic would hash every field, and `labels` has no hash.
        return hash((self.thread_id, self.summary_id, self.sequence))


class Thread(Value):
    """Describes a conversation that has records."""

    thread_id: str
    compactions: int
    first_at: datetime
    last_at: datetime


class Fate(Value):
    """Says what one compaction did with a traced fact."""

    summary_id: str
    generation: int
    disposition: Disposition
    superseded: bool


class Trace(Value):
    """Says where a fact came from in one thread, and what became of it."""

    fact_id: str
    """A fact has an ID under each key. This is the one in the latest record that holds it."""
    kind: FactKind
    thread_id: str
    origin: Mention | None
    """This is the earliest mention, if any. The agent's repeats of an invention do not count."""
    mentions: tuple[Mention, ...]
    fates: tuple[Fate, ...]
    invented_by: str | None = None
    """This names the summary that held the fact before any recorded original message did."""


class ProblemKind(StrEnum):
    """Says what a verification found."""

    CHANGED = "changed"  # a record's rows do not match its hash
    BROKEN_CHAIN = "broken_chain"  # a record was removed, inserted or moved
    HEAD_MISMATCH = "head_mismatch"  # an exported head is no longer in the chain
    UNRECORDED = "unrecorded"  # a summary in the checkpoints has no record
    NO_EFFECT = "no_effect"  # a record's summary is in no checkpoint
    ALTERED = "altered"  # a checkpointed message does not match its digest
    UNCHECKED = "unchecked"  # a record or tombstone names a later chain format than any known
    UNAVAILABLE = "unavailable"  # recorded messages are gone, so they could not be checked
    UNSEALED = "unsealed"  # an old key made it, and the present key does not vouch for it


class Problem(Value):
    """Describes one thing that a verification found."""

    kind: ProblemKind
    thread_id: str | None
    summary_id: str | None
    detail: str


class Verification(Value):
    """Holds the result of checking records."""

    ok: bool
    problems: tuple[Problem, ...]
    threads: int
    records: int
    checked_messages: int | None = None
    """Counts the messages that were compared with their digests. A store alone compares none."""
    unchecked_messages: int | None = None
    """Counts the recorded messages that could not be compared, as when they were deleted."""
    notes: tuple[Problem, ...] = ()
    """These were found too, but are no sign that anything was changed."""


class Head(Value):
    """Marks the end of a thread's chain. Kept elsewhere, it reveals a removed tail or thread."""

    thread_id: str
    chain_id: str
    """Tells the chain from that of an erased thread with the same ID."""
    sequence: int
    hash: str


class Erasure(Value):
    """Confirms that a thread was forgotten. The counts are of removed rows."""

    thread_id: str
    erased_at: datetime
    records: int
    sources: int
    facts: int
    mentions: int
    head: Head | None
    """This is the end of the erased chain, or None if the thread had no records."""
    signature: str | None
    """This is the keyed hash of the tombstone that authenticates `head`."""
    purged: bool
    """Says whether the bytes have left the database's files. A server does that in its own time."""
    checkpoints_deleted: bool | None = None
    """Says whether the thread had checkpoints. It is None if they were left alone."""
    storage_deleted: bool | None = None
    """Says the same of a LangGraph store."""


class LabelErasure(Value):
    """Confirms that the threads with some labels were forgotten, or lists those that would be."""

    labels: Mapping[str, str]
    thread_ids: tuple[str, ...]
    records: int
    erasures: tuple[Erasure, ...]
    """There is one for each thread, and none in a dry run."""
    dry_run: bool
    purged: bool
    """Says whether the bytes have left the database's files."""


class Pruning(Value):
    """Says how many idle threads, and records of theirs, were forgotten or would be."""

    threads: int
    records: int
    dry_run: bool
    purged: bool
    """Says whether the bytes have left the database's files."""
    unrecorded_threads: int = 0
    """Counts the other idle threads, which had messages in the storage but no records."""


class Upgrade(Value):
    """Gives the schema's revision before and after an upgrade."""

    before: str | None
    """This is None if the database had no store."""
    after: str


class KeyRotation(Value):
    """Gives a store's keys after `rotate_key`, and counts what that call sealed."""

    key_id: str
    old_key_ids: tuple[str, ...]
    rotated: bool
    """It is false if the store was already sealed under this key."""
    chains: int
    tombstones: int
    refused: int
    """Counts those that failed an earlier rotation's seal, and so got none. `verify` names them."""


class Stats(Value):
    """Adds up the standing records of one group."""

    group: str | None
    """This is the model, prompt ID, day in UTC, producer or label's value, if they have one."""
    compactions: int
    threads: int
    summaries: int
    """The other compactions are folds and extractions."""
    input_tokens: int
    """This and `output_tokens` add up the histories' sizes before and after the summaries."""
    output_tokens: int
    model_input_tokens: int | None
    """This and `model_output_tokens` add up the usage that models reported, if any did."""
    model_output_tokens: int | None
    mean_latency_ms: float | None
    """This is the mean time of a summary."""
    checked: int
    """Counts the records in which something looked for findings."""
    flagged: int
    """Counts the records that have a finding."""
    findings: int
    unsourced_facts: int
    failed_validations: int
    """Counts the records whose model lost a must-keep fact, restated or not."""
    model_failures: int
    """Counts the summaries that are only the working state, because the model failed."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def compression_ratio(self) -> float | None:
        """This is `output_tokens` divided by `input_tokens`."""
        return self.output_tokens / self.input_tokens if self.input_tokens else None
