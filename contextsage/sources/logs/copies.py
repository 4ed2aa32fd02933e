"""Tells whether a compaction in a log belongs to another thread, from which it was copied."""

from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.sources.logs.history import Window
from contextsage.store import ProvenanceStore
from contextsage.store.internal import RecordLog


def is_recorded_elsewhere(store: ProvenanceStore, thread_id: str, window: Window) -> bool:
    """Says whether another thread has the compaction's record, and this one does not."""
    summary_id = window.snapshot.pointer.checkpoint_id or ""
    if RecordLog(store).recorded(thread_id, [summary_id]):
        return False
    try:
        store.facts(summary_id, limit=1)
    except NotFoundError:
        return False
    except ConfigurationError:  # several threads have it
        return True
    return True


def predates_erasure(store: ProvenanceStore, thread_id: str, window: Window) -> bool:
    """Says whether the thread was forgotten after the compaction was made."""
    _, epoch = RecordLog(store).keys_and_epoch(thread_id)
    return not epoch.includes(None, window.snapshot.created_at)


def was_forgotten_elsewhere(store: ProvenanceStore, window: Window) -> bool:
    """Says whether the compaction is a copy of one that was erased with its thread."""
    return any(predates_erasure(store, origin, window) for origin in window.origins)
