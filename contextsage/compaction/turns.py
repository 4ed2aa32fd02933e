"""A lock that threads and tasks can share."""

import asyncio
import threading
from concurrent.futures import Future
from typing import TypeVar

from contextsage.steps import Steps, either

T = TypeVar("T")


class Turns:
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
                yield from either(previous.result, lambda: asyncio.wrap_future(previous))
            return (yield from steps)
        finally:
            # A caller that gave up waiting must not let the next one overtake.
            previous.add_done_callback(lambda _: mine.set_result(None))
