"""Runs work that outlasts the step which began it, in a daemon thread.

A task would end with its event loop, and the loop's executor would hold up its shutdown. Yet an
async client belongs to its loop, so the thread has the loop make those calls while it runs.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent import futures
from contextlib import suppress
from contextvars import Context, ContextVar
from functools import partial
from typing import TypeVar

from contextsage._util.steps import Steps, call_either
from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import ConfigurationError

T = TypeVar("T")

# Nothing announces that a loop has stopped.
_POLL_SECONDS = 0.05
# What has only an async form answers a sync call with one of these, before it does any work.
_NO_SYNC_FORM = (NotImplementedError, TypeError, ConfigurationError)

_current: ContextVar["Background | None"] = ContextVar("contextsage_background", default=None)


class Background:
    """Runs one piece of work, for which callers of any thread or loop may wait.

    Attributes:
        is_async: Says that an async run began it, so that it may make async calls.
        has_lost_loop: Says that the run's loop stopped before the work was done with it.
    """

    def __init__(self, *, trusts_loop: bool = True) -> None:
        loop = _find_running_loop()
        self.is_async, self.has_lost_loop = loop is not None, False
        self._loop = loop if trusts_loop else None
        self._is_cancelled, self._active_at = False, time.monotonic()
        self._lock = threading.Lock()
        self._ended: futures.Future[None] = futures.Future()
        self._ended.set_running_or_notify_cancel()  # so that a cancelled waiter does not cancel it

    @property
    def has_ended(self) -> bool:
        """This says that the work is done or cancelled."""
        return self._ended.done()

    def start(self, work: Callable[[], None], context: Context) -> None:
        """Starts the thread. `work` must handle its own errors. Raises `RuntimeError`."""

        def run() -> None:
            _current.set(self)
            try:
                work()
            finally:
                self._end()

        name = "contextsage-background"
        threading.Thread(target=context.run, args=[run], name=name, daemon=True).start()

    def cancel(self) -> None:
        """Ends all waiting and any call on the loop. A sync call runs on, but none follows it."""
        self._is_cancelled = True
        self._end()

    def wait(self, patience: float) -> Steps[bool]:
        """Waits for the end. Gives False once one call of the work has taken `patience` seconds."""

        def call(seconds: float) -> None:
            if self._loop is _find_running_loop():  # this wait blocks the loop
                self._loop = None
            futures.wait([self._ended], seconds)

        async def acall(seconds: float) -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(self._ended), seconds)

        while not self.has_ended:
            if (left := self._active_at + patience - time.monotonic()) <= 0:
                return False
            yield from call_either(partial(call, left), partial(acall, left))
        return True

    def _end(self) -> None:
        with self._lock:
            if not self.has_ended:
                self._ended.set_result(None)

    def _call(self, call: Callable[[], T], acall: Callable[[], Awaitable[T]] | None) -> T:
        self._stop_if_cancelled()
        self._active_at = time.monotonic()
        if acall is None or not self.is_async:
            return call()

        async def awaited() -> T:
            _current.set(None)  # the loop must never hand a call to itself
            return await acall()

        if answer := self._call_on_loop(awaited):
            return answer.result()
        self._stop_if_cancelled()
        with suppress(*_NO_SYNC_FORM):
            return call()
        return asyncio.run(awaited())

    def _call_on_loop(self, acall: Callable[[], Awaitable[T]]) -> futures.Future[T] | None:
        """Gives None if the loop stops first."""
        if (loop := self._loop) is None:
            return None
        answer: futures.Future[T] = futures.Future()
        tasks: list[asyncio.Future[T]] = []

        def pass_on(task: asyncio.Future[T]) -> None:
            if task.cancelled():
                self._loop = None
            elif error := task.exception():
                answer.set_exception(error)
            else:
                answer.set_result(task.result())

        def begin() -> None:
            tasks.append(asyncio.ensure_future(acall()))
            tasks[0].add_done_callback(pass_on)

        try:
            with suppress(RuntimeError):  # the loop is closed
                if loop.is_running():
                    loop.call_soon_threadsafe(begin)
            while self._loop and loop.is_running() and not answer.done():
                self._stop_if_cancelled()
                futures.wait([answer], _POLL_SECONDS)
        finally:
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks])
        if answer.done():
            return answer
        self._loop, self.has_lost_loop = None, True
        return None

    def _stop_if_cancelled(self) -> None:
        stop_if_cancelled()
        if self._is_cancelled:
            raise asyncio.CancelledError


def call_in_own_form(
    call: Callable[[], T], acall: Callable[[], Awaitable[T]], *, is_async: bool
) -> Steps[T]:
    """Is `call_either` for a call to the user's code. `is_async` says that `acall` needs no thread.

    Background work is sync, but makes such a call on the loop of the async run that began it.
    """

    def sync_form() -> T:
        background = _current.get()
        return background._call(call, acall if is_async else None) if background else call()

    return call_either(sync_form, acall)


def _find_running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
