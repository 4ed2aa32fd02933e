"""Tunes Python's garbage collector for the command, which has its process to itself."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def collect_garbage_rarely() -> Iterator[None]:
    """Messages and facts are many small objects, which Python would keep searching for cycles."""
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS, 2)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
