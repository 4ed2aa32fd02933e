"""A thread that is erased while an agent, a window or a backfill is at work on it."""

from datetime import timedelta

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.store.memory import InMemoryStore

from contextsage import ProvenanceStore, Recovery, StoreError
from contextsage.compaction import SlidingWindow
from contextsage.sources.window_storage import WindowStorage
from contextsage.store.internal import RecordLog
from tests.middleware.conftest import Rig
from tests.store.builders import KEY
from tests.support import call, order_turns, prose, scripted

SMALL = {"trigger": ("messages", 6), "keep": ("messages", 1)}


def history(start=0):
    """It names the orders ORD-<1000 + start> and the next, and keeps the first one's parcel."""
    return [*order_turns(2, start), HumanMessage(f"Thanks. Keep PKG-{4000 + start} for me.")]


def traced(store, *values):
    return [value for value in values if store.trace(value)]


def recorded(agent):
    return [event.recorded for event in agent.events]


def after(action, reply="Notes."):
    """A model's reply that is written while `action` happens."""
    return lambda _: (action(), reply)[1]


@pytest.fixture
def stores(database_url):
    """The agent's store, and that of whoever erases. They share only the database."""
    with (
        ProvenanceStore(database_url, key=KEY) as ours,
        ProvenanceStore(database_url, key=KEY) as theirs,
    ):
        yield ours, theirs


@pytest.mark.parametrize("earlier", [0, 1], ids=["first", "later"])
def test_a_compaction_that_is_under_way_is_never_recorded(stores, mode, earlier, caplog):
    store, eraser = stores
    writer = scripted(*["Notes."] * earlier, after(lambda: eraser.forget("t")))
    agent = Rig(mode, store, writer=writer, on_store_error="raise", **SMALL)
    for number in range(earlier + 1):
        assert agent.send(history(2 * number))[-1].text == "ok"

    assert recorded(agent) == [True] * earlier + [False]
    assert "because the thread was erased" in caplog.text
    assert agent.recovery.verify(strict=True).ok
    assert agent.recovery.backfill().records == 0
    assert store.threads() == []


def test_neither_is_one_that_a_prune_overtook_but_the_thread_goes_on(rig, store):
    writer = scripted("Notes.", after(lambda: store.prune(timedelta(0))), "Notes.")
    agent = rig(writer=writer, **SMALL)
    for start in (0, 2, 4):
        agent.send(history(start))

    assert recorded(agent) == [True, False, True]
    assert traced(store, "ORD-1000", "ORD-1002", "ORD-1004") == ["ORD-1004"]


def test_erasing_another_thread_changes_nothing(rig, store):
    agent = rig(writer=scripted(after(lambda: store.forget("other"))), **SMALL)
    agent.send(history())

    assert recorded(agent) == [True]


def test_the_rest_of_a_running_run_is_not_recorded(rig, store):
    @tool
    def lookup(page: int) -> str:
        """Reads a page."""
        if page == 0:
            store.forget("t")
        return f"Page {page} names JOB-{5000 + page}."

    model = scripted(*(call(f"step-{page}", page=page) for page in range(8)), "Done.")
    agent = rig(model=model, agent={"tools": [lookup]}, **SMALL)
    agent.send(history())

    first, *later = recorded(agent)
    assert first and len(later) > 1 and not any(later)
    assert agent.recovery.verify(strict=True).ok
    assert agent.recovery.backfill().records == 0
    assert store.threads() == []


@pytest.mark.parametrize("keep", [1, 12])
def test_a_conversation_that_goes_on_is_recorded_without_what_its_summary_had_seen(stores, keep):
    store, eraser = stores
    agent = Rig("sync", store, trigger=("messages", keep + 5), keep=("messages", keep))
    agent.send([*order_turns(4, 100), *history()])
    eraser.forget("t")
    for start in (2, 4, 6, 8):
        summary = agent.send(history(start))[0]

    assert all(recorded(agent))
    assert "ORD-1100" in summary.text
    assert traced(store, "ORD-1100", "ORD-1000", "TRK700001", "PKG-4000") == []
    [trace] = store.trace("ORD-1002")
    assert trace.origin and trace.fates[-1].summary_id == summary.id
    assert agent.recovery.verify(strict=True).ok


def test_a_value_that_the_user_says_again_is_recorded_again(rig, store):
    agent = rig(**SMALL)
    agent.send(history())
    store.forget("t")
    agent.send([HumanMessage("What about ORD-1000?"), AIMessage("It is fine."), *history(2)])

    assert traced(store, "ORD-1000", "ORD-1001") == ["ORD-1000"]


