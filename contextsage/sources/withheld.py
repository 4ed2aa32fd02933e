"""Stands in for a source whose content of a thread the reader may not see."""

from collections.abc import Iterator

from contextsage.records import Compaction
from contextsage.sources.base import MessageSource, Pointer, Snapshot


class Withheld(MessageSource):
    """Answers as the source would if it had nothing of the thread, unless there is a `reason`."""

    def __init__(self, source: MessageSource, reason: str | None = None) -> None:
        self._source, self._reason = source, reason
        self.location, self.keeps_copies = source.location, source.keeps_copies
        self.is_fallback, self.why_missing = source.is_fallback, source.why_missing

    def list_threads(self) -> set[str]:
        return set()

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        return None

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        return None

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        return iter(())

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        return False

    def describe(self, pointer: Pointer) -> str:
        return self._source.describe(pointer)

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        return self._reason or self._source.explain_loss(record, seen, summary=summary)

    def erase(self, thread_id: str) -> bool:
        return False
