"""A prefetched summary is only a cache: whose it is, what discards it, and its bounds."""

import gc
import subprocess
import sys
import weakref

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery
from contextsage.middleware import prefetch, prefetch_table
from contextsage.pipeline.head_start import HeadStart
from contextsage.pipeline.model import ATTEMPTS
from tests.middleware.prefetch.conftest import LIMITS, finish, more, near, numbered, wait_until
from tests.support import order_turns, scripted, thread

ROOMY = {"trigger": ("messages", 60), "prefetch": 0.25}


def edit(agent, message, text):
    agent.agent.update_state(thread(), {"messages": [HumanMessage(text, id=message.id)]})


def live_summaries():
    gc.collect()
    return weakref.WeakSet(one for one in gc.get_objects() if type(one) is HeadStart)


@pytest.mark.parametrize("position", [0, 4])
def test_an_edit_under_the_same_id_discards_it(prefetched, counts, position):
    agent = prefetched()
    edit(agent, agent.before[position], "Where is order ORD-7777?")

    assert "Second notes." in agent.send(more())[0].text
    assert "ORD-7777" in agent.writer.prompts[1][0].text
    assert counts() == {"started": 1, "changed": 1}


def test_an_edit_of_what_is_kept_does_not(prefetched):
    agent = prefetched()
    edit(agent, agent.before[16], "Many thanks.")
    assert "First notes." in agent.send(more())[0].text


def test_a_fork_from_among_its_messages_discards_it(prefetching, counts):
    agent = prefetching()
    agent.send([*order_turns(1), "Thanks."])
    early = agent.agent.get_state(thread()).config
    agent.send(order_turns(3, 1)[:-1])
    finish()

    forked = agent.invoke({"messages": order_turns(4, 70)[:-1]}, early)["messages"]

    assert "Second notes." in forked[0].text and "ORD-1001" not in forked[0].text
    assert counts() == {"started": 1, "changed": 1}


def test_keep_holds_when_the_latest_messages_were_removed(prefetched, counts):
    agent = prefetched(trigger=[("messages", 20), ("tokens", 2_000)])
    gone = [RemoveMessage(one.id) for one in agent.before[15:]]
    agent.agent.update_state(thread(), {"messages": gone})

    agent.send(["word " * 2_000])

    assert agent.seen[1:4] == agent.before[12:15] and counts()["outgrown"] == 1


def test_a_history_that_is_edited_at_every_turn_does_not_pay_at_every_turn(prefetched):
    agent = prefetched(**ROOMY)
    for turn in range(8):
        edit(agent, agent.before[4], f"Edit {turn}.")
        agent.send(["Go on."])
        finish()
    assert len(agent.writer.prompts) == prefetch_table.MAX_UNUSED_PER_AGENT


def test_another_worker_takes_the_ordinary_path(prefetched, prefetching):
    first = prefetched()
    second = prefetching(agent={"checkpointer": first.agent.checkpointer})
    second.send(more())
    assert [one.prefetched for one in second.events] == [False]


def test_a_failure_is_not_tried_again_until_the_summary_is_due(prefetched, counts, caplog):
    agent = prefetched(writer=scripted(*[RuntimeError("MARKER")] * ATTEMPTS, "Notes."), **ROOMY)
    for _ in range(3):
        agent.send(["Go on."])
        finish()
    assert len(agent.writer.prompts) == ATTEMPTS and counts() == {"started": 1, "failed": 1}
    assert "was not prefetched" in caplog.text and "MARKER" not in caplog.text

    assert "Notes." in agent.send([*order_turns(10, 50), "And now?"])[0].text
    agent.send(near(80))
    assert not agent.events[0].prefetched and counts()["started"] == 2


def test_a_failure_during_the_wait_leads_to_the_ordinary_path(prefetching, gate, when_waiting):
    gate.reply = RuntimeError()
    agent = prefetching(writer=scripted(*[gate] * ATTEMPTS, "Notes."))
    agent.send(near())
    when_waiting(gate.opened.set)
    assert "Notes." in agent.send(more())[0].text and not agent.events[0].prefetched


def test_a_call_that_hangs_is_given_up_on(prefetching, gate, monkeypatch, counts):
    monkeypatch.setattr(prefetch, "PATIENCE_SECONDS", 0.1)
    agent = prefetching(writer=scripted(gate, "Second notes."))
    agent.send(near())
    assert gate.reached.wait(30)

    assert "Second notes." in agent.send(more())[0].text
    assert counts() == {"started": 1, "hung": 1}


def test_nothing_is_paid_for_while_the_store_is_down(prefetched, tmp_path, counts):
    agent = prefetched(store=ProvenanceStore(tmp_path))
    assert agent.writer.prompts == [] and counts() == {"started": 1, "failed": 1}
    assert "First notes." in agent.send(more())[0].text


def test_forget_takes_it_out_of_memory_at_once(prefetched, store, counts):
    agent = prefetched()
    held = live_summaries()
    store.forget("another")
    assert len(held) == 1

    agent.recovery.forget("t")

    assert len(held) == 0 and counts() == {"started": 1, "erased": 1}
    assert "Second notes." in agent.send([*agent.before, *more()])[0].text


