"""Stops waiting for a checker at a time limit, in sync and in async runs.

A thread cannot be stopped, so one that is given up on runs on. Only a few such threads may exist.
"""

import asyncio
import math
from collections.abc import Callable
from typing import TypeVar

from contextsage._util.steps import Steps, arun, call_either, run
from contextsage._util.workers import Job, shared_workers
from contextsage.errors import ModelError

T = TypeVar("T")

MAX_HUNG_THREADS = 8


def limit_time(steps: Steps[T], seconds: float) -> Steps[T]:
    """Runs `steps`, and raises `TimeoutError` if they take longer than `seconds`."""
    if seconds <= 0:
        raise TimeoutError

    async def acall() -> T:
        # `wait_for` would go on waiting for a task that ignores its cancellation.
        task = asyncio.ensure_future(arun(steps))
        try:
            if not (await asyncio.wait([task], timeout=seconds))[0]:
                raise TimeoutError
            return task.result()
        finally:
            task.cancel()

    return call_either(lambda: run(_call_in_worker(lambda: run(steps), seconds)), acall)


def detach(call: Callable[[], T]) -> Steps[T]:
    """Makes a call that may hang. An async run gives it a worker."""
    return call_either(call, lambda: arun(_call_in_worker(call, math.inf)))


def _call_in_worker(call: Callable[[], T], seconds: float) -> Steps[T]:
    workers = shared_workers("checker")
    if workers.abandoned >= MAX_HUNG_THREADS:
        raise ModelError(f"{MAX_HUNG_THREADS} earlier checks have not returned")
    job = Job(call)
    ends_at = job.active_at + seconds  # progress earns a checker no more time
    return workers.run(job, lambda: ends_at - job.active_at)
