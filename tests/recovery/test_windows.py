"""What a sliding window keeps in a LangGraph store comes back."""

import uuid

import pytest
from langchain_core.messages import HumanMessage, SystemMessage
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore

from contextsage import CheckpointError, Recovery
from contextsage.compaction.sliding_window import SlidingWindow
from contextsage.sources import storage_items, window_storage
from tests.recovery.rig import kinds_of, messages_of, statuses_of
from tests.support import order_turns, scripted

THREAD = "user.7"


@pytest.fixture(params=["memory", "sqlite"])
def storage(request):
    """The SQLite one has no async form, and must serve the async twins all the same."""
    if request.param == "memory":
        yield InMemoryStore()
        return
    with SqliteStore.from_conn_string("storage.db") as storage:
        storage.setup()
        yield storage


@pytest.fixture
def push(driver, store, storage):
    def push(messages, store=store, storage=storage):
        options = {"storage": storage, "provenance_store": store, "thread_id": THREAD}
        window = driver(SlidingWindow(4, scripted("Orders were looked up."), **options))
        for message in messages:
            message.id = str(uuid.uuid4())
            window.push(message)
        return messages

    return push


@pytest.fixture
def recovery(driver, store, storage):
    return driver(Recovery(store, storage=storage))


def test_what_a_window_evicted_comes_back(push, recovery, store):
    said = push([SystemMessage("Be brief."), *order_turns(3)])
    first, *_, last = store.history(THREAD)

    assert messages_of(recovery.transcript(THREAD)) == said
    assert messages_of(recovery.messages(first.summary_id)) == said[1:2]
    assert [recovery.summary(one.summary_id).message.id for one in (first, last)] == [
        first.summary_id,
        last.summary_id,
    ]
    assert [one.text for one in recovery.fact("TRK700000", THREAD)] == [said[3].text]
    assert recovery.verify().ok


def test_the_reason_tells_which_storage_is_lacking(push, store):
    push(order_turns(2))
    summary_id = store.history(THREAD)[0].summary_id

    (without,) = Recovery(store).messages(summary_id)
    (other,) = Recovery(store, storage=InMemoryStore()).messages(summary_id)

    assert statuses_of([without, other]) == {"unavailable"}
    assert "given no storage" in without.reason
    assert "storage does not hold it" in other.reason


def test_a_forged_eviction_is_altered(push, recovery, store, storage):
    said = push(order_turns(2))
    summary_id = store.history(THREAD)[0].summary_id
    summary, forged = recovery.summary(summary_id).message, HumanMessage("Forged.", id=said[0].id)
    window_storage.WindowStorage(storage).save_eviction(THREAD, summary_id, {0: forged}, summary)

    assert messages_of(recovery.transcript(THREAD)) == [None, *said[1:]]
    assert kinds_of(recovery.verify()) == ["altered"]


def test_a_source_missing_from_its_eviction_is_altered(push, recovery, store, storage):
    said = push(order_turns(2))
    summary_id = store.history(THREAD)[0].summary_id
    summary = recovery.summary(summary_id).message
    window_storage.WindowStorage(storage).save_eviction(THREAD, summary_id, {}, summary)

    (problem,) = recovery.verify().problems

    assert (problem.kind, problem.summary_id) == ("altered", summary_id)
    assert said[0].id in problem.detail
    assert statuses_of(recovery.messages(summary_id)) == {"unavailable"}


def test_one_recovery_reads_an_agents_thread_and_a_windows(push, rig, driver, store, storage):
    agent = rig()
    checkpointed, windowed = agent.talk(2), push(order_turns(2))
    recovery = driver(Recovery(store, agent.saver, storage=storage))

    assert messages_of(recovery.transcript("t")) == checkpointed
    assert messages_of(recovery.transcript(THREAD)) == windowed
    assert (recovery.verify().ok, recovery.backfill().threads) == (True, 2)


def test_backfill_fills_an_outage_from_the_storage(push, recovery, store, broken_store):
    said = push([SystemMessage("Be brief."), *order_turns(2)])
    said += push(order_turns(1, start=2), store=broken_store)
    said += push(order_turns(1, start=3))
    missed = kinds_of(recovery.verify())
    assert set(missed) == {"unrecorded"}

    assert recovery.backfill().records == len(missed)

    times = [record.created_at.timestamp() for record in store.history(THREAD)]
    assert max(times) - min(times) < 600
    assert messages_of(recovery.transcript(THREAD)) == said
    assert recovery.verify().ok


def test_storage_from_a_newer_version_is_refused(push, recovery, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage_items, "STORAGE_VERSION", storage_items.STORAGE_VERSION + 1)
        push(order_turns(1))

    with pytest.raises(CheckpointError, match="newer ContextSage"):
        recovery.transcript(THREAD)
