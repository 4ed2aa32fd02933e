"""A store that hangs or is busy. Each hang lasts until the test ends it, so no wait is timed."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage
from langgraph.store.memory import InMemoryStore
from sqlalchemy import create_engine, event

from contextsage import ProvenanceStore, StoreError
from contextsage._util import workers
from contextsage.compaction import SlidingWindow
from contextsage.store import append, gate
from contextsage.store.db.backend import Backend
from contextsage.store.internal import RecordLog
from tests.middleware.conftest import Rig
from tests.recovery.agents import Chat, recall_call
from tests.store.builders import KEY, summary_ids
from tests.store.relay import Relay
from tests.store.workers import PATIENCE_SECONDS
from tests.support import order_turns, scripted, thread

SMALL = {"trigger": ("messages", 6), "keep": ("messages", 1)}
ANYTHING = b""


def history(start=0):
    return [*order_turns(2, start), HumanMessage("Thanks.")]


def recorded(agent):
    return [one.recorded for one in agent.events]


def store_workers():
    return [one for one in threading.enumerate() if one.name == "contextsage-store"]


def join_store_workers():
    for one in store_workers():
        one.join(PATIENCE_SECONDS)
    assert not store_workers()


@pytest.fixture
def deadline(monkeypatch):
    """Sets the deadlines. Only they can end a wait, as the database's own limits are lifted."""
    monkeypatch.setattr(Backend, "wait_seconds", 10 * PATIENCE_SECONDS)

    def set_to(seconds, trial=None):
        monkeypatch.setattr(gate, "DEADLINE_SECONDS", seconds)
        monkeypatch.setattr(gate, "TRIAL_SECONDS", trial or seconds)

    set_to(PATIENCE_SECONDS)
    return set_to


@pytest.fixture
def relay(postgres_server, postgres_url):
    """It closes before the database is dropped, which would wait for its connections."""
    with Relay(postgres_server.port) as relay:
        yield relay
    join_store_workers()


@pytest.fixture
def relayed(relay, postgres_server, postgres_url, deadline):
    url = postgres_url.replace(f":{postgres_server.port}/", f":{relay.port}/")
    with ProvenanceStore(f"{url}?sslmode=disable", key=KEY) as store:
        yield store


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("statement", [b"pg_catalog.version", b"BEGIN", b"COPY"])
def test_a_server_that_hangs_mid_query_is_cut_off_and_used_again_once_it_answers(
    relayed, relay, deadline, mode, statement, caplog
):
    agent = Rig(mode, relayed, **SMALL)
    if statement != b"pg_catalog.version":  # which only a store's first connection asks for
        RecordLog(relayed).fingerprinter(create=True)
    relay.hang_at = statement
    deadline(0.4)

    missed, *_, answer = agent.send(history())

    assert answer.text == "ok"
    assert "did not answer" in caplog.text
    join_store_workers()
    relay.hang_at = None
    deadline(PATIENCE_SECONDS)
    last = agent.send(history(2))[0]
    assert recorded(agent) == [False, True]
    assert summary_ids(relayed.history("t")) == [last.id]
    agent.recovery.backfill("t")
    assert summary_ids(relayed.history("t")) == [missed.id, last.id]
    assert agent.recovery.verify(strict=True).ok


async def test_a_server_that_never_answers_holds_up_nothing_else(
    relayed, relay, store, monkeypatch
):
    monkeypatch.setattr(workers, "MAX_WORKERS_PER_LOOP", 2)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    relay.hang_at = ANYTHING
    agent = Rig("async", relayed, **SMALL).agent
    hung = [agent.ainvoke({"messages": history()}, thread(f"t{n}")) for n in range(12)]
    hung += [relayed.athreads() for _ in range(workers.MAX_WORKERS_PER_LOOP)]
    tasks = [asyncio.create_task(one) for one in hung]

    async with asyncio.timeout(PATIENCE_SECONDS / 2):
        while len(store_workers()) < gate.MAX_READERS:
            await asyncio.sleep(0.01)
        idle = await agent.ainvoke({"messages": ["Hello."]}, thread("idle"))
        elsewhere = await Rig("async", store, **SMALL).agent.ainvoke(
            {"messages": history()}, thread()
        )
        await SlidingWindow(2, scripted(), storage=InMemoryStore()).apush(HumanMessage("Hello."))
        assert summary_ids(await store.ahistory("t")) == [elsewhere["messages"][0].id]

    assert idle["messages"][-1].text == "ok"
    assert not any(task.done() for task in tasks)
    assert (
        len([one for one in store_workers() if one.join(0.05) or one.is_alive()])
        == gate.MAX_READERS
    )
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)


