"""Lets one piece of logic serve sync and async callers.

The logic is a generator that yields each slow call as a `Step`. `run` makes the calls in place and
`arun` awaits them; either sends the result, or throws the error, back into the generator.
"""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future
from functools import partial
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

Step = tuple[Callable[[], Any], Callable[[], Awaitable[Any]]]
"""A step is one slow call, in its sync form and its async form."""

Steps = Generator[Step, Any, T]


def call_either(call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> Steps[T]:
    """Makes `call` in a sync run, and awaits `acall` in an async one."""
    result: T = yield call, acall
    return result


def offload(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Steps[T]:
    """Calls `function` in place in a sync run, and in a thread in an async one."""
    call = partial(function, *args, **kwargs)
    return call_either(call, lambda: asyncio.to_thread(call))


def pause(seconds: float) -> Steps[None]:
    """Waits for `seconds` without blocking an event loop."""
    return call_either(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def run(steps: Steps[T]) -> T:
    """Runs `steps` to their end in this thread."""
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            call, _ = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, call())
        except BaseException as error:
            resume = partial(steps.throw, error)


async def arun(steps: Steps[T]) -> T:
    """Runs `steps` to their end without blocking the event loop."""
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            _, acall = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, await acall())
        except BaseException as error:
            resume = partial(steps.throw, error)


class FifoLock:
    """Runs steps one caller at a time, in the order of arrival, without blocking an event loop."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: Future[None] = Future()
        self._last.set_result(None)

    def take(self, steps: Steps[T]) -> Steps[T]:
        """Runs `steps` once all earlier callers are done."""
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # so that cancelling its waiter does not cancel it
        with self._lock:
            previous, self._last = self._last, mine
        try:
            if not previous.done():
                yield from call_either(previous.result, lambda: asyncio.wrap_future(previous))
            return (yield from steps)
        finally:
            # A caller that gave up waiting must not let the next one overtake.
            previous.add_done_callback(lambda _: mine.set_result(None))
