"""A saver that keeps only the latest checkpoint is named as the reason for what is gone."""

from contextlib import ExitStack

import pytest
from langgraph.checkpoint.postgres.shallow import AsyncShallowPostgresSaver, ShallowPostgresSaver
from langgraph.checkpoint.redis import AsyncShallowRedisSaver, ShallowRedisSaver

from contextsage import CheckpointError, NotFoundError
from tests.recovery.rig import Rig, messages_of, statuses_of
from tests.savers import open_backend
from tests.support import thread

SHALLOW = {
    "postgres": (ShallowPostgresSaver, AsyncShallowPostgresSaver),
    "redis": (ShallowRedisSaver, AsyncShallowRedisSaver),
}


@pytest.fixture(params=SHALLOW)
def shallow(request, driver):
    with ExitStack() as stack:
        kind = SHALLOW[request.param][bool(driver.runner)]
        yield open_backend(kind, request, driver.runner, stack)


def test_the_live_messages_come_back_and_the_others_name_the_cause(driver, store, shallow):
    agent = Rig(driver, store, shallow)
    said = agent.talk(3)
    recovery, (first, last) = agent.recovery, agent.records

    found = recovery.transcript("t")

    assert messages_of(found) == [None] * 9 + said[9:]
    lost = [*found[:9], recovery.summary(first.summary_id), *recovery.fact("TRK700000", "t")]
    assert statuses_of(lost) == {"unavailable"}
    assert all("shallow" in one.reason for one in lost)
    assert recovery.summary(last.summary_id).status == "recovered"
    assert recovery.search("t", "TRK700002")[0].message_id == said[10].id
    assert recovery.verify().problems == ()
    actions = recovery.actions("t")
    assert len(actions) == 1
    assert ["shallow" in gap.reason for gap in actions.gaps] == [True, True]
    with pytest.raises(CheckpointError, match="shallow"):
        recovery.context_at("t", said[3].id)
    with pytest.raises(NotFoundError):
        recovery.transcript("t", checkpoint_id=first.checkpoint_id)


def test_backfill_finds_every_thread_and_says_why_it_records_none(
    driver, store, shallow, monkeypatch
):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 2)
    agent = Rig(driver, store, shallow, stock=True)
    for name in "abc":
        agent.talk(2, config=thread(name))

    outcome = agent.recovery.backfill()

    assert (outcome.threads, outcome.records) == (3, 0)
    assert ["shallow" in problem.detail for problem in outcome.problems] == [True] * 3
