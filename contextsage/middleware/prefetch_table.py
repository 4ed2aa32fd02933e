"""Holds the process's prefetched summaries, within bounds, and counts how each one ends."""

import atexit
import os
import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from contextsage import metrics
from contextsage._util.background import Background
from contextsage._util.erasure_listeners import listen_for_erasures
from contextsage.metrics import Waste
from contextsage.pipeline.head_start import HeadStart

MAX_RUNNING = 16
MAX_ENTRIES = 4_096
MAX_UNUSED_PER_AGENT = 4
MAX_CHARACTERS = 16_000_000
MAX_AGE_SECONDS = 3_600.0


@dataclass(eq=False)
class Prefetch:
    """One summary that was begun ahead of time. A wasted one stays, empty, to limit the next."""

    agent: Hashable
    """This names one agent's work on one thread, for one tenant."""
    thread_id: str
    opening: str
    """This names the first message to replace, which tells an edit from another history."""
    positions: Sequence[int]
    checksum: str
    background: Background
    head_start: HeadStart | None = field(default_factory=HeadStart)
    """It is None once the summary is used or wasted."""
    epoch: int | None = None
    has_failed: bool = False
    started_at: float = field(default_factory=time.monotonic)


class PrefetchTable:
    """Refuses new work when it is full. Evicting would have two threads pay for each other's."""

    _timer: threading.Timer | None

    def __init__(self) -> None:
        self._empty()
        listen_for_erasures(self)
        if hasattr(os, "register_at_fork"):
            # A child has none of its parent's threads, and would wait for them for ever.
            os.register_at_fork(after_in_child=self._empty)

    def list_of(self, agent: Hashable) -> list[Prefetch]:
        """Lists the agent's entries, oldest first."""
        with self._lock:
            self._expire()
            return list(self._by_agent.get(agent, ()))

    def admit(self, entry: Prefetch, known: Sequence[Prefetch]) -> bool:
        """Adds an entry if there is room, and its agent has gained none beside the `known` ones."""
        with self._lock:
            others = self._by_agent.get(entry.agent, [])
            if (
                len(self._running) >= MAX_RUNNING
                or len(self._characters) >= MAX_ENTRIES
                or len(others) >= MAX_UNUSED_PER_AGENT
                or sum(self._characters.values()) >= MAX_CHARACTERS
                or not set(others) <= set(known)
            ):
                return False
            self._by_agent[entry.agent], self._characters[entry] = [*others, entry], 0
            self._running.add(entry)
            metrics.count_prefetch_started()
            self._watch()
            return True

    def note_end(self, entry: Prefetch) -> None:
        """Frees the place of a thread that has ended. One that hangs keeps it."""
        with self._lock:
            self._running.discard(entry)
            if entry.head_start and entry in self._characters:
                self._characters[entry] = entry.head_start.characters

    def settle(self, entry: Prefetch, waste: Waste | None) -> None:
        """Lets go of the summary, as used or as wasted. Only the first verdict counts."""
        with self._lock:
            if entry.head_start is None:
                return
            entry.head_start, entry.has_failed = None, waste in ("failed", "hung")
            if entry in self._characters:
                self._characters[entry] = 0
            entry.background.cancel()
            metrics.count_prefetch_ended(waste)

    def remove(self, entry: Prefetch, waste: Waste | None) -> None:
        """Settles an entry, and forgets that there was one."""
        with self._lock:
            self.settle(entry, waste)
            if self._characters.pop(entry, None) is not None:
                self._by_agent[entry.agent].remove(entry)
                if not self._by_agent[entry.agent]:
                    del self._by_agent[entry.agent]
            if self._timer and not self._characters:
                self._timer.cancel()
                self._timer = None

    def drop_thread(self, thread_id: str) -> None:
        """Removes the entries of a thread that was erased."""
        with self._lock:
            for entry in [one for one in self._characters if one.thread_id == thread_id]:
                self.remove(entry, "erased")

    def close(self) -> None:
        """Removes every entry, and waits for nothing."""
        with self._lock:
            for entry in list(self._characters):
                self.remove(entry, "unused")

    def _empty(self) -> None:
        self._lock = threading.RLock()
        self._characters: dict[Prefetch, int] = {}
        """This has every entry, oldest first, with the size of its text."""
        self._by_agent: dict[Hashable, list[Prefetch]] = {}
        self._running: set[Prefetch] = set()
        self._timer = None

    def _expire(self) -> float | None:
        """Removes the old entries, and gives the seconds until the next one is old."""
        while oldest := next(iter(self._characters), None):
            if (left := oldest.started_at + MAX_AGE_SECONDS - time.monotonic()) > 0:
                return left
            self.remove(oldest, "unused")
        return None

    def _watch(self) -> None:
        """Sees to it that entries also end in a process that falls idle, or exits."""
        if self._timer or (left := self._expire()) is None:
            return
        # Handlers run last first, so this one counts before the metrics' exporter shuts down.
        atexit.unregister(self.close)
        atexit.register(self.close)
        timer = threading.Timer(left, self._wake)
        timer.name, timer.daemon = "contextsage-expiry", True
        with suppress(RuntimeError):  # the process may have no more threads
            timer.start()
            self._timer = timer

    def _wake(self) -> None:
        with self._lock:
            self._timer = None
            self._watch()


TABLE = PrefetchTable()
"""All middlewares share it, so that the bounds also hold where each request makes its own."""