def test_a_record_that_commits_after_its_deadline_is_true_and_is_not_made_twice(
    relayed, relay, deadline, monkeypatch
):
    agent = Rig("sync", relayed, **SMALL)
    RecordLog(relayed).fingerprinter(create=True)
    deadline(1.5)
    monkeypatch.setattr(append, "stop_if_cancelled", lambda: setattr(relay, "hang_at", b"COMMIT"))
    summary = agent.send(history())[0]
    relay.hang_at = None
    deadline(PATIENCE_SECONDS)

    assert recorded(agent) == [False]
    assert summary_ids(relayed.history("t")) == [summary.id]
    assert agent.recovery.backfill("t").records == 0
    assert agent.recovery.verify(strict=True).ok


def test_an_attempt_that_was_given_up_never_supersedes_its_retry(store, deadline, monkeypatch):
    agent = Rig("sync", store, on_store_error="raise", **SMALL)
    RecordLog(store).fingerprinter(create=True)
    gate_opened, record = threading.Event(), append.append
    deadline(0.3)
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="did not answer"):
        patch.setattr(append, "append", lambda *given: gate_opened.wait() and record(*given))
        agent.send(history())

    gate_opened.set()
    join_store_workers()
    assert store.history("t") == []
    deadline(PATIENCE_SECONDS)
    summary = agent.invoke(None, thread())["messages"][0]
    assert summary_ids(store.history("t", include_superseded=True)) == [summary.id]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_after_a_slow_failure_calls_are_only_tried_until_one_succeeds(
    store, deadline, mode, caplog, monkeypatch
):
    agent, strict = Rig(mode, store, **SMALL), Rig(mode, store, on_store_error="raise", **SMALL)
    agent.send(history())
    with closing(sqlite3.connect(store.location)) as other, monkeypatch.context() as patch:
        other.execute("BEGIN IMMEDIATE")
        patch.setattr(gate, "SLOW_FAILURE_SECONDS", 0.01)
        patch.setattr(Backend, "wait_seconds", 0.1)
        agent.send(history(2))
        patch.undo()

        deadline(10 * PATIENCE_SECONDS, trial=0.05)
        agent.send(history(4))
        with pytest.raises(StoreError, match="locked, and it has not answered since"):
            strict.send(history(), "strict")
        # A primitive makes a store of its own from the path, and is paused all the same.
        window = SlidingWindow(1, scripted(), provenance_store=store.location, thread_id="w")
        window.push(HumanMessage("Hello."))
        window.push(HumanMessage("Anyone?"))
        assert caplog.text.count("has not answered since") == 2
        join_store_workers()

    deadline(PATIENCE_SECONDS)
    agent.send(history(6))
    assert recorded(agent) == [True, False, False, True]


def slow_down(monkeypatch, owner, name, seconds):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: time.sleep(seconds) or original(*given))


def test_a_store_that_has_become_slower_than_a_trial_comes_back(store, deadline, monkeypatch):
    agent = Rig("sync", store, **SMALL)
    agent.send(history())
    slow_down(monkeypatch, append, "append", 0.3)
    deadline(0.05)
    agent.send(history(2))
    deadline(PATIENCE_SECONDS, trial=0.05)
    agent.send(history(4))

    _, writes = gate._lanes_of(store._database.backend)
    writes._waited_at -= gate.PAUSE_SECONDS
    agent.send(history(6))
    agent.send(history(8))

    assert recorded(agent) == [True, False, False, True, True]


