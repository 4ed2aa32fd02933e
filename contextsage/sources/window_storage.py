"""Keeps a sliding window's messages in a LangGraph `BaseStore`, and reads them back.

Items live in users' storage, so every version must stay readable. docs/formats.md specifies them.
"""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore

from contextsage._util.workers import call_sync_or_async
from contextsage.errors import CheckpointError
from contextsage.formats.marks import mark_of
from contextsage.records import Compaction, Location
from contextsage.sources.base import MessageSource, Pointer, Snapshot, translate_errors

STORAGE_VERSION = 1
ERASE_BATCH = 100

_WINDOW_KEY = "window"
_EVICTION = "eviction"
_CURRENT = Pointer("", None)
# Checkpointers use the same one, so media and digests survive here exactly as they do there.
_serializer = JsonPlusSerializer()

_NOT_IN_STORAGE = "The storage does not hold it: it was deleted or expired, or this is another one."


class WindowStorage(MessageSource):
    """Gives the current window, and each eviction from it, as a snapshot.

    The `save` methods are for the sliding window, which is the only writer.
    """

    location = Location.STORAGE
    keeps_copies = False

    def __init__(self, storage: BaseStore) -> None:
        self._storage = storage

    def list_threads(self) -> set[str]:
        # Thread IDs are stored hashed, so only the records can name a window's thread.
        return set()

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        return Pointer(_EVICTION, record.summary_id) if record.location is self.location else None

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        if pointer == _CURRENT:
            fields = self._get(thread_id, _WINDOW_KEY)
            return Snapshot(pointer, fields["saved_at"], fields["messages"]) if fields else None
        if pointer.namespace != _EVICTION or pointer.checkpoint_id is None:
            return None
        if (fields := self._get(thread_id, _eviction_key(pointer.checkpoint_id))) is None:
            return None
        sources = dict(zip(fields["positions"], fields["sources"], strict=True))
        # An eviction holds only what was replaced, so blanks keep the places of the rest.
        blank = SystemMessage("")
        messages = [sources.get(at, blank) for at in range(max(sources, default=-1) + 1)]
        summary, replaced = fields["summary"], sorted(sources)
        return Snapshot(pointer, fields["saved_at"], messages, summary=summary, replaced=replaced)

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

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        return False

    def describe(self, pointer: Pointer) -> str:
        return "the storage"

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        return _NOT_IN_STORAGE

    def erase(self, thread_id: str) -> bool:
        # A scan would miss the evictions of failed attempts, and those behind an expired one.
        namespace = _namespace_of(thread_id)
        deleted: set[str] = set()
        with translate_errors("erase from the storage"):
            while keys := self._list_some_keys(namespace):
                if keys <= deleted:
                    raise CheckpointError("The storage still lists items that were deleted from it")
                for key in keys:
                    self._delete(namespace, key)
                deleted |= keys
        return bool(deleted)

    def save_eviction(
        self,
        thread_id: str,
        summary_id: str,
        sources: Mapping[int, BaseMessage],
        summary: BaseMessage,
    ) -> None:
        """Keeps what a summary replaced, by position. Call it before the window drops those."""
        fields = {"positions": list(sources), "sources": list(sources.values()), "summary": summary}
        self._put(thread_id, _eviction_key(summary_id), fields)

    def delete_eviction(self, thread_id: str, summary_id: str) -> None:
        """Takes back what `save_eviction` kept."""
        with translate_errors("erase from the storage"):
            self._delete(_namespace_of(thread_id), _eviction_key(summary_id))

    def save_window(
        self, thread_id: str, messages: Sequence[BaseMessage], counts: Mapping[str, int]
    ) -> None:
        """Replaces the thread's saved window: its summary, what is not evicted, and its counts."""
        fields = {"messages": list(messages), "counts": dict(counts)}
        self._put(thread_id, _WINDOW_KEY, fields)

    def load_window(self, thread_id: str) -> tuple[list[BaseMessage], dict[str, int]] | None:
        """Returns the messages and counts of the thread's saved window, if it has one."""
        fields = self._get(thread_id, _WINDOW_KEY)
        return None if fields is None else (fields["messages"], fields["counts"])

    def _put(self, thread_id: str, key: str, fields: dict[str, Any]) -> None:
        storage, namespace = self._storage, _namespace_of(thread_id)
        with translate_errors("write to the storage"):
            encoding, data = _serializer.dumps_typed(fields)
            value = {
                "version": STORAGE_VERSION,
                "encoding": encoding,
                "data": base64.b64encode(data).decode(),
            }
            # Without `index=False` a store with semantic search sends it to an embedding model.
            call_sync_or_async(
                lambda: storage.put(namespace, key, value, index=False),
                lambda: storage.aput(namespace, key, value, index=False),
            )

    def _get(self, thread_id: str, key: str) -> dict[str, Any] | None:
        storage, namespace = self._storage, _namespace_of(thread_id)
        with translate_errors("read the storage"):
            item = call_sync_or_async(
                lambda: storage.get(namespace, key), lambda: storage.aget(namespace, key)
            )
            if item is None:
                return None
            if item.value["version"] > STORAGE_VERSION:
                raise CheckpointError(
                    "The storage was written by a newer ContextSage; upgrade this one"
                )
            data = base64.b64decode(item.value["data"])
            fields: dict[str, Any] = _serializer.loads_typed((item.value["encoding"], data))
            saved_at = item.created_at.replace(tzinfo=item.created_at.tzinfo or UTC)
            return {**fields, "saved_at": saved_at}

    def _list_some_keys(self, namespace: tuple[str, str]) -> set[str]:
        storage = self._storage
        items = call_sync_or_async(
            lambda: storage.search(namespace, limit=ERASE_BATCH),
            lambda: storage.asearch(namespace, limit=ERASE_BATCH),
        )
        return {item.key for item in items}

    def _delete(self, namespace: tuple[str, str], key: str) -> None:
        storage = self._storage
        call_sync_or_async(
            lambda: storage.delete(namespace, key), lambda: storage.adelete(namespace, key)
        )


def _eviction_key(summary_id: str) -> str:
    return f"{_EVICTION}:{summary_id}"


def _namespace_of(thread_id: str) -> tuple[str, str]:
    # A label may hold no period, and a thread ID may.
    return "contextsage", hashlib.sha256(thread_id.encode("utf-8", "replace")).hexdigest()
