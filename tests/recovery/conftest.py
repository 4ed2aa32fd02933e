import asyncio
from contextlib import ExitStack

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.redis import AsyncRedisSaver, RedisSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from contextsage import ProvenanceStore
from tests.acting import Desk
from tests.recovery.agents import Chat
from tests.recovery.rig import Driver, Rig
from tests.savers import open_backend

SAVERS = {
    "memory": (InMemorySaver, InMemorySaver),
    "sqlite": (SqliteSaver, AsyncSqliteSaver),
    "postgres": (PostgresSaver, AsyncPostgresSaver),
    "mongodb": (MongoDBSaver, MongoDBSaver),
    "redis": (RedisSaver, AsyncRedisSaver),
}


@pytest.fixture(params=["sync", "async"])
def driver(request):
    with asyncio.Runner() as runner:
        yield Driver(runner if request.param == "async" else None)


@pytest.fixture(params=SAVERS)
def saver(request, driver):
    """Each kind of checkpointer that keeps a history, in the form that suits `driver`."""
    with ExitStack() as stack:
        kind = SAVERS[request.param][bool(driver.runner)]
        yield open_backend(kind, request, driver.runner, stack)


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
