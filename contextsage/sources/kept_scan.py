"""Keeps the snapshots of a scan, for work that goes through a thread more than once."""

from collections.abc import Hashable, Iterable, Iterator

from contextsage._util.workers import stop_if_cancelled
from contextsage.sources.base import Snapshot
from contextsage.sources.histories import HistoryMap

MOST_BYTES = 128_000_000

_OBJECT_BYTES = 1_000
_REFERENCE_BYTES = 8


class KeptScan:
    """Holds the last scan that ran to its end, unless that is too large."""

    def __init__(self) -> None:
        self._kept: tuple[Hashable, list[Snapshot]] | None = None

    def read(self, state: Hashable, scan: Iterable[Snapshot]) -> Iterator[Snapshot]:
        """Yields the snapshots of `scan`, and starts it only if `state` is not the last one's."""
        if self._kept and self._kept[0] == state:
            for snapshot in self._kept[1]:
                stop_if_cancelled()
                yield snapshot
            return
        self._kept, snapshots, size = None, list[Snapshot](), 0

        def weigh(message: object) -> None:
            nonlocal size
            size += _OBJECT_BYTES + len(repr(vars(message)))

        weigh_new = HistoryMap(weigh)
        for snapshot in scan:
            if size <= MOST_BYTES:
                snapshots.append(snapshot)
                held = weigh_new(snapshot.held)
                size += _OBJECT_BYTES + _REFERENCE_BYTES * len(held)
            else:
                snapshots.clear()
            yield snapshot
        if size <= MOST_BYTES:
            self._kept = state, snapshots
