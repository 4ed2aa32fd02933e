"""The facts are found while the summary model writes."""

import asyncio
import threading

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from contextsage import IntelligentSummarizationMiddleware
from contextsage._util import deferred
from contextsage._util.cached import cached_property
from contextsage.analysis.analyzer import Analyzer
from tests.support import order_turns, scripted, thread


@pytest.fixture(params=["sync", "async"])
def summarize(request, store, monkeypatch):
    """Compacts a history, and tells whether its analysis ended while the model waited for that."""
    analyzed, analyze, seen = threading.Event(), Analyzer.analyze, []

    def announce(*arguments):
        try:
            return analyze(*arguments)
        finally:
            analyzed.set()

    def run(patience):
        class Writer(FakeListChatModel):
            def _call(self, *arguments, **options):
                seen.append(analyzed.wait(patience))
                return "Notes."

        middleware = IntelligentSummarizationMiddleware(
            Writer(responses=[]),
            trigger=("messages", 4),
            keep=("messages", 1),
            provenance_store=store,
        )
        agent = create_agent(scripted(), middleware=[middleware])
        given = {"messages": [*order_turns(3), "Go on."]}, thread("t")
        if request.param == "sync":
            agent.invoke(*given)
        else:
            asyncio.run(agent.ainvoke(*given))
        return seen == [True]

    monkeypatch.setattr(Analyzer, "analyze", announce)
    return run


def test_the_analysis_runs_during_the_models_call(summarize, store):
    assert summarize(patience=30)
    assert store.history("t")[0].must_keep_facts


def test_without_a_free_thread_it_runs_afterwards(summarize, store, monkeypatch):
    monkeypatch.setattr(deferred, "_free_threads", threading.BoundedSemaphore(0))

    assert not summarize(patience=0.05)
    assert store.history("t")[0].must_keep_facts


def test_a_failure_in_the_other_thread_reaches_the_caller(summarize, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(Analyzer, "_index_passages", fail)

    with pytest.raises(MemoryError):
        summarize(patience=30)


def test_a_cached_property_holds_no_lock_that_a_forked_child_could_wait_for():
    entered, release = threading.Event(), threading.Event()

    class Lazy:
        @cached_property
        def was_first(self):
            if entered.is_set():
                return False
            entered.set()
            return release.wait(10)

    slow, quick = Lazy(), Lazy()
    other = threading.Thread(target=lambda: slow.was_first)
    other.start()
    entered.wait()
    assert quick.was_first is False
    release.set()
    other.join()

    assert slow.was_first is True
