"""The records are compared with the checkpoints."""

import sqlite3
from contextlib import closing

import pytest
from langchain_core.messages import HumanMessage

from contextsage import Recovery
from tests.recovery.rig import drop_checkpoints, kinds_of, tamper
from tests.support import thread


def test_summaries_without_records_are_found_in_threads_the_store_never_saw(rig):
    ours, told = rig(), []
    ours.talk(2)
    rig(stock=True).talk(3, config=thread("stock"))

    outcome = ours.recovery.verify(progress=lambda *step: told.append(step))

    assert not outcome.ok
    assert [(one.kind, one.thread_id) for one in outcome.problems] == [("unrecorded", "stock")] * 2
    assert told == [("stock", 1, 2), ("t", 2, 2)]
    assert ours.recovery.verify("t").ok


def test_verifying_creates_no_store(rig, tmp_path):
    agent = rig(stock=True)
    agent.talk(2)

    assert kinds_of(agent.recovery.verify()) == ["unrecorded"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_forged_source_is_named_even_if_another_checkpoint_has_the_true_one(rig, everywhere):
    agent = rig()
    said = agent.talk(3)
    record = agent.records[0]
    tamper(agent.saver, said[2].id, None if everywhere else record.checkpoint_id)

    (problem,) = agent.recovery.verify().problems

    assert (problem.kind, problem.summary_id) == ("altered", record.summary_id)
    assert said[2].id in problem.detail


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_forged_summary_is_named(rig, everywhere):
    agent = rig()
    agent.talk(2)
    (record,) = agent.records
    ids = sorted(agent.saver.storage["t"][""])
    made_in = ids[ids.index(record.checkpoint_id) + 1]
    tamper(agent.saver, record.summary_id, None if everywhere else made_in)

    (problem,) = agent.recovery.verify().problems

    assert (problem.kind, problem.summary_id) == ("altered", record.summary_id)


@pytest.mark.parametrize("change", ["input_tokens = 1", "kind = 99", "summary_digest = 'x'"])
def test_the_problems_of_the_chain_are_included(rig, change):
    agent = rig()
    agent.talk(2)
    with closing(sqlite3.connect(agent.store.location)) as database, database:
        database.execute(f"UPDATE contextsage_compactions SET {change}")

    assert "changed" in kinds_of(agent.recovery.verify())


def test_exported_heads_are_checked(rig):
    agent = rig()
    agent.talk(2)
    (head,) = agent.store.heads()

    assert agent.recovery.verify(heads=[head]).ok
    later = head.model_copy(update={"sequence": 2})
    assert kinds_of(agent.recovery.verify(heads=[later])) == ["head_mismatch"]


def test_summaries_from_before_an_erasure_are_no_problem_but_a_later_gap_is(rig, broken_store):
    agent = rig()
    agent.talk(2)
    heads = agent.store.heads()
    agent.store.forget("t")
    assert agent.recovery.verify(heads=heads).ok

    rig(store=broken_store).talk(1, start=2)

    assert kinds_of(agent.recovery.verify()) == ["unrecorded"]
    assert agent.recovery.backfill().records == 1
    assert agent.recovery.verify().ok


def test_messages_that_are_gone_are_counted_and_fail_only_a_strict_check(rig):
    agent = rig()
    agent.talk(3)
    agent.talk(2, config=thread("whole"))
    # The first summary is also a source of the second, and counts once.
    in_t = sum(record.source_count for record in agent.records) + 1
    before = agent.recovery.verify(strict=True)
    assert (before.ok, before.unchecked_messages, before.notes) == (True, 0, ())

    agent.saver.delete_thread("t")
    lenient, strict = agent.recovery.verify(), agent.recovery.verify(strict=True)

    assert (lenient.ok, lenient.unchecked_messages) == (True, in_t)
    assert lenient.checked_messages == before.checked_messages - in_t > 0
    assert [(one.kind, one.thread_id) for one in lenient.notes] == [("unavailable", "t")]
    assert (strict.ok, strict.problems, strict.notes) == (False, lenient.notes, ())
    assert agent.store.verify().checked_messages is None


def test_pruning_leaves_unchecked_only_what_it_took(rig):
    agent = rig()
    agent.talk(3)
    first, second = agent.records
    drop_checkpoints(agent.saver, lambda one: one >= second.checkpoint_id)

    outcome = agent.recovery.verify()

    assert (outcome.ok, outcome.unchecked_messages) == (True, first.source_count)


def test_the_messages_of_a_damaged_thread_count_as_unchecked(rig):
    agent = rig()
    agent.talk(2)
    whole = agent.recovery.verify()
    with closing(sqlite3.connect(agent.store.location)) as database, database:
        database.execute("UPDATE contextsage_compactions SET input_tokens = 1")

    outcome = agent.recovery.verify()

    assert (outcome.checked_messages, outcome.unchecked_messages) == (0, whole.checked_messages)


def test_a_summary_that_is_just_being_saved_is_no_problem(rig):
    seen = []
    agent = rig(
        observability_hook=lambda _: seen.append(Recovery(agent.store, agent.saver).verify())
    )
    agent.talk(3, durability="sync")

    assert [(one.ok, [note.kind for note in one.notes]) for one in seen] == [
        (True, ["no_effect"])
    ] * 2
    assert agent.recovery.verify().notes == ()


@pytest.mark.parametrize("put_in_its_place", [[], [HumanMessage("Forged.", id="other")]])
def test_a_summary_that_was_taken_out_of_the_checkpoints_is_no_cancelled_run(rig, put_in_its_place):
    agent = rig()
    agent.talk(2)
    (record,), saver = agent.records, agent.saver
    for saved in list(saver.list(thread())):
        messages = saved.checkpoint["channel_values"].get("messages", [])
        if messages and messages[0].id == record.summary_id:
            place = ("t", "", "messages", saved.checkpoint["channel_versions"]["messages"])
            saver.blobs[place] = saver.serde.dumps_typed([*put_in_its_place, *messages[1:]])

    (problem,) = agent.recovery.verify().problems

    assert (problem.kind, problem.summary_id) == ("altered", record.summary_id)
