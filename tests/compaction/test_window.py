import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import SqliteStore
from langgraph.store.sqlite.aio import AsyncSqliteStore

from contextsage import CheckpointError, ConfigurationError, ProvenanceStore, Recovery, StoreError
from contextsage.compaction import SlidingWindow
from tests.support import assert_calls_are_paired, call, order_turns, prose, scripted, tool_loop


def chat(count):
    return [(AIMessage if n % 2 else HumanMessage)(f"About TCK-{100 + n}.") for n in range(count)]


def parallel(name, count):
    calls = [{"id": f"{name}-{n}", "name": "lookup", "args": {}} for n in range(count)]
    results = [ToolMessage("Found.", tool_call_id=one["id"]) for one in calls]
    return [AIMessage("", tool_calls=calls), *results]


def push_all(window, messages):
    for message in messages:
        window.push(message)
    return window.get_messages()


def transcript(store, storage, thread_id="t"):
    return [one.message for one in Recovery(store, storage=storage).transcript(thread_id)]


def test_a_window_that_is_not_over_full_calls_no_model(api):
    model = scripted()
    window = api.window(3, model)

    assert push_all(window, [{"role": "user", "content": "Hi."}] * 3) == [HumanMessage("Hi.")] * 3
    assert dict(window.get_stats()) == {
        "total_messages": 3,
        "windowed_messages": 3,
        "summary_tokens": 0,
        "evictions": 0,
    }
    assert model.prompts == []


def test_the_overflow_joins_a_running_summary_that_keeps_its_facts(api):
    window, messages = api.window(4, scripted("They talked.")), chat(12)
    summary, *kept = push_all(window, messages)
    stats = window.get_stats()

    assert kept == messages[-4:]
    assert summary.text.startswith("Here is a summary of the conversation to date:\n\nThey talked.")
    assert all(f"TCK-{100 + n}" in summary.text for n in range(8))
    assert (stats.total_messages, stats.windowed_messages, stats.evictions) == (12, 4, 8)


def test_the_summary_stays_within_its_budget():
    window = SlidingWindow(2, scripted(prose(400)), summary_budget=80)
    push_all(window, order_turns(6))
    assert 60 < window.get_stats().summary_tokens <= 80


def test_a_call_stays_with_all_its_results_even_in_a_smaller_window():
    window, exchange = SlidingWindow(2, scripted()), parallel("a", 3)
    assert push_all(window, [HumanMessage("Look."), *exchange])[1:] == exchange
    assert push_all(window, [AIMessage("Done.")])[1:] == [AIMessage("Done.")]
    assert window.get_stats().evictions == 5


def test_a_call_waits_for_a_late_result_but_not_for_ever():
    window = SlidingWindow(1, scripted())
    late = [call("a"), HumanMessage("Any news?"), ToolMessage("Here.", tool_call_id="a")]
    assert push_all(window, late) == late
    abandoned = [call("b"), HumanMessage("Stop."), AIMessage("Stopped.")]
    assert push_all(window, abandoned)[1:] == abandoned[-1:]


def test_the_system_prompt_stays_first_and_the_request_stays_verbatim():
    system, request = SystemMessage("You read reports."), "Read it all, and sum the second column."
    held = push_all(SlidingWindow(3, scripted()), [system, HumanMessage(request), *tool_loop(4)])

    assert held[0] == system
    assert request in held[1].text
    assert held[2:] == tool_loop(1, start=3)


def test_a_failed_model_call_loses_no_message(api, caplog):
    model, messages = scripted(RuntimeError("down")), chat(6)
    window = api.window(2, model)

    assert push_all(window, messages[:5]) == messages[:5]
    assert "The summary model failed" in caplog.text
    model.replies = ["Back."]
    assert push_all(window, messages[5:])[1:] == messages[4:]
    assert all(message.text in model.prompts[-1][-1].text for message in messages[:4])


def test_a_window_survives_a_restart_and_its_media_can_be_recovered(store, tmp_path):
    image = {"type": "image", "base64": "aGVsbG8gd29ybGQ=", "mime_type": "image/png"}
    messages = [HumanMessage([{"type": "text", "text": "See."}, image]), *order_turns(3)]
    model, path = scripted(), str(tmp_path / "storage.db")
    options = {"provenance_store": store, "thread_id": "user.1"}
    with SqliteStore.from_conn_string(path) as storage:
        window = SlidingWindow(3, model, storage=storage, **options)
        before = push_all(window, messages[:7]), window.get_stats()

    with SqliteStore.from_conn_string(path) as storage:
        window = SlidingWindow(3, model, storage=storage, **options)
        assert (window.get_messages(), window.get_stats()) == before
        push_all(window, messages[7:])
        assert transcript(store, storage, "user.1") == messages
        [excerpt] = Recovery(store, storage=storage).fact("TRK700000", "user.1")
    assert "TRK700000" in excerpt.text
    assert image["base64"] not in str(model.prompts)
    assert store.verify().ok


async def test_an_async_storage_works_through_the_async_twins(tmp_path):
    async with AsyncSqliteStore.from_conn_string(str(tmp_path / "storage.db")) as storage:
        for message in chat(4):
            await SlidingWindow(2, scripted(), storage=storage).apush(message)
        window = SlidingWindow(2, scripted(), storage=storage)
        assert (await window.aget_messages())[1:] == chat(4)[2:]
        with pytest.raises(CheckpointError, match="Await"):
            window.get_messages()


