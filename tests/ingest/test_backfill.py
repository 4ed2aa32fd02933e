"""Records are rebuilt from checkpoints."""

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from contextsage import ProvenanceStore, Recovery
from contextsage.store.internal import RecordLog
from tests.recovery.rig import drop_checkpoints, kinds_of, messages_of
from tests.support import call, order_turns, prose, scripted, thread


def test_a_thread_of_the_stock_middleware_can_be_audited_as_it_is(rig, saver):
    agent = rig(saver, stock=True, writer=scripted("ORD-1000 has the code TRK999999.", "More."))
    said = agent.talk(4)

    outcome = agent.recovery.backfill("t")

    assert (outcome.threads, outcome.records, outcome.problems) == (1, 3, ())
    first, second, third = agent.records
    assert [(one.generation, one.backfilled) for one in agent.records] == [
        (1, True),
        (2, True),
        (3, True),
    ]
    assert second.parent_ids == (first.summary_id,)
    assert [one.unsourced_facts for one in agent.records] == [1, 0, 0]
    assert agent.store.trace("TRK999999", "t")[0].origin is None
    assert agent.store.trace("TRK700000", "t")[0].origin.message_id == said[2].id
    assert [one.ordinal for one in agent.store.lineage(third.summary_id)] == list(range(13))
    assert agent.transcript() == said
    assert agent.recovery.verify().ok


def test_an_invention_stays_one_while_later_summaries_repeat_it(rig):
    agent = rig(stock=True, writer=scripted("ORD-1000 has the code TRK999999."))
    agent.talk(2)
    agent.recovery.backfill("t")
    agent.talk(2, start=2)
    agent.recovery.backfill("t")

    (trace,) = agent.store.trace("TRK999999", "t")
    assert [fate.disposition for fate in trace.fates] == ["unsourced"] * 3
    assert [one.unsourced_facts for one in agent.records] == [1, 1, 1]


@pytest.mark.parametrize("in_steps", [False, True])
def test_an_invention_is_not_laundered_after_the_summaries_have_dropped_it(rig, in_steps):
    writer = scripted("The code is TRK999999.", "Notes.")
    agent = rig(stock=True, writer=writer, model=scripted("ok"))
    for turn in range(5):
        repeat = [AIMessage("I will use TRK999999.")] if turn > 2 else []
        agent.send([*order_turns(2, start=2 * turn), *repeat, *order_turns(1), HumanMessage("So?")])
        if in_steps:
            agent.recovery.backfill("t")
    agent.recovery.backfill("t")

    (trace,) = agent.store.trace("TRK999999", "t")
    assert len(agent.records) == 5
    assert (trace.mentions, trace.invented_by) == ((), agent.records[0].summary_id)


def test_it_adds_nothing_the_second_time_and_never_writes_to_the_checkpointer(rig, saver):
    agent = rig(saver, stock=True)
    agent.talk(3)
    for name in ("put", "put_writes", "aput", "aput_writes", "delete_thread", "adelete_thread"):
        setattr(saver, name, None)

    assert agent.recovery.backfill().records == 2
    heads = agent.store.heads()
    assert agent.recovery.backfill().records == 0
    assert agent.store.heads() == heads


def test_all_threads_are_found_and_progress_is_told(rig, saver, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 4)
    agent, told = rig(saver, stock=True), []
    for thread_id, turns in (("a", 2), ("b", 1), ("c", 3)):
        agent.talk(turns, config=thread(thread_id))

    assert agent.recovery.backfill("unknown").threads == 0
    outcome = agent.recovery.backfill(progress=lambda *step: told.append(step))

    assert (outcome.threads, outcome.records) == (3, 3)
    assert told == [("a", 1, 3), ("b", 2, 3), ("c", 3, 3)]


def test_a_backfill_that_was_stopped_goes_on_where_it_was(rig, monkeypatch):
    agent = rig(stock=True)
    said = agent.talk(4)
    append = RecordLog.append

    def append_and_stop(record_log, entries):
        append(record_log, entries)
        raise TimeoutError

    with monkeypatch.context() as patch, pytest.raises(TimeoutError):
        patch.setattr(RecordLog, "append", append_and_stop)
        agent.recovery.backfill("t")

    assert agent.recovery.backfill("t").records == 2
    assert [record.generation for record in agent.records] == [1, 2, 3]
    assert agent.transcript() == said


def test_each_branch_gets_its_records_and_vouches_only_for_itself(rig):
    agent = rig(stock=True, writer=scripted("One.", "Two.", "TRK700000 and TRK700010."))
    trunk = agent.talk(2)
    fork = agent.head
    agent.send(order_turns(2, start=10))
    branch = agent.talk(1, start=20, config=fork)

    agent.recovery.backfill("t")

    root, left, right = agent.records
    assert left.parent_ids == right.parent_ids == (root.summary_id,)
    assert right.unsourced_facts == 1
    assert agent.store.trace("TRK700010", "t")[0].fates[-1].disposition == "unsourced"
    assert agent.transcript() == trunk + branch


