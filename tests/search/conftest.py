import pytest

from tests.search.agents import Chat


@pytest.fixture
def chat(store):
    return Chat(store)
