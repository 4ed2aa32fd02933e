import asyncio
from contextlib import ExitStack

import pytest


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda provider: stack.enter_context(provider())


@pytest.fixture
def reader(rig):
    """Makes an agent whose model and summary model are the provider's real client."""
    with asyncio.Runner() as runner:

        def make(server, tool, model=None, **options):
            model = model or server.connect()
            agent = rig(model=model, writer=model, agent={"tools": [tool]}, **options)
            agent.run_async = runner.run  # a client's connections belong to one event loop
            return agent

        yield make
