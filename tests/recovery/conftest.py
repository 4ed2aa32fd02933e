import asyncio
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from contextsage import ProvenanceStore
from tests.acting import Desk
from tests.recovery.agents import Chat
from tests.recovery.rig import Driver, Rig


@pytest.fixture(params=["sync", "async"])
def driver(request):
    with asyncio.Runner() as runner:
        yield Driver(runner if request.param == "async" else None)


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def saver(request, driver, tmp_path):
    """Each kind of checkpointer, in the form that suits `driver`."""
    if request.param == "memory":
        yield InMemorySaver()
        return
    if request.param == "sqlite":
        kinds, address = (SqliteSaver, AsyncSqliteSaver), str(tmp_path / "checkpoints.db")
    else:
        kinds = PostgresSaver, AsyncPostgresSaver
        address = request.getfixturevalue("postgres_url").replace("+psycopg", "")
    with ExitStack() as stack:
        if driver.runner:
            opening = kinds[1].from_conn_string(address)
            opened = driver.runner.run(opening.__aenter__())
            stack.callback(lambda: driver.runner.run(opening.__aexit__(None, None, None)))
            driver.runner.run(opened.setup())
        else:
            opened = stack.enter_context(kinds[0].from_conn_string(address))
            opened.setup()
        yield opened


@pytest.fixture
def broken_store(tmp_path):
    (tmp_path / "file").touch()
    with ProvenanceStore(tmp_path / "file" / "provenance.db") as store:
        yield store


@pytest.fixture
def chat(store):
    return Chat(store)


@pytest.fixture
def rig(driver, store):
    """Makes agents that share a store and, unless given another, one checkpointer in memory."""
    shared = InMemorySaver()
    return lambda saver=shared, store=store, **options: Rig(driver, store, saver, **options)


@pytest.fixture
def desk(driver, store):
    return lambda *saver, **options: Desk(driver, store, *saver, **options)
