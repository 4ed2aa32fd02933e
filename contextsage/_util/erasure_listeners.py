"""Tells this process's caches when it has erased a thread, so that no content lingers in memory.

Only the thread's ID is told, whatever the database, so a cache may drop more than it must. It hears
nothing of other processes, and has to check the store before it uses what it holds.
"""

import os
import threading
from typing import Protocol
from weakref import WeakSet


class ErasureListener(Protocol):
    """Holds something of threads in memory."""

    def drop_thread(self, thread_id: str) -> None:
        """Lets go of all that it has of the thread. Any OS thread may call it; it cannot block."""


_listeners: WeakSet[ErasureListener] = WeakSet()
_lock = threading.Lock()


def listen_for_erasures(listener: ErasureListener) -> None:
    """Has the listener told of erasures for as long as something else keeps it alive."""
    with _lock:
        _listeners.add(listener)


def announce_erasure(thread_id: str) -> None:
    """Tells every listener. Call it after the deletion, or a cache could fill again meanwhile."""
    with _lock:
        listeners = list(_listeners)
    for listener in listeners:
        listener.drop_thread(thread_id)


def _renew_lock() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    # The thread that holds the lock does not exist in a child.
    os.register_at_fork(after_in_child=_renew_lock)
