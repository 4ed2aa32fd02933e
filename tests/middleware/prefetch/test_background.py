"""Background work beside event loops, streams, callbacks, and the end of a process."""

import asyncio
import os
import subprocess
import sys
import textwrap
import threading
from contextvars import ContextVar

import pytest
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langgraph.config import get_config, get_stream_writer
from langgraph.runtime import get_runtime
from pydantic import Field

from contextsage.pipeline.chat_models import has_async_form
from tests.middleware.prefetch.conftest import TIMEOUT, finish, more, near, run_on, wait_until
from tests.middleware.test_labels import using
from tests.support import ScriptedModel, scripted, thread
from tests.test_docs import ROOT

only_async = pytest.mark.parametrize("mode", ["async"])


class Client(ScriptedModel):
    """Has both forms, and notes the loop of each call. The async one may never answer."""

    loops: list = Field(default_factory=list)
    hangs: bool = False
    has_sync: bool = True
    cancelled: int = 0

    def _generate(self, messages, *args, **kwargs):
        if not self.has_sync:
            raise NotImplementedError
        self.loops.append(None)
        return super()._generate(messages)

    async def _agenerate(self, messages, *args, **kwargs):
        self.loops.append(asyncio.get_running_loop())
        try:
            while self.hangs:
                await asyncio.sleep(0.005)
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return super()._generate(messages)


def until(condition):
    """An agent's model that answers only once the condition holds."""
    return scripted(lambda _: wait_until(condition) or "ok")


@only_async
def test_an_async_client_is_called_on_the_loop_of_its_run(prefetching, loop):
    agent = prefetching(writer=Client(has_sync=False))
    agent.run_async = run_on(loop)
    agent.send(near())
    finish()
    agent.send(more())
    assert agent.writer.loops == [loop] and agent.events[0].prefetched


@only_async
def test_a_loop_for_each_turn_cuts_off_only_the_first_call(prefetching):
    writer = Client(hangs=True)
    agent = prefetching(writer=writer, model=until(lambda: writer.loops))
    for thread_id in "tu":
        agent.send(near(), thread_id)
        finish()
        agent.send(more(), thread_id)

    assert [one.prefetched for one in agent.events] == [True, True]
    assert writer.cancelled == 1 and writer.loops[1:] == [None, None]


@only_async
def test_a_loop_that_is_only_stopped_between_turns_holds_nothing_up(prefetching):
    writer = Client(hangs=True)
    agent = prefetching(writer=writer, model=until(lambda: writer.loops))
    with asyncio.Runner() as runner:
        agent.run_async = runner.run
        agent.send(near())
        finish()
        agent.send(more())
        assert agent.events[0].prefetched and writer.cancelled == 1


@only_async
@pytest.mark.parametrize("kind", ["function", "runnable", "model"])
def test_what_is_only_async_outlives_its_loop(prefetching, kind):
    writer = Client(has_sync=False, hangs=True)

    async def summarize(messages):
        return await writer.ainvoke(messages)

    summarizer = {"function": summarize, "runnable": RunnableLambda(summarize), "model": writer}
    agent = prefetching(summarizer=summarizer[kind], model=until(lambda: writer.loops))
    agent.send(near())
    writer.hangs = False
    finish()
    agent.send(more())
    assert agent.events[0].prefetched and len(writer.prompts) == 1


@only_async
def test_a_cancelled_step_stops_waiting_and_leaves_the_summary(prefetching, loop, when_waiting):
    agent = prefetching(writer=Client(hangs=True))
    agent.run_async = run_on(loop)
    agent.send(near())
    ended, tasks = threading.Event(), []
    when_waiting(lambda: loop.call_soon_threadsafe(tasks[0].cancel))

    def begin():
        tasks.append(loop.create_task(agent.agent.ainvoke({"messages": more()}, thread())))
        tasks[0].add_done_callback(lambda _: ended.set())

    loop.call_soon_threadsafe(begin)
    assert ended.wait(TIMEOUT) and tasks[0].cancelled()
    agent.writer.hangs = False
    finish()

    agent.invoke(None, thread())
    assert agent.events[0].prefetched and len(agent.writer.loops) == 1


@only_async
def test_forget_cancels_an_async_call(prefetching, loop, store):
    agent = prefetching(writer=Client(hangs=True))
    agent.run_async = run_on(loop)
    agent.send(near())
    wait_until(lambda: agent.writer.loops)
    store.forget("t")
    wait_until(lambda: agent.writer.cancelled)
    finish()
    assert agent.writer.loops == [loop]


