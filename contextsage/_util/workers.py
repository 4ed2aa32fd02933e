"""Runs sync code for an async caller in a worker thread, so that its event loop stays free.

The caller's task does more than wait. It makes the calls that the worker hands back to it: those of
an async checkpointer, and the callbacks that belong on the loop. Outside a worker the functions
here make their calls in place, so the same code serves sync callers.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar
from weakref import WeakValueDictionary

P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")

MAX_WORKERS_PER_LOOP = 32

# A semaphore refers to its loop, so it must not outlive the calls that use it.
_slots: WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakValueDictionary()
# Not a context variable: a copy of that could reach the loop, which would then wait for itself.
_this_thread = threading.local()


def async_twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Returns a coroutine function that runs `method` in a worker. Its name starts with `a`."""

    @wraps(method)
    async def twin(instance: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run_in_worker(partial(method, instance, *args, **kwargs))

    twin.__name__ = f"a{method.__name__}"
    twin.__qualname__ = method.__qualname__.removesuffix(method.__name__) + twin.__name__
    return twin


async def run_in_worker(work: Callable[[], T]) -> T:
    """Runs `work` in a worker thread, with a copy of the caller's context variables.

    Cancellation returns at once. The worker stops when it next calls a function of this module.
    """
    loop = asyncio.get_running_loop()
    slots = _slots.setdefault(loop, asyncio.Semaphore(MAX_WORKERS_PER_LOOP))
    await slots.acquire()
    return await _Worker(work, slots.release).serve()


def stop_if_cancelled() -> None:
    """Raises `asyncio.CancelledError` in a worker whose caller no longer waits for it."""
    if (worker := _current_worker()) and worker.abandoned:
        raise asyncio.CancelledError


def call_sync_or_async(call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> T:
    """Makes a call that has two forms, of which a backend may implement only one.

    A worker has its caller await the async form, and makes the sync call if there is none.
    """
    if worker := _current_worker():
        with suppress(NotImplementedError):
            return worker.hand_over(acall)
    return call()


def call_on_loop(call: Callable[[], T]) -> T:
    """Makes the call in the caller's thread, which for a worker is that of the event loop."""

    async def acall() -> T:
        return call()

    return worker.hand_over(acall) if (worker := _current_worker()) else call()


def _current_worker() -> "_Worker[Any] | None":
    return getattr(_this_thread, "worker", None)


class _Worker(Generic[T]):
    """Runs one piece of work in a thread of its own, on behalf of one task.

    The loop's default executor will not do. A saver may need it for the very call that a worker
    waits for, so enough workers in it would deadlock.
    """

    def __init__(self, work: Callable[[], T], on_exit: Callable[[], None]) -> None:
        self.abandoned = False
        self._work, self._on_exit = work, on_exit
        self._loop = asyncio.get_running_loop()
        self._outcome: Future[T] = Future()
        self._requests: asyncio.Queue[Callable[[], Awaitable[Any]] | None] = asyncio.Queue()
        self._replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    async def serve(self) -> T:
        """Starts the thread, and awaits the calls that it hands over until its work is done."""
        # A daemon, because a worker whose loop was stopped waits for ever and must not block exit.
        thread = threading.Thread(
            target=copy_context().run, args=[self._run], name="contextsage-worker", daemon=True
        )
        try:
            thread.start()
        except RuntimeError:  # the process may have no more threads
            self._on_exit()
            raise
        try:
            while acall := await self._requests.get():
                try:
                    self._replies.put((await acall(), None))
                except Exception as error:
                    self._replies.put((None, error))
            return self._outcome.result()
        finally:
            self.abandoned = True
            self._replies.put((None, asyncio.CancelledError()))

    def hand_over(self, acall: Callable[[], Awaitable[S]]) -> S:
        """Has the task await the call, and blocks the worker's thread until it has."""
        stop_if_cancelled()
        self._loop.call_soon_threadsafe(self._requests.put_nowait, acall)
        result: S
        result, error = self._replies.get()
        if error is not None:
            raise error
        return result

    def _run(self) -> None:
        _this_thread.worker = self
        try:
            self._outcome.set_result(self._work())
        except BaseException as error:
            self._outcome.set_exception(error)
        with suppress(RuntimeError):  # the loop was closed after the caller gave up
            self._loop.call_soon_threadsafe(self._on_exit)
            self._loop.call_soon_threadsafe(self._requests.put_nowait, None)
