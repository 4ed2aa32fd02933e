"""Goes through one thread or all of them, and reports the progress."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from contextsage._util.workers import call_on_loop, stop_if_cancelled
from contextsage.errors import ConfigurationError
from contextsage.recovery.reader import ThreadReader
from contextsage.store.api import ThreadId, optional_id_text

T = TypeVar("T")

Progress = Callable[[str, int, int], object]
"""Is called with the ID of the thread that was just finished, the number done and the total."""


def choose_threads(reader: ThreadReader, action: str, thread_id: ThreadId | None) -> list[str]:
    """Lists the threads for an `action` that compares the records with the sources."""
    named = optional_id_text(thread_id)
    if not reader.sources:
        raise ConfigurationError(f"{action} needs a checkpointer or storage, or logs")
    if named is not None:
        return [named]
    recorded = {thread.thread_id for thread in reader.store.threads(limit=None)}
    others = () if reader.record_log.scope.is_limited else reader.sources
    return sorted(recorded.union(*(source.list_threads() for source in others)))


def track(thread_ids: list[str], progress: Progress | None) -> Iterator[str]:
    """Yields each ID, and tells `progress` of it when the caller comes back for the next."""
    for done, thread_id in enumerate(thread_ids, 1):
        stop_if_cancelled()
        yield thread_id
        if progress:
            call_on_loop(partial(progress, thread_id, done, len(thread_ids)))


def report_on_loop(progress: Callable[..., T]) -> Callable[..., T]:
    """Wraps `progress` so that it runs on an async caller's event loop."""
    return lambda *step: call_on_loop(partial(progress, *step))
