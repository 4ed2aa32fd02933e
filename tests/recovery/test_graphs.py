"""Recovery works in subgraphs, agents called from tools and deepagents, and during a run."""

import asyncio
import threading
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.channels.transcript import TranscriptChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from contextsage import CheckpointError, Recovery
from tests.recovery.rig import Driver, Rig, drop_checkpoints, messages_of, statuses_of
from tests.support import call, order_turns, scripted, thread


def parent_of(inner, saver, state=MessagesState):
    graph = StateGraph(state).add_node("inner", inner.graph).add_edge(START, "inner")
    return inner.driver(graph.compile(checkpointer=saver))


def tool_of(function, coroutine):
    return StructuredTool.from_function(function, coroutine, name="lookup", description="Looks.")


def delegating_to(inner):
    """A tool that hands the agent `inner` two turns, from the number it is given on."""

    def ask(start: int):
        return inner.graph.invoke({"messages": order_turns(2, start)})["messages"][-1].text

    async def aask(start: int):
        return (await inner.graph.ainvoke({"messages": order_turns(2, start)}))["messages"][-1].text

    return tool_of(ask, aask)


def texts(messages):
    return [message.text for message in messages]


def test_a_subgraph_is_recorded_under_its_namespace_and_recovers(rig, driver, saver):
    inner = rig(None)
    parent, said = parent_of(inner, saver), order_turns(2)
    said += parent.invoke({"messages": said}, thread())["messages"][-1:]
    recovery = driver(Recovery(inner.store, saver))
    (record,) = inner.records

    assert record.checkpoint_ns.startswith("inner:")
    assert messages_of(recovery.transcript("t", checkpoint_ns=record.checkpoint_ns)) == said
    # The parent holds the originals and the summary too. Each message comes once.
    assert messages_of(recovery.transcript("t")) == said

    more = order_turns(1, start=2)
    said += [*more, parent.invoke({"messages": more}, thread())["messages"][-1]]

    assert messages_of(recovery.transcript("t")) == said
    assert recovery.verify("t").ok


def test_agents_called_from_tools_share_a_thread_and_stay_apart(rig, saver):
    both = call("a", start=10)
    both.tool_calls += call("b", start=20).tool_calls
    outer = rig(saver, model=scripted(both, "Done."), tools=[delegating_to(rig(None))])
    said = order_turns(2)
    outer.send(said)

    namespaces = {record.checkpoint_ns for record in outer.records}
    inner = [texts(outer.transcript(checkpoint_ns=name))[:-1] for name in namespaces - {""}]

    assert sorted(inner) == [texts(order_turns(2, 10)), texts(order_turns(2, 20))]
    assert outer.transcript()[:8] == said
    assert len(outer.transcript()) == 12
    (excerpt,) = outer.recovery.fact("TRK700020", "t")
    assert "ORD-1020" in excerpt.text
    assert outer.recovery.verify("t").ok


def test_backfill_records_a_subgraph_where_it_summarized(rig, driver, saver, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 2)
    inner = rig(None, stock=True)
    said = order_turns(2)
    said += parent_of(inner, saver).invoke({"messages": said}, thread())["messages"][-1:]
    recovery = driver(Recovery(inner.store, saver))

    assert recovery.backfill().problems == ()
    assert [record.checkpoint_ns[:6] for record in inner.records] == ["inner:"]
    assert messages_of(recovery.transcript("t")) == said


def test_deepagents_recovers_from_delta_checkpoints_and_without_ids(rig, saver):
    agent = rig(saver, build=create_deep_agent)
    questions = ["yes", "Where is ORD-1000?", "yes", "yes", "And ORD-1001?", "yes", "yes"]
    for question in questions:
        agent.send([("user", question)])
    stored = agent.driver(saver).get_tuple(thread()).checkpoint["channel_values"]

    found = agent.recovery.transcript("t")

    assert not isinstance(stored.get("messages"), list)
    assert len(agent.records) == len(agent.writer.prompts) == 2
    assert [one.source.message_id for one in found[:5:2]] == [None] * 3
    assert texts(messages_of(found)) == [x for one in questions for x in (one, "It has shipped.")]
    assert [one.text for one in agent.recovery.fact("ORD-1000", "t")] == [questions[1]]
    assert agent.recovery.verify("t").ok


def test_deepagents_recovers_past_its_periodic_snapshots(rig):
    agent = rig(build=create_deep_agent, trigger=("messages", 40))
    said = agent.talk(30)
    stored = [saved.checkpoint["channel_values"] for saved in agent.saver.list(thread())]

    assert any("messages" in values for values in stored)
    assert agent.transcript() == said


