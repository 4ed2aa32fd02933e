"""Creates the first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

OLDEST_CODE = revision


def upgrade() -> None:
    op.create_table(
        "contextsage_revisions",
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("oldest_code", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("revision"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_keys",
        sa.Column("key_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_threads",
        sa.Column("thread_key", sa.BigInteger, nullable=False, autoincrement=False),
        sa.Column("thread_id", sa.Text, nullable=False),
        sa.Column("sort_key", sa.LargeBinary, nullable=False),
        sa.Column("chain_id", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("thread_key"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "contextsage_threads_in_order", "contextsage_threads", ["sort_key", "thread_key"]
    )
    op.create_table(
        "contextsage_compactions",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("summary_key", sa.BigInteger, nullable=False),
        sa.Column("summary_id", sa.Text, nullable=False),
        sa.Column("step_id", sa.LargeBinary, nullable=True),
        sa.Column("checkpoint_ns", sa.Text, nullable=False),
        sa.Column("checkpoint_id", sa.Text, nullable=True),
        sa.Column("location", sa.SmallInteger, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("generation", sa.Integer, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("trigger_reason", sa.SmallInteger, nullable=False),
        sa.Column("validation_status", sa.SmallInteger, nullable=False),
        sa.Column("recovery_status", sa.SmallInteger, nullable=False),
        sa.Column("input_tokens", sa.BigInteger, nullable=False),
        sa.Column("output_tokens", sa.BigInteger, nullable=False),
        sa.Column("source_count", sa.Integer, nullable=False),
        sa.Column("must_keep_facts", sa.Integer, nullable=False),
        sa.Column("summarized_facts", sa.Integer, nullable=False),
        sa.Column("restated_facts", sa.Integer, nullable=False),
        sa.Column("dropped_facts", sa.Integer, nullable=False),
        sa.Column("unsourced_facts", sa.Integer, nullable=False),
        sa.Column("skipped", sa.Integer, nullable=False),
        sa.Column("summary_digest", sa.LargeBinary, nullable=False),
        sa.Column("trace_id", sa.Text, nullable=True),
        sa.Column("backfilled", sa.SmallInteger, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("fingerprint_version", sa.SmallInteger, nullable=False),
        sa.Column("rendering_version", sa.SmallInteger, nullable=False),
        sa.Column("chain_version", sa.SmallInteger, nullable=False),
        sa.Column("previous_hash", sa.LargeBinary, nullable=False),
        sa.Column("hash", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence"),
        belongs_to("contextsage_threads", "thread_key"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "contextsage_compactions_by_step",
        "contextsage_compactions",
        ["step_id", "thread_key", "sequence"],
    )
    op.create_index(
        "contextsage_compactions_by_summary",
        "contextsage_compactions",
        ["summary_key", "thread_key"],
        unique=True,
    )
    op.create_table(
        "contextsage_parents",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("parent_key", sa.BigInteger, nullable=False),
        sa.Column("parent_id", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence", "number"),
        belongs_to("contextsage_compactions", "thread_key", "sequence"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_sources",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("ordinal", sa.BigInteger, nullable=False),
        sa.Column("message_id", sa.Text, nullable=True),
        sa.Column("role", sa.SmallInteger, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("shown", sa.SmallInteger, nullable=False),
        sa.Column("derived", sa.SmallInteger, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence", "position"),
        belongs_to("contextsage_compactions", "thread_key", "sequence"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_facts",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("fact_id", sa.LargeBinary, nullable=False),
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("disposition", sa.SmallInteger, nullable=False),
        sa.Column("must_keep", sa.SmallInteger, nullable=False),
        sa.Column("superseded", sa.SmallInteger, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence", "number"),
        belongs_to("contextsage_compactions", "thread_key", "sequence"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "contextsage_facts_by_id", "contextsage_facts", ["fact_id", "thread_key", "sequence"]
    )
    op.create_table(
        "contextsage_mentions",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("span_start", sa.Integer, nullable=False),
        sa.Column("span_end", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence", "number", "position"),
        belongs_to("contextsage_facts", "thread_key", "sequence", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_summary_spans",
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("span_start", sa.Integer, nullable=False),
        sa.Column("span_end", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("thread_key", "sequence", "number"),
        belongs_to("contextsage_facts", "thread_key", "sequence", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_erasures",
        sa.Column("thread_tag", sa.LargeBinary, nullable=False),
        sa.Column("erased_at", sa.BigInteger, nullable=False),
        sa.Column("chain_id", sa.LargeBinary, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("head_hash", sa.LargeBinary, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("chain_version", sa.SmallInteger, nullable=False),
        sa.Column("signature", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("thread_tag", "erased_at"),
        sqlite_with_rowid=False,
    )
    op.execute(f"INSERT INTO contextsage_revisions VALUES ('{revision}', '{OLDEST_CODE}')")


def downgrade() -> None:
    op.drop_table("contextsage_erasures")
    op.drop_table("contextsage_summary_spans")
    op.drop_table("contextsage_mentions")
    op.drop_table("contextsage_facts")
    op.drop_table("contextsage_sources")
    op.drop_table("contextsage_parents")
    op.drop_table("contextsage_compactions")
    op.drop_table("contextsage_threads")
    op.drop_table("contextsage_keys")
    op.drop_table("contextsage_revisions")


def belongs_to(owner: str, *key: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(key, [f"{owner}.{name}" for name in key], ondelete="CASCADE")
