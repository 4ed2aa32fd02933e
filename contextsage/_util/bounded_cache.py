"""Holds what was read of threads in memory, within bounds, and never past an erasure."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, Protocol, TypeVar
from weakref import WeakSet

from contextsage._util.erasure_listeners import listen_for_erasures

LONGEST_LIFE_SECONDS = 600.0
MOST_ENTRIES = 200
MOST_BYTES = 300_000_000


class Key(NamedTuple):
    """Names an entry, with all that decides who may see it. One about many threads names none."""

    scope: Hashable
    thread_id: str | None
    name: Hashable


class Entry(Protocol):
    """Is filled by its users after the cache has taken it in, so that no erasure can miss it."""

    @property
    def size(self) -> int:
        """Estimates its bytes."""

    @property
    def read_at(self) -> float | None:
        """Gives the monotonic time from which its life counts, or None while it cannot end."""

    def discard(self) -> None:
        """Is called when it has left the cache, on any OS thread. It cannot block."""


E = TypeVar("E", bound=Entry)

_caches: "WeakSet[BoundedCache]" = WeakSet()


class BoundedCache:
    """Drops the least recently used entries first. OS threads may share it."""

    def __init__(self) -> None:
        self._reset()
        listen_for_erasures(self)
        _caches.add(self)

    def __len__(self) -> int:
        return len(self._entries)

    def open(
        self, key: Key, make: Callable[[], E], is_usable: Callable[[E], bool] = lambda _: True
    ) -> E:
        """Returns the key's entry, or a new one in place of a missing or unusable one."""
        old: E | None = self.peek(key)
        is_stale = old is not None and not is_usable(old)  # which may read, and so has no lock
        self.drop(lambda _, entry: is_stale and entry is old)
        with self._lock:
            if key not in self._entries:
                self._entries[key] = make()
            self._entries.move_to_end(key)
            entry: E = self._entries[key]
        return entry

    def peek(self, key: Key) -> Any:
        """Returns the key's entry or None, and does not count that as a use."""
        self.evict()
        return self._entries.get(key)

    def evict(self) -> None:
        """Drops what is too old, and then all that does not fit beside the entry last used."""
        oldest, total, rank = time.monotonic() - LONGEST_LIFE_SECONDS, 0, 0

        def is_due(_: Key, entry: Entry) -> bool:
            nonlocal total, rank
            if (read_at := entry.read_at) is not None and read_at <= oldest:
                return True
            total, rank = total + entry.size, rank + 1
            return rank > MOST_ENTRIES or (rank > 1 and total > MOST_BYTES)

        self.drop(is_due)

    def drop(self, is_due: Callable[[Key, Any], bool]) -> None:
        """Drops the entries that are due. They are asked for in the order of their last use."""
        with self._lock:
            due = [key for key, entry in reversed(self._entries.items()) if is_due(key, entry)]
            dropped = [self._entries.pop(key) for key in due]
        for entry in dropped:
            entry.discard()

    def drop_thread(self, thread_id: str) -> None:
        """Drops all that may hold something of the thread, in every scope."""
        self.drop(lambda key, _: key.thread_id in (thread_id, None))

    def note_erasures(self, database: str, count: int) -> None:
        """Drops everything if the database has more tombstones than it had, whoever made them."""
        if self._erasures.setdefault(database, count) != count:
            self.drop(lambda *_: True)
            self._erasures[database] = count

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._entries: OrderedDict[Key, Any] = OrderedDict()
        self._erasures: dict[str, int] = {}


def _reset_all() -> None:
    for cache in _caches:
        cache._reset()


if hasattr(os, "register_at_fork"):
    # A thread that holds a lock of the cache, or of an entry, does not exist in a child.
    os.register_at_fork(after_in_child=_reset_all)