def test_workers_take_turns_on_one_thread_and_do_not_see_another(api):
    storage, messages = InMemoryStore(), chat(6)
    one, two, other = (api.window(2, scripted(), storage=storage, thread_id=t) for t in "aab")
    for number, message in enumerate(messages):
        (one if number % 2 else two).push(message)

    assert one.get_messages() == two.get_messages()
    assert one.get_stats().total_messages == 6
    assert other.get_messages() == []


def test_an_eviction_that_was_not_saved_is_superseded_by_the_next(store):
    class Faulty(InMemoryStore):
        writes_left = 5  # three pushes and an eviction; the window after it is refused

        def put(self, *args, **kwargs):
            self.writes_left -= 1
            if self.writes_left == 0:
                raise OSError("disk full")
            super().put(*args, **kwargs)

    storage, messages = Faulty(), chat(4)
    window = SlidingWindow(2, scripted(), storage=storage, provenance_store=store, thread_id="t")
    with pytest.raises(CheckpointError):
        push_all(window, messages[:3])
    assert window.get_messages() == messages[:3]
    summary = push_all(window, messages[3:])[0]

    assert [record.summary_id for record in store.history("t")] == [summary.id]
    assert len(store.history("t", include_superseded=True)) == 2
    assert transcript(store, storage) == messages


def test_a_new_window_on_an_old_thread_supersedes_nothing(store):
    for _ in range(2):
        push_all(SlidingWindow(2, scripted(), provenance_store=store, thread_id="t"), chat(3))
    assert [record.location for record in store.history("t")] == ["nowhere"] * 2


def test_when_told_to_raise_it_evicts_nothing_unrecorded(tmp_path):
    (tmp_path / "file").touch()
    options = {"provenance_store": tmp_path / "file" / "audit.db", "thread_id": "t"}
    window = SlidingWindow(2, scripted(), on_store_error="raise", **options)
    with pytest.raises(StoreError):
        push_all(window, chat(3))
    assert window.get_messages() == chat(3)


async def test_concurrent_pushes_keep_their_order(store):
    storage, messages = InMemoryStore(), chat(12)
    window = SlidingWindow(3, scripted(), storage=storage, provenance_store=store, thread_id="t")
    await asyncio.gather(*map(window.apush, messages))
    assert transcript(store, storage) == messages


def test_threads_can_share_a_window():
    window = SlidingWindow(3, scripted())
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(window.push, chat(24)))
    held = " ".join(message.text for message in window.get_messages())

    assert window.get_stats().evictions == 21
    assert all(f"TCK-{100 + n}" in held for n in range(24))


async def test_a_cancelled_push_loses_nothing_and_frees_the_window():
    asked, release, messages = asyncio.Event(), asyncio.Event(), chat(4)

    async def generate(**_):
        asked.set()
        await release.wait()
        return "Summarized."

    window = SlidingWindow(1, generate=generate)
    await window.apush(messages[0])
    running, waiting, last = (asyncio.create_task(window.apush(m)) for m in messages[1:])
    await asked.wait()
    for task in (waiting, running):
        assert await window.aget_messages() == messages[:2]
        task.cancel()
        await asyncio.wait([task])
    release.set()
    await last

    assert (await window.aget_stats()).total_messages == 3
    assert "TCK-101" in (await window.aget_messages())[0].text


@given(
    size=st.integers(1, 6),
    shapes=st.lists(st.integers(-2, 3), max_size=10),
    outages=st.sets(st.integers(0, 20)),
)
def test_every_message_is_held_or_recoverable_and_calls_stay_paired(
    tmp_path_factory, size, shapes, outages
):
    said = {-2: SystemMessage("Be brief."), -1: HumanMessage("Go on."), 0: AIMessage("Yes.")}
    groups = [[said[n]] if n in said else parallel(f"g{at}", n) for at, n in enumerate(shapes)]
    model, storage = scripted(), InMemoryStore()
    with ProvenanceStore(tmp_path_factory.getbasetemp() / "windows.db") as store:
        store.forget("t")
        window = SlidingWindow(size, model, storage=storage, provenance_store=store, thread_id="t")
        for number, group in enumerate(groups):
            model.replies = [""] if number in outages else ["Talk."]
            held = push_all(window, group)
            assert_calls_are_paired(held)
            assert held[-len(group) :] == group
            if number not in outages:
                prompts = next((at for at, n in enumerate(shapes) if n != -2), len(shapes))
                assert window.get_stats().windowed_messages <= max(size, prompts + len(group))
        pushed = [message for group in groups for message in group]
        assert window.get_stats().total_messages == len(pushed)
        assert transcript(store, storage) == pushed


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: SlidingWindow(0, scripted()), "window_size"),
        (lambda: SlidingWindow(2), "pass a model"),
        (lambda: SlidingWindow(2, scripted(), summary_budget=0), "summary_budget"),
        (lambda: SlidingWindow(2, scripted(), storage={}), "BaseStore"),
        (lambda: SlidingWindow(2, scripted()).push(chat(2)), "role/content dict, not list"),
    ],
)
def test_a_bad_argument_is_named(mistake, named):
    with pytest.raises(ConfigurationError, match=named):
        mistake()
