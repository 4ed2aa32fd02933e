"""Keeps a thread's items in a LangGraph `BaseStore`.

Items live in users' storage, so every version must stay readable. docs/formats.md specifies them.
"""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from datetime import UTC
from itertools import count
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore, Item

from contextsage._util.workers import call_sync_or_async, stop_if_cancelled
from contextsage.errors import CheckpointError, ConfigurationError
from contextsage.sources.base import Pointer, Snapshot, translate_errors

STORAGE_VERSION = 1
BATCH = 100

NOT_IN_STORAGE = "The storage does not hold it: it was deleted or expired, or this is another one."

# Checkpointers use the same one, so media and digests survive here exactly as they do there.
_serializer = JsonPlusSerializer()


class StorageItems:
    """Reads and writes items, each a dict of fields under a thread and a key."""

    def __init__(self, storage: BaseStore) -> None:
        if not isinstance(storage, BaseStore):
            kind = type(storage).__name__
            raise ConfigurationError(f"storage must be a LangGraph BaseStore, not {kind}")
        self._storage = storage

    def put(self, thread_id: str, key: str, fields: Mapping[str, Any]) -> None:
        """Writes an item, in place of any with that key."""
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

    def get(self, thread_id: str, key: str, *, renew: bool | None = None) -> dict[str, Any] | None:
        """Returns an item's fields, with the time of its writing as `saved_at`.

        By default, the store's settings say whether a read renews the item's time to live.
        """
        storage, namespace = self._storage, _namespace_of(thread_id)
        with translate_errors("read the storage"):
            item = call_sync_or_async(
                lambda: storage.get(namespace, key, refresh_ttl=renew),
                lambda: storage.aget(namespace, key, refresh_ttl=renew),
            )
            return None if item is None else _decode(item)

    def list_keys(self, thread_id: str) -> Iterator[str]:
        """Yields the keys of the thread's items. One may come twice if the thread is in use."""
        for offset in count(0, BATCH):
            with translate_errors("read the storage"):
                keys = self._search(thread_id, offset)
            yield from keys
            if len(keys) < BATCH:
                return

    def delete(self, thread_id: str, key: str) -> None:
        """Deletes an item, if it is there."""
        storage, namespace = self._storage, _namespace_of(thread_id)
        with translate_errors("erase from the storage"):
            call_sync_or_async(
                lambda: storage.delete(namespace, key), lambda: storage.adelete(namespace, key)
            )

    def erase(self, thread_id: str) -> bool:
        """Deletes all the thread's items, and says whether there were any."""
        deleted: set[str] = set()
        with translate_errors("erase from the storage"):
            while keys := set(self._search(thread_id, 0)):
                if keys <= deleted:
                    raise CheckpointError("The storage still lists items that were deleted from it")
                for key in keys:
                    self.delete(thread_id, key)
                deleted |= keys
        return bool(deleted)

    def _search(self, thread_id: str, offset: int) -> list[str]:
        stop_if_cancelled()
        storage, namespace = self._storage, _namespace_of(thread_id)
        items = call_sync_or_async(
            lambda: storage.search(namespace, limit=BATCH, offset=offset, refresh_ttl=False),
            lambda: storage.asearch(namespace, limit=BATCH, offset=offset, refresh_ttl=False),
        )
        return [item.key for item in items]


def write_compaction(sources: Mapping[int, BaseMessage], summary: BaseMessage) -> dict[str, Any]:
    """Returns the fields of an item that keeps a summary and, by position, what it replaced."""
    return {"positions": list(sources), "sources": list(sources.values()), "summary": summary}


def read_compaction(pointer: Pointer, fields: Mapping[str, Any]) -> Snapshot:
    """Turns the fields of `write_compaction` into a snapshot."""
    with translate_errors("read the storage"):
        sources = dict(zip(fields["positions"], fields["sources"], strict=True))
        # The item holds only what was replaced, so blanks keep the places of the rest.
        blank = SystemMessage("")
        messages = [sources.get(at, blank) for at in range(max(sources, default=-1) + 1)]
        summary, replaced = fields["summary"], sorted(sources)
    return Snapshot(pointer, fields["saved_at"], messages, summary=summary, replaced=replaced)


def _decode(item: Item) -> dict[str, Any]:
    if item.value["version"] > STORAGE_VERSION:
        raise CheckpointError("The storage was written by a newer ContextSage; upgrade this one")
    data = base64.b64decode(item.value["data"])
    fields: dict[str, Any] = _serializer.loads_typed((item.value["encoding"], data))
    return {"saved_at": item.created_at.replace(tzinfo=item.created_at.tzinfo or UTC), **fields}


def _namespace_of(thread_id: str) -> tuple[str, str]:
    # A label may hold no period, and a thread ID may.
    return "contextsage", hashlib.sha256(thread_id.encode("utf-8", "replace")).hexdigest()
