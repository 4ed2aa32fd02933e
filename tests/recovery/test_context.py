"""`context_at` gives what the model was really sent, or says that it cannot."""

import pytest
from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware, SummarizationMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langgraph.graph import START, MessagesState, StateGraph

from contextsage import CheckpointError, ConfigurationError, NotFoundError, Recovery
from tests.acting import calling, small_talk
from tests.recovery.rig import drop_checkpoints
from tests.support import prose, thread

OVERFLOW = ContextOverflowError("too long")


class Witness:
    """Makes replies that note what the model was sent for them."""

    def __init__(self):
        self.sent = {}

    def __call__(self, reply=None):
        def write(prompt):
            message_id = f"reply-{len(self.sent)}"
            self.sent[message_id] = [one.text for one in prompt if one.type != "system"]
            return (reply or AIMessage("Fine.")).model_copy(update={"id": message_id})

        return write

    def assert_agrees(self, recovery, *, exact=True):
        assert self.sent
        for message_id, texts in self.sent.items():
            found = recovery.context_at("t", message_id)
            assert [one.message.text for one in found] == texts
            assert {one.reason is None for one in found} == {exact}


@pytest.fixture
def seen():
    return Witness()


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
def test_each_reply_has_the_history_of_its_time_on_its_branch(desk, saver, seen, build):
    agent = desk(saver, build=build)
    agent.turn(seen(calling("refund")), seen())
    fork = agent.head
    summary_id = agent.summarize(seen())
    agent.summarize(seen())
    agent.turn(seen(), said="Another way.", config=fork)

    seen.assert_agrees(agent.recovery)
    summary = agent.recovery.context_at("t", "reply-2")[0].source
    assert (summary.message_id, summary.role, summary.derived) == (summary_id, "summary", True)


def test_a_fold_is_given_as_folded(desk, seen):
    agent = desk(maximum_context_tokens=4000)
    agent.results["list_tickets"] = prose(9000)
    agent.turn(seen(calling("list_tickets")), seen())

    seen.assert_agrees(agent.recovery)
    assert agent.recovery.context_at("t", "reply-1")[-1].source.derived


@pytest.mark.parametrize("build", [create_agent, create_deep_agent])
@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_compaction_during_the_model_call_is_included(desk, seen, build, durability):
    agent = desk(build=build)
    agent.turn(said=[HumanMessage(prose(2000)), *small_talk(8)])
    agent.turn(OVERFLOW, seen(), durability=durability)
    agent.turn(seen(), durability=durability)

    seen.assert_agrees(agent.recovery, exact=durability == "sync")
    assert agent.recovery.context_at("t", "reply-0")[0].source.role == "summary"


def test_a_reply_in_a_subgraph_has_the_subgraphs_history(desk, driver, store, saver, seen):
    inner = desk(False)
    graph = StateGraph(MessagesState).add_node("inner", inner.graph).add_edge(START, "inner")
    inner.agent = driver(graph.compile(saver))
    inner.summarize(seen(calling("refund")), seen())
    inner.turn(seen())
    seen.assert_agrees(driver(Recovery(store, saver)))


def test_a_subagents_reply_has_its_own_history(desk, seen):
    agent = desk(build=create_deep_agent)
    task = calling("task", description="Look.", subagent_type="general-purpose")
    agent.turn(seen(task), seen(), seen())
    seen.assert_agrees(agent.recovery)
    assert seen.sent["reply-1"] == ["Look."]


def test_a_later_edit_changes_nothing(desk, seen):
    agent = desk(middleware=SummarizationMiddleware)
    *_, last, _ = agent.turn(seen(), said=small_talk())
    agent.agent.update_state(thread(), {"messages": [HumanMessage("Edited.", id=last.id)]})
    seen.assert_agrees(agent.recovery)


def test_a_pruned_thread_gives_what_a_later_checkpoint_still_shows(desk, seen):
    agent = desk(keep=("messages", 3))
    agent.turn(AIMessage("Replaced.", id="replaced"), said=small_talk(24))
    agent.turn(AIMessage("Kept.", id="kept"), said=small_talk(2))
    agent.turn(seen(), said=small_talk(2))
    latest = agent.head["configurable"]["checkpoint_id"]
    drop_checkpoints(agent.saver, keep=lambda one: one == latest)

    seen.assert_agrees(agent.recovery, exact=False)
    with pytest.raises(CheckpointError, match="No checkpoint shows the history"):
        agent.recovery.context_at("t", "kept")
    with pytest.raises(CheckpointError, match="No checkpoint holds"):
        agent.recovery.context_at("t", "replaced")


def test_pruned_deltas_do_not_pass_for_a_short_history(desk, seen):
    agent = desk(build=create_deep_agent)
    agent.turn()
    old = agent.head["configurable"]["checkpoint_id"]
    agent.turn(seen())
    drop_checkpoints(agent.saver, keep=lambda one: one > old)
    with pytest.raises(CheckpointError, match="pruned"):
        agent.recovery.context_at("t", "reply-0")


def test_a_message_that_no_model_wrote_is_refused(desk):
    agent = desk(inner=[ModelCallLimitMiddleware(thread_limit=1)])
    said = [
        SystemMessage("Hm.", id="s"),
        AIMessage("Hello.", id="input"),
        HumanMessage("Hi.", id="u"),
    ]
    summary_id = agent.summarize(said=said)
    limit = agent.turn()[-1]
    agent.agent.update_state(thread(), {"messages": [AIMessage("Put here.", id="update")]})

    for message_id in ("s", "u", summary_id):
        with pytest.raises(ConfigurationError, match="name one that the agent's model wrote"):
            agent.recovery.context_at("t", message_id)
    for message_id in ("input", "update", limit.id):
        with pytest.raises(ConfigurationError, match="no model of this thread wrote"):
            agent.recovery.context_at("t", message_id)
    with pytest.raises(NotFoundError, match="no message 'other'"):
        agent.recovery.context_at("t", "other")
    with pytest.raises(ConfigurationError, match="message_id"):
        agent.recovery.context_at("t", None)


def test_it_needs_a_checkpointer(store):
    with pytest.raises(ConfigurationError, match="needs a checkpointer"):
        Recovery(store).context_at("t", "m")
