"""Stops waiting for a checker at a time limit, in sync and in async runs.

A thread cannot be stopped, so one that is given up on runs on. Only a few such threads may exist.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, TypeVar

from contextsage._util.steps import Steps, arun, call_either, run
from contextsage.errors import ModelError

T = TypeVar("T")

MAX_HUNG_THREADS = 8

_hung: set[Future[Any]] = set()


def limit_time(steps: Steps[T], seconds: float) -> Steps[T]:
    """Runs `steps`, and raises `TimeoutError` if they take longer than `seconds`."""
    if seconds <= 0:
        raise TimeoutError

    def call() -> T:
        outcome = _start_thread(lambda: run(steps))
        try:
            if not wait([outcome], min(seconds, threading.TIMEOUT_MAX)).done:
                raise TimeoutError
            return outcome.result()
        finally:
            _give_up(outcome)

    async def acall() -> T:
        # `wait_for` would go on waiting for a task that ignores its cancellation.
        task = asyncio.ensure_future(arun(steps))
        try:
            if not (await asyncio.wait([task], timeout=seconds))[0]:
                raise TimeoutError
            return task.result()
        finally:
            task.cancel()

    return call_either(call, acall)


def detach(call: Callable[[], T]) -> Steps[T]:
    """Makes a call that may hang. An async run gives it a thread of its own.

    In the loop's executor it would starve the agent's own work, and keep the loop from closing.
    """

    async def acall() -> T:
        outcome = _start_thread(call)
        try:
            return await asyncio.wrap_future(outcome)
        finally:
            _give_up(outcome)

    return call_either(call, acall)


def _start_thread(call: Callable[[], T]) -> Future[T]:
    if len(_hung) >= MAX_HUNG_THREADS:
        raise ModelError(f"{MAX_HUNG_THREADS} earlier checks have not returned")
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()  # so that cancelling its waiter does not cancel it

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(
        target=copy_context().run, args=[work], name="contextsage-checker", daemon=True
    ).start()
    return outcome


def _give_up(outcome: Future[Any]) -> None:
    """Counts the thread as hung for as long as it has no outcome."""
    _hung.add(outcome)
    outcome.add_done_callback(_hung.discard)
