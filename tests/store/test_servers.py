"""PostgreSQL as operators run it: behind PgBouncer, and under roles that may do little."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest

from contextsage import ProvenanceStore, StoreError
from tests.databases import PASSWORD, find_program
from tests.store.builders import KEY, edit, entry, everything_read, generations, record
from tests.store.test_migrations import alembic

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


@contextmanager
def acting_as(url, privileges):
    """A store that connects as a new role, which has only these privileges on the tables."""
    role = f"role_of_{url.rpartition('/')[2]}"
    edit(
        url,
        f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'",
        "REVOKE CREATE ON SCHEMA public FROM PUBLIC",
        f"GRANT {privileges} ON ALL TABLES IN SCHEMA public TO {role}",
    )
    if privileges == "SELECT":
        edit(url, f"ALTER ROLE {role} SET default_transaction_read_only = on")
    with ProvenanceStore(url.replace("//postgres:", f"//{role}:"), key=KEY) as store:
        yield store


@on_postgres
def test_every_query_works_under_a_read_only_role(filled, database_url):
    with acting_as(database_url, "SELECT") as reader:
        assert everything_read(reader) == everything_read(filled)
        with pytest.raises(StoreError, match="read-only"):
            record(reader, entry("s"))


@on_postgres
def test_a_worker_needs_only_to_select_and_insert(empty, database_url):
    empty.upgrade()
    with acting_as(database_url, "SELECT, INSERT") as worker:
        record(worker, *generations("t"))
        with pytest.raises(StoreError, match="permission denied"):
            worker.forget("t")
    assert empty.verify().records == 3


@on_postgres
def test_erasing_needs_no_right_to_update(filled, database_url):
    with acting_as(database_url, "SELECT, INSERT, DELETE") as eraser:
        assert eraser.forget("t").records == 3


@pytest.mark.parametrize("has_row_security", [False, True])
def test_an_upgrade_extends_a_roles_rights_unless_they_are_limited_to_rows(
    postgres_url, has_row_security
):
    alembic(postgres_url, "upgrade", "0001")
    if has_row_security:
        edit(postgres_url, "ALTER TABLE contextsage_compactions ENABLE ROW LEVEL SECURITY")
    with acting_as(postgres_url, "SELECT, INSERT") as worker:
        alembic(postgres_url, "upgrade", "head")
        if has_row_security:
            with pytest.raises(StoreError, match="permission denied"):
                worker.findings()
        else:
            record(worker, *generations("t"))
            assert all(everything_read(worker).values())
            with pytest.raises(StoreError, match="permission denied for table contextsage_labels"):
                worker.forget("t")


def test_clients_that_share_pgbouncers_connections_leave_nothing_on_them(pgbouncer_url):
    def work(number):
        with ProvenanceStore(pgbouncer_url, key=KEY) as client:
            # More often than psycopg repeats a statement before it would prepare it.
            record(client, *generations(f"thread-{number}", 7))
            assert client.verify().ok
            return client.forget(f"thread-{number}").records

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [7] * 4
    with ProvenanceStore(pgbouncer_url, key=KEY) as store:
        record(store, *generations("t"))
        assert all(everything_read(store).values())

    leftovers = """
        SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_cursors
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND setting != boot_val
            AND name NOT IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')
    """
    # An open transaction holds its server connection, so these two are all that the pool has.
    with psycopg.connect(pgbouncer_url) as one, psycopg.connect(pgbouncer_url) as other:
        assert one.execute(leftovers).fetchall() == other.execute(leftovers).fetchall() == []


@on_postgres
def test_a_restart_between_two_writes_loses_neither(filled, postgres_server):
    postgres_server.stop()
    postgres_server.start()
    record(filled, entry("after the restart"))

    assert filled.verify().records == 7


@on_postgres
def test_a_dump_of_the_stores_tables_restores_whole(filled, database_url, postgres_server):
    dump = [find_program("pg_dump"), "--table", "contextsage_*", "--file", "backup.sql"]
    subprocess.run([*dump, database_url], check=True)
    with postgres_server.database() as name:
        url = postgres_server.url(name)
        subprocess.run([find_program("psql"), "--quiet", "--file", "backup.sql", url], check=True)

        with ProvenanceStore(url, key=KEY) as restored:
            assert everything_read(restored) == everything_read(filled)
