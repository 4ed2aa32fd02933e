"""Tests what is particular to a sliding window's storage."""

import threading

import pytest
from langchain_core.messages import HumanMessage
from langgraph.store.memory import InMemoryStore

from contextsage import CheckpointError
from contextsage.compaction import SlidingWindow
from contextsage.sources import storage_items
from contextsage.sources.window_storage import WindowStorage
from tests.sources.backends import AsyncOnlyStore
from tests.support import scripted


def save_stray_eviction(storage):
    """Saves what an attempt leaves that fails before it saves its window."""
    sources, summary = {0: HumanMessage("Private.")}, HumanMessage("A summary.")
    WindowStorage(storage).save_eviction("t", "stray", sources, summary)


def test_erasure_also_removes_an_eviction_that_no_window_leads_to():
    storage = InMemoryStore()
    save_stray_eviction(storage)

    assert WindowStorage(storage).erase("t")
    assert storage.search(("contextsage",)) == []


def test_a_storage_that_ignores_deletions_is_an_error_and_no_endless_loop():
    class AppendOnlyStore(InMemoryStore):
        def delete(self, namespace, key):
            pass

    storage = AppendOnlyStore()
    save_stray_eviction(storage)

    with pytest.raises(CheckpointError, match="still lists"):
        WindowStorage(storage).erase("t")


async def test_apush_encodes_off_the_loop_and_calls_an_async_only_store_on_it(monkeypatch):
    serializer, coding = storage_items._serializer, set()
    for name in ("dumps_typed", "loads_typed"):

        def spy(value, original=getattr(serializer, name)):  # noqa: B008
            coding.add(threading.current_thread())
            return original(value)

        monkeypatch.setattr(serializer, name, spy)
    storage = AsyncOnlyStore()
    window = SlidingWindow(2, scripted("Counting."), storage=storage)

    for word in ("one", "two", "three"):
        await window.apush(HumanMessage(word))

    assert [one.text for one in await window.aget_messages()][1:] == ["two", "three"]
    assert storage.threads == {threading.current_thread()}
    assert coding and threading.current_thread() not in coding
