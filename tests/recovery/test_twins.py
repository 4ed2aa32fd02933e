"""The async twins work in a thread of their own, and leave to the loop only what belongs there."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite.aio import AsyncSqliteStore

from contextsage import CheckpointError, ProvenanceStore, Recovery
from contextsage._util import workers
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.integrity import verify
from contextsage.store.internal import RecordLog
from tests.recovery.agents import Chat, recall_call
from tests.recovery.rig import Driver, Rig, messages_of
from tests.sources.backends import AsyncOnlySaver
from tests.support import thread

# No test waits this long unless it is failing.
PATIENCE_SECONDS = 60


def spy_on(monkeypatch, owner, name, note=threading.current_thread):
    """Returns a list that gets what `note` returns, at each call of the method."""
    original, notes = getattr(owner, name), []

    def spy(*args, **options):
        notes.append(note())
        return original(*args, **options)

    monkeypatch.setattr(owner, name, spy)
    return notes


class Gate:
    """Holds the worker that passes it until the test has cancelled that worker's caller."""

    def __init__(self):
        self.reached, self.opened, self.worker = threading.Event(), threading.Event(), None

    def __call__(self):
        self.worker = threading.current_thread()
        self.reached.set()
        self.opened.wait(PATIENCE_SECONDS)

    async def cancel(self, coroutine):
        """Cancels the call while its worker is held, and then waits for that worker to end."""
        task = asyncio.create_task(coroutine)
        assert await asyncio.to_thread(self.reached.wait, PATIENCE_SECONDS)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert self.worker.is_alive()
        self.opened.set()
        await asyncio.to_thread(self.worker.join, PATIENCE_SECONDS)
        assert not self.worker.is_alive()


@pytest.fixture
def agent(store):
    return Rig(Driver(), store, InMemorySaver())


TWINS = {
    "messages": lambda recovery, summary_id: recovery.amessages(summary_id, lineage=True),
    "summary": lambda recovery, summary_id: recovery.asummary(summary_id),
    "explain": lambda recovery, summary_id: recovery.aexplain(summary_id),
    "fact": lambda recovery, _: recovery.afact("TRK700000", "t"),
    "transcript": lambda recovery, _: recovery.atranscript("t"),
    "search": lambda recovery, _: recovery.asearch("t", "order"),
    "verify": lambda recovery, _: recovery.averify(),
    "backfill": lambda recovery, _: recovery.abackfill(),
}


@pytest.mark.parametrize("name", TWINS)
async def test_no_twin_decodes_or_hashes_messages_on_the_loop(agent, name, monkeypatch):
    agent.talk(2)
    summary_id = agent.records[0].summary_id
    decoding = spy_on(monkeypatch, agent.saver.serde, "loads_typed")
    hashing = spy_on(monkeypatch, Fingerprinter, "sign")

    await TWINS[name](agent.recovery, summary_id)

    assert decoding and hashing
    assert threading.current_thread() not in {*decoding, *hashing}


async def test_the_recall_tool_hashes_no_message_on_the_loop(store, monkeypatch):
    chat = Chat(store)
    chat.tell("The locker code is LK-4471.")
    chat.script(recall_call(query="locker"), "Done.")
    hashing = spy_on(monkeypatch, Fingerprinter, "sign")

    await chat.agent.ainvoke({"messages": ["Continue."]}, thread())

    assert "LK-4471" in chat.model.prompts[-1][-1].text
    assert hashing and threading.current_thread() not in hashing


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
async def test_an_async_only_saver_is_called_on_the_callers_loop(store, build):
    saver = AsyncOnlySaver()
    said = Rig(Driver(), store, saver.inner, build=build, stock=True).talk(2)
    recovery = Recovery(store, saver)

    assert (await recovery.abackfill()).records == 1
    assert messages_of(await recovery.atranscript("t")) == said
    assert (await recovery.averify()).ok
    assert saver.threads == {threading.current_thread()}


async def test_a_sync_only_saver_is_never_called_on_the_loop(store, monkeypatch):
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        Rig(Driver(), store, saver).talk(2)
        querying = spy_on(monkeypatch, saver, "cursor")

        assert (await Recovery(store, saver).averify()).ok

    assert querying and threading.current_thread() not in querying


async def test_a_sync_call_on_the_loop_of_an_async_postgres_saver_says_what_to_do(
    store, postgres_url
):
    async with AsyncPostgresSaver.from_conn_string(postgres_url.replace("+psycopg", "")) as saver:
        await saver.setup()

        with pytest.raises(CheckpointError, match="Await the method"):
            Recovery(store, saver).verify()
        assert (await Recovery(store, saver).averify()).ok


async def test_a_sync_call_on_the_loop_of_an_async_store_says_what_to_do(store):
    async with AsyncSqliteStore.from_conn_string("storage.db") as storage:
        await storage.setup()

        with pytest.raises(CheckpointError, match="Await the method"):
            Recovery(store, storage=storage).transcript("t")


@pytest.mark.parametrize("name", ["abackfill", "averify"])
async def test_progress_is_called_on_the_loop_where_it_may_use_the_sync_methods(agent, name):
    said, told = agent.talk(2), []

    def progress(thread_id, done, total):
        told.append((threading.current_thread(), agent.transcript(thread_id)))

    await getattr(agent.recovery, name)(progress=progress)

    assert told == [(threading.current_thread(), said)]


