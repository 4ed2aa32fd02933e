"""The schema and the chain can grow, and what is stored already stays readable."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import inspect

from contextsage import SchemaError
from contextsage.store.db import codes, migrate, tables
from contextsage.store.integrity import chain, chain_v1, chain_v2
from tests.store import next_release as later
from tests.store import reference_verifier as reference
from tests.store.builders import (
    READS,
    all_rows,
    edit,
    editing,
    entry,
    everything_read,
    generations,
    record,
    rows_of,
)
from tests.store.test_migrations import alembic, table_names


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    later.build(folder)
    return folder


@pytest.fixture
def read_only_url(filled, database_url):
    """The filled store, through a connection that can change nothing, not even for itself."""
    filled.forget("u")
    filled.close()
    if database_url.startswith("sqlite"):
        return f"{database_url}?mode=ro"
    return f"{database_url}?options=-c%20default_transaction_read_only%3Don"


def test_an_older_store_reads_as_if_it_were_upgraded(filled, database_url, read_only_url, release):
    before = all_rows(database_url), table_names(database_url)
    answers, added_values, records_and_notes = later.run(
        release, later.read_everything, read_only_url
    )

    assert answers == everything_read(filled)
    assert (answers["verify"].ok, answers["verify"].records) == (True, 3)
    assert added_values == {
        "contextsage_notes": [],
        **{name: [None] * len(rows) for name, rows in before[0].items()},
    }
    assert records_and_notes == (3, 0)
    assert (all_rows(database_url), table_names(database_url)) == before


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_reading_an_older_file_changes_no_byte_and_still_finds_an_edit(
    filled, database_url, release
):
    filled.close()
    edit(database_url, "UPDATE contextsage_mentions SET span_end = 99 WHERE sequence = 2")
    before = Path(filled.location).read_bytes()
    answers, *_ = later.run(release, later.read_everything, database_url)

    assert {problem.summary_id for problem in answers["verify"].problems} == {"t-s2", "u-s2"}
    assert Path(filled.location).read_bytes() == before


def test_an_older_store_is_read_through_its_indexes(filled, database_url, release):
    names = READS.keys() - {"threads", "verify", "heads", "dry run", "export", "stats"}
    seen = later.run(release, later.statements_of, database_url, names)
    on_sqlite = database_url.startswith("sqlite")
    explain = "EXPLAIN QUERY PLAN" if on_sqlite else "EXPLAIN"
    with editing(database_url) as connection:
        if not on_sqlite:
            connection.exec_driver_sql("SET LOCAL enable_seqscan = off")
        steps = [
            row[-1]
            for statement, parameters in seen
            if statement.startswith("WITH")
            for row in connection.exec_driver_sql(f"{explain} {statement}", parameters)
        ]

    slow = ("SCAN", "AUTOMATIC", "MATERIALIZE", "Seq Scan", "CTE Scan")
    assert any("contextsage_facts_by_id" in step for step in steps)
    scans = [step for step in steps if any(word in step for word in slow)]
    tiny = (tables.keys.name, tables.rotations.name)
    assert [step for step in scans if not any(name in step for name in tiny)] == []


def test_a_write_upgrades_an_older_file_but_never_a_server(filled, database_url, release):
    errors, revision = later.run(release, later.write_after_reading, database_url)

    if database_url.startswith("sqlite"):
        assert (errors, revision) == ([], later.NEXT)
    else:
        assert ["run `contextsage db upgrade`" in error for error in errors] == [True] * 3
        assert revision == migrate.REVISION


def test_added_columns_and_tables_change_no_hash(filled, database_url, release):
    filled.forget("u")
    heads, before = filled.heads(), everything_read(filled)
    upgraded, continued = later.run(release, later.upgrade_and_continue, database_url)

    assert upgraded == before
    assert (continued["verify"].ok, continued["verify"].records) == (True, 5)
    # This release, which lacks the columns, agrees with the next about all that it wrote.
    assert everything_read(filled) == continued
    record(filled, entry("by an old worker"))
    assert filled.verify(heads=heads).ok


def test_what_a_later_schema_adds_is_protected_without_a_new_format(filled, database_url, release):
    assert later.run(release, later.write_the_additions, database_url).ok
    checked = filled.verify()
    assert (checked.problems, checked.records) == ((), 4)

    new, old = (f"thread_key = {codes.id_key(name)} AND sequence = 1" for name in "vt")
    edits = [
        *(
            (f"UPDATE contextsage_{table} SET extra = {{}} WHERE {where}", changed, was)
            for table in ("compactions", "mentions", "findings")
            for where, changed, was in ((new, "NULL", "'later'"), (old, "''", "NULL"))
        ),
        (f"UPDATE contextsage_notes SET number = {{}} WHERE {new}", "1", "0"),
        ("UPDATE contextsage_notes SET thread_key = {}", *map(codes.id_key, "tv")),
        ("UPDATE contextsage_threads SET extra = {}", "''", "NULL"),
        ("UPDATE contextsage_erasures SET extra = {}", "''", "NULL"),
    ]
    for statement, changed, was in edits:
        edit(database_url, statement.format(changed))
        assert {one.kind for one in filled.verify().problems} == {"changed"}, statement
        edit(database_url, statement.format(was))
    assert filled.verify().ok


def test_a_made_up_revision_cannot_take_a_table_out_of_the_check(empty, database_url):
    record(empty, entry("s"))
    edit(
        database_url,
        f"UPDATE {tables.VERSION_TABLE} SET version_num = '{later.NEXT}'",
        f"INSERT INTO contextsage_revisions VALUES ('{later.NEXT}', '0001')",
        "CREATE TABLE without_a_key AS SELECT * FROM contextsage_labels",
        "DROP TABLE contextsage_labels",
        "CREATE TABLE contextsage_labels AS SELECT * FROM without_a_key",
    )
    assert empty.verify().ok

    edit(database_url, f"INSERT INTO contextsage_labels VALUES ({codes.id_key('t')}, 1, 0, '', '')")
    assert [one.summary_id for one in empty.verify().problems] == ["s"]


@pytest.mark.parametrize("revision", ["0000", ""])
def test_a_revision_that_never_was_does_not_read_as_an_empty_store(filled, database_url, revision):
    edit(database_url, f"UPDATE {tables.VERSION_TABLE} SET version_num = '{revision}'")

    with pytest.raises(SchemaError, match="not one that ContextSage ever had"):
        filled.verify()


@pytest.mark.parametrize("revision", [f"{number:04}" for number in range(1, int(later.NEXT))])
def test_each_table_and_column_names_the_revision_that_adds_it(database_url, revision):
    alembic(database_url, "upgrade", revision)
    with editing(database_url) as connection:
        found = inspect(connection).get_multi_columns()
    made = {(table, one["name"]) for (_, table), columns in found.items() for one in columns}

    assert made - {(tables.VERSION_TABLE, "version_num")} == {
        (table.name, column.name)
        for table in tables.metadata.tables.values()
        for column in table.columns
        if max(tables.added_in(table), tables.added_in(column)) <= revision
    }


def test_format_1_has_the_documented_columns_with_the_first_schemas_nullability(tmp_path):
    url = f"sqlite:///{tmp_path / 'first.db'}"
    alembic(url, "upgrade", "0001")
    with editing(url) as connection:
        found = inspect(connection).get_multi_columns()
    nullable = {(key[1], one["name"]) for key in found for one in found[key] if one["nullable"]}
    blocks = {
        tables.threads.name: chain_v1.THREAD,
        tables.compactions.name: chain_v1.COMPACTION,
        **chain_v1.PARTS,
        tables.erasures.name: chain_v1.TOMBSTONE,
    }

    def documented(table):
        for name, kind in reference.COLUMNS[table]:
            suffix = " or null" if (tables.PREFIX + table, name) in nullable else ""
            yield name, (kind or "integer") + suffix

    assert [(table, list(types.items())) for table, types in blocks.items()] == [
        (tables.PREFIX + table, list(documented(table))) for table in reference.COLUMNS
    ]


def test_each_record_and_tombstone_is_checked_in_its_own_format(filled, database_url, monkeypatch):
    made_up = SimpleNamespace(
        hash_record=lambda key, *rows: key.sign("99", chain_v2.hash_record(key, *rows)),
        sign_tombstone=lambda key, row: key.sign("99", chain_v2.sign_tombstone(key, row)),
    )
    released = chain.CHAIN_VERSION
    heads = filled.heads()
    filled.forget("u")
    with monkeypatch.context() as patch:
        patch.setitem(chain.FORMATS, 99, made_up)
        patch.setattr(chain, "CHAIN_VERSION", 99)
        record(filled, *generations("t", 4), entry("s", "v"))
        heads += filled.heads()
        filled.forget("v")
        assert filled.verify(heads=heads).ok
    record(filled, *generations("t", 5))

    versions = [row["chain_version"] for row in rows_of(database_url, tables.compactions)]
    assert versions == [released, released, released, 99, released]
    unknown = filled.verify().problems
    assert [(one.kind, one.summary_id) for one in unknown] == [
        ("unchecked", "t-s4"),
        ("unchecked", None),
    ]
    assert all("format 99, which this version does not know" in one.detail for one in unknown)

    monkeypatch.setitem(chain.FORMATS, 99, made_up)
    its_record = f"thread_key = {codes.id_key('t')} AND sequence = 4"
    edit(database_url, f"UPDATE contextsage_compactions SET chain_version = 2 WHERE {its_record}")
    assert [problem.summary_id for problem in filled.verify().problems] == ["t-s4"]
