"""Work that is done thread by thread."""

from collections.abc import Callable, Collection
from typing import TypeVar

from contextsage.steps import Steps

T = TypeVar("T")

Progress = Callable[[str, int, int], object]
"""Is told the ID of the thread that was just finished, the number done and the total."""


def each_thread(
    thread_ids: Collection[str], work: Callable[[str], Steps[T]], progress: Progress | None
) -> Steps[list[T]]:
    """The results, in the order of the IDs."""
    results = []
    for thread_id in sorted(thread_ids):
        results.append((yield from work(thread_id)))
        if progress:
            progress(thread_id, len(results), len(thread_ids))
    return results
