"""Keeps a store that hangs from holding up the agents that use it.

The deadline is on silence, not on the whole call, so a busy store and a large record can take as
long as they need. docs/operations.md states the rules.
"""

import math
import os
import time
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from contextsage._util.steps import Steps, offload
from contextsage._util.workers import Job, OverdueError, Workers
from contextsage.errors import NotFoundError, StoreError
from contextsage.store.db.backend import Backend

T = TypeVar("T")

DEADLINE_SECONDS = 10.0
PAUSE_SECONDS = 30.0
TRIAL_SECONDS = 0.5
"""This is the deadline during a pause."""
SLOW_FAILURE_SECONDS = 2.0
"""A quicker failure, such as a refused record or connection, holds nobody up and pauses nothing."""
MAX_READERS = 6


def read(backend: Backend, work: Callable[[], T]) -> Steps[T]:
    """Makes a call that only reads the store. Every failure of the store is a `StoreError`."""
    return offload(work) if backend.in_memory else _lanes_of(backend)[0].call(work)


def write(backend: Backend, work: Callable[[], T]) -> Steps[T]:
    """Makes a call that writes. Writes have their own workers, as a locked store can be read."""
    # A database in memory cannot hang, and the application's engine may tie it to one thread.
    return offload(work) if backend.in_memory else _lanes_of(backend)[1].call(work)


class _Lane:
    """Runs the reads or the writes of one database, and remembers its last outage."""

    def __init__(self, location: str, limit: int, dependent: "_Lane | None" = None) -> None:
        self._location, self._dependent = location, dependent
        self._workers = Workers("store", limit)
        self._cause = ""
        self._answered_at = self._failed_at = self._waited_at = -math.inf

    @property
    def _is_paused(self) -> bool:
        since = self._failed_at
        return self._answered_at < since and time.monotonic() < since + PAUSE_SECONDS

    def call(self, work: Callable[[], T]) -> Steps[T]:
        job, is_trial = Job(work), self._admit_as_trial()

        def patience() -> float:
            return TRIAL_SECONDS if is_trial and self._is_paused else DEADLINE_SECONDS

        try:
            result = yield from self._workers.run(job, patience)
        except OverdueError:
            if is_trial and self._is_paused:
                self._failed_at = time.monotonic()
                raise StoreError(f"{self._cause}, and it has not answered since") from None
            cause = f"the store at {self._location} did not answer for {DEADLINE_SECONDS:g} s"
            self._note_outage(job.active_at, cause)
            raise StoreError(cause) from None
        except StoreError as error:
            if time.monotonic() - job.active_at >= SLOW_FAILURE_SECONDS:
                self._note_outage(job.active_at, str(error))
            raise
        except NotFoundError:
            self._note_answer()
            raise
        if job.has_progressed:  # a call that needed no database says nothing about it
            self._note_answer()
        return result

    def _admit_as_trial(self) -> bool:
        """Lets one call in each pause wait in full, so that a slow store can come back too."""
        self._workers.is_stalled = is_paused = self._is_paused
        if is_paused and time.monotonic() >= self._waited_at + PAUSE_SECONDS:
            self._waited_at = time.monotonic()
            return False
        return is_paused

    def _note_answer(self) -> None:
        if self._dependent and self._is_paused:
            self._dependent._note_answer()
        self._answered_at, self._workers.is_stalled = time.monotonic(), False

    def _note_outage(self, silent_since: float, cause: str) -> None:
        if self._answered_at > silent_since:  # only this call's connection or thread is stuck
            return
        self._failed_at = self._waited_at = time.monotonic()
        self._cause, self._workers.is_stalled = cause, True
        if self._dependent:
            self._dependent._note_outage(silent_since, cause)


def _lanes_of(backend: Backend) -> tuple[_Lane, _Lane]:
    return _make_lanes(backend.location, backend.max_writers)


# By location, because a primitive that is given a URL makes a new store at each call.
@lru_cache(maxsize=1024)
def _make_lanes(location: str, max_writers: int) -> tuple[_Lane, _Lane]:
    writes = _Lane(location, max_writers)
    return _Lane(location, MAX_READERS, dependent=writes), writes


if hasattr(os, "register_at_fork"):
    # A child has none of its parent's threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=_make_lanes.cache_clear)
