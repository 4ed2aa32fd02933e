from contextlib import ExitStack

import pytest

from contextsage.web import create_app
from tests.browsing import browser
from tests.cli.conftest import demo, demo_folder
from tests.report.conftest import store
from tests.web.serving import Reader, running

__all__ = ["browser", "demo", "demo_folder", "store"]


@pytest.fixture
def explore(store):
    """Serves the store to anyone, unless there is an `authorize`, and gives a client."""
    with ExitStack() as stack:

        def start(recovery=None, store=store, **options):
            app = create_app(store, recovery, **{"authorize": lambda _: {}} | options)
            return stack.enter_context(Reader(stack.enter_context(running(app))))

        yield start


@pytest.fixture
def lasting_cache(monkeypatch):
    """Has even the quickest result reused, as those of a large store are."""
    monkeypatch.setattr("contextsage.web.cache.lifetime", lambda _: 600)
    monkeypatch.setattr("contextsage.web.cache.GRACE_SECONDS", 0)  # a busy machine would use it
