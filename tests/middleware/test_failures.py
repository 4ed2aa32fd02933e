"""A summary model or a store that fails."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from langchain_core.exceptions import ModelAuthenticationError, ModelRateLimitError
from langchain_core.messages import HumanMessage
from langgraph.types import Command, interrupt

from contextsage import ProvenanceStore, StoreError
from tests.middleware.conftest import Rig
from tests.support import order_turns, prose, scripted, thread, tool_loop

SMALL = {"trigger": ("messages", 6), "keep": ("messages", 1)}


def history(start=0):
    return [*order_turns(2, start), HumanMessage("Thanks.")]


@pytest.mark.parametrize("passing", [ModelRateLimitError("slow down"), TimeoutError(), "", " \n"])
def test_a_failure_that_may_pass_is_retried(rig, passing):
    agent = rig(writer=scripted(passing, passing, "Third time."), **SMALL)
    assert "Third time." in agent.send(history())[0].text


def test_a_lasting_failure_is_not_retried_and_a_history_that_fits_is_left_alone(rig, store, caplog):
    agent = rig(writer=scripted(ModelAuthenticationError("bad key")), **SMALL)
    said = history()
    assert agent.send(said)[:-1] == said

    assert len(agent.writer.prompts) == 1
    assert store.history("t") == []
    [event] = agent.events
    assert (event.summary_id, event.recorded, event.validation_status) == (None, False, "skipped")
    assert "bad key" in caplog.text


def test_a_failing_model_is_left_alone_for_longer_each_time_and_only_on_that_thread(rig):
    broken = ModelAuthenticationError("bad key")
    agent = rig(writer=scripted(broken, broken, "Back."), **SMALL)
    agent.send(history())
    calls = []
    for _ in range(4):
        agent.send([HumanMessage("Hello?")])
        calls.append(len(agent.writer.prompts))
    assert calls == [1, 1, 2, 2]

    assert "Back." in agent.send(history(), "another")[0].text
    firsts = [agent.send([HumanMessage("Hello?")])[0].text for _ in range(4)]
    assert ["Back." in text for text in firsts] == [False, False, False, True]


def test_a_history_that_does_not_fit_keeps_the_summary_the_facts_and_the_request(rig, store):
    writer = scripted("The customer is waiting.", RuntimeError("Error 500 at upstream-77"))
    agent = rig(writer=writer, maximum_context_tokens=4_000, **SMALL)
    agent.send(history())
    request = "Now find every job for ORD-2000, please."
    summary = agent.send([HumanMessage(prose(3_000)), HumanMessage(request), *tool_loop(2)])[0]

    for kept in ("The customer is waiting.", "ORD-1000", request):
        assert kept in summary.text
    assert "upstream-77" not in summary.text
    record = store.compaction(summary.id)
    assert record.recovery_status == agent.events[1].recovery_status == "trimmed_fallback"
    assert not any(source.shown for source in record.sources)


def test_an_interrupt_passes_through_and_the_step_is_recorded_once(rig, store):
    agent = rig(summarizer=lambda messages: interrupt("Write it yourself."), **SMALL)
    paused = agent.invoke({"messages": history()}, thread())
    assert paused["__interrupt__"][0].value == "Write it yourself."
    assert store.history("t") == []

    summary = agent.invoke(Command(resume="By hand."), thread())["messages"][0]
    assert "By hand." in summary.text
    assert [record.summary_id for record in store.history("t")] == [summary.id]


async def test_cancellation_passes_through(store):
    started = asyncio.Event()

    async def hang(messages):
        started.set()
        await asyncio.Event().wait()

    agent = Rig("async", store, summarizer=hang, **SMALL)
    task = asyncio.create_task(agent.agent.ainvoke({"messages": history()}, thread()))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (agent.events, agent.model.prompts, store.history("t")) == ([], [], [])


def test_a_store_that_is_down_leaves_a_gap_that_shows_and_that_backfill_fills(
    rig, tmp_path, caplog
):
    blocker = tmp_path / "folder"
    blocker.write_text("A file where the store's folder should be.")
    with ProvenanceStore(blocker / "audit.db") as store:
        agent = rig(store=store, **SMALL)
        missed = agent.send(history())[0]
        assert "ORD-1000" in missed.text
        assert not agent.events[0].recorded
        assert "was not recorded" in caplog.text

        blocker.unlink()
        blocker.mkdir()
        agent.send(history(start=2))
        assert store.history("t")[0].missing_parent_ids == (missed.id,)

        agent.recovery.backfill("t")
        first, second = store.history("t")
        assert (first.summary_id, first.backfilled) == (missed.id, True)
        assert second.missing_parent_ids == ()
        assert store.trace("ORD-1000")[0].origin.ordinal == 0


def test_the_agent_goes_on_while_the_store_is_locked(store, tmp_path):
    agent = Rig("sync", store, **SMALL)
    agent.send(history())
    with closing(sqlite3.connect(tmp_path / "provenance.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert agent.send(history(start=2))[-1].text == "ok"
    assert [event.recorded for event in agent.events] == [True, False]


def test_when_told_to_raise_no_history_is_replaced_unrecorded(rig, tmp_path):
    (tmp_path / "audit.db").write_text("This is not a database, whatever its name says.")
    agent = rig(provenance_store=tmp_path / "audit.db", on_store_error="raise", **SMALL)
    said = history()
    with pytest.raises(StoreError):
        agent.send(said)
    assert agent.agent.get_state(thread()).values["messages"] == said
