"""Holds a computation that may run beside a slow call, and otherwise runs when it is needed."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from typing import Generic, TypeVar

T = TypeVar("T")

# Python runs one thread at a time, so more would only hold up the agents.
_MOST_THREADS = 2
_free_threads = threading.BoundedSemaphore(_MOST_THREADS)


def _forget_threads() -> None:
    global _free_threads
    _free_threads = threading.BoundedSemaphore(_MOST_THREADS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


class Deferred(Generic[T]):
    """Runs `work` once, in whichever thread comes to it first."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._pending = [work]
        self._outcome: Future[T] = Future()

    def start(self) -> None:
        """Begins the work in a daemon thread, if one is free."""
        if not (self._pending and _free_threads.acquire(blocking=False)):
            return

        def run() -> None:
            try:
                self._run()
            finally:
                _free_threads.release()

        name = "contextsage-deferred"
        try:
            threading.Thread(target=copy_context().run, args=[run], name=name, daemon=True).start()
        except RuntimeError:  # the process may have no more threads, or is exiting
            _free_threads.release()

    def result(self) -> T:
        """Does the work or waits for it, and so must not be first called on an event loop."""
        self._run()
        return self._outcome.result()

    def _run(self) -> None:
        with suppress(IndexError):
            work = self._pending.pop()
            try:
                self._outcome.set_result(work())
            except BaseException as error:
                self._outcome.set_exception(error)