def test_deepagents_finds_messages_without_ids_in_other_checkpoints(rig):
    agent = rig(build=create_deep_agent)
    for number in range(4):
        agent.send([("user", f"Question {number}")], durability="exit")

    found = agent.recovery.messages(agent.records[0].summary_id)

    assert texts(messages_of(found))[::2] == ["Question 0", "Question 1", "Question 2"]


def test_pruned_delta_checkpoints_do_not_pass_for_an_empty_thread(rig):
    agent = rig(build=create_deep_agent)
    said = agent.talk(3)
    latest = agent.head["configurable"]["checkpoint_id"]
    drop_checkpoints(agent.saver, keep=lambda one: one == latest)

    found = agent.recovery.transcript("t")

    assert [one.source.message_id for one in found] == [message.id for message in said[:9]]
    assert statuses_of(found) == {"unavailable"}


def test_backfill_reads_delta_checkpoints(rig):
    agent = rig(build=create_deep_agent, stock=True)
    questions = ["yes", "ORD-1000", "yes", "yes", "yes", "no", "yes"]
    for question in questions:
        agent.send([("user", question)])

    assert agent.recovery.backfill("t").records == 2
    assert texts(agent.transcript())[::2] == questions
    assert agent.recovery.verify("t").ok


def test_messages_kept_in_a_transcript_channel_recover(rig):
    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list)]

    agent = rig(build=lambda model, **options: create_agent(model, state_schema=State, **options))
    said = agent.talk(3)

    assert not isinstance(agent.saver.get(thread())["channel_values"]["messages"], list)
    assert agent.transcript() == said


def test_a_graph_that_keeps_something_else_as_messages_is_passed_over(rig):
    class Counts(TypedDict):
        messages: object

    agent = rig()
    graph = StateGraph(Counts).add_node("count", lambda _: {"messages": [{"unread": 3}]})
    graph.add_edge(START, "count").compile(agent.saver).invoke({"messages": 7}, thread())

    assert agent.transcript() == []
    assert agent.recovery.backfill().problems == ()


class LaggingSaver(InMemorySaver):
    """Writes nothing until a checkpoint has been asked for in vain."""

    def __init__(self):
        super().__init__()
        self.missed = threading.Event()

    def get_tuple(self, config):
        saved = super().get_tuple(config)
        if saved is None and config["configurable"].get("checkpoint_id"):
            self.missed.set()
        return saved

    def put(self, *args):
        self.missed.wait(10)
        return super().put(*args)

    async def aput(self, *args):
        return await asyncio.to_thread(self.put, *args)


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_a_read_during_the_run_waits_for_the_checkpoint(rig, store, build, monkeypatch):
    monkeypatch.setattr("contextsage.recovery.locate.WRITE_PAUSES_SECONDS", [0.05] * 100)
    saver, found = LaggingSaver(), []
    recovery = Recovery(store, saver)

    def look():
        found.extend(recovery.messages(store.history("t")[0].summary_id))

    async def alook():
        found.extend(await recovery.amessages(store.history("t")[0].summary_id))

    model, said = scripted(call("c"), "Done."), order_turns(2)
    rig(saver, build=build, model=model, tools=[tool_of(look, alook)]).send(said)

    assert saver.missed.is_set()
    assert messages_of(found) == said[:5]


def test_a_tool_of_one_agent_reads_the_delta_checkpoints_of_another(rig):
    audited, found = rig(build=create_deep_agent), []
    said = audited.talk(2)
    recovery = Recovery(audited.store, audited.saver)

    def look():
        found.extend(recovery.transcript("t"))

    async def alook():
        found.extend(await recovery.atranscript("t"))

    auditor = rig(InMemorySaver(), model=scripted(call("c"), "Done."), tools=[tool_of(look, alook)])
    auditor.send([HumanMessage("Audit it.")])

    assert messages_of(found) == said


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
async def test_a_sync_saver_serves_the_async_twins(store, build):
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        said = Rig(Driver(), store, saver, build=build, stock=True).talk(2)
        recovery = Recovery(store, saver)

        assert (await recovery.abackfill()).records == 1
        assert messages_of(await recovery.atranscript("t")) == said


async def test_a_sync_call_on_the_loop_of_an_async_saver_says_what_to_do(store):
    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        recovery = Recovery(store, saver)

        with pytest.raises(CheckpointError, match="Await the method"):
            recovery.transcript("t")
        assert await asyncio.to_thread(recovery.transcript, "t") == []
