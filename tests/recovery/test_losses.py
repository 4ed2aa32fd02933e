"""What is gone or changed is reported, with its likely cause."""

import pytest
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from contextsage import Recovery
from contextsage.compaction import extract_key_facts, summarize_messages
from tests.recovery.rig import drop_checkpoints, messages_of, statuses_of, tamper
from tests.support import call, order_turns, prose, thread


def test_with_durability_exit_only_what_one_run_made_and_replaced_is_lost(rig, saver):
    agent = rig(saver)
    said = agent.talk(2, durability="exit")

    found = agent.recovery.transcript("t")

    assert messages_of(found) == [*said[:4], None, *said[5:]]
    assert (found[4].status, found[4].source.message_id) == ("unavailable", said[4].id)
    assert 'durability="exit"' in found[4].reason
    assert agent.store.trace("ORD-1001", "t")[0].origin.message_id == said[4].id
    assert agent.recovery.verify("t").ok


def test_when_the_recorded_checkpoint_is_gone_the_others_are_searched(rig, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 3)
    agent = rig()
    said = agent.talk(4)
    recorded = {record.checkpoint_id for record in agent.records}
    drop_checkpoints(agent.saver, keep=lambda one: one not in recorded)

    found = agent.recovery.transcript("t")

    # A turn's question was in no other checkpoint: the next step replaced it.
    assert [at for at, one in enumerate(found) if one.message != said[at]] == [4, 8, 12]


def test_after_pruning_to_the_latest_checkpoint_each_lost_message_is_listed(rig):
    agent = rig()
    said = agent.talk(3)
    latest = agent.head["configurable"]["checkpoint_id"]
    drop_checkpoints(agent.saver, keep=lambda one: one == latest)

    found = agent.recovery.transcript("t")

    assert messages_of(found) == [None] * 9 + said[9:]
    assert [one.source.message_id for one in found] == [message.id for message in said]
    assert all("pruned" in one.reason for one in found[:9])
    (excerpt,) = agent.recovery.fact("TRK700000", "t")
    assert (excerpt.text, excerpt.status, excerpt.message_id) == ("", "unavailable", said[2].id)
    assert agent.recovery.verify("t").ok


@pytest.mark.parametrize(
    ("given", "cause"), [(None, "given no checkpointer"), (InMemorySaver(), "ran with none")]
)
def test_with_no_checkpointer_trace_works_and_recovery_says_why_not(rig, driver, given, cause):
    agent = rig(None)
    said = order_turns(2)
    agent.send(said)

    found = driver(Recovery(agent.store, given)).transcript("t")

    assert agent.store.trace("TRK700000", "t")[0].origin.message_id == said[2].id
    assert [one.source.message_id for one in found] == [message.id for message in said[:5]]
    assert statuses_of(found) == {"unavailable"}
    assert cause in found[0].reason


def test_a_run_with_no_thread_says_that_nothing_kept_its_messages(rig):
    agent = rig(None)
    summary = agent.agent.invoke({"messages": order_turns(2)})["messages"][0]

    assert all("nothing kept it" in one.reason for one in agent.recovery.messages(summary.id))


def test_a_deleted_thread_still_lists_what_its_records_know(rig):
    agent = rig()
    said = agent.talk(3)
    agent.saver.delete_thread("t")

    found = agent.recovery.transcript("t")

    assert [one.source.message_id for one in found] == [message.id for message in said[:9]]
    assert "deleted" in found[0].reason


class Order(BaseModel):
    order: str


def extract(messages, **options):
    extract_key_facts(messages, Order, generate=lambda **_: {"order": "ORD-1000"}, **options)


def summarize_something_else(messages, **options):
    summarize_messages(order_turns(1, start=50), generate=lambda **_: "Other.", **options)


@pytest.mark.parametrize("compact", [extract, summarize_something_else])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_compaction_beside_the_history_leaves_the_transcript_alone(rig, compact, deleted):
    agent = rig()
    agent.talk(3)
    history = agent.agent.get_state(thread()).values["messages"]
    if deleted:
        agent.saver.delete_thread("t")
    before = agent.recovery.transcript("t")

    compact(history, provenance_store=agent.store, thread_id="t")

    assert len(agent.records) == 3
    assert agent.recovery.transcript("t") == before != []


def test_an_extraction_hides_no_fold_from_the_transcript_of_a_deleted_thread(rig):
    agent = rig(maximum_context_tokens=4_000)
    said = [HumanMessage("Read it."), call("c"), ToolMessage(prose(6_000), tool_call_id="c")]
    history = agent.send(said)
    assert agent.records[-1].kind == "fold"
    agent.saver.delete_thread("t")

    extract(history, provenance_store=agent.store, thread_id="t")

    assert agent.recovery.transcript("t")[-1].source.message_id == said[2].id


def test_a_message_edited_before_its_summary_comes_back_as_it_was_summarized(rig, saver):
    agent = rig(saver)
    said = agent.talk(1)
    said[0] = HumanMessage("Where is order ORD-5555?", id=said[0].id)
    agent.agent.update_state(thread(), {"messages": [said[0]]})
    said += agent.talk(1, start=1)

    assert agent.transcript() == said
    assert agent.recovery.verify("t").ok


def test_when_only_another_version_is_left_it_is_altered_and_not_returned(rig):
    agent = rig()
    said = agent.talk(1)
    unedited = agent.head["configurable"]["checkpoint_id"]
    agent.agent.update_state(thread(), {"messages": [HumanMessage("Edited.", id=said[0].id)]})
    agent.talk(1, start=1)
    drop_checkpoints(agent.saver, keep=lambda one: one <= unedited)

    first, *rest = agent.recovery.messages(agent.records[0].summary_id)

    assert (first.status, first.message) == ("altered", None)
    assert messages_of(rest) == [*said[1:], None]


def test_an_id_used_again_after_its_summary_names_two_messages(rig):
    agent = rig()
    said = agent.talk(2)
    again = HumanMessage("Edited.", id=said[0].id)
    agent.agent.update_state(thread(), {"messages": [again]})

    assert agent.transcript() == [*said, again]


def test_an_edited_summary_comes_back_as_it_was_recorded(rig):
    agent = rig()
    said = agent.talk(2)
    summary = agent.agent.get_state(thread()).values["messages"][0]
    edited = summary.model_copy(update={"content": "Something else."})
    agent.agent.update_state(thread(), {"messages": [edited]})
    said += agent.talk(1, start=2)

    assert agent.recovery.summary(summary.id).message == summary
    assert agent.recovery.messages(agent.records[1].summary_id)[0].message == edited
    assert agent.transcript() == said


def test_a_forged_checkpoint_never_passes_for_the_message(rig):
    agent = rig()
    said = agent.talk(2)
    (record,) = agent.records

    tamper(agent.saver, said[0].id, record.checkpoint_id)
    assert agent.transcript() == said

    tamper(agent.saver, said[0].id)
    assert agent.transcript() == [None, *said[1:]]
    assert agent.recovery.fact("ORD-1000", "t")[0].status == "altered"
