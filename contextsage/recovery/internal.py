"""Opens a `Recovery` to the report, the explorer and the commands.

These are functions so that the class shows only what is public.
"""

from copy import copy

from contextsage._util.bounded_cache import BoundedCache
from contextsage.recovery.actions.trail import Trail
from contextsage.recovery.api import Recovery
from contextsage.recovery.reader import ThreadReader
from contextsage.store import ProvenanceStore
from contextsage.store.api import ThreadId


def reader_of(recovery: Recovery) -> ThreadReader:
    """Returns the reader to the report, which needs all of a thread's compactions in one search.

    The public methods would search once for each compaction, which takes quadratic time if
    messages are missing.
    """
    return recovery._reader


def cache_of(recovery: Recovery) -> BoundedCache:
    """Returns the cache to the explorer, which keeps its own results within the same bounds."""
    return recovery._cache


def with_store(recovery: Recovery, store: ProvenanceStore) -> Recovery:
    """Returns a `Recovery` on the same sources that sees the threads of `store`."""
    return with_reader(recovery, ThreadReader(store, recovery._reader.sources))


def with_reader(recovery: Recovery, reader: ThreadReader) -> Recovery:
    """Returns a `Recovery` that reads everything through `reader`."""
    view = copy(recovery)
    view._store, view._reader = reader.store, reader
    return view


def trail_of(recovery: Recovery, thread_id: ThreadId) -> Trail:
    """Reads a thread's calls for those who show its gaps, and do not raise."""
    return recovery._read_trail(thread_id)
