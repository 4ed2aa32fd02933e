"""Edits made round the store, by someone who does not have the key."""

from contextlib import contextmanager

import pytest

from contextsage import ContextSageError, ProvenanceStore, StoreKeyError
from contextsage.store.db import codes, tables
from tests.store.builders import (
    READS,
    all_rows,
    as_format_1,
    edit,
    editing,
    entry,
    fact_id,
    finding,
    generations,
    record,
    rows_of,
)
from tests.store.test_pages import failed_checks

OF_RECORDS = [tables.compactions, *tables.PARTS]
OF_THREADS = [tables.threads, *OF_RECORDS]
T = codes.id_key("t")


@pytest.fixture
def filled(filled, database_url):
    """The usual store, in which a record's row can be taken out and put back on its own."""
    drop_triggers(database_url)
    return filled


@pytest.fixture
def of_format_1(empty, database_url):
    """The same threads as release 0.1 wrote them, in today's schema."""
    with as_format_1():
        record(empty, *generations("t"), *generations("u"))
    drop_triggers(database_url)
    assert empty.verify().ok
    return empty


def drop_triggers(url):
    if url.startswith("sqlite"):
        with editing(url) as connection:
            found = connection.exec_driver_sql(
                "SELECT name FROM sqlite_master WHERE type='trigger'"
            )
            names = found.scalars().all()
        edit(url, *(f"DROP TRIGGER {name}" for name in names))


def each(its_tables):
    return pytest.mark.parametrize("table", its_tables, ids=lambda table: table.name)


def middle_row(url, table):
    """A row of thread "t", and of its second record if the table has such."""
    rows = rows_of(url, table)
    return next(row for row in rows if (row["thread_key"], row.get("sequence", 2)) == (T, 2))


def matching(table, row):
    return [column == row[column.name] for column in table.primary_key]


@contextmanager
def replaced(url, table, old, new):
    """Either row may be None."""

    def swap(leaving, coming):
        with editing(url) as connection:
            if leaving:
                assert connection.execute(table.delete().where(*matching(table, leaving))).rowcount
            if coming:
                connection.execute(table.insert(), coming)

    swap(old, new)
    yield
    swap(new, old)


def other_values(column, value):
    if column.type.python_type is int:
        yield (value or 0) + 7
    else:
        yield (value or column.type.python_type()) + {str: "x", bytes: b"x"}[
            column.type.python_type
        ]
    if column.nullable:
        yield column.type.python_type() if value is None else None


def named(verification):
    assert verification.ok == (not verification.problems)
    return {(problem.thread_id, problem.summary_id) for problem in verification.problems}


def blob(url, value):
    return f"x'{value.hex()}'" if url.startswith("sqlite") else f"decode('{value.hex()}', 'hex')"


def remove_record(url, sequence):
    where = f"WHERE thread_key = {T} AND sequence = {sequence}"
    edit(url, *(f"DELETE FROM {table.name} {where}" for table in OF_RECORDS))


def test_every_table_is_tampered_with_here_or_holds_only_the_schemas_version():
    covered = {*OF_THREADS, tables.erasures, tables.keys, tables.revisions}
    covered |= {tables.rotations, tables.seals}  # in test_rotation.py
    assert set(tables.metadata.tables.values()) == covered


def test_an_untouched_store_verifies(filled):
    whole, one = filled.verify(), filled.verify("t")

    assert (whole.ok, whole.threads, whole.records) == (True, 2, 6)
    assert (one.ok, one.threads, one.records) == (True, 1, 3)


@each(OF_THREADS)
def test_a_change_to_any_column_is_found_and_named(filled, database_url, table):
    row = middle_row(database_url, table)
    for column in table.columns:
        for value in other_values(column, row[column.name]):
            changed = {**row, column.name: value}
            with replaced(database_url, table, row, changed):
                found = named(filled.verify())
                assert not filled.verify("t").ok, column
            # A record that was renamed or moved away can be named only as it now stands.
            moved = (table, column.name) == (tables.compactions, "thread_key")
            thread_id = changed.get("thread_id", "t")
            if (table, column.name) == (tables.threads, "thread_key") or moved:
                assert "t" in dict(found), column
            else:
                assert (thread_id, changed.get("summary_id", "t-s2")) in found, column
            assert "u" not in dict(found), column
    assert filled.verify().ok


def test_the_rows_that_are_changed_have_a_value_to_lose_in_each_added_column(filled, database_url):
    for table in OF_THREADS:
        row = middle_row(database_url, table)
        assert {name for name in row if row[name] is None} <= {"trace_id"}, table.name


def test_a_role_given_to_a_mention_of_format_1_is_found(of_format_1, database_url):
    row = middle_row(database_url, tables.mentions)
    with replaced(database_url, tables.mentions, row, {**row, "role": 1}):
        assert named(of_format_1.verify()) == {("t", "t-s2")}


