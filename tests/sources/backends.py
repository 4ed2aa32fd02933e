"""Defines a checkpointer and a LangGraph store that have only async methods."""

import threading

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore


class AsyncOnlySaver(BaseCheckpointSaver):
    """Keeps its checkpoints in `inner`, and awaits `before_read` ahead of each read."""

    def __init__(self, inner=None):
        super().__init__()
        self.inner = inner or InMemorySaver()
        self.threads = set()

    async def before_read(self):
        self.threads.add(threading.current_thread())

    async def aget_tuple(self, config):
        await self.before_read()
        return self.inner.get_tuple(config)

    async def alist(self, config, **options):
        await self.before_read()
        for saved in list(self.inner.list(config, **options)):
            yield saved

    async def aput(self, *args):
        return self.inner.put(*args)

    async def aput_writes(self, *args, **options):
        self.inner.put_writes(*args, **options)

    async def adelete_thread(self, thread_id):
        self.inner.delete_thread(thread_id)

    def get_next_version(self, current, channel):
        return self.inner.get_next_version(current, channel)


class AsyncOnlyStore(BaseStore):
    """Keeps its items in memory, and notes the threads that it is called on."""

    def __init__(self):
        self.inner = InMemoryStore()
        self.threads = set()

    def batch(self, ops):
        raise NotImplementedError

    async def abatch(self, ops):
        self.threads.add(threading.current_thread())
        return self.inner.batch(ops)
