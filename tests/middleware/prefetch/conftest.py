import asyncio
import threading
import time
from collections import Counter

import pytest

from contextsage._util.background import Background
from contextsage.middleware.prefetch_table import TABLE
from tests.support import order_turn, order_turns, scripted

LIMITS = {"trigger": ("messages", 20), "keep": ("messages", 4), "prefetch": 0.8}
TIMEOUT = 30


def near(start=0):
    """Seventeen messages, of which a prefetch under `LIMITS` replaces the first thirteen."""
    return [*order_turns(4, start), "Thanks."]


def more(number=50):
    """Enough to make `near` due."""
    return [*order_turn(number), "And now?"]


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finish():
    """Waits for the background work, as a user's pause would."""
    for worker in threading.enumerate():
        if worker.name == "contextsage-background":
            wait_until(lambda worker=worker: not worker.is_alive())


def numbered():
    """A summary model whose text says which call made it."""
    return scripted("First notes.", "Second notes.", "Later notes.")


class Gate:
    """A scripted reply that is held back until it is opened."""

    def __init__(self, reply="First notes."):
        self.reply, self.reached, self.opened = reply, threading.Event(), threading.Event()

    def __call__(self, _):
        self.reached.set()
        assert self.opened.wait(TIMEOUT)
        return self.reply


@pytest.fixture
def gate():
    gate = Gate()
    yield gate
    gate.opened.set()


@pytest.fixture
def when_waiting(monkeypatch):
    """Has a function called, from another thread, once a step waits for background work."""

    def arrange(action):
        wait = Background.wait

        def noticed(self, patience):
            if not self.has_ended:
                threading.Timer(0.02, action).start()
            return wait(self, patience)

        monkeypatch.setattr(Background, "wait", noticed)

    return arrange


@pytest.fixture(autouse=True)
def counts(measured, store):
    """Gives the prefetches so far by their fate, and checks that each one has exactly one."""
    totals = Counter()

    def count():
        for name, points in measured().items():
            for point in points if name.startswith("prefetches.") else ():
                reason = point.attributes.get("contextsage.waste_reason")
                totals[reason or name.removeprefix("prefetches.")] += point.value
        return dict(+totals)

    yield count
    TABLE.close()
    finish()
    ends = count()
    assert ends.pop("started", 0) == sum(ends.values())


@pytest.fixture
def loop():
    """An event loop that runs for the whole test, as a server's does."""
    loop = asyncio.new_event_loop()
    runner = threading.Thread(target=loop.run_forever)
    runner.start()
    yield loop
    TABLE.close()
    finish()
    asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    runner.join()
    loop.close()


def run_on(loop):
    return lambda run: asyncio.run_coroutine_threadsafe(run, loop).result(TIMEOUT)


@pytest.fixture
def prefetching(rig):
    return lambda **options: rig(**{"writer": numbered(), **LIMITS, **options})


@pytest.fixture
def prefetched(prefetching):
    """Makes an agent whose thread "t" has a summary ready."""

    def make(history=None, **options):
        agent = prefetching(**options)
        agent.before = agent.send(history or near())
        finish()
        return agent

    return make