def test_a_value_given_to_a_record_of_format_1_is_found(of_format_1, database_url):
    row = middle_row(database_url, tables.compactions)
    added = [column for column in tables.compactions.columns if tables.added_in(column) > "0001"]

    assert added
    for column in added:
        for value in other_values(column, None):  # a zero or an empty text too
            with replaced(database_url, tables.compactions, row, {**row, column.name: value}):
                assert named(of_format_1.verify()) == {("t", "t-s2")}, column
                assert failed_checks(database_url, []) == [2], column


@each([table for table in tables.PARTS if tables.added_in(table) > "0001"])
def test_a_row_given_to_a_record_of_format_1_is_found(of_format_1, database_url, table):
    row = {column.name: column.type.python_type() for column in table.columns}

    with replaced(database_url, table, None, {**row, "thread_key": T, "sequence": 2}):
        assert named(of_format_1.verify()) == {("t", "t-s2")}
        assert failed_checks(database_url, []) == [2]


@pytest.mark.parametrize("thread_id", ["t", "old"])
def test_a_record_passes_in_no_format_but_its_own(filled, database_url, thread_id):
    with as_format_1():
        record(filled, entry("s", "old"))
    rows = rows_of(database_url, tables.compactions)
    row = next(one for one in rows if one["thread_key"] == codes.id_key(thread_id))
    kinds = {-1: "changed", 0: "changed", 1: "changed", 2: "changed", 3: "unchecked"}
    del kinds[row["chain_version"]]

    for version, kind in kinds.items():
        with replaced(database_url, tables.compactions, row, {**row, "chain_version": version}):
            checked = filled.verify()
        assert ([one.kind for one in checked.problems], checked.ok) == ([kind], False)


def test_a_record_stripped_to_look_like_format_1_is_found(filled, database_url):
    added = [one.name for one in tables.compactions.columns if tables.added_in(one) > "0001"]
    nulls = ", ".join(f"{name} = NULL" for name in added)
    where = f"WHERE thread_key = {T} AND sequence = 2"
    edit(
        database_url,
        f"UPDATE {tables.compactions.name} SET chain_version = 1, {nulls} {where}",
        *(f"DELETE FROM {table.name} {where}" for table in (tables.findings, tables.labels)),
    )

    assert named(filled.verify()) == {("t", "t-s2")}


def test_setting_the_revision_back_to_hide_the_findings_is_found(filled, database_url):
    edit(database_url, f"UPDATE {tables.VERSION_TABLE} SET version_num = '0001'")

    assert filled.findings() == []
    assert len(filled.verify().problems) == 6


def test_a_value_moved_to_another_column_or_row_is_found(empty, database_url):
    record(empty, entry("s", model="m", findings=[finding("FAKE-7"), finding(None)]))
    moves = [
        "UPDATE contextsage_compactions SET model = producer, producer = model",
        "UPDATE contextsage_findings SET fact_id = CASE WHEN fact_id IS NULL THEN "
        f"{blob(database_url, fact_id('FAKE-7'))} END",
    ]

    for move in moves:
        edit(database_url, move)
        assert named(empty.verify()) == {("t", "s")}
        edit(database_url, move)
        assert empty.verify().ok


@each(OF_THREADS)
def test_a_removed_or_inserted_row_is_found(filled, database_url, table):
    row = middle_row(database_url, table)
    with replaced(database_url, table, row, None):
        assert not filled.verify().ok
        assert set(dict(named(filled.verify("t")))) == {"t"}
    for key in table.primary_key:
        copy = {**row, key.name: row[key.name] + 7, "summary_key": 1}
        with replaced(database_url, table, None, {name: copy[name] for name in row}):
            assert not filled.verify().ok, key
    assert filled.verify().ok


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    "wrong",
    [
        {int: "'text'", str: "CAST(x'ff' AS TEXT)", bytes: "'text'"},
        {int: "2.5", str: "x'ff'", bytes: "7"},
    ],
    ids=["text", "other"],
)
@each(OF_THREADS)
def test_a_value_of_the_wrong_type_is_found_and_crashes_no_query(
    filled, database_url, table, wrong
):
    row = middle_row(database_url, table)
    where = " AND ".join(f"{key.name} = {row[key.name]}" for key in table.primary_key)
    for column in table.columns:
        value = wrong[column.type.python_type]
        edit(database_url, f"UPDATE {table.name} SET {column.name} = {value} WHERE {where}")

        assert filled.verify().model_dump_json().startswith('{"ok":false'), column
        errors = []  # They keep alive any unfinished query, which would pin the damaged snapshot.
        for read in READS.values():
            try:
                read(filled)
            except ContextSageError as error:
                errors.append(error)
        edit(database_url, f"DELETE FROM {table.name} WHERE {column.name} = {value}")
        with editing(database_url) as connection:
            connection.execute(table.insert(), row)
        assert filled.verify().ok, column


