"""Recovery stays right through retries, interrupts, kills, time travel and forks."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command, RetryPolicy, interrupt

from contextsage import IntelligentSummarizationMiddleware, NotFoundError
from tests.recovery.rig import Driver, Rig, messages_of
from tests.support import order_turn, order_turns, scripted, thread


def after_each_compaction(monkeypatch, mishap):
    """Calls `mishap` in the step, after the record is stored and before the step's end."""
    kind = IntelligentSummarizationMiddleware
    before_model, abefore_model = kind.before_model, kind.abefore_model

    def passed_on(update):
        if update and "messages" in update:
            mishap()
        return update

    async def twin(self, state, runtime):
        return passed_on(await abefore_model(self, state, runtime))

    def hook(self, state, runtime):
        return passed_on(before_model(self, state, runtime))

    monkeypatch.setattr(kind, "before_model", hook)
    monkeypatch.setattr(kind, "abefore_model", twin)


def fails_once():
    errors = [ConnectionError("lost")]

    def mishap():
        if errors:
            raise errors.pop()

    return mishap


def assert_only_noted(outcome):
    assert (outcome.ok, [one.kind for one in outcome.notes]) == (True, ["no_effect"])


def assert_the_second_attempt_counts(agent, said, after):
    lost, kept = agent.store.history("t", include_superseded=True)
    assert agent.records == [kept]
    assert lost.superseded
    assert "Second try." in after[0].text
    assert agent.recovery.summary(kept.summary_id).message == after[0]
    assert "never took effect" in agent.recovery.summary(lost.summary_id).reason
    assert agent.transcript() == [*said, after[-1]]
    assert agent.recovery.verify("t").ok


def test_a_retried_step_shows_once_with_the_summary_that_took_effect(rig, monkeypatch):
    after_each_compaction(monkeypatch, fails_once())
    agent, said = rig(writer=scripted("First try.", "Second try.")), order_turns(2)
    node = agent.graph.nodes["SummarizationMiddleware.before_model"]
    node.retry_policy = [RetryPolicy(initial_interval=0, jitter=False)]

    assert_the_second_attempt_counts(agent, said, agent.send(said))


def test_a_step_resumed_after_an_interrupt_shows_once(rig, saver, monkeypatch):
    after_each_compaction(monkeypatch, lambda: interrupt("Approve the summary?"))
    agent, said = rig(saver, writer=scripted("First try.", "Second try.")), order_turns(2)
    agent.send(said)

    assert_only_noted(agent.recovery.verify("t", strict=True))
    assert agent.transcript() == said

    after = agent.agent.invoke(Command(resume=True), thread())["messages"]

    assert_the_second_attempt_counts(agent, said, after)


def test_an_interrupt_in_a_later_step_does_not_summarize_again(rig):
    class Approval(AgentMiddleware):
        def before_model(self, state, runtime):
            interrupt("Go on?")

    agent, said = rig(after=[Approval()]), order_turns(2)
    agent.send(said)
    after = agent.agent.invoke(Command(resume=True), thread())["messages"]

    (record,) = agent.store.history("t", include_superseded=True)
    assert record.summary_id == after[0].id
    assert agent.transcript() == [*said, after[-1]]


def test_a_step_that_failed_and_was_left_behind_is_told_apart(rig, monkeypatch):
    after_each_compaction(monkeypatch, fails_once())
    agent, said = rig(), order_turns(2)
    with pytest.raises(ConnectionError):
        agent.send(said)
    said += agent.talk(1, start=2)
    lost, _ = agent.records

    outcome = agent.recovery.verify("t", strict=True)

    assert_only_noted(outcome)
    assert outcome.notes[0].summary_id == lost.summary_id
    assert agent.transcript() == said
    assert len(agent.recovery.fact("TRK700000", "t")) == 1


KILLED = """
import os, signal, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from contextsage import ProvenanceStore
from tests.recovery.rig import Driver, Rig
from tests.support import order_turns, scripted

with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    Rig(
        Driver(), ProvenanceStore(sys.argv[1]), saver, writer=scripted("First try."),
        observability_hook=lambda event: os.kill(os.getpid(), signal.SIGKILL),
    ).send(order_turns(2), durability="sync")
"""


def test_a_kill_between_the_record_and_the_checkpoint_is_mended_by_resuming(store):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    killed = subprocess.run([sys.executable, "-c", KILLED, store.location], env=environment)
    assert killed.returncode == -signal.SIGKILL

    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = Rig(Driver(), store, saver, writer=scripted("Second try."))
        said = agent.agent.get_state(thread()).values["messages"]
        assert_only_noted(agent.recovery.verify(strict=True))
        assert messages_of(agent.recovery.messages(agent.records[0].summary_id)) == said[:5]

        after = agent.agent.invoke(None, thread())["messages"]

        assert_the_second_attempt_counts(agent, said, after)


def test_history_shows_both_branches_and_a_transcript_follows_one(rig, saver):
    agent = rig(saver)
    trunk = agent.talk(2)
    fork = agent.head
    first = agent.talk(2, start=10)
    first_head = agent.head["configurable"]["checkpoint_id"]
    second = agent.talk(1, start=20, config=fork)

    root, left, right, _ = agent.records
    assert left.parent_ids == right.parent_ids == (root.summary_id,)
    assert agent.transcript() == trunk + second
    assert agent.transcript(checkpoint_id=first_head) == trunk + first
    assert agent.transcript(checkpoint_id=fork["configurable"]["checkpoint_id"]) == trunk
    assert [one.message_id for one in agent.recovery.fact("TRK700001", "t")] == [trunk[6].id]
    assert agent.recovery.verify("t").ok


def test_replaying_the_step_that_summarized_makes_a_branch_and_not_a_retry(rig):
    agent, said = rig(writer=scripted("One.", "Two.")), order_turns(2)
    original = agent.send(said)
    config = {"configurable": {"thread_id": "t", "checkpoint_id": agent.records[0].checkpoint_id}}
    replayed = agent.agent.invoke(None, config)["messages"]

    summaries = [agent.recovery.summary(record.summary_id) for record in agent.records]

    assert messages_of(summaries) == [original[0], replayed[0]]
    assert agent.transcript() == [*said, replayed[-1]]


def test_a_fork_from_before_any_summary_has_none_of_the_other_branch(rig):
    agent = rig()
    trunk = agent.talk(1)
    fork = agent.head
    agent.talk(2, start=1)
    question = HumanMessage("Never mind.")
    reply = agent.send([question], fork)[-1]

    assert agent.transcript() == [*trunk, question, reply]


def test_an_unknown_checkpoint_is_an_error(rig):
    agent = rig()
    agent.send(order_turn(0))

    with pytest.raises(NotFoundError, match="no checkpoint 'gone'"):
        agent.transcript(checkpoint_id="gone")
