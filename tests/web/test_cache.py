"""The cache is bounded, shares work between requests, and stops when it is closed."""

import asyncio
import math
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from contextsage import StoreError
from contextsage._util.bounded_cache import MOST_BYTES, BoundedCache, Key
from contextsage._util.erasure_listeners import announce_erasure
from contextsage._util.workers import stop_if_cancelled
from contextsage.web import cache as caching
from contextsage.web.cache import Cache


def key(name):
    return Key("scope", "t", name)


@pytest.fixture
async def cache(lasting_cache):
    cache = Cache(BoundedCache())
    yield cache
    await cache.close()


async def test_requests_at_the_same_time_share_one_read_until_the_stamp_changes(cache):
    read = count(1).__next__
    assert await asyncio.gather(*(cache.fetch(key("a"), 1, read) for _ in range(5))) == [1] * 5
    assert [await cache.fetch(key("a"), stamp, read) for stamp in (1, 2, 2)] == [1, 2, 2]


async def test_a_large_result_displaces_others_and_none_outlasts_an_erasure(cache):
    for name in "de":
        await cache.fetch(key(name), 1, lambda: SimpleNamespace(size=MOST_BYTES))
    assert [bool(cache.peek(key(name)).value) for name in "de"] == [False, True]
    await asyncio.to_thread(announce_erasure, "t")
    assert cache.peek(key("e")).value is None


async def test_two_applications_on_one_recovery_keep_their_results_apart(cache):
    await cache.fetch(key("a"), 1, lambda: "kept")
    assert Cache(cache.kept).peek(key("a")).value is None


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
