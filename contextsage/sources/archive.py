"""Keeps a copy of what the middleware replaced in a LangGraph `BaseStore`, and reads it back."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from datetime import UTC, datetime

from langchain_core.messages import BaseMessage
from langgraph.store.base import BaseStore

from contextsage.formats.marks import mark_of
from contextsage.records import Compaction
from contextsage.sources.base import MessageSource, Pointer, Snapshot
from contextsage.sources.storage_items import (
    StorageSource,
    read_compaction,
    write_compaction,
)

_ARCHIVE = "archive"
_PREFIX = f"{_ARCHIVE}:"


class Archive(StorageSource):
    """Gives each archived compaction as a snapshot. Only the middleware writes to it."""

    is_fallback = True

    def __init__(self, storage: BaseStore) -> None:
        super().__init__(storage)
        self._only: Collection[str] | None = None

    def list_threads(self) -> set[str]:
        return self._items.list_threads(_ARCHIVE)

    def find_threads(self, labels: Mapping[str, str]) -> set[str]:
        return set.intersection(*map(self._items.find_threads, _list_tags(labels)))

    def limit_to(self, summary_ids: Collection[str]) -> MessageSource:
        limited = copy(self)
        limited._only = summary_ids
        return limited

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        return Pointer(_ARCHIVE, record.summary_id)

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        if pointer.namespace != _ARCHIVE or pointer.checkpoint_id is None:
            return None
        if self._only is not None and pointer.checkpoint_id not in self._only:
            return None
        # An audit must not prolong retention.
        fields = self._items.get(thread_id, _PREFIX + pointer.checkpoint_id, renew=False)
        return None if fields is None else read_compaction(pointer, fields)

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        keys = {key for key in self._items.list_keys(thread_id) if key.startswith(_PREFIX)}
        found = (self.load(thread_id, Pointer(_ARCHIVE, key.removeprefix(_PREFIX))) for key in keys)
        return iter(sorted(filter(None, found), key=lambda snapshot: snapshot.created_at))

    def save(
        self,
        thread_id: str,
        summary_id: str,
        sources: Mapping[int, BaseMessage],
        summary: BaseMessage,
    ) -> None:
        """Keeps a summary or a fold, and by position what it replaced."""
        # The writer's clock also dates the checkpoints, and a store may keep only whole seconds.
        fields = {**write_compaction(sources, summary), "saved_at": datetime.now(UTC)}
        tags = _list_tags(mark.labels if (mark := mark_of(summary)) else {})
        self._items.put(thread_id, _PREFIX + summary_id, fields, [_ARCHIVE, *tags])

    def delete(self, thread_id: str, summary_id: str) -> None:
        """Takes back what `save` kept."""
        self._items.delete(thread_id, _PREFIX + summary_id)


def _list_tags(labels: Mapping[str, str]) -> list[str]:
    return [f"{name}\0{value}" for name, value in labels.items()]
