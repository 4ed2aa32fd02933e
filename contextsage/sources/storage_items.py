"""Keeps a thread's items in a LangGraph `BaseStore`.

Items live in users' storage, so every version must stay readable. docs/formats.md specifies them.
"""

import base64
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC
from functools import partial
from itertools import count
from typing import Any, TypeVar

from langchain_core.messages import BaseMessage, SystemMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore, Item

from contextsage._util.workers import call_sync_or_async, stop_if_cancelled
from contextsage.errors import CheckpointError, ConfigurationError
from contextsage.records import Compaction, Location
from contextsage.sources.base import MessageSource, Pointer, Snapshot, translate_errors

T = TypeVar("T")

STORAGE_VERSION = 1
BATCH = 100
_NAMESPACES_PER_CALL = 10_000
_ROOT = "contextsage"
_TAGGED = "yes"

# Checkpointers use the same one, so media and digests survive here exactly as they do there.
_serializer = JsonPlusSerializer()


class StorageItems:
    """Reads and writes items, each a dict of fields under a thread and a key."""

    def __init__(self, storage: BaseStore) -> None:
        if not isinstance(storage, BaseStore):
            kind = type(storage).__name__
            raise ConfigurationError(f"storage must be a LangGraph BaseStore, not {kind}")
        self._storage = storage

    def put(
        self, thread_id: str, key: str, fields: Mapping[str, Any], tags: Iterable[str] = ()
    ) -> None:
        """Writes an item, in place of any with that key. One with `tags` names its thread."""
        storage, namespace = self._storage, _namespace_of(thread_id)
        with translate_errors("write to the storage"):
            encoding, data = _serializer.dumps_typed(fields)
            value = {
                "version": STORAGE_VERSION,
                "encoding": encoding,
                "data": base64.b64encode(data).decode(),
            }
            for tag in tags:
                value |= {_name_tag(tag): _TAGGED, "thread_id": thread_id}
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

    def list_keys(self, thread_id: str) -> set[str]:
        """Returns the keys of the thread's items."""
        return {item.key for item in self._search_all(_namespace_of(thread_id), None)}

    def find_threads(self, tag: str) -> set[str]:
        """Returns the threads that have an item with the tag."""
        items = self._search_all((_ROOT,), {_name_tag(tag): _TAGGED})
        return {item.value["thread_id"] for item in items if _name_tag(tag) in item.value}

    def list_threads(self, tag: str) -> set[str]:
        """Does what `find_threads` does for a tag that most items have, but reads few of them."""
        wanted = {_name_tag(tag): _TAGGED}
        namespaces = _read_pages(self._list_namespaces, _NAMESPACES_PER_CALL)
        with translate_errors("read the storage"):
            firsts = (item for one in namespaces for item in self._search(one, wanted, 1))
            return {item.value["thread_id"] for item in firsts}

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
            while keys := {
                item.key for item in self._search(_namespace_of(thread_id), None, BATCH)
            }:
                if keys <= deleted:
                    raise CheckpointError("The storage still lists items that were deleted from it")
                for key in keys:
                    self.delete(thread_id, key)
                deleted |= keys
        return bool(deleted)

    def _search_all(self, prefix: tuple[str, ...], wanted: dict[str, str] | None) -> Iterator[Item]:
        return _read_pages(partial(self._search, prefix, wanted), BATCH)

    def _list_namespaces(self, limit: int, offset: int) -> Sequence[tuple[str, ...]]:
        storage = self._storage
        return call_sync_or_async(
            lambda: storage.list_namespaces(prefix=(_ROOT,), limit=limit, offset=offset),
            lambda: storage.alist_namespaces(prefix=(_ROOT,), limit=limit, offset=offset),
        )

    def _search(
        self, prefix: tuple[str, ...], wanted: dict[str, str] | None, limit: int, offset: int = 0
    ) -> Sequence[Item]:
        stop_if_cancelled()
        storage = self._storage
        options: dict[str, Any] = {"filter": wanted, "limit": limit, "offset": offset}
        return call_sync_or_async(
            lambda: storage.search(prefix, refresh_ttl=False, **options),
            lambda: storage.asearch(prefix, refresh_ttl=False, **options),
        )


class StorageSource(MessageSource):
    """Holds what the sources in a LangGraph store have in common."""

    location = Location.STORAGE
    keeps_copies = False

    def __init__(self, storage: BaseStore) -> None:
        self._items = StorageItems(storage)

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        return False

    def describe(self, pointer: Pointer) -> str:
        return "the storage"

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        return "The storage does not hold it: it was deleted or expired, or this is another one."

    def erase(self, thread_id: str) -> bool:
        return self._items.erase(thread_id)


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


def _read_pages(fetch: Callable[[int, int], Sequence[T]], size: int) -> Iterator[T]:
    """Yields all that `fetch` gives, which takes a limit and an offset."""
    for offset in count(0, size):
        with translate_errors("read the storage"):
            page = fetch(size, offset)
        yield from page
        if len(page) < size:
            return


def _decode(item: Item) -> dict[str, Any]:
    if item.value["version"] > STORAGE_VERSION:
        raise CheckpointError("The storage was written by a newer ContextSage; upgrade this one")
    data = base64.b64decode(item.value["data"])
    fields: dict[str, Any] = _serializer.loads_typed((item.value["encoding"], data))
    return {"saved_at": item.created_at.replace(tzinfo=item.created_at.tzinfo or UTC), **fields}


def _name_tag(tag: str) -> str:
    """A store can filter only by a field with a plain name."""
    return f"tag_{hashlib.sha256(tag.encode()).hexdigest()[:32]}"


def _namespace_of(thread_id: str) -> tuple[str, str]:
    # A label may hold no period, and a thread ID may.
    return _ROOT, hashlib.sha256(thread_id.encode("utf-8", "replace")).hexdigest()
