"""Runs calls that may block in bounded daemon threads, so that a caller can stop waiting for one.

The loop's default executor will not do. Hung calls would fill it and keep the process from exiting,
and a saver may need it for the very call that a worker waits for.

An async caller does more than wait. It makes the calls that its worker hands back to it: those of
an async checkpointer, and the callbacks that belong on the loop. Outside a worker the functions
here make their calls in place, so the same code serves sync callers.
"""

import asyncio
import math
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Hashable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial, wraps
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar
from weakref import WeakValueDictionary

from contextsage._util.steps import Steps, arun, call_either


class _HasLane(Protocol):
    @property
    def _lane(self) -> str:
        """This names what the methods wait for. Those of one lane never hold up another's."""


P = ParamSpec("P")
S = TypeVar("S", bound=_HasLane)
T = TypeVar("T")
U = TypeVar("U")

Patience = Callable[[], float]
"""Gives the seconds for which a job may show no progress. It is asked again when they are over."""

MAX_WORKERS_PER_LOOP = 32

# Not a context variable: a copy of that could reach the loop, which would then wait for itself.
_this_thread = threading.local()


class OverdueError(TimeoutError):
    """A job showed no progress for longer than its caller's patience."""


class Job(Generic[T]):
    """Holds one call for a worker, with a copy of the caller's context variables."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.active_at = time.monotonic()
        """This is when it last made progress, or when the queue that it stood in last moved."""
        self.has_progressed = self.is_computing = self.is_abandoned = False
        self._work, self._context = work, copy_context()
        self._outcome: Future[T] = Future()
        self._interrupts: list[Callable[[], None]] = []
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._requests: asyncio.Queue[Callable[[], Awaitable[Any]] | None] = asyncio.Queue()
        self._replies: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def _run(self) -> None:
        try:
            self._outcome.set_result(self._context.run(self._work))
        except BaseException as error:
            self._outcome.set_exception(error)

    def _wake_caller(self) -> None:
        if self._loop:
            with suppress(RuntimeError):  # the loop was closed after the caller gave up
                self._loop.call_soon_threadsafe(self._requests.put_nowait, None)

    def _wait(self, seconds_left: Callable[[], float]) -> T:
        while not self._outcome.done():
            wait([self._outcome], seconds_left())
        return self._outcome.result()

    async def _serve(self, seconds_left: Callable[[], float]) -> T:
        """Awaits the calls that the worker hands over, until its work is done."""
        while not self._outcome.done():
            acall, seconds = None, seconds_left()
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    acall = await self._requests.get()
            if acall:
                try:
                    self._replies.put((await acall(), None))
                except Exception as error:
                    self._replies.put((None, error))
        return self._outcome.result()

    def _hand_over(self, acall: Callable[[], Awaitable[U]], loop: asyncio.AbstractEventLoop) -> U:
        """Has the caller await the call, and blocks the worker's thread until it has."""
        stop_if_cancelled()
        loop.call_soon_threadsafe(self._requests.put_nowait, acall)
        result: U
        result, error = self._replies.get()
        if error is not None:
            raise error
        return result

    def _abandon(self) -> None:
        self._replies.put((None, asyncio.CancelledError()))
        with self._lock:
            self.is_abandoned = True
            for interrupt in self._interrupts:
                interrupt()


