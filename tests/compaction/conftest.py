import asyncio

import pytest

from contextsage import compaction


@pytest.fixture(autouse=True)
def quick_retries(no_pause_between_retries):
    pass


class Twins:
    """The functions or methods of `target`, through their async twins if `awaited`."""

    def __init__(self, target, awaited):
        self._target, self.awaited = target, awaited

    def __getattr__(self, name):
        if not self.awaited:
            return getattr(self._target, name)
        twin = getattr(self._target, f"a{name}")
        return lambda *args, **kwargs: asyncio.run(twin(*args, **kwargs))

    def window(self, *args, **kwargs):
        return Twins(compaction.SlidingWindow(*args, **kwargs), self.awaited)


@pytest.fixture(params=["sync", "async"])
def api(request):
    return Twins(compaction, awaited=request.param == "async")
