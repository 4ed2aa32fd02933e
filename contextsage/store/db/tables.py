"""Defines the tables. `migrations/` creates them, and docs/schema.md is generated from them."""

from functools import partial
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
    text,
)
from sqlalchemy.schema import SchemaItem
from sqlalchemy.types import TypeEngine

from contextsage.formats.labels import MAX_LABEL_NAME, MAX_LABEL_VALUE, MAX_LABELS
from contextsage.store.db import codes

PREFIX = "contextsage_"
VERSION_TABLE = f"{PREFIX}version"
SORT_KEY_BYTES = 64
FIRST_REVISION = "0001"

metadata = MetaData()

# In quotes, since SQLAlchemy 2.0 and 2.1 take different type parameters.
AnyRow: TypeAlias = "Row[*tuple[Any, ...]]"
AnySelect: TypeAlias = "Select[*tuple[Any, ...]]"
AnyResult: TypeAlias = "Result[*tuple[Any, ...]]"


def added_in(item: Table | Column[Any]) -> str:
    """Returns the revision that added a table, or that added a column to an existing table.

    An older store lacks the item, and reads it as empty or as NULL.
    """
    return str(item.info["added_in"])


def _column(
    name: str,
    kind: type[TypeEngine[Any]],
    doc: object,
    *,
    nullable: bool = False,
    added_in: str = FIRST_REVISION,
) -> Column[Any]:
    info = {"added_in": added_in}
    return Column(name, kind, nullable=nullable, autoincrement=False, doc=str(doc), info=info)


def _table(
    name: str, doc: str, key: tuple[str, ...], *items: SchemaItem, added_in: str = FIRST_REVISION
) -> Table:
    # Without a rowid, SQLite keeps a row inside its primary key instead of storing the key twice.
    return Table(
        PREFIX + name,
        metadata,
        *items,
        PrimaryKeyConstraint(*key),
        info={"doc": doc, "added_in": added_in},
        sqlite_with_rowid=False,
    )


def _owned_table(
    name: str,
    doc: str,
    owner: Table,
    key: tuple[str, ...],
    *items: SchemaItem,
    added_in: str = FIRST_REVISION,
) -> Table:
    """Defines a table whose primary key begins with that of the row that it belongs to."""
    inherited = [column.name for column in owner.primary_key]
    return _table(
        name,
        doc,
        (*inherited, *key),
        *(_column(c.name, type(c.type), f"As in `{owner.name}`") for c in owner.primary_key),
        *items,
        ForeignKeyConstraint(inherited, list(owner.primary_key), ondelete="CASCADE"),
        added_in=added_in,
    )


_column_of_0002 = partial(_column, nullable=True, added_in="0002")
_HAS_FINDINGS = text("finding_count > 0")

revisions = _table(
    "revisions",
    "For each schema revision that was applied, the oldest code that may use it.",
    ("revision",),
    _column("revision", Text, "An Alembic revision"),
    _column("oldest_code", Text, "Code whose own newest revision is older than this is refused"),
)