class Workers:
    """Runs at most `limit` jobs at once. The others wait in order of arrival, without a thread.

    A thread cannot be stopped, so a job that was given up on counts until it ends.
    """

    def __init__(self, name: str, limit: float = math.inf) -> None:
        self.is_stalled = False
        """While this is set, the progress of running jobs does not count for those that wait."""
        self._name, self._limit = name, limit
        self._lock = threading.Lock()
        self._running: set[Job[Any]] = set()
        self._queued: dict[Job[Any], None] = {}
        self._active_at = -math.inf

    @property
    def abandoned(self) -> int:
        """This many jobs still run although their callers have gone."""
        with self._lock:
            return sum(job.is_abandoned for job in self._running)

    def run(self, job: Job[T], patience: Patience = lambda: math.inf) -> Steps[T]:
        """Runs the job in a worker, and raises `OverdueError` if `patience` runs out.

        That and cancellation return at once. A job that has not started then never does, and one
        that has stops when it next calls `stop_if_cancelled` or hands a call over.
        """

        def seconds_left() -> float:
            with self._lock:
                for running in self._running:
                    if running.is_computing:
                        self._note_progress(running)
                if job in self._queued:
                    job.active_at = max(job.active_at, self._active_at)
            if (seconds := job.active_at + patience() - time.monotonic()) <= 0:
                raise OverdueError
            return min(seconds, threading.TIMEOUT_MAX)

        def call() -> T:
            with self._submit(job):
                return job._wait(seconds_left)

        async def acall() -> T:
            job._loop = asyncio.get_running_loop()
            with self._submit(job):
                return await job._serve(seconds_left)

        return call_either(call, acall)

    def _note_progress(self, job: Job[Any]) -> None:
        job.active_at, job.has_progressed = time.monotonic(), True
        if not self.is_stalled:
            self._active_at = job.active_at

    @contextmanager
    def _submit(self, job: Job[Any]) -> Iterator[None]:
        with self._lock:
            if is_free := len(self._running) < self._limit:
                self._running.add(job)
            else:
                self._queued[job] = None
        try:
            if is_free:
                self._start(job)
            yield
        finally:
            with self._lock:
                self._queued.pop(job, None)
            if not job._outcome.done():
                job._abandon()

    def _start(self, job: Job[Any]) -> None:
        name = f"contextsage-{self._name}"
        try:
            threading.Thread(target=self._work_off, args=[job], name=name, daemon=True).start()
        except RuntimeError:  # the process may have no more threads, or is exiting
            outer = vars(_this_thread).copy()
            if job._loop is None:
                self._work_off(job)
                vars(_this_thread).update({"job": None, **outer})
                return
            with self._lock:
                self._running.remove(job)
            raise

    def _work_off(self, first: Job[Any]) -> None:
        job: Job[Any] | None = first
        while job:
            _this_thread.job, _this_thread.workers = job, self
            job._run()
            done, job = job, self._take_next(job)
            done._wake_caller()

    def _take_next(self, done: Job[Any]) -> Job[Any] | None:
        with self._lock:
            self._running.remove(done)
            if job := next(iter(self._queued), None):
                del self._queued[job]
                self._running.add(job)
                job.active_at = max(job.active_at, self._active_at)
            return job


_shared: WeakValueDictionary[Hashable, Workers] = WeakValueDictionary()


def shared_workers(name: str, limit: float = math.inf, lane: Hashable = None) -> Workers:
    """Returns the process's workers of this name and lane, which last as long as they are used."""
    return _shared.setdefault((name, lane), Workers(name, limit))


if hasattr(os, "register_at_fork"):
    # A child has none of its parent's threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=_shared.clear)


def async_twin(
    method: Callable[Concatenate[S, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Returns a coroutine function that runs `method` in a worker. Its name starts with `a`."""

    @wraps(method)
    async def twin(instance: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run_in_worker(partial(method, instance, *args, **kwargs), instance._lane)

    twin.__name__ = f"a{method.__name__}"
    twin.__qualname__ = method.__qualname__.removesuffix(method.__name__) + twin.__name__
    return twin


async def run_in_worker(work: Callable[[], T], lane: str = "") -> T:
    """Runs `work` in one of the workers that this event loop has for the lane."""
    workers = shared_workers("worker", MAX_WORKERS_PER_LOOP, (asyncio.get_running_loop(), lane))
    return await arun(workers.run(Job(work)))


def is_in_worker() -> bool:
    """Tells whether this thread is running a job."""
    return _current_job() is not None


def report_progress() -> None:
    """Tells a worker's caller, and those queued behind it, that the work is moving."""
    if job := _current_job():
        _this_thread.workers._note_progress(job)


@contextmanager
def computing() -> Iterator[None]:
    """Counts a block that waits for nothing as progress, however long it takes."""
    if job := _current_job():
        job.is_computing = True
    try:
        yield
    finally:
        report_progress()
        if job:
            job.is_computing = False


def stop_if_cancelled() -> None:
    """Raises `asyncio.CancelledError` in a worker whose caller no longer waits for it."""
    if (job := _current_job()) and job.is_abandoned:
        raise asyncio.CancelledError


@contextmanager
def interrupt_if_cancelled(interrupt: Callable[[], None]) -> Iterator[None]:
    """Calls `interrupt`, which must not block, if a worker's caller gives up within the block."""
    if (job := _current_job()) is None:
        yield
        return
    with job._lock:
        job._interrupts.append(interrupt)
        if job.is_abandoned:
            interrupt()
    try:
        yield
    finally:
        with job._lock:
            job._interrupts.remove(interrupt)


def call_sync_or_async(call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> T:
    """Makes a call that has two forms, of which a backend may implement only one.

    A worker has an async caller await the async form, and makes the sync call if there is none.
    """
    if (job := _current_job()) and job._loop:
        with suppress(NotImplementedError):
            return job._hand_over(acall, job._loop)
    return call()


def call_on_loop(call: Callable[[], T]) -> T:
    """Makes the call on the event loop of a worker's async caller, or else in place."""

    async def acall() -> T:
        return call()

    return job._hand_over(acall, job._loop) if (job := _current_job()) and job._loop else call()


def _current_job() -> Job[Any] | None:
    return getattr(_this_thread, "job", None)
