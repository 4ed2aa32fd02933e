"""Keeps a sliding window's messages in a LangGraph `BaseStore`, and reads them back."""

from collections.abc import Iterator, Mapping, Sequence

from langchain_core.messages import BaseMessage

from contextsage.formats.marks import mark_of
from contextsage.records import Compaction
from contextsage.sources.base import Pointer, Snapshot
from contextsage.sources.storage_items import (
    StorageSource,
    read_compaction,
    write_compaction,
)

_WINDOW_KEY = "window"
_EVICTION = "eviction"
_CURRENT = Pointer("", None)


class WindowStorage(StorageSource):
    """Gives the current window, and each eviction from it, as a snapshot.

    The `save` methods are for the sliding window, which is the only writer.
    """

    def list_threads(self) -> set[str]:
        # Thread IDs are stored hashed, so only the records can name a window's thread.
        return set()

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        return Pointer(_EVICTION, record.summary_id) if record.location is self.location else None

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        if pointer == _CURRENT:
            fields = self._items.get(thread_id, _WINDOW_KEY)
            return Snapshot(pointer, fields["saved_at"], fields["messages"]) if fields else None
        if pointer.namespace != _EVICTION or pointer.checkpoint_id is None:
            return None
        fields = self._items.get(thread_id, _eviction_key(pointer.checkpoint_id))
        return None if fields is None else read_compaction(pointer, fields)

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        """Yields the evictions that led to the current window, as far back as they are kept."""
        evictions: dict[Pointer, Snapshot] = {}
        snapshot = self.load(thread_id, _CURRENT)
        while snapshot and (mark := next(filter(None, map(mark_of, snapshot.messages)), None)):
            pointer = Pointer(_EVICTION, mark.summary_id)
            if pointer in evictions:
                break
            if snapshot := self.load(thread_id, pointer):
                evictions[pointer] = snapshot
        return reversed(evictions.values())

    def save_eviction(
        self,
        thread_id: str,
        summary_id: str,
        sources: Mapping[int, BaseMessage],
        summary: BaseMessage,
    ) -> None:
        """Keeps what a summary replaced, by position. Call it before the window drops those."""
        self._items.put(thread_id, _eviction_key(summary_id), write_compaction(sources, summary))

    def delete_eviction(self, thread_id: str, summary_id: str) -> None:
        """Takes back what `save_eviction` kept."""
        self._items.delete(thread_id, _eviction_key(summary_id))

    def save_window(
        self, thread_id: str, messages: Sequence[BaseMessage], counts: Mapping[str, int]
    ) -> None:
        """Replaces the thread's saved window: its summary, what is not evicted, and its counts."""
        fields = {"messages": list(messages), "counts": dict(counts)}
        self._items.put(thread_id, _WINDOW_KEY, fields)

    def load_window(self, thread_id: str) -> tuple[list[BaseMessage], dict[str, int]] | None:
        """Returns the messages and counts of the thread's saved window, if it has one."""
        fields = self._items.get(thread_id, _WINDOW_KEY)
        return None if fields is None else (fields["messages"], fields["counts"])


def _eviction_key(summary_id: str) -> str:
    return f"{_EVICTION}:{summary_id}"
