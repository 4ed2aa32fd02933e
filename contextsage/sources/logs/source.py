"""Gives the logs of coding agents as a source of messages. It never changes a file."""

import threading
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from contextsage._util.workers import stop_if_cancelled
from contextsage.errors import CheckpointError
from contextsage.records import Compaction, Location
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.logs.catalog import (
    Catalog,
    Listing,
    LogPaths,
    Stamp,
    describe_error,
    read_stamp,
)
from contextsage.sources.logs.copies import is_recorded_elsewhere, was_forgotten_elsewhere
from contextsage.sources.logs.files import READ_ERRORS
from contextsage.sources.logs.history import Window
from contextsage.store import ProvenanceStore

# Listing a large folder for every snapshot would take quadratic time over all its threads.
_FEW_FILES = 100
_LISTING_SECONDS = 5.0


class _Parsed(NamedTuple):
    thread_id: str
    stamps: Sequence[Stamp]
    windows: dict[Pointer, Window]


class LogReader(MessageSource):
    """Gives each window of a log as a snapshot. A subclass says where the windows come from."""

    location = Location.LOG
    keeps_copies = False
    why_missing = "its log is not among those given, or was cut short"

    @abstractmethod
    def read_windows(self, thread_id: str) -> dict[Pointer, Window]:
        """Returns all the windows of a thread's log, in its order."""

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        return Pointer("", record.summary_id) if record.location is self.location else None

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        window = self.read_windows(thread_id).get(pointer)
        return window.snapshot if window else None

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        return False

    def describe(self, pointer: Pointer) -> str:
        return "the log"

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        if self.locate(record) in seen:
            return "The log no longer has it."
        if self.read_windows(record.thread_id):
            return "The log no longer has its compaction: it was cut short, or changed."
        return "Its log is not among those given. The agent may have deleted it."

    def erase(self, thread_id: str) -> bool:
        return False


class LogSource(LogReader):
    """Reads the logs under some paths, and keeps the last one that it has read."""

    def __init__(self, paths: LogPaths, store: ProvenanceStore) -> None:
        self.catalog, self._store = Catalog(paths), store
        self._lock = threading.Lock()
        self._listing: Listing | None = None
        self._listed_at = 0.0
        self._parsed: _Parsed | None = None

    def list_threads(self) -> set[str]:
        with self._lock:
            return set(self._list().sessions)

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        """Yields the thread's own compactions, without those that it copied from another."""
        for window in self.read_windows(thread_id).values():
            if window.snapshot.summary is not None and not (
                is_recorded_elsewhere(self._store, thread_id, window)
                or was_forgotten_elsewhere(self._store, window)
            ):
                yield window.snapshot

    def read_windows(self, thread_id: str) -> dict[Pointer, Window]:
        with self._lock:
            if (session := self._list().sessions.get(thread_id)) is None:
                return {}
            try:
                stamps = [read_stamp(file.path) for file in session.files]
                if self._parsed is None or self._parsed[:2] != (thread_id, stamps):
                    self._parsed, windows = None, {}
                    for window in session.read():
                        stop_if_cancelled()
                        windows[window.snapshot.pointer] = window
                    self._parsed = _Parsed(thread_id, stamps, windows)
            except FileNotFoundError:  # it was deleted since it was listed
                self._listing = None
                return {}
            except READ_ERRORS as error:
                raise CheckpointError(
                    f"Could not read the log of thread {thread_id!r}: {describe_error(error)}"
                ) from error
            return self._parsed.windows

    def _list(self) -> Listing:
        is_old = time.monotonic() - self._listed_at > _LISTING_SECONDS
        if self._listing is None or is_old or len(self._listing.stamps) <= _FEW_FILES:
            self._listing, self._listed_at = self.catalog.scan(), time.monotonic()
        return self._listing