def test_an_id_that_is_used_anew_is_recorded_whole_also_across_an_outage(rig, store, monkeypatch):
    def fail(*_):
        raise StoreError("it is down")

    agent = rig(**SMALL)
    agent.send(history())
    store.forget("t")
    agent.agent.checkpointer.delete_thread("t")
    agent.send(history(2))
    with monkeypatch.context() as patch:
        patch.setattr(RecordLog, "keys_and_epoch", fail)
        patch.setattr(RecordLog, "append", fail)
        agent.send(history(4))
    agent.send(history(6))

    assert recorded(agent) == [True, True, False, True]
    assert [one.kind for one in agent.recovery.verify().problems] == ["unrecorded"]
    assert agent.recovery.backfill().records == 1
    values = ["ORD-1002", "PKG-4002", "ORD-1004", "PKG-4004", "ORD-1006"]
    assert traced(store, "ORD-1000", *values) == values


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_compaction_that_could_not_read_the_epoch_is_recorded_only_if_there_was_no_erasure(
    rig, store, monkeypatch, is_erased, caplog
):
    def fail(*_):
        raise StoreError("it is down")

    RecordLog(store).fingerprinter(create=True)
    monkeypatch.setattr(RecordLog, "keys_and_epoch", fail)
    agent = rig(writer=scripted(after(lambda: is_erased and store.forget("t"))), **SMALL)
    agent.send(history())

    assert recorded(agent) == [not is_erased]
    assert ("it is down" in caplog.text) == is_erased


def test_a_second_attempt_at_a_step_is_as_old_as_the_first(rig, store):
    too_long = ContextOverflowError("too long")
    model = scripted(after(lambda: store.forget("t"), too_long), "ok")
    prompt = {"system_prompt": prose(1_500, "rules")}
    agent = rig(model=model, agent=prompt, maximum_context_tokens=8_000, keep=("messages", 2))
    said = [HumanMessage(f"See ORD-{1000 + n}. {prose(350, str(n))}") for n in range(7)]
    agent.send(said)

    assert [(one.trigger_reason, one.recorded) for one in agent.events] == [
        ("window", True),
        ("overflow", False),
    ]
    # The rewrite is still pending, and joins the history at the next step.
    assert agent.send([HumanMessage("Hello?")])[0].id == agent.events[1].summary_id
    assert agent.recovery.backfill().records == 0
    assert store.threads() == []


@pytest.mark.parametrize("thread_id", ["t", None], ids=["named", "sweep"])
def test_a_backfill_that_an_erasure_overtakes_records_no_more(stores, thread_id, monkeypatch):
    store, eraser = stores
    agent = Rig("sync", ProvenanceStore(":memory:"), **SMALL)
    for start in (0, 2, 4):
        agent.send(history(start))
    agent.store.close()
    append, erasures = RecordLog.append, []

    def append_and_erase(log, entries):
        append(log, entries)
        erasures[:] = erasures or [eraser.forget("t")]

    monkeypatch.setattr(RecordLog, "append", append_and_erase)
    outcome = Recovery(store, agent.agent.checkpointer).backfill(thread_id)

    assert [one.detail for one in outcome.problems] == ["its thread was erased"] * 3
    assert store.threads() == []


@pytest.mark.parametrize("moment", ["summarizing", "archiving", "recording"])
def test_a_window_writes_nothing_back_to_a_storage_that_was_erased(store, moment, monkeypatch):
    storage, model = InMemoryStore(), scripted("Notes.")
    window = SlidingWindow(1, model, storage=storage, provenance_store=store, thread_id="t")
    for number in range(2):
        window.push(HumanMessage(f"See ORD-{1000 + number}."))

    def erase():
        WindowStorage(storage).erase("t")
        store.forget("t")

    with monkeypatch.context() as patch:
        if moment == "summarizing":
            patch.setattr(model, "replies", [after(erase)])
        else:
            owner, name = (
                (WindowStorage, "save_eviction") if moment == "archiving" else (RecordLog, "append")
            )
            original = getattr(owner, name)
            patch.setattr(owner, name, lambda *given: erase() or original(*given))
        window.push(HumanMessage("See ORD-1002."))

    assert (storage.search(("contextsage",)), store.threads()) == ([], [])
    for number in (3, 4):
        window.push(HumanMessage(f"See ORD-{1000 + number}."))
    assert traced(store, "ORD-1000", "ORD-1001", "ORD-1003") == ["ORD-1003"]