async def test_a_queue_that_outlasts_the_deadline_loses_no_record(empty, deadline, monkeypatch):
    agent = Rig("async", empty, **SMALL)
    await agent.agent.ainvoke({"messages": history()}, thread())
    count = 3 * empty._database.backend.max_writers + 7
    slow_down(monkeypatch, append, "_open_thread", 0.25 if count == 10 else 0.6)
    deadline(2)

    runs = (agent.agent.ainvoke({"messages": history()}, thread(f"t{n}")) for n in range(count))
    await asyncio.gather(*runs)

    assert recorded(agent) == [True] * (count + 1)


def test_a_record_that_outlasts_the_deadline_is_not_lost(store, deadline, monkeypatch):
    agent = Rig("sync", store, **SMALL)
    agent.send(history())
    slow_down(monkeypatch, append, "part_rows", 1.1)
    slow_down(monkeypatch, type(store._database.backend), "insert", 0.3)
    deadline(1)

    agent.send(history(2))

    assert recorded(agent) == [True, True]


def test_one_threads_bad_record_does_not_pause_the_others(empty, deadline, caplog):
    agent = Rig("sync", empty, **SMALL)
    deadline(PATIENCE_SECONDS, trial=1e-9)
    for start in range(0, 6, 2):
        agent.send([HumanMessage("Hello.", id=f"NUL\0{start}"), *history(start)], "bad")
        agent.send(history(start), "good")

    assert recorded(agent) == [False, True] * 3


def test_a_connection_in_use_when_the_store_closes_is_closed_afterwards(filled):
    backend, closed = filled._database.backend, []
    event.listen(backend.engine, "close", lambda driver, _: closed.append(driver))

    with backend.transaction(write=False) as connection:
        in_use = connection.connection.driver_connection
        filled.close()
        assert in_use not in closed

    assert in_use in closed
    assert len(filled.history("t")) == 3


def test_the_recall_tool_tells_the_model_of_a_hung_store(relayed, relay, deadline):
    chat = Chat(relayed)
    chat.tell("The locker code is LK-4471.")
    relay.hang_at = b"BEGIN"
    deadline(0.2)
    for invoke in (chat.agent.invoke, lambda *given: asyncio.run(chat.agent.ainvoke(*given))):
        chat.script(recall_call(query="locker"), "Done.")
        invoke({"messages": ["Continue."]}, thread())

        assert chat.model.prompts[-1][-1].text == "Earlier messages cannot be read right now."


def test_an_engine_that_is_tied_to_its_thread_is_used_there():
    engine = create_engine("sqlite://")
    store = ProvenanceStore(engine)
    summary = Rig("sync", store, **SMALL).send(history())[0]

    assert summary_ids(store.history("t")) == [summary.id]
    engine.dispose()


def test_a_process_that_may_start_no_thread_still_records(store, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    window = SlidingWindow(1, scripted(), provenance_store=store, thread_id="t")
    monkeypatch.setattr(threading.Thread, "start", refuse)
    window.push(HumanMessage("Hello."))
    window.push(HumanMessage("Anyone?"))

    assert len(store.history("t")) == 1
    assert not workers.is_in_worker()


FORKED = """
import asyncio, os, threading
from contextsage import ProvenanceStore
from contextsage.store import append, gate
from contextsage.store.internal import RecordLog
from tests.store.test_hangs import SMALL, Rig, history, recorded

store, record = ProvenanceStore("provenance.db"), append.append
RecordLog(store).fingerprinter(create=True)
agent = Rig("async", store, **SMALL)
append.append, gate.DEADLINE_SECONDS = lambda *_: threading.Event().wait(), 0.2
agent.send(history())
if (child := os.fork()) == 0:
    append.append, gate.DEADLINE_SECONDS, gate.TRIAL_SECONDS = record, 30, 1e-9
    agent.send(history(2))
    os._exit(recorded(agent) != [False, True])
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it needs fork")
def test_a_hung_worker_binds_neither_a_forked_child_nor_the_exit():
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run(
        [sys.executable, "-c", FORKED], env=environment, check=True, timeout=PATIENCE_SECONDS
    )
