"""Adds findings, labels, key rotation, and who wrote and checked a summary. It rewrites no row."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

OLDEST_CODE = down_revision

RECORDS = "contextsage_compactions"
MENTIONS = "contextsage_mentions"
NEW_COLUMNS = {
    "finding_count": sa.Integer,
    "checker": sa.SmallInteger,
    "checker_model": sa.Text,
    "checker_status": sa.SmallInteger,
    "revised": sa.SmallInteger,
    "producer": sa.Text,
    "model": sa.Text,
    "prompt_id": sa.LargeBinary,
    "model_input_tokens": sa.BigInteger,
    "model_output_tokens": sa.BigInteger,
    "latency_ms": sa.BigInteger,
}
NEW_TABLES = ("contextsage_findings", "contextsage_labels")
TABLES_OF_KEYS = ("contextsage_rotations", "contextsage_seals")


def upgrade() -> None:
    for name, kind in NEW_COLUMNS.items():
        op.add_column(RECORDS, sa.Column(name, kind, nullable=True))
    op.add_column(MENTIONS, sa.Column("role", sa.SmallInteger, nullable=True))
    op.create_index(f"{RECORDS}_by_time", RECORDS, ["created_at"])
    flagged = sa.text("finding_count > 0")
    op.create_index(
        f"{RECORDS}_flagged",
        RECORDS,
        ["created_at", "thread_key", "sequence"],
        sqlite_where=flagged,
        postgresql_where=flagged,
    )
    create_table_of_records(
        "contextsage_findings",
        sa.Column("kind", sa.SmallInteger, nullable=False),
        sa.Column("span_start", sa.Integer, nullable=False),
        sa.Column("span_end", sa.Integer, nullable=False),
        sa.Column("fact_id", sa.LargeBinary, nullable=True),
        sa.Column("checker", sa.SmallInteger, nullable=False),
    )
    create_table_of_records(
        "contextsage_labels",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    op.create_index(
        "contextsage_labels_by_value",
        "contextsage_labels",
        ["name", "value", "thread_key", "sequence"],
    )
    op.create_index(
        "contextsage_labels_by_thread", "contextsage_labels", ["name", "thread_key", "value"]
    )
    create_tables_of_keys()
    op.execute(
        "INSERT INTO contextsage_revisions (revision, oldest_code) "
        f"VALUES ('{revision}', '{OLDEST_CODE}')"
    )


def downgrade() -> None:
    op.execute(f"DELETE FROM contextsage_revisions WHERE revision = '{revision}'")
    for name in TABLES_OF_KEYS:
        op.drop_table(name)
    for name in NEW_TABLES:
        if is_sqlite():
            op.execute(f"DROP TRIGGER {name}_cascade")
        op.drop_table(name)
    op.drop_index(f"{RECORDS}_flagged", RECORDS)
    op.drop_index(f"{RECORDS}_by_time", RECORDS)
    op.drop_column(MENTIONS, "role")
    for name in NEW_COLUMNS:
        op.drop_column(RECORDS, name)


def is_sqlite() -> bool:
    return op.get_context().dialect.name == "sqlite"


def create_table_of_records(name: str, *columns: sa.schema.SchemaItem) -> None:
    record = ["thread_key", "sequence"]
    op.create_table(
        name,
        sa.Column("thread_key", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        *columns,
        sa.PrimaryKeyConstraint(*record, "number"),
        sa.ForeignKeyConstraint(record, [f"{RECORDS}.{one}" for one in record], ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )
    if is_sqlite():
        cascade_by_trigger(name)
    else:
        copy_rights(name, like=RECORDS)


def create_tables_of_keys() -> None:
    op.create_table(
        "contextsage_rotations",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("old_key_id", sa.Text, nullable=False),
        sa.Column("key_id", sa.Text, nullable=False),
        sa.Column("rotated_at", sa.BigInteger, nullable=False),
        sa.Column("signature", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "contextsage_seals",
        sa.Column("hash", sa.LargeBinary, primary_key=True),
        sa.Column("key_id", sa.Text, primary_key=True),
        sa.Column("signature", sa.LargeBinary, nullable=False),
        sqlite_with_rowid=False,
    )
    for name in () if is_sqlite() else TABLES_OF_KEYS:
        copy_rights(name, like="contextsage_keys")


def cascade_by_trigger(name: str) -> None:
    """Older code erases only the tables that it knows, and leaves SQLite's foreign keys off."""
    op.execute(
        f"CREATE TRIGGER {name}_cascade AFTER DELETE ON {RECORDS} BEGIN "
        f"DELETE FROM {name} WHERE thread_key = OLD.thread_key AND sequence = OLD.sequence; END"
    )


def copy_rights(name: str, like: str) -> None:
    """Gives each role the rights that it has on the table `like`, so that none is locked out.

    Under row-level security that would show a role more than its own rows, so nothing is given.
    """
    op.execute(f"""
        DO $$ DECLARE held record; BEGIN
            FOR held IN
                SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC'
                    ELSE quote_ident(pg_get_userbyid(grantee)) END AS holder
                FROM pg_class, aclexplode(relacl)
                WHERE oid = CAST('{like}' AS regclass) AND NOT relrowsecurity
                    AND privilege_type IN ('SELECT', 'INSERT', 'DELETE')
            LOOP
                EXECUTE 'GRANT ' || held.privilege_type || ' ON {name} TO ' || held.holder;
            END LOOP;
        END $$""")
