import pytest

from contextsage import ProvenanceStore
from contextsage.store.db.backend import Backend
from tests.store.builders import KEY, generations, record


@pytest.fixture
def empty(database_url):
    """A store on each kind of database in turn."""
    with ProvenanceStore(database_url, key=KEY) as store:
        yield store


@pytest.fixture
def filled(empty):
    """Threads "t" and "u", of three generations each."""
    record(empty, *generations("t"), *generations("u"))
    return empty


@pytest.fixture
def short_wait(monkeypatch):
    monkeypatch.setattr(Backend, "wait_seconds", 0.1)