def test_a_removed_record_breaks_the_chain_at_the_next(filled, database_url):
    remove_record(database_url, 2)

    [problem] = filled.verify().problems
    assert (problem.kind, problem.thread_id, problem.summary_id) == ("broken_chain", "t", "t-s3")
    assert filled.verify("u").ok


def test_swapped_records_are_found(filled, database_url):
    edit(
        database_url,
        *(
            f"UPDATE {table.name} SET sequence = {new} WHERE thread_key = {T} AND sequence = {old}"
            for old, new in ((2, 9), (3, 2), (9, 3))
            for table in OF_RECORDS
        ),
    )

    assert named(filled.verify()) == {("t", "t-s2"), ("t", "t-s3")}


def test_a_genuine_record_of_another_thread_cannot_be_grafted_on(filled, database_url):
    remove_record(database_url, 3)
    where = f"WHERE thread_key = {codes.id_key('u')} AND sequence = 3"
    edit(database_url, *(f"UPDATE {one.name} SET thread_key = {T} {where}" for one in OF_RECORDS))

    assert named(filled.verify()) == {("t", "u-s3")}


def test_only_heads_reveal_a_removed_tail_even_after_the_chain_grew_again(filled, database_url):
    heads = filled.heads()
    record(filled, entry("later", "u"))
    assert filled.verify(heads=heads).ok

    remove_record(database_url, 3)
    for _ in range(2):
        assert filled.verify().ok
        [problem] = filled.verify(heads=heads).problems
        assert (problem.kind, problem.thread_id) == ("head_mismatch", "t")
        record(filled, entry("in its place"))
    assert filled.verify("u", heads=heads).ok


def test_only_heads_reveal_a_removed_thread(filled, database_url):
    heads = filled.heads()
    edit(database_url, *(f"DELETE FROM {one.name} WHERE thread_key = {T}" for one in OF_THREADS))

    assert filled.verify().ok
    assert named(filled.verify(heads=heads)) == {("t", None)}


def test_heads_are_missed_in_a_store_that_is_gone(filled, tmp_path):
    with ProvenanceStore(tmp_path / "gone.db") as gone:
        assert named(gone.verify(heads=filled.heads())) == {("t", None), ("u", None)}


def test_a_head_beyond_any_chain_is_a_mismatch(filled):
    head = filled.heads()[0].model_copy(update={"sequence": 10**30})
    assert named(filled.verify(heads=[head])) == {("t", None)}


def test_erasing_a_shortened_chain_does_not_hide_the_shortening(filled, database_url):
    heads = filled.heads()
    remove_record(database_url, 3)
    filled.forget("t")

    assert named(filled.verify(heads=heads)) == {("t", None)}


def test_a_changed_or_removed_tombstone_vouches_for_nothing(filled, database_url):
    heads = filled.heads()
    filled.forget("t")
    [row] = rows_of(database_url, tables.erasures)

    for column in tables.erasures.columns:
        changed = {**row, column.name: next(other_values(column, row[column.name]))}
        with replaced(database_url, tables.erasures, row, changed):
            kinds = [problem.kind for problem in filled.verify(heads=heads).problems]
            first = "unchecked" if column.name == "chain_version" else "changed"
            assert kinds == [first, "head_mismatch"], column
    with replaced(database_url, tables.erasures, row, None):
        assert named(filled.verify(heads=heads)) == {("t", None)}


def test_erased_records_that_were_put_back_are_found(empty, database_url):
    record(empty, *generations("t"))
    backup = all_rows(database_url)
    empty.forget("t")
    with editing(database_url) as connection:
        for table in OF_THREADS:
            connection.execute(table.insert(), backup[table.name])

    [problem] = empty.verify().problems
    assert (problem.thread_id, "put back" in problem.detail) == ("t", True)


def test_a_change_to_the_table_of_keys_is_found(filled, database_url):
    [row], other = rows_of(database_url, tables.keys), {"key_id": "0" * 16}

    for old, new in ((row, None), (row, other), (None, other)):
        with replaced(database_url, tables.keys, old, new):
            [problem] = filled.verify().problems
            assert tables.keys.name in problem.detail


def test_emptying_the_table_of_keys_makes_no_room_for_another_key(filled, database_url):
    edit(database_url, f"DELETE FROM {tables.keys.name}")

    with ProvenanceStore(database_url, key="another") as other, pytest.raises(StoreKeyError):
        other.trace("ORD-1")


def test_rows_left_without_any_record_or_key_are_found(filled, database_url):
    edit(database_url, *(f"DELETE FROM {one.name}" for one in (tables.keys, tables.compactions)))

    assert named(filled.verify()) == {("t", None), ("u", None)}
