"""A real agent whose store is locked, read-only, full or down.

Each fault lasts until the agent has answered, so a wait without a bound would never end.
"""

import sqlite3
from contextlib import closing, contextmanager

import psycopg
import pytest
from langchain_core.messages import HumanMessage

from contextsage import ProvenanceStore, StoreError
from contextsage.store.db import tables
from tests.databases import PASSWORD
from tests.middleware.conftest import Rig
from tests.store.builders import KEY, edit, summary_ids
from tests.support import order_turns, thread

SMALL = {"trigger": ("messages", 6), "keep": ("messages", 1)}


def history(start, turns=2):
    return [*order_turns(turns, start), HumanMessage("Thanks.")]


@contextmanager
def pragma(store, statement):
    """Holds for the store's one pooled connection, until that is closed."""
    with store._database.backend.engine.connect() as connection:
        connection.exec_driver_sql(f"PRAGMA {statement}").close()
    yield
    store.close()


@contextmanager
def file_locked(store, *_):
    with closing(sqlite3.connect(store.location)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


def file_read_only(store, *_):
    return pragma(store, "query_only = on")  # root would ignore the file's mode


def file_full(store, *_):
    return pragma(store, "max_page_count = 1")  # SQLite raises it to the present size


@contextmanager
def server_locked(_store, url, _server):
    with psycopg.connect(url) as other:
        other.execute(f"LOCK TABLE {tables.compactions.name}")
        yield


@contextmanager
def server_read_only(store, url, server):
    database = f"ALTER DATABASE {url.rpartition('/')[2]}"
    server.execute(f"{database} SET default_transaction_read_only = on")
    store.close()
    yield
    server.execute(f"{database} RESET ALL")
    store.close()


@contextmanager
def on_last_rows(url, statement):
    """The server runs the statement when most of a record is written."""
    edit(
        url,
        f"CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {statement}; END$$",
        f"CREATE TRIGGER fault BEFORE INSERT ON {tables.mentions.name} EXECUTE FUNCTION fault()",
    )
    yield
    edit(url, "DROP FUNCTION fault CASCADE")


def server_full(_store, url, _server):
    return on_last_rows(url, "RAISE disk_full")


def server_hangs_up(_store, url, _server):
    return on_last_rows(url, "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(1)")


@contextmanager
def server_restarting(_store, _url, server):
    server.stop()
    try:
        yield
    finally:
        server.start()


FAULTS = [
    ("sqlite", file_locked, "database is locked"),
    ("sqlite", file_read_only, "readonly database"),
    ("sqlite", file_full, "disk is full"),
    ("postgres", server_locked, "lock timeout"),
    ("postgres", server_read_only, "read-only transaction"),
    ("postgres", server_full, "disk_full"),
    ("postgres", server_hangs_up, "connection"),
    ("postgres", server_restarting, "Connection refused"),
]


@pytest.mark.parametrize(("database_url", "fault", "cause"), FAULTS, indirect=["database_url"])
def test_the_agent_goes_on_or_stops_as_told_and_backfill_fills_the_gap(
    database_url, fault, cause, short_wait, caplog, request
):
    on_server = database_url.startswith("postgres")
    server = request.getfixturevalue("postgres_server") if on_server else None
    with ProvenanceStore(database_url, key=KEY) as store:
        agent = Rig("sync", store, **SMALL)
        strict = Rig("async", store, on_store_error="raise", **SMALL)
        first, said = agent.send(history(0))[0], history(0, turns=60)

        with fault(store, database_url, server):
            missed, *_, answer = agent.send(history(2, turns=60))
            with pytest.raises(StoreError, match=cause):
                strict.send(said, "strict")
        last = agent.send(history(62))[0]

        assert answer.text == "ok"
        assert [event.recorded for event in agent.events] == [True, False, True]
        [warning] = [one.getMessage() for one in caplog.records if one.name == "contextsage"]
        assert cause in warning
        assert PASSWORD not in caplog.text
        assert strict.agent.get_state(thread("strict")).values["messages"] == said
        assert store.history("strict") == []
        assert [one.missing_parent_ids for one in store.history("t")] == [(), (missed.id,)]

        agent.recovery.backfill("t")
        assert summary_ids(store.history("t")) == [first.id, missed.id, last.id]
        assert store.trace("ORD-1030")[0].origin.summary_id == missed.id
        assert agent.recovery.verify().ok
