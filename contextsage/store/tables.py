"""The tables. `migrations/` creates them, and docs/schema.md is generated from this file."""

from typing import Any, TypeAlias

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Result,
    Row,
    Select,
    SmallInteger,
    Table,
    Text,
)
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from contextsage.store import codes

PREFIX = "contextsage_"
VERSION_TABLE = f"{PREFIX}version"
SORT_KEY_BYTES = 64

metadata = MetaData()

# In quotes, since SQLAlchemy 2.0 and 2.1 take different type parameters.
AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"
AnySelect: TypeAlias = "Select[*tuple[Any, ...]]"
AnyResult: TypeAlias = "Result[*tuple[Any, ...]]"


def _column(
    name: str, kind: type[TypeEngine[Any]], doc: object, *, nullable: bool = False
) -> Column[Any]:
    return Column(name, kind, nullable=nullable, autoincrement=False, doc=str(doc))


def _table(name: str, doc: str, key: tuple[str, ...], *items: SchemaItem) -> Table:
    # Without a rowid, SQLite keeps a row inside its primary key instead of storing the key twice.
    return Table(
        PREFIX + name,
        metadata,
        *items,
        PrimaryKeyConstraint(*key),
        info={"doc": doc},
        sqlite_with_rowid=False,
    )


def _owned(name: str, doc: str, owner: Table, key: tuple[str, ...], *items: SchemaItem) -> Table:
    """A table whose primary key begins with that of the row that it belongs to."""
    inherited = [column.name for column in owner.primary_key]
    return _table(
        name,
        doc,
        (*inherited, *key),
        *(_column(c.name, type(c.type), f"See `{owner.name}`") for c in owner.primary_key),
        *items,
        ForeignKeyConstraint(inherited, list(owner.primary_key), ondelete="CASCADE"),
    )


revisions = _table(
    "revisions",
    "For each schema revision that was applied, the oldest code that may use it.",
    ("revision",),
    _column("revision", Text, "An Alembic revision"),
    _column("oldest_code", Text, "Code whose own newest revision is older than this is refused"),
)

keys = _table(
    "keys",
    "The ID of the store's key. The key itself is never in the database.",
    ("key_id",),
    _column("key_id", Text, "16 hex digits"),
)

threads = _table(
    "threads",
    "A thread that has records.",
    ("thread_key",),
    _column("thread_key", BigInteger, "The ID key of `thread_id`"),
    _column("thread_id", Text, "As the caller gave it"),
    _column("sort_key", LargeBinary, f"The first {SORT_KEY_BYTES} bytes of `thread_id`"),
    _column("chain_id", LargeBinary, "16 random bytes, new each time the ID is taken into use"),
    Index(f"{PREFIX}threads_in_order", "sort_key", "thread_key"),
)

compactions = _owned(
    "compactions",
    "A record: one new message replacing source messages.",
    threads,
    ("sequence",),
    _column("sequence", Integer, "Its place in the thread's chain, from 1"),
    _column("summary_key", BigInteger, "The ID key of `summary_id`"),
    _column("summary_id", Text, "The new message's ID"),
    _column("step_id", LargeBinary, "A later record with the same supersedes it", nullable=True),
    _column("checkpoint_ns", Text, "The namespace of the checkpoint"),
    _column("checkpoint_id", Text, "The checkpoint that holds the sources", nullable=True),
    _column("location", SmallInteger, codes.LOCATIONS),
    _column("kind", SmallInteger, codes.KINDS),
    _column("generation", Integer, "One more than the summary that it builds on"),
    _column("created_at", BigInteger, "Microseconds since 1970, UTC"),
    _column("trigger_reason", SmallInteger, codes.TRIGGER_REASONS),
    _column("validation_status", SmallInteger, codes.VALIDATION_STATUSES),
    _column("recovery_status", SmallInteger, codes.RECOVERY_STATUSES),
    _column("input_tokens", BigInteger, "The size of the history before"),
    _column("output_tokens", BigInteger, "The size of the history after"),
    _column("source_count", Integer, "How many messages it replaced"),
    _column("must_keep_facts", Integer, "How many facts were validated"),
    _column("summarized_facts", Integer, "How many the model kept"),
    _column("restated_facts", Integer, "How many were appended"),
    _column("dropped_facts", Integer, "How many are recoverable only"),
    _column("unsourced_facts", Integer, "How many are in the summary and in no source"),
    _column("skipped", Integer, f"The sum of the limits reached: {codes.LIMIT_BITS}"),
    _column("summary_digest", LargeBinary, "The keyed digest of the new message"),
    _column("trace_id", Text, "The OpenTelemetry trace", nullable=True),
    _column("backfilled", SmallInteger, "1 if rebuilt from checkpoints"),
    _column("key_id", Text, "The key of its fingerprints, digests and hash"),
    _column("fingerprint_version", SmallInteger, "The format of its fingerprints and digests"),
    _column("rendering_version", SmallInteger, "The rendering that its spans point into"),
    _column("chain_version", SmallInteger, "The format of `hash`"),
    _column("previous_hash", LargeBinary, "The `hash` of the record before; zeros for the first"),
    _column("hash", LargeBinary, "The keyed hash of everything stored about the record"),
    # Neither begins with the thread key: as most threads have one record, PostgreSQL would take
    # it for as good as the primary key, and walk a long thread once for each of its records.
    Index(f"{PREFIX}compactions_by_step", "step_id", "thread_key", "sequence"),
    Index(f"{PREFIX}compactions_by_summary", "summary_key", "thread_key", unique=True),
)

