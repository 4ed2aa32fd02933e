"""The rules that let the tables be spread by thread, and a thread be erased alone."""

import pytest
from sqlalchemy import MetaData

from contextsage.store.db import tables
from tests.store.builders import editing

# Each shard would get a copy of these.
OF_NO_THREAD = {
    tables.VERSION_TABLE,
    *(one.name for one in (tables.revisions, tables.erasures)),
    *(one.name for one in (tables.keys, tables.rotations, tables.seals)),
}


@pytest.fixture
def built(empty, database_url):
    """The tables as the migrations made them."""
    empty.upgrade()
    found = MetaData()
    with editing(database_url) as connection:
        found.reflect(connection)
    assert found.tables.keys() == {tables.VERSION_TABLE, *tables.metadata.tables}
    return found.tables.values()


def test_no_constraint_crosses_threads_and_no_counter_is_shared(built):
    for table in built:
        assert all(one.name.startswith(tables.PREFIX) for one in (table, *table.indexes))
        assert all(column.server_default is None for column in table.columns), table
        if table.name in OF_NO_THREAD:
            assert not table.foreign_keys
            continue
        assert table.primary_key.columns.keys()[0] == "thread_key"
        unique = [index for index in table.indexes if index.unique]
        assert all("thread_key" in rule.columns for rule in (*table.constraints, *unique)), table
        for link in table.foreign_key_constraints:
            assert link.elements[0].parent.name == link.elements[0].column.name == "thread_key"
        assert table.foreign_keys or table.name == tables.threads.name


def test_the_migrations_give_each_table_the_codes_key_and_order_of_columns(built):
    """`alembic check` compares neither, and bulk inserts rely on both."""
    for table in built:
        if table.name != tables.VERSION_TABLE:
            declared = tables.metadata.tables[table.name]
            assert table.columns.keys() == declared.columns.keys()
            assert table.primary_key.columns.keys() == declared.primary_key.columns.keys()
