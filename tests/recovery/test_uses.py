"""`uses` follows an invention to each call that passed it, and says what it could not check."""

import random

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

from contextsage import CheckpointError, ConfigurationError, NotFoundError, Recovery
from contextsage.compaction import SlidingWindow
from contextsage.formats.marks import Mark
from tests.acting import INVENTED, SENTENCE, SUMMARY, Desk, calling, small_talk, together
from tests.recovery.rig import Driver, drop_checkpoints
from tests.support import call, scripted, thread

CLOSED = (INVENTED, "close_ticket", "ok")


def close():
    return calling("close_ticket", ticket=INVENTED)


def keep_only_the_latest(agent):
    latest = agent.head["configurable"]["checkpoint_id"]
    drop_checkpoints(agent.saver, keep=lambda one: one == latest)


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_a_use_names_the_summary_the_call_and_the_outcome(desk, saver, build, caplog):
    agent = desk(saver, build=build)
    summary_id = agent.summarize()
    *_, reply, result, _ = agent.turn(call("c", "refund", items=[{"why": f"see {INVENTED}"}]))
    agent.summarize()

    [use] = agent.recovery.uses("t")

    assert caplog.text == ""
    assert use.model_dump() == {
        "thread_id": "t",
        "checkpoint_ns": "",
        "message_id": reply.id,
        "call_id": "c",
        "tool": "refund",
        "outcome": "ok",
        "result_id": result.id,
        "abandoned": False,
        "value": INVENTED,
        "summary_id": summary_id,
        "sentence": SENTENCE,
        "argument": "items[0].why",
    }


def test_an_invention_stands_through_echoes_and_generations_until_it_is_given(desk):
    agent = desk()
    first = agent.summarize(close())
    agent.writer.replies = [f"Still about {INVENTED}."]
    agent.summarize(close())
    agent.summarize(close())
    agent.turn(close(), said=f"It is {INVENTED}.")
    agent.summarize(close())

    assert agent.uses == [CLOSED] * 3
    assert {one.summary_id for one in agent.recovery.uses("t")} == {first}