@only_async
def test_a_sync_step_that_blocks_the_loop_does_not_wait_for_itself(prefetching):
    agent = prefetching(writer=Client(hangs=True))

    async def talk():
        await agent.agent.ainvoke({"messages": near()}, thread())
        await asyncio.to_thread(wait_until, lambda: agent.writer.loops)
        agent.agent.invoke({"messages": more()}, thread())

    asyncio.run(talk())
    assert agent.events[0].prefetched


def test_only_what_has_an_async_form_of_its_own_is_sent_to_the_loop():
    prompt = ChatPromptTemplate(["{text}"])
    for model, expected in [(scripted(), False), (Client(), True)]:
        forms = [model, model.with_retry().bind(stop=["."]), prompt | model | str]
        assert [has_async_form(one) for one in forms] == [expected] * 3


def test_its_tokens_reach_no_stream(prefetching, mode):
    def summarize(messages):
        get_stream_writer()("SECRET-NOTES")
        return FakeListChatModel(responses=["SECRET-NOTES"]).invoke(messages)

    # The run lasts for as long as the summary, so that its stream could still take it.
    agent = prefetching(summarizer=summarize, model=scripted(lambda _: finish() or "ok"))
    parts = agent.stream(near(), stream_mode=["messages", "custom"], subgraphs=True)
    assert parts and "SECRET" not in str(parts)

    assert "SECRET-NOTES" in agent.send(more())[0].text and agent.events[0].prefetched


@only_async
def test_it_is_no_event_of_the_run(prefetching):
    writer = Client(replies=["SECRET-NOTES"])
    agent = prefetching(writer=writer, model=scripted(lambda _: finish() or "ok"))

    async def collect():
        return [one async for one in agent.agent.astream_events({"messages": near()}, thread())]

    events = asyncio.run(collect())
    assert len(writer.prompts) == 1 and "SECRET" not in str(events)
    assert sum(one["event"] == "on_chat_model_start" for one in events) == 1


def test_no_callback_of_a_finished_run_is_called(prefetching, gate):
    class Listener(BaseCallbackHandler):
        ends = 0

        def on_llm_end(self, *_, **__):
            self.ends += 1

    gate.reply = using(300, "Notes.", model_name="writer")
    agent, listener = prefetching(writer=scripted(gate)), Listener()
    with get_usage_metadata_callback() as usage:
        agent.invoke({"messages": near()}, {**thread(), "callbacks": [listener]})
    gate.opened.set()
    finish()

    assert (listener.ends, usage.usage_metadata, len(agent.writer.prompts)) == (1, {}, 1)


def test_the_summarizer_still_knows_whose_run_it_was(prefetching, mode):
    api_key, seen = ContextVar("api_key"), []

    def summarize(_):
        seen.append((api_key.get(), get_config()["configurable"]["plan"], get_runtime().context))
        return "Notes."

    agent = prefetching(summarizer=summarize).agent
    api_key.set("acme's")
    run = {"messages": near()}, {"configurable": {"thread_id": "t", "plan": "gold"}}
    if mode == "sync":
        agent.invoke(*run, context="acme")
    else:
        asyncio.run(agent.ainvoke(*run, context="acme"))
    finish()

    assert seen == [("acme's", "gold", "acme")]


PROGRAM = """
import os, threading
from contextsage import ProvenanceStore
from tests.middleware.conftest import Rig
from tests.middleware.prefetch.conftest import LIMITS, more, near
from tests.support import scripted

reached = threading.Event()
writer = scripted(lambda _: reached.set() or threading.Event().wait(), "Notes.")
agent = Rig({mode!r}, ProvenanceStore("store.db"), writer=writer, **LIMITS)
agent.send(near())
reached.wait()
"""


def run_program(mode, rest=""):
    code = PROGRAM.format(mode=mode) + textwrap.dedent(rest)
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.slow
def test_a_call_that_never_returns_delays_neither_the_loops_end_nor_the_exit(mode):
    assert run_program(mode) == (0, "", "")


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_wait_for_its_parents_thread():
    rest = """
    if os.fork() == 0:
        agent.send(more())
        print([one.prefetched for one in agent.events], flush=True)
        os._exit(0)
    os.wait()
    """
    assert run_program("sync", rest) == (0, "[False]\n", "")
