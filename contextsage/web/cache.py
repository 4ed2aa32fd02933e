"""Shares slow reads between requests, and runs the slowest while pages are served.

The results are kept in a `BoundedCache`. A stamp says whether one is still current.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

from contextsage._util.bounded_cache import LONGEST_LIFE_SECONDS, BoundedCache, Key
from contextsage._util.steps import arun
from contextsage._util.workers import Job, Workers
from contextsage.web.failures import describe_failure

T = TypeVar("T")

PATIENCE_SECONDS = 1.0
"""A page waits this long for a check, and is then sent without it."""
GRACE_SECONDS = 10.0

_MOMENT_SECONDS = 0.05
_HEAD_START_SECONDS = 0.2
_BACKGROUND_JOBS = 4
_FOREGROUND_JOBS = 8
_CLOSING_SECONDS = 10
_SWEEP_SECONDS = 10


@dataclass(frozen=True)
class Answer(Generic[T]):
    """Holds the latest result, if there is one yet."""

    value: T | None = None
    error: str | None = None
    as_of: datetime | None = None
    is_pending: bool = False
    """Says whether a newer one is being worked out."""


@dataclass
class _Entry:
    answer: Answer[Any] = field(default_factory=Answer)
    stamp: Hashable = None
    seconds: float = 0.0
    finished_at: float = 0.0
    task: "asyncio.Task[Any] | None" = None
    task_stamp: Hashable = None
    started_at: float = 0.0
    is_background: bool = False

    @property
    def is_running(self) -> bool:
        return self.task is not None and not self.task.done()

    @property
    def size(self) -> int:
        return getattr(self.answer.value, "size", 0)

    @property
    def read_at(self) -> float | None:
        return self.finished_at if self.answer.as_of and not self.is_running else None

    def discard(self) -> None:
        if self.task and self.is_background:
            self.answer = Answer()
            with suppress(RuntimeError):  # its loop is closed
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    def is_current(self, stamp: Hashable) -> bool:
        age = time.monotonic() - self.finished_at
        return (
            self.answer.as_of is not None and self.stamp == stamp and age < lifetime(self.seconds)
        )


def lifetime(seconds: float) -> float:
    """Says for how long to reuse a result that took `seconds`. No stamp shows tampering.

    What is quick is as good as never reused: 0.1 s gives 1 s, and 1 s gives 100 s.
    """
    return min(100 * seconds**2, LONGEST_LIFE_SECONDS)


class Cache:
    """Belongs to one application, and is used from its event loop alone."""

    def __init__(self, kept: BoundedCache) -> None:
        self.kept, self._token = kept, object()
        self._foreground = Workers("explorer", _FOREGROUND_JOBS)
        self._background = Workers("explorer-check", _BACKGROUND_JOBS)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._sweep: asyncio.TimerHandle | None = None
        self._busy: set[threading.Thread] = set()

    async def fetch(self, key: Key, stamp: Hashable, compute: Callable[[], T]) -> T:
        """Returns the current result, and waits for it if need be. Errors are not kept."""
        entry = self._open(key)
        if entry.is_current(stamp):
            current: T = entry.answer.value  # type: ignore[assignment]
            return current
        if not (entry.task and entry.is_running and entry.task_stamp == stamp):
            entry.task = self._start(entry, stamp, compute)
        result: T = await asyncio.shield(entry.task)
        return result

    async def refresh(self, key: Key, stamp: Hashable, compute: Callable[[], T]) -> T:
        """Works out anew what is usually quick. If that is held up, a very recent result will do.

        A checkpointer makes its readers take turns, and a check's turns are long.
        """
        entry = self._open(key)
        is_recent = entry.stamp == stamp and time.monotonic() - entry.finished_at < GRACE_SECONDS
        if not (entry.task and entry.is_running and entry.task_stamp == stamp):
            entry.task = self._start(entry, stamp, compute)
        await asyncio.wait([task := entry.task], timeout=_MOMENT_SECONDS if is_recent else None)
        result: T = task.result() if task.done() else entry.answer.value  # type: ignore[assignment]
        return result

    async def poll(
        self, key: Key, stamp: Hashable, compute: Callable[[], T], deadline: float
    ) -> Answer[T]:
        """Returns the latest result, and starts on a newer one unless that is current.

        It waits for that until the monotonic `deadline`, unless it is known to take longer.
        """
        entry = self._open(key)
        entry.is_background = True
        if not (entry.is_current(stamp) or entry.is_running):
            # A page that cannot wait for it any more should not have to compete with it either.
            delay = _HEAD_START_SECONDS if time.monotonic() > deadline else 0.0
            entry.task = self._start(entry, stamp, compute, delay)
        if entry.task and entry.is_running and entry.seconds < PATIENCE_SECONDS:
            until = min(deadline, entry.started_at + PATIENCE_SECONDS)
            await asyncio.wait([entry.task], timeout=max(until - time.monotonic(), 0))
        return replace(entry.answer, is_pending=entry.is_running)

    def peek(self, key: Key) -> Answer[Any]:
        """Returns the latest result, and starts nothing."""
        entry: _Entry = self.kept.peek(self._own(key)) or _Entry()
        return replace(entry.answer, is_pending=entry.is_running)

    def forget(self, scope: Hashable, thread_id: str | None) -> None:
        """Forgets all finished reading of one thread, or the results about all of a scope's."""
        self.kept.drop(
            lambda key, entry: key[:2] == (scope, thread_id) and entry.read_at is not None
        )

    async def close(self) -> None:
        """Stops all work and waits for that, so that the databases can then be closed."""
        self.kept.drop(lambda *_: True)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for thread in list(self._busy):
            await asyncio.to_thread(thread.join, _CLOSING_SECONDS)

    def _open(self, key: Key) -> _Entry:
        return self.kept.open(self._own(key), _Entry)

    def _own(self, key: Key) -> Key:
        """Keeps its results apart from those of another application on the same `Recovery`."""
        return key._replace(name=(self._token, key.name))

    def _start(
        self, entry: _Entry, stamp: Hashable, compute: Callable[[], T], delay: float = 0.0
    ) -> "asyncio.Task[T | None]":
        entry.task_stamp, entry.started_at = stamp, time.monotonic()
        task = asyncio.create_task(self._run(entry, stamp, compute, delay))
        self._tasks.add(task)
        task.add_done_callback(self._finish)
        return task

    def _finish(self, task: "asyncio.Task[Any]") -> None:
        self._tasks.discard(task)
        with suppress(asyncio.CancelledError):
            task.exception()  # or else asyncio would log its text, if the request has gone
        self.kept.evict()
        if self._sweep is None:
            self._sweep = task.get_loop().call_later(_SWEEP_SECONDS, self._sweep_idle)

    def _sweep_idle(self) -> None:
        """Lets content leave the memory also while no request comes."""
        self.kept.evict()
        loop = asyncio.get_running_loop()
        self._sweep = loop.call_later(_SWEEP_SECONDS, self._sweep_idle) if len(self.kept) else None

    async def _run(
        self, entry: _Entry, stamp: Hashable, compute: Callable[[], T], delay: float
    ) -> T | None:
        as_of, seconds = datetime.now(UTC), 0.0

        def work() -> T:
            nonlocal seconds
            self._busy.add(threading.current_thread())
            started = time.monotonic()
            try:
                return compute()
            finally:
                seconds = time.monotonic() - started
                self._busy.discard(threading.current_thread())

        workers = self._background if entry.is_background else self._foreground
        try:
            await asyncio.sleep(delay)
            answer = Answer(await arun(workers.run(Job(work))), as_of=as_of)
        except Exception as error:
            if not entry.is_background:
                raise
            answer = Answer(error=describe_failure(error), as_of=as_of)
        entry.answer, entry.stamp, entry.seconds = answer, stamp, seconds
        entry.finished_at = time.monotonic()
        return answer.value