def test_an_invented_amount_or_date_is_followed_in_another_spelling(desk):
    agent = desk(on_invented_argument="block")
    agent.writer.replies = ["The refund is $745.93. It is due on March 4, 2026."]
    agent.summarize(calling("refund", amount=745.93, day="2026-03-04"))

    assert [(one.sentence, one.argument, one.outcome) for one in agent.recovery.uses("t")] == [
        ("The refund is $745.93.", "amount", "blocked"),
        ("It is due on March 4, 2026.", "day", "blocked"),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_each_branch_has_the_uses_that_its_own_past_implies(store, seed):
    rng, agent = random.Random(seed), Desk(Driver(), store)
    agent.summarize()
    agent.writer.replies = ["Notes."]
    branches, expected = [(agent.head, True)], []
    for number in range(12):
        config, stands = rng.choice(branches)
        if rng.random() < 0.2:
            agent.turn(said=f"It is {INVENTED}.", config=config)
            stands = False
        else:
            said = small_talk(rng.choice([2, 30]))
            agent.turn(call(str(number), "refund", ticket=INVENTED), said=said, config=config)
            expected += [str(number)] * stands
        branches.append((agent.head, stands))

    assert [one.call_id for one in agent.recovery.uses("t")] == expected


@pytest.mark.parametrize(("last_kept", "uses"), [("Hm.", [CLOSED]), (f"Yes, {INVENTED}.", [])])
def test_the_messages_that_a_summary_kept_came_before_it(desk, last_kept, uses):
    mark = Mark(summary_id="s", thread_id="t", generation=1, kept=3, unsourced=[INVENTED])
    fields = {"lc_source": "summarization", **mark.as_kwargs()}
    summary = HumanMessage(SUMMARY, id="s", additional_kwargs=fields)
    kept = [call("c", "refund", ticket=INVENTED), ToolMessage("ok", tool_call_id="c")]
    agent = desk()
    agent.turn(close(), said=[summary, *kept, HumanMessage(last_kept)])
    assert agent.uses == uses


def test_a_call_on_an_abandoned_branch_is_listed(desk):
    agent = desk()
    agent.summarize()
    fork = agent.head
    agent.turn(close())
    agent.turn(said=f"It is {INVENTED}.")
    agent.turn(calling("refund", ticket=INVENTED), config=fork)

    found = [(one.tool, one.abandoned) for one in agent.recovery.uses("t")]
    assert found == [("close_ticket", True), ("refund", False)]


def test_an_invention_of_one_branch_is_none_on_another(desk):
    agent = desk()
    agent.turn()
    fork = agent.head
    agent.summarize()
    agent.turn(close(), config=fork)
    assert agent.uses == []


def test_a_call_that_is_replayed_is_listed_for_each_run(store):
    agent = Desk(Driver(), store)
    agent.summarize(close())
    [before] = [one for one in agent.graph.get_state_history(thread()) if one.next == ("tools",)]
    agent.results["close_ticket"] = "Error: it is closed already"
    agent.graph.invoke(None, before.config)

    found = [(one.outcome, one.abandoned) for one in agent.recovery.uses("t")]
    assert (len(agent.ran), found) == (2, [("ok", True), ("failed", False)])


def test_a_call_in_a_subgraph_is_listed_once(desk, driver, store, saver):
    inner = desk(False, build=lambda *args, checkpointer, **options: create_agent(*args, **options))
    graph = StateGraph(MessagesState).add_node("inner", inner.graph).add_edge(START, "inner")
    inner.agent, inner.recovery = driver(graph.compile(saver)), driver(Recovery(store, saver))
    inner.summarize(close())
    inner.turn(close())

    assert inner.uses == [CLOSED] * 2
    assert all(one.checkpoint_ns.startswith("inner:") for one in inner.recovery.uses("t"))


def test_a_subagents_task_does_not_pass_for_the_users_words(desk):
    agent = desk(build=create_deep_agent)
    task = calling("task", description=f"Close {INVENTED}.", subagent_type="general-purpose")
    agent.summarize(task, close(), f"I closed {INVENTED}.", calling("refund", ticket=INVENTED))

    assert [tool for _, tool, _ in agent.uses] == ["task", "close_ticket", "refund"]
    assert [bool(one.checkpoint_ns) for one in agent.recovery.uses("t")] == [False, True, False]


def test_a_subagents_invention_does_not_pass_for_a_tools_result(store):
    inner = Desk(Driver(), store, False)
    inner.script(f"The ticket is {INVENTED}.")

    def research():
        """Asks another agent."""
        return inner.graph.invoke({"messages": small_talk()})["messages"][-1].text

    outer = Desk(Driver(), store, tools=[StructuredTool.from_function(research)])
    outer.turn(calling("research"), close())
    assert outer.uses == [CLOSED]


def test_another_systems_summary_is_checked_once_it_has_a_record(desk):
    agent = desk(middleware=SummarizationMiddleware)
    agent.turn(close(), said=small_talk())
    with pytest.raises(CheckpointError, match="Run backfill"):
        agent.recovery.uses("t")

    agent.recovery.backfill("t")

    [use] = agent.recovery.uses("t")
    assert (use.summary_id, use.sentence) == (agent.store.history("t")[0].summary_id, SENTENCE)


def test_a_summary_that_was_not_validated_is_a_gap(desk):
    agent = desk(validation_enabled=False)
    agent.summarize(close())
    with pytest.raises(CheckpointError, match="validation off"):
        agent.recovery.uses("t")


def test_lost_messages_do_not_pass_for_none(desk):
    agent = desk()
    agent.summarize(close())
    agent.summarize()
    keep_only_the_latest(agent)
    with pytest.raises(CheckpointError, match="could not be recovered"):
        agent.recovery.uses("t")


def test_what_is_found_comes_with_what_is_lost(desk):
    agent = desk()
    first = agent.summarize(close())
    agent.writer.replies = [SUMMARY]
    second = agent.summarize(together(close()))
    keep_only_the_latest(agent)

    found = agent.recovery.uses("t")

    assert [(one.summary_id, one.sentence) for one in found] == [(first, None)]
    assert [gap.summary_id for gap in found.gaps] == [first, second]


def test_messages_lost_before_the_first_invention_are_no_gap(desk):
    agent = desk()
    summary_id = agent.summarize(close(), durability="exit")

    assert agent.uses == [CLOSED]
    assert [gap.summary_id for gap in agent.recovery.actions("t").gaps] == [summary_id]


def test_a_wrong_checkpointer_or_thread_is_an_error(store):
    Desk(Driver(), store).summarize(close())
    with pytest.raises(CheckpointError, match="could not be recovered"):
        Recovery(store, InMemorySaver()).uses("t")
    with pytest.raises(NotFoundError, match="'other'"):
        Recovery(store, InMemorySaver()).uses("other")
    with pytest.raises(ConfigurationError, match="needs a checkpointer"):
        Recovery(store).uses("t")


def test_a_sliding_windows_calls_are_read_from_its_storage(store):
    storage = InMemoryStore()
    window = SlidingWindow(
        4, scripted(SUMMARY, "Notes."), provenance_store=store, thread_id="t", storage=storage
    )
    answered = [call("c", "close_ticket", ticket=INVENTED), ToolMessage("ok", tool_call_id="c")]
    for message in [*small_talk(8), *answered, AIMessage("Closed."), *small_talk(12)]:
        window.push(message)

    found = Recovery(store, storage=storage).uses("t")

    assert ([(one.value, one.tool, one.outcome) for one in found], found.gaps) == ([CLOSED], ())