@pytest.mark.parametrize("backfill_first", [True, False])
def test_a_thread_begun_under_the_stock_middleware_goes_on_under_ours(rig, backfill_first):
    said = rig(stock=True, writer=scripted("Always answer in French. See REF-4242.")).talk(3)
    agent = rig()
    if backfill_first:
        agent.recovery.backfill("t")
    said += agent.talk(2, start=3)

    if not backfill_first:
        old, *rest = agent.recovery.transcript("t")
        assert (old.source.role, old.source.derived) == ("summary", True)
        assert "backfill" in old.reason
        assert messages_of(rest) == said[9:]
        agent.recovery.backfill("t")

    assert agent.transcript() == said
    assert (
        messages_of(agent.recovery.messages(agent.records[-1].summary_id, lineage=True))
        == (said[:17])
    )
    assert agent.store.trace("REF-4242", "t")[0].origin is None
    assert agent.store.trace("Always answer in French.", "t") == []
    assert agent.recovery.verify("t").ok


def test_a_thread_that_changed_hands_several_times_stays_in_order(rig):
    said = []
    for turn, stock in enumerate([True, False, True, False]):
        said += rig(stock=stock).talk(3, start=turn * 3)
    agent = rig()
    agent.recovery.backfill("t")

    assert agent.transcript() == said


def test_a_store_outage_leaves_a_gap_that_backfill_fills(rig, saver, broken_store):
    agent = rig(saver)
    said = agent.talk(2)
    said += rig(saver, broken_store, writer=scripted("It is TRK700003.")).talk(1, start=2)
    said += agent.talk(1, start=3)
    (missed,) = agent.records[-1].missing_parent_ids
    assert [one.summary_id for one in agent.recovery.verify("t").problems] == [missed]

    assert agent.recovery.backfill("t").records == 1

    filled = agent.store.compaction(missed)
    assert [(one.generation, one.backfilled) for one in agent.records] == [
        (1, False),
        (2, True),
        (3, False),
    ]
    assert filled.trigger_reason == "trigger"
    # The later record has a source for it, but the summary model had not seen that.
    assert filled.unsourced_facts == 1
    assert agent.transcript() == said
    assert agent.recovery.verify("t").ok


@pytest.mark.parametrize("overflow", [False, True])
def test_a_backfilled_summary_and_fold_equal_those_recorded_at_the_time(rig, tmp_path, overflow):
    model = scripted(ContextOverflowError("too long"), "ok") if overflow else scripted()
    window = 100_000 if overflow else 4_000
    agent = rig(model=model, maximum_context_tokens=window, trigger=None)
    big = [HumanMessage("Read it."), call("big"), ToolMessage(prose(6_000), tool_call_id="big")]
    agent.send([*order_turns(2), *big])
    assert {record.kind for record in agent.records} == {"summary", "fold"}
    assert agent.recovery.verify("t").ok

    with ProvenanceStore(tmp_path / "second.db") as second:
        assert Recovery(second, agent.saver).backfill("t").records == 2
        for record in agent.records:
            live, rebuilt = (one.compaction(record.summary_id) for one in (agent.store, second))
            for field in ("kind", "generation", "checkpoint_id", "must_keep_facts"):
                assert getattr(rebuilt, field) == getattr(live, field)
            assert [(one.message_id, one.ordinal) for one in rebuilt.sources] == [
                (one.message_id, one.ordinal) for one in live.sources
            ]


def test_a_summary_whose_sources_are_not_known_stays_unrecorded_with_the_reason(rig):
    agent = rig(stock=True)
    agent.talk(2, durability="exit")
    summary = agent.send([HumanMessage("Hello.")], durability="exit")[0]
    agent.send([summary, HumanMessage("Go on.")], thread("copy"))

    outcome = agent.recovery.backfill()

    copied, exited = outcome.problems
    assert outcome.records == 0
    assert (copied.summary_id, exited.summary_id) == (summary.id, summary.id)
    assert "ready-made" in copied.detail
    assert 'durability="exit"' in exited.detail


def test_what_pruning_left_is_recorded(rig):
    agent = rig(stock=True)
    agent.talk(2)
    oldest = agent.head["configurable"]["checkpoint_id"]
    agent.talk(1, start=2)
    drop_checkpoints(agent.saver, keep=lambda one: one >= oldest)

    outcome = agent.recovery.backfill("t")

    assert (outcome.records, kinds_of(outcome)) == (1, ["unrecorded"])
    assert agent.records[0].missing_parent_ids == (outcome.problems[0].summary_id,)


def test_your_own_identifier_patterns_decide_what_had_to_be_kept(rig):
    agent = rig(stock=True)
    agent.send([HumanMessage("Ask about zeta/blue."), *order_turns(2)])

    agent.recovery.backfill("t", identifier_patterns=[r"zeta/\w+"])

    (trace,) = agent.store.trace("zeta/blue", "t")
    facts = agent.store.compaction(agent.records[0].summary_id).facts
    assert trace.fact_id in [fact.fact_id for fact in facts if fact.must_keep]


def test_a_forgotten_thread_comes_back_only_when_it_is_named(rig):
    agent = rig()
    agent.talk(2)
    agent.store.forget("t")

    outcome = agent.recovery.backfill()

    assert (outcome.records, outcome.problems) == (0, ())
    assert agent.store.threads() == []
    assert agent.recovery.backfill("t").records == 1