keys = _table(
    "keys",
    "The ID of the key that the store writes with. The key itself is never in the database.",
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

compactions = _owned_table(
    "compactions",
    "A record: one new message replacing source messages.",
    threads,
    ("sequence",),
    _column("sequence", Integer, "Its place in the thread's chain, from 1"),
    _column("summary_key", BigInteger, "The ID key of `summary_id`"),
    _column("summary_id", Text, "The new message's ID"),
    _column(
        "step_id",
        LargeBinary,
        "A later record with the same value supersedes this one",
        nullable=True,
    ),
    _column("checkpoint_ns", Text, "The namespace of the checkpoint"),
    _column("checkpoint_id", Text, "The checkpoint that holds the sources", nullable=True),
    _column("location", SmallInteger, codes.LOCATIONS),
    _column("kind", SmallInteger, codes.KINDS),
    _column("generation", Integer, "One more than that of the summary that it builds on"),
    _column("created_at", BigInteger, "Microseconds since 1970, UTC"),
    _column("trigger_reason", SmallInteger, codes.TRIGGER_REASONS),
    _column("validation_status", SmallInteger, codes.VALIDATION_STATUSES),
    _column("recovery_status", SmallInteger, codes.RECOVERY_STATUSES),
    _column("input_tokens", BigInteger, "The tokens in the history before the compaction"),
    _column("output_tokens", BigInteger, "The tokens in the history after the compaction"),
    _column("source_count", Integer, "How many messages it replaced"),
    _column("must_keep_facts", Integer, "How many facts were validated"),
    _column("summarized_facts", Integer, "How many facts the model kept"),
    _column("restated_facts", Integer, "How many facts were appended to the summary"),
    _column("dropped_facts", Integer, "How many facts are not in the summary"),
    _column("unsourced_facts", Integer, "How many facts are in the summary and in no source"),
    _column("skipped", Integer, f"A bit for each limit reached: {codes.LIMIT_BITS}"),
    _column("summary_digest", LargeBinary, "The keyed digest of the new message"),
    _column("trace_id", Text, "The OpenTelemetry trace", nullable=True),
    _column("backfilled", SmallInteger, "1 if rebuilt from checkpoints"),
    _column("key_id", Text, "The key of its fingerprints, digests and hash"),
    _column("fingerprint_version", SmallInteger, "The format of its fingerprints and digests"),
    _column("rendering_version", SmallInteger, "The rendering that its spans point into"),
    _column("chain_version", SmallInteger, "The format of `hash`"),
    _column("previous_hash", LargeBinary, "The `hash` of the record before; zeros for the first"),
    _column("hash", LargeBinary, "The keyed hash of everything stored about the record"),
    _column_of_0002("finding_count", Integer, "How many findings it has; null if nothing looked"),
    _column_of_0002("checker", SmallInteger, f"The checker for prose: {codes.CHECKERS}"),
    _column_of_0002("checker_model", Text, "The name of that checker's model"),
    _column_of_0002("checker_status", SmallInteger, codes.CHECKER_STATUSES),
    _column_of_0002("revised", SmallInteger, "1 if the model wrote again, told of its findings"),
    _column_of_0002("producer", Text, "The system that made the new message"),
    _column_of_0002("model", Text, "The name of the model that wrote it"),
    _column_of_0002("prompt_id", LargeBinary, "A keyed hash of the prompt"),
    _column_of_0002("model_input_tokens", BigInteger, "The tokens that the model says it read"),
    _column_of_0002("model_output_tokens", BigInteger, "The tokens that the model says it wrote"),
    _column_of_0002("latency_ms", BigInteger, "How long the compaction took"),
    # None begins with the thread key: as most threads have one record, PostgreSQL would take
    # it for as good as the primary key, and walk a long thread once for each of its records.
    Index(f"{PREFIX}compactions_by_step", "step_id", "thread_key", "sequence"),
    Index(f"{PREFIX}compactions_by_summary", "summary_key", "thread_key", unique=True),
    Index(f"{PREFIX}compactions_by_time", "created_at"),
    Index(
        f"{PREFIX}compactions_flagged",
        "created_at",
        "thread_key",
        "sequence",
        sqlite_where=_HAS_FINDINGS,
        postgresql_where=_HAS_FINDINGS,
    ),
)

parents = _owned_table(
    "parents",
    "A summary or fold that a record builds on. It need not have a record itself.",
    compactions,
    ("number",),
    _column("number", Integer, "Its place among the record's parents, from 0"),
    _column("parent_key", BigInteger, "The ID key of `parent_id`"),
    _column("parent_id", Text, "Its summary ID"),
)

sources = _owned_table(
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

facts = _owned_table(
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

mentions = _owned_table(
    "mentions",
    "A fact's first place in one source.",
    facts,
    ("position",),
    _column("position", Integer, "The `position` of the source"),
    _column("span_start", Integer, "Its first character in the rendered message"),
    _column("span_end", Integer, "The character after its last"),
    _column(
        "role",
        SmallInteger,
        "Whose words these are, where that is not the source's `role`; the codes are the same",
        nullable=True,
        added_in="0002",
    ),
)

summary_spans = _owned_table(
    "summary_spans",
    "The place of an unsourced fact in the summary.",
    facts,
    (),
    _column("span_start", Integer, "Its first character in the rendered summary"),
    _column("span_end", Integer, "The character after its last"),
)

findings = _owned_table(
    "findings",
    "A part of a summary that has no source, or is shown to be wrong.",
    compactions,
    ("number",),
    _column("number", Integer, "Its place among the record's findings, from 0"),
    _column("kind", SmallInteger, codes.FINDING_KINDS),
    _column("span_start", Integer, "Its first character in the rendered summary"),
    _column("span_end", Integer, "The character after its last"),
    _column("fact_id", LargeBinary, "The keyed fingerprint of its value", nullable=True),
    _column("checker", SmallInteger, codes.CHECKERS),
    added_in="0002",
)

labels = _owned_table(
    "labels",
    "A named value of the run that made a record, such as its tenant.",
    compactions,
    ("number",),
    _column("number", Integer, f"Its place in order of name, from 0 to {MAX_LABELS - 1}"),
    _column("name", Text, f"As the caller gave it, in at most {MAX_LABEL_NAME} characters"),
    _column("value", Text, f"As the caller gave it, in at most {MAX_LABEL_VALUE} characters"),
    Index(f"{PREFIX}labels_by_value", "name", "value", "thread_key", "sequence"),
    Index(f"{PREFIX}labels_by_thread", "name", "thread_key", "value"),
    added_in="0002",
)

erasures = _table(
    "erasures",
    "The tombstone of one erasure of a thread.",
    ("thread_tag", "erased_at"),
    _column("thread_tag", LargeBinary, "A keyed hash of the thread's ID"),
    _column("erased_at", BigInteger, "Microseconds since 1970, UTC"),
    _column("chain_id", LargeBinary, "The erased chain; zeros if the thread had none"),
    _column("sequence", Integer, "The `sequence` of its last record, or 0"),
    _column("head_hash", LargeBinary, "The `hash` of its last record, or zeros"),
    _column("key_id", Text, "The key of `thread_tag` and `signature`"),
    _column("chain_version", SmallInteger, "The format of `signature`"),
    _column("signature", LargeBinary, "The keyed hash of the other columns"),
)

rotations = _table(
    "rotations",
    "One change of the store's key.",
    ("number",),
    _column("number", Integer, "Its place among the rotations, from 1"),
    _column("old_key_id", Text, "The key that it retired"),
    _column("key_id", Text, "The new key"),
    _column("rotated_at", BigInteger, "Microseconds since 1970, UTC"),
    _column("signature", LargeBinary, "The hash of the other columns, under the new key"),
    added_in="0002",
)

seals = _table(
    "seals",
    "A later key's word for a chain, a tombstone or a rotation that an earlier key may have made.",
    ("hash", "key_id"),
    _column("hash", LargeBinary, "The `hash` of a record, or the `signature` of one of the others"),
    _column("key_id", Text, "The later key"),
    _column("signature", LargeBinary, "The hash of `hash`, under that key"),
    added_in="0002",
)

PARTS = (parents, sources, facts, mentions, summary_spans, findings, labels)
"""These tables hold a record's other rows. Each comes after the table that owns its rows."""