async def test_an_error_in_progress_reaches_the_caller_and_ends_the_sweep(store):
    agent = Rig(Driver(), store, InMemorySaver(), stock=True)
    for thread_id in "ab":
        agent.talk(2, config=thread(thread_id))

    def progress(*_):
        raise NotImplementedError("mine")

    with pytest.raises(NotImplementedError, match="mine"):
        await agent.recovery.abackfill(progress=progress)

    assert [one.thread_id for one in store.threads()] == ["a"]


@pytest.mark.parametrize("wrap", [lambda saver: saver, AsyncOnlySaver], ids=["worker", "loop"])
async def test_the_saver_sees_the_callers_context_variables(agent, wrap, monkeypatch):
    agent.talk(2)
    tenant = ContextVar("tenant", default=None)
    tenant.set("acme")
    seen = spy_on(monkeypatch, agent.saver, "get_tuple", tenant.get)

    await Recovery(agent.store, wrap(agent.saver)).atranscript("t")

    assert set(seen) == {"acme"}


async def test_a_cancelled_backfill_records_nothing_more_and_can_be_resumed(store, monkeypatch):
    agent, gate = Rig(Driver(), store, InMemorySaver(), stock=True), Gate()
    agent.talk(4)
    spy_on(monkeypatch, RecordLog, "append", gate)

    await gate.cancel(agent.recovery.abackfill())

    assert len(agent.records) == 1
    assert (await agent.recovery.abackfill()).records == 2


async def test_a_cancelled_verify_reads_nothing_more_and_reports_no_progress(agent, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 2)
    for thread_id in "ab":
        agent.talk(2, config=thread(thread_id))
    gate, told = Gate(), []
    pages = spy_on(monkeypatch, agent.saver, "list", gate)

    await gate.cancel(agent.recovery.averify(progress=lambda *step: told.append(step)))

    assert (len(pages), told) == (1, [])


async def test_a_verify_that_is_cancelled_amid_the_chains_checks_no_further_record(
    database_url, monkeypatch
):
    with ProvenanceStore(database_url, key="k" * 32) as store:
        agent, gate = Rig(Driver(), store, InMemorySaver()), Gate()
        agent.talk(4)
        rows = spy_on(monkeypatch, verify, "stop_if_cancelled", gate)

        await gate.cancel(agent.recovery.averify())

        assert len(rows) == 1
        assert (await agent.recovery.averify()).records == 3


async def test_cancellation_reaches_a_saver_that_hangs_and_frees_the_worker(store, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS_PER_LOOP", 1)
    hanging, interrupted = asyncio.Event(), asyncio.Event()

    class HangingSaver(AsyncOnlySaver):
        async def before_read(self):
            hanging.set()
            try:
                await asyncio.Event().wait()
            finally:
                interrupted.set()

    async with asyncio.timeout(PATIENCE_SECONDS):
        task = asyncio.create_task(Recovery(store, HangingSaver()).atranscript("t"))
        await hanging.wait()
        queued = asyncio.create_task(Recovery(store, AsyncOnlySaver()).atranscript("t"))
        await asyncio.sleep(0)
        task.cancel()

        assert await queued == []
    assert task.cancelled() and interrupted.is_set()


async def test_many_twins_do_not_deadlock_a_saver_that_uses_the_default_executor(agent):
    said, limit = agent.talk(2), workers.MAX_WORKERS_PER_LOOP
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    waiting, full = set(), asyncio.Event()

    class ExecutorSaver(AsyncOnlySaver):
        async def before_read(self):
            if not full.is_set():
                waiting.add(asyncio.current_task())
                if len(waiting) == limit:
                    full.set()
                await full.wait()
            await asyncio.to_thread(lambda: None)

    recovery = Recovery(agent.store, ExecutorSaver(agent.saver))

    async with asyncio.timeout(PATIENCE_SECONDS):
        found = await asyncio.gather(*(recovery.atranscript("t") for _ in range(2 * limit)))

    assert [messages_of(one) for one in found] == [said] * 2 * limit


async def test_a_call_beyond_the_limit_waits_without_a_thread(agent, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS_PER_LOOP", 2)
    started, gate = spy_on(monkeypatch, threading.Thread, "start"), Gate()
    spy_on(monkeypatch, RecordLog, "records", gate)

    tasks = [asyncio.create_task(agent.recovery.atranscript("t")) for _ in range(5)]
    await asyncio.sleep(0)

    assert len(started) == 2
    gate.opened.set()
    assert await asyncio.gather(*tasks) == [[]] * 5


def test_a_worker_whose_loop_was_stopped_does_not_keep_the_process_alive():
    script = """
import asyncio
from contextsage._util.workers import call_on_loop, run_in_worker

loop = asyncio.new_event_loop()

def work():
    while True:
        call_on_loop(loop.stop)

task = loop.create_task(run_in_worker(work))
loop.run_forever()
"""

    subprocess.run(
        [sys.executable, "-c", script], check=True, capture_output=True, timeout=PATIENCE_SECONDS
    )
