"""A scan ends and is complete, or says that it is not, however a saver pages."""

from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.redis import AsyncRedisSaver, RedisSaver

from contextsage import CheckpointError, Recovery
from contextsage.sources import listing
from contextsage.sources.listing import Listing
from tests.recovery.rig import Driver, Rig
from tests.savers import open_backend
from tests.sources.backends import AsyncOnlySaver
from tests.support import thread


def name(number):
    return {"configurable": {"thread_id": "t", "checkpoint_id": f"{number:04}"}}


def read(count, page_size, *, before_is="strict", newest_first=True, has_limit=True, cap=None):
    """Lists a chain of checkpoints from a saver with these habits, and returns their numbers."""

    def fetch(before, limit):
        end = count
        if before and before_is != "ignored":
            end = before["number"] + (before_is == "inclusive")
        numbers = sorted(range(end), reverse=newest_first)[: limit if has_limit else None][:cap]
        return [
            CheckpointTuple({**name(one), "number": one}, {}, {}, name(one - 1) if one else None)
            for one in numbers
        ]

    found = Listing(fetch, lambda *_: True).read(page_size, may_page=True)
    return [saved.config["number"] for saved in found]


@given(
    st.integers(0, 40),
    st.integers(2, 9),
    st.sampled_from(["strict", "inclusive", "ignored"]),
    st.booleans(),
    st.booleans(),
)
def test_each_checkpoint_is_listed_once(monkeypatch, count, size, before_is, order, has_limit):
    monkeypatch.setattr(listing, "LONG_LIST", 10)

    found = read(count, size, before_is=before_is, newest_first=order, has_limit=has_limit)

    assert sorted(found) == list(range(count))


def test_a_saver_that_shortens_its_pages_is_read_to_the_end():
    assert sorted(read(20, 8, cap=3)) == list(range(20))


@pytest.mark.parametrize("cap", [3, 8, 15])
def test_a_list_that_is_cut_without_a_word_does_not_pass_for_the_whole(cap):
    with pytest.raises(CheckpointError, match=f"listed {cap} checkpoints and would not list"):
        read(20, 8, before_is="ignored", cap=cap)


@pytest.fixture
def redis(request, driver, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 3)
    with ExitStack() as stack:
        kind = AsyncRedisSaver if driver.runner else RedisSaver
        yield open_backend(kind, request, driver.runner, stack)


def test_on_redis_a_message_is_found_beyond_the_first_page_after_expiry(driver, store, redis):
    agent = Rig(driver, store, redis)
    said = agent.talk(3)
    for key in [key for key in redis.keys.values if agent.records[0].checkpoint_id in key]:
        redis.keys.delete(key)

    # The question that set off the summary was in no other checkpoint.
    assert agent.transcript() == [*said[:4], None, *said[5:]]


def test_on_redis_threads_that_differ_only_in_case_stay_apart(driver, store, redis):
    agent = Rig(driver, store, redis)
    agent.talk(1, config=thread("ann"))
    agent.talk(2, start=5, config=thread("Ann"))

    assert len(agent.recovery.actions("ann")) == 1
    assert agent.recovery.verify().ok


def test_a_redis_that_refuses_a_long_list_is_named_with_the_remedy(
    driver, store, redis, monkeypatch
):
    agent = Rig(driver, store, redis, stock=True)
    agent.talk(3)
    monkeypatch.setattr(listing, "LONG_LIST", 6)
    search = redis.keys.search

    def search_with_a_limit(prefix, query):
        redis.keys.max_search_results = 6 if prefix == "checkpoint" else 10_000
        return search(prefix, query)

    with monkeypatch.context() as patch:
        patch.setattr(redis.keys, "search", search_with_a_limit)
        with pytest.raises(CheckpointError, match=r"listed 6 checkpoints.*MAXSEARCHRESULTS"):
            agent.recovery.backfill("t")

    redis.keys.max_search_results = 10_000
    assert agent.recovery.backfill("t").records == 2


def test_a_sync_call_on_a_saver_that_is_only_async_says_what_to_do(store):
    saver = AsyncOnlySaver()
    Rig(Driver(), store, saver.inner).talk(1)

    with pytest.raises(CheckpointError, match="await the method whose name starts with `a`"):
        Recovery(store, saver).transcript("t")
