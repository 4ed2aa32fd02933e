"""How a sliding window's messages are kept in a LangGraph `BaseStore`.

Items live in users' storage, so every version must stay readable. docs/formats.md specifies them.
"""

import base64
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.store.base import BaseStore

from contextsage.errors import CheckpointError
from contextsage.marks import mark_of
from contextsage.recovery.faults import sync_or_async, translated
from contextsage.steps import Steps

ARCHIVE_VERSION = 1

_WINDOW_KEY = "window"
# What checkpointers use, so that media and digests survive here exactly as they do there.
_serializer = JsonPlusSerializer()


class Eviction(NamedTuple):
    """One compaction of a window."""

    sources: Mapping[int, BaseMessage]
    """By `Source.position`."""
    summary: BaseMessage
    saved_at: datetime = datetime.min.replace(tzinfo=UTC)
    """Set by the storage."""


class SavedWindow(NamedTuple):
    """A window as it stands."""

    messages: Sequence[BaseMessage]
    """The summary, if there is one, and the messages that are not evicted yet."""
    counts: Mapping[str, int]


def save_eviction(
    storage: BaseStore, thread_id: str, summary_id: str, eviction: Eviction
) -> Steps[None]:
    """Keeps what a summary replaced. Call it before the window forgets those messages."""
    fields = {
        "positions": list(eviction.sources),
        "sources": list(eviction.sources.values()),
        "summary": eviction.summary,
    }
    return _put(storage, thread_id, _eviction_key(summary_id), fields)


def load_eviction(storage: BaseStore, thread_id: str, summary_id: str) -> Steps[Eviction | None]:
    """What `save_eviction` kept, if it is still there."""
    fields = yield from _get(storage, thread_id, _eviction_key(summary_id))
    if fields is None:
        return None
    sources = dict(zip(fields["positions"], fields["sources"], strict=True))
    return Eviction(sources, fields["summary"], fields["saved_at"])


def load_evictions(storage: BaseStore, thread_id: str) -> Steps[list[Eviction]]:
    """Those that led to the thread's window, oldest first, as far back as they are kept."""
    window = yield from load_window(storage, thread_id)
    messages: Iterable[BaseMessage] = window.messages if window else ()
    evictions: dict[str, Eviction] = {}
    while mark := next(filter(None, map(mark_of, messages)), None):
        eviction = yield from load_eviction(storage, thread_id, mark.summary_id)
        if eviction is None or mark.summary_id in evictions:
            break
        evictions[mark.summary_id] = eviction
        messages = eviction.sources.values()
    return list(reversed(evictions.values()))


def save_window(storage: BaseStore, thread_id: str, window: SavedWindow) -> Steps[None]:
    """Replaces the thread's saved window."""
    fields = {"messages": list(window.messages), "counts": dict(window.counts)}
    return _put(storage, thread_id, _WINDOW_KEY, fields)


def load_window(storage: BaseStore, thread_id: str) -> Steps[SavedWindow | None]:
    """The thread's saved window, if it has one."""
    fields = yield from _get(storage, thread_id, _WINDOW_KEY)
    return None if fields is None else SavedWindow(fields["messages"], fields["counts"])


def _eviction_key(summary_id: str) -> str:
    return f"eviction:{summary_id}"


def _namespace(thread_id: str) -> tuple[str, str]:
    # A label may hold no period, and a thread ID may.
    return "contextsage", hashlib.sha256(thread_id.encode("utf-8", "replace")).hexdigest()


def _put(storage: BaseStore, thread_id: str, key: str, fields: dict[str, Any]) -> Steps[None]:
    namespace = _namespace(thread_id)
    with translated("write to the storage"):
        encoding, data = _serializer.dumps_typed(fields)
        value = {
            "version": ARCHIVE_VERSION,
            "encoding": encoding,
            "data": base64.b64encode(data).decode(),
        }
        # Without `index=False` a store with semantic search would send it to an embedding model.
        yield from sync_or_async(
            lambda: storage.put(namespace, key, value, index=False),
            lambda: storage.aput(namespace, key, value, index=False),
        )


def _get(storage: BaseStore, thread_id: str, key: str) -> Steps[dict[str, Any] | None]:
    namespace = _namespace(thread_id)
    with translated("read the storage"):
        item = yield from sync_or_async(
            lambda: storage.get(namespace, key), lambda: storage.aget(namespace, key)
        )
        if item is None:
            return None
        if item.value["version"] > ARCHIVE_VERSION:
            raise CheckpointError(
                "The storage was written by a newer ContextSage; upgrade this one"
            )
        data = base64.b64decode(item.value["data"])
        fields: dict[str, Any] = _serializer.loads_typed((item.value["encoding"], data))
        return {**fields, "saved_at": item.created_at.replace(tzinfo=item.created_at.tzinfo or UTC)}
