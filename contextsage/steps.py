"""Lets one piece of logic serve sync and async callers.

The logic is a generator that yields each slow call as a `Step`. `run` makes the calls in place and
`arun` awaits them; either sends the result, or throws the error, back into the generator.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Generator
from functools import partial
from typing import Any, NamedTuple, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")


class Step(NamedTuple):
    """One slow call, in both forms."""

    call: Callable[[], Any]
    acall: Callable[[], Awaitable[Any]]


Steps = Generator[Step, Any, T]


def either(call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> Steps[T]:
    """A call that has an async form of its own."""
    result: T = yield Step(call, acall)
    return result


def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Steps[T]:
    """Work that must stay off the event loop."""
    call = partial(function, *args, **kwargs)
    return either(call, lambda: asyncio.to_thread(call))


def pause(seconds: float) -> Steps[None]:
    """A wait."""
    return either(lambda: time.sleep(seconds), lambda: asyncio.sleep(seconds))


def run(steps: Steps[T]) -> T:
    """Runs `steps` to their end in this thread."""
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, step.call())
        except BaseException as error:
            resume = partial(steps.throw, error)


async def arun(steps: Steps[T]) -> T:
    """Runs `steps` to their end without blocking the event loop."""
    resume: Callable[[], Step] = partial(next, steps)
    while True:
        try:
            step = resume()
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            resume = partial(steps.send, await step.acall())
        except BaseException as error:
            resume = partial(steps.throw, error)