parents = _owned(
    "parents",
    "A summary or fold that a record builds on. It need not have a record itself.",
    compactions,
    ("number",),
    _column("number", Integer, "Its place among the record's parents, from 0"),
    _column("parent_key", BigInteger, "The ID key of `parent_id`"),
    _column("parent_id", Text, "Its summary ID"),
)

sources = _owned(
    "sources",
    "A message that a record replaced.",
    compactions,
    ("position",),
    _column("position", Integer, "Its index in the message list that was compacted"),
    _column("ordinal", BigInteger, "Its place in the conversation, across generations"),
    _column("message_id", Text, "As the caller gave it", nullable=True),
    _column("role", SmallInteger, codes.ROLES),
    _column("digest", LargeBinary, "The keyed digest of the message"),
    _column("shown", SmallInteger, "1 if the summary model was given it"),
    _column("derived", SmallInteger, "1 if it is itself a summary or a fold"),
)

facts = _owned(
    "facts",
    "A fact, and what one record did with it.",
    compactions,
    ("number",),
    _column("number", Integer, "Its place among the record's facts, from 0"),
    _column("fact_id", LargeBinary, "The keyed fingerprint of its normalized text"),
    _column("kind", SmallInteger, codes.FACT_KINDS),
    _column("disposition", SmallInteger, codes.DISPOSITIONS),
    _column("must_keep", SmallInteger, "1 if it was validated against the summary"),
    _column("superseded", SmallInteger, "1 if the user corrected it to another value"),
    Index(f"{PREFIX}facts_by_id", "fact_id", "thread_key", "sequence"),
)

mentions = _owned(
    "mentions",
    "A fact's first place in one source.",
    facts,
    ("position",),
    _column("position", Integer, "The `position` of the source"),
    _column("span_start", Integer, "Its first character in the rendered message"),
    _column("span_end", Integer, "The character after its last"),
)

summary_spans = _owned(
    "summary_spans",
    "The place of an unsourced fact in the summary.",
    facts,
    (),
    _column("span_start", Integer, "Its first character in the rendered summary"),
    _column("span_end", Integer, "The character after its last"),
)

erasures = _table(
    "erasures",
    "The tombstone of a forgotten thread.",
    ("thread_tag", "erased_at"),
    _column("thread_tag", LargeBinary, "A keyed hash of the thread's ID"),
    _column("erased_at", BigInteger, "Microseconds since 1970, UTC"),
    _column("chain_id", LargeBinary, "The erased chain"),
    _column("sequence", Integer, "The `sequence` of its last record"),
    _column("head_hash", LargeBinary, "The `hash` of its last record"),
    _column("key_id", Text, "The key of `thread_tag` and `signature`"),
    _column("chain_version", SmallInteger, "The format of `signature`"),
    _column("signature", LargeBinary, "The keyed hash of the other columns"),
)

PARTS = (parents, sources, facts, mentions, summary_spans)
"""The tables that hold a record's other rows, owners first. The chain hashes them in this order."""