def test_forget_stops_the_calls_that_would_follow(prefetching, store, gate):
    gate.reply = RuntimeError()
    agent = prefetching(writer=scripted(gate))
    agent.send(near())
    assert gate.reached.wait(30)
    store.forget("t")
    gate.opened.set()
    finish()
    assert len(agent.writer.prompts) == 1


def test_forget_during_the_wait_refuses_the_record(prefetching, store, gate, when_waiting):
    agent = prefetching(writer=scripted(gate, "Second notes."))
    agent.send(near())
    assert gate.reached.wait(30)
    when_waiting(lambda: store.forget("t"))

    assert "Second notes." in agent.send(more())[0].text
    assert not agent.events[0].recorded and list(store.history("t")) == []


def test_forget_by_another_process_discards_it(prefetched, store, counts):
    agent = prefetched()
    code = f"from contextsage import ProvenanceStore as S; S({store.location!r}).forget('t')"
    subprocess.run([sys.executable, "-c", code], check=True)

    assert "Second notes." in agent.send(more())[0].text
    assert counts() == {"started": 1, "erased": 1}


def test_threads_and_tenants_get_only_their_own(prefetching):
    def send(messages, thread_id, tenant):
        config = {"configurable": {"thread_id": thread_id, "tenant": tenant}}
        return agent.invoke({"messages": messages}, config)["messages"]

    agent = prefetching(labels=["tenant"], agent={"checkpointer": None})
    before = send(near(), "t", "acme")
    finish()

    for thread_id, tenant in [("u", "acme"), ("t", "rival"), ("t", "acme")]:
        send([*before, *more()], thread_id, tenant)
    assert [one.prefetched for one in agent.events] == [False, False, True]


def test_a_run_without_a_thread_id_is_known_by_its_messages(prefetching):
    agent = prefetching(agent={"checkpointer": None})
    for start in (0, 20):
        agent.invoke({"messages": near(start)}, {})
        finish()

    summaries = [
        agent.invoke({"messages": [*near(start), *more()]}, {})["messages"][0] for start in (20, 0)
    ]

    assert "Second notes." in summaries[0].text and "First notes." in summaries[1].text
    assert all(one.prefetched and one.recorded for one in agent.events)


def test_an_agent_that_is_a_node_of_a_graph_uses_it_in_a_later_turn(prefetching, store):
    agent, saver = prefetching(agent={"checkpointer": None}), InMemorySaver()
    graph = StateGraph(MessagesState).add_node("clerk", agent.agent).add_edge(START, "clerk")
    agent.agent = graph.compile(checkpointer=saver)
    before = agent.send(near())
    finish()

    agent.send(more())

    [record] = store.history("t")
    assert agent.events[0].prefetched and record.checkpoint_ns.startswith("clerk:")
    recovered = Recovery(store, saver).messages(record.summary_id)
    assert [one.message for one in recovered] == before[:13]


def test_histories_that_share_a_thread_do_not_discard_each_others(prefetching, counts):
    agent, histories = prefetching(agent={"checkpointer": None}), []
    for start in (0, 20):
        histories.append(agent.send(near(start)))
        finish()
    for history in histories:
        agent.send([*history, *more()])
    assert counts() == {"started": 2, "used": 2}


def test_a_deep_agent_uses_it(prefetching, store):
    agent, writer = prefetching(), numbered()
    middleware = IntelligentSummarizationMiddleware(writer, provenance_store=store, **LIMITS)
    agent.agent = create_deep_agent(
        agent.model, middleware=[middleware], checkpointer=agent.agent.checkpointer
    )
    agent.send(near())
    finish()
    assert len(writer.prompts) == 1

    assert "First notes." in agent.send(more())[0].text and len(writer.prompts) == 1
    assert len(agent.recovery.transcript("t")) == 24


@pytest.mark.parametrize("bound", ["MAX_ENTRIES", "MAX_CHARACTERS"])
def test_a_full_cache_begins_nothing_until_it_has_room(prefetched, monkeypatch, counts, bound):
    monkeypatch.setattr(prefetch_table, bound, 1)
    agent = prefetched()
    agent.send(near(), "u")
    assert counts() == {"started": 1}

    agent.send(more())
    agent.send([], "u")
    assert counts() == {"started": 2, "used": 1}


def test_a_hung_call_keeps_its_place_among_those_in_flight(prefetching, gate, monkeypatch, counts):
    monkeypatch.setattr(prefetch_table, "MAX_RUNNING", 1)
    agent = prefetching(writer=scripted(gate))
    agent.send(near())
    assert gate.reached.wait(30)
    agent.store.forget("t")
    agent.send(near(), "u")
    assert counts()["started"] == 1

    gate.opened.set()
    finish()
    agent.send([], "u")
    assert counts()["started"] == 2


def test_an_old_summary_goes_even_if_the_process_is_idle(prefetched, monkeypatch, counts):
    monkeypatch.setattr(prefetch_table, "MAX_AGE_SECONDS", 0.2)
    prefetched()
    wait_until(lambda: counts().get("unused"))
    assert len(live_summaries()) == 0
