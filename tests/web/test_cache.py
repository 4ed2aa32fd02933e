"""The cache is bounded, shares work between requests, and stops when it is closed."""

import asyncio
import math
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from contextsage import StoreError
from contextsage._util.workers import stop_if_cancelled
from contextsage.web import cache as caching
from contextsage.web.cache import Cache, Key


def key(name):
    return Key("scope", "t", name)


@pytest.fixture
async def cache(lasting_cache):
    cache = Cache()
    yield cache
    await cache.close()


async def test_requests_at_the_same_time_share_one_read_until_the_stamp_changes(cache):
    read = count(1).__next__
    assert await asyncio.gather(*(cache.fetch(key("a"), 1, read) for _ in range(5))) == [1] * 5
    assert [await cache.fetch(key("a"), stamp, read) for stamp in (1, 2, 2)] == [1, 2, 2]


async def test_the_least_recently_used_goes_when_there_are_too_many_or_too_large(
    cache, monkeypatch
):
    monkeypatch.setattr(caching, "MOST_ENTRIES", 2)
    for name in "abac":
        await cache.fetch(key(name), 1, lambda: "kept")
    assert [cache.peek(key(name)).value for name in "abc"] == ["kept", None, "kept"]
    for name in "de":
        await cache.fetch(key(name), 1, lambda: SimpleNamespace(size=caching.MOST_BYTES))
    assert [bool(cache.peek(key(name)).value) for name in "de"] == [False, True]


async def test_nothing_outlasts_an_erasure_or_the_longest_life(cache, monkeypatch):
    cache.note_erasures(0)
    await cache.fetch(key("a"), 1, lambda: "kept")
    cache.note_erasures(0)
    assert cache.peek(key("a")).value == "kept"
    cache.note_erasures(1)
    assert cache.peek(key("a")).value is None
    await cache.fetch(key("a"), 1, lambda: "kept")
    monkeypatch.setattr(caching, "LONGEST_LIFE_SECONDS", 0)
    assert cache.peek(key("a")).value is None


async def test_an_old_result_is_marked_while_its_successor_runs_and_closing_stops_that(
    cache, monkeypatch
):
    monkeypatch.setattr(caching, "PATIENCE_SECONDS", 60)
    started, stopped = threading.Event(), threading.Event()

    def endless():
        started.set()
        try:
            while not stopped.wait(0.01):
                stop_if_cancelled()
        finally:
            stopped.set()

    assert (await cache.poll(key("a"), 1, lambda: "old", math.inf)).value == "old"
    answer = await cache.poll(key("a"), 2, endless, 0)
    assert (answer.value, answer.is_pending) == ("old", True)
    await asyncio.to_thread(started.wait)
    await cache.close()
    assert stopped.is_set()


async def test_a_quick_read_that_is_held_up_gives_way_to_a_recent_result_only(cache, monkeypatch):
    released = threading.Event()

    def held_up():
        return released.wait() and "new"

    monkeypatch.setattr(caching, "GRACE_SECONDS", 600)
    try:
        assert await cache.refresh(key("a"), 1, lambda: "old") == "old"
        assert await cache.refresh(key("a"), 1, held_up) == "old"
        monkeypatch.setattr(caching, "GRACE_SECONDS", 0)
        waiting = asyncio.create_task(cache.refresh(key("a"), 1, held_up))
        assert not (await asyncio.wait([waiting], timeout=0.2))[0]
    finally:
        released.set()
    assert await waiting == "new"


async def test_a_failed_check_is_an_answer_and_a_failed_read_is_not_kept(cache, monkeypatch):
    monkeypatch.setattr(caching, "PATIENCE_SECONDS", 60)

    def fail():
        raise StoreError("the store is down")

    assert (await cache.poll(key("a"), 1, fail, math.inf)).error == "The store is down."
    with pytest.raises(StoreError):
        await cache.fetch(key("b"), 1, fail)
    assert await cache.fetch(key("b"), 1, lambda: "up") == "up"
