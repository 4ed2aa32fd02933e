"""Reads a thread's messages from a LangGraph checkpointer."""

import logging
import re
from collections.abc import Awaitable, Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from datetime import datetime
from functools import partial
from typing import Any, Self, TypeVar

from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import START
from langgraph.pregel import Pregel

from contextsage._util.cached import cached_property
from contextsage._util.workers import call_sync_or_async, stop_if_cancelled
from contextsage.errors import CheckpointError
from contextsage.formats.marks import PENDING_KEY, is_derived
from contextsage.records import Compaction, Location
from contextsage.sources import saver_internals
from contextsage.sources.base import MessageSource, Pointer, Snapshot, translate_errors
from contextsage.sources.decoding import share_decoding
from contextsage.sources.kept_scan import KeptScan
from contextsage.sources.listing import Listing, pointer_of, thread_of
from contextsage.sources.run_labels import OWN_METADATA, contradicts, has_labels, list_filters
from contextsage.sources.state import StateKeys, as_messages

T = TypeVar("T")

logger = logging.getLogger("contextsage")

# A saver is locked while it lists, and PostgreSQL's loads the whole list at once.
PAGE_SIZE = 200
_REMEMBERED_THREADS = 4_096

_READ = "read the checkpointer"
_CHECKPOINT_ID = re.compile(r"[0-9a-f-]{14}6[0-9a-f-]{21}")  # a UUID of version 6
TRIGGER = "branch:to:"  # a channel of this name holds a value when its node is due

_OTHER_KEY = (
    "A checkpoint has no messages under the key %r, but some under %r. To read those, pass that "
    "name as messages_key, or as --messages-key."
)
_NO_THREAD = (
    "The checkpointer has nothing of this thread: the agent ran with none or with another one, "
    "or the thread was deleted."
)
_PRUNED = 'checkpoints were pruned, or the run used durability="exit"'
_SHALLOW = "the checkpointer is a shallow one, which keeps only a thread's latest checkpoint"
_NOT_IN_CHECKPOINT = (
    "Its checkpoint no longer holds it: that was changed, or builds on ones that were pruned."
)
_NO_EFFECT = "No checkpoint holds it: it never took effect, or its checkpoints were pruned."


class CheckpointSource(MessageSource):
    """Gives each checkpoint as a snapshot, whether its messages are stored whole or as deltas."""

    location = Location.CHECKPOINT
    keeps_copies = True

    def __init__(self, saver: BaseCheckpointSaver[Any], keys: StateKeys | None = None) -> None:
        self._keys, self._other_keys = keys or StateKeys(), set[str]()
        self.messages_key = self._keys.messages
        self._saver, self._is_shallow = saver, saver_internals.is_shallow(saver)
        self.why_missing = _SHALLOW if self._is_shallow else _PRUNED
        self._cleared: dict[tuple[object, ...], str] = {}
        """This gives, for a thread and labels, the checkpoint up to which it is not shared."""
        self._is_reading = False
        self._kept: KeptScan | None = None

    def open_reading(self, *, keep_scan: bool = False) -> Self:
        if self._is_reading:
            return self
        reading = copy(self)
        reading._saver, reading._is_reading = share_decoding(self._saver), True
        reading._kept = KeptScan() if keep_scan else None
        vars(reading).pop("_replayer", None)  # it would read through the other saver
        return reading

    def list_threads(self) -> set[str]:
        with translate_errors(_READ):
            named = saver_internals.list_threads(self._saver)
        if named is None:
            return {thread_of(saved.config) for saved in self._list_all(None)}
        return set(named)

    def find_threads(self, labels: Mapping[str, str]) -> set[str]:
        if not OWN_METADATA.isdisjoint(labels):
            return set()
        # A saver may ignore a filter that it has no index for.
        found = (one for wanted in list_filters(labels) for one in self._list_all(None, wanted))
        return {thread_of(one.config) for one in found if has_labels(one.metadata, labels)}

    def is_shared(self, thread_id: str, labels: Mapping[str, str]) -> bool:
        key = (thread_id, *sorted(labels.items()))
        newest = cleared = self._cleared.get(key, "")
        # A listing decodes a whole page, and most calls find the thread as it was.
        latest = self._get(thread_id, Pointer("", None)) if cleared else None
        if latest and pointer_of(latest.config).checkpoint_id == cleared:
            return False
        for saved in self._list_all(_config(thread_id=thread_id, checkpoint_ns="")):
            checkpoint_id = pointer_of(saved.config).checkpoint_id or ""
            if checkpoint_id <= cleared:  # they come newest first, and never change
                break
            if contradicts(saved, labels, self.messages_key):
                return True
            newest = max(newest, checkpoint_id)
        if len(self._cleared) >= _REMEMBERED_THREADS:
            self._cleared.clear()
        self._cleared[key] = newest
        return False

    def locate(self, record: Compaction, *, summary: bool = False) -> Pointer | None:
        if record.location is not self.location:
            return None
        if summary and _CHECKPOINT_ID.fullmatch(record.summary_id):  # backfill named it so
            return Pointer(record.checkpoint_ns, record.summary_id)
        # The checkpoint that holds a summary is written after its record, which cannot name it.
        return Pointer(record.checkpoint_ns, None if summary else record.checkpoint_id)

    def load(self, thread_id: str, pointer: Pointer) -> Snapshot | None:
        saved = self._get(thread_id, pointer)
        return None if saved is None else self._read_snapshot(saved)

    def stamp(self, thread_id: str, pointer: Pointer) -> Hashable:
        saved = self._get(thread_id, pointer)
        return saved and pointer_of(saved.config)

    def load_start(self, thread_id: str, namespace: str) -> Snapshot | None:
        config = _config(thread_id=thread_id, checkpoint_ns=namespace)
        try:
            listed = self._list_page(config, None, 1, {"step": 0})
        except CheckpointError:  # a saver may refuse the filter, or ignore it
            return None
        return next(
            (self._read_listed(one) for one in listed if not one.metadata.get("step")), None
        )

    def scan(self, thread_id: str) -> Iterator[Snapshot]:
        snapshots = self.open_reading()._scan(thread_id)
        if self._kept is None:
            return snapshots
        return self._kept.read((thread_id, self.stamp(thread_id, Pointer("", None))), snapshots)

    def _scan(self, thread_id: str) -> Iterator[Snapshot]:
        with translate_errors(_READ):
            namespaces = saver_internals.list_namespaces(self._saver, thread_id)
        for namespace in [None] if namespaces is None else namespaces:
            config = _config(thread_id=thread_id, checkpoint_ns=namespace)
            for saved in self._list_all(config):
                # Redis's search ignores case, so it can list another thread's checkpoints.
                if thread_of(saved.config) == thread_id and (snapshot := self._read_listed(saved)):
                    yield snapshot

    def is_truncated(self, thread_id: str, snapshot: Snapshot) -> bool:
        # A summary stands for all that came before it, so a history that has one lacks nothing.
        if not snapshot.replayed or any(map(is_derived, snapshot.messages)):
            return False
        if self._is_shallow:
            return True
        pointer: Pointer | None = snapshot.pointer
        while pointer:
            if (saved := self._get(thread_id, pointer)) is None:
                return True
            if self.messages_key in saved.checkpoint["channel_values"]:
                break
            pointer = pointer_of(saved.parent_config) if saved.parent_config else None
        return False

    def describe(self, pointer: Pointer) -> str:
        return f"checkpoint {pointer.checkpoint_id}"

    def explain_loss(self, record: Compaction, seen: set[Pointer], *, summary: bool) -> str:
        if not seen:
            return _NO_THREAD
        if summary and not self._is_shallow:
            return _NO_EFFECT
        if not summary and self.locate(record) in seen:
            return _NOT_IN_CHECKPOINT
        return f"Its checkpoint is missing and no other holds it: {self.why_missing}."

    def erase(self, thread_id: str) -> bool:
        delete, adelete = saver_internals.find_deletion(self._saver)
        try:
            held = bool(self._list_page(_config(thread_id=thread_id), None, 1))
        except CheckpointError:  # what is damaged, or encrypted under a lost key, must still go
            held = True
        with translate_errors("erase from the checkpointer"):
            call_sync_or_async(partial(delete, thread_id), partial(adelete, thread_id))
        return held

    def _get(self, thread_id: str, pointer: Pointer) -> CheckpointTuple | None:
        namespace, checkpoint_id = pointer
        config = _config(thread_id=thread_id, checkpoint_ns=namespace, checkpoint_id=checkpoint_id)
        saver = self._saver
        saved = self._read(lambda: saver.get_tuple(config), lambda: saver.aget_tuple(config))
        # A shallow saver answers with its latest checkpoint, whichever was asked for.
        if saved and checkpoint_id and pointer_of(saved.config).checkpoint_id != checkpoint_id:
            return None
        return saved

    def _list_all(
        self, config: RunnableConfig | None, wanted: dict[str, Any] | None = None
    ) -> Iterator[CheckpointTuple]:
        def is_listable(thread_id: str, pointer: Pointer) -> bool:
            saved = self._get(thread_id, pointer)
            return saved is not None and dict(saved.metadata).items() >= (wanted or {}).items()

        fetch = partial(self.open_reading()._list_page, config, wanted=wanted)
        listing = Listing(fetch, is_listable)
        # A shallow saver on PostgreSQL fails on `before`.
        return listing.read(PAGE_SIZE, may_page=not self._is_shallow)

    def _read_listed(self, saved: CheckpointTuple) -> Snapshot | None:
        """Reads a listed checkpoint. Redis's savers list some without usable messages."""
        pointer = pointer_of(saved.config)
        if self._is_shallow:
            pointer = Pointer(saver_internals.decode_namespace(pointer.namespace), None)
        elif not saver_internals.is_undecoded(saved, self.messages_key):
            return self._read_snapshot(saved)
        return self.load(thread_of(saved.config), pointer)

    def _list_page(
        self,
        config: RunnableConfig | None,
        before: RunnableConfig | None,
        limit: int,
        wanted: dict[str, Any] | None = None,
    ) -> list[CheckpointTuple]:
        options: dict[str, Any] = {"filter": wanted, "before": before, "limit": limit}

        async def alist() -> list[CheckpointTuple]:
            return [saved async for saved in self._saver.alist(config, **options)]

        return self._read(lambda: list(self._saver.list(config, **options)), alist)

    def _read_snapshot(self, saved: CheckpointTuple) -> Snapshot:
        checkpoint, key = saved.checkpoint, self.messages_key
        stored = checkpoint["channel_values"].get(key)
        replayed = key in checkpoint["channel_versions"] and not isinstance(stored, list)
        if replayed:
            graph, config = self._replayer, saved.config
            state = self._read(lambda: graph.get_state(config), lambda: graph.aget_state(config))
            stored = state.values.get(key)
        elif stored is None:
            self._warn_of_other_keys(checkpoint["channel_values"])
        messages, written = as_messages(stored), checkpoint.get("updated_channels") or ()
        caller = (saved.metadata.get("parents") or {}).get("")
        return Snapshot(
            pointer=pointer_of(saved.config),
            created_at=datetime.fromisoformat(checkpoint["ts"]),
            messages=messages,
            side=self._keys.read_side_summary(checkpoint["channel_values"], messages, written),
            parent=pointer_of(saved.parent_config) if saved.parent_config else None,
            step=saved.metadata.get("step"),
            pending=checkpoint["channel_values"].get(PENDING_KEY) or {},
            replayed=replayed,
            has_history=stored is not None,
            caller=Pointer("", caller) if caller else None,
            next_nodes=[
                name.removeprefix(TRIGGER)
                for name in checkpoint["channel_values"]
                if name == START or name.startswith(TRIGGER)
            ],
            is_update=saved.metadata.get("source") == "update",
            metadata=saved.metadata,
        )

    def _warn_of_other_keys(self, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            is_history = isinstance(value, list) and value and isinstance(value[0], BaseMessage)
            if is_history and name not in self._other_keys and name != START:
                self._other_keys.add(name)
                logger.warning(_OTHER_KEY, self.messages_key, name)

    def _read(self, call: Callable[[], T], acall: Callable[[], Awaitable[T]]) -> T:
        stop_if_cancelled()
        with translate_errors(_READ):
            if saver_internals.blocks_its_loop(self._saver):
                # Such a saver has no lock, so a running agent can change a dict while this thread
                # reads it. The read is then repeated on the loop, where nothing interrupts it.
                with suppress(RuntimeError):
                    return call()
            return call_sync_or_async(call, acall)

    @cached_property
    def _replayer(self) -> Pregel[Any, Any, Any, Any]:
        # Imported late, so that a change to LangGraph's beta can break only the graphs that use it.
        with translate_errors(_READ):
            from contextsage.sources.deltas import build_replayer

            return build_replayer(self._saver, self.messages_key)


def _config(**fields: str | None) -> RunnableConfig:
    return {"configurable": {name: value for name, value in fields.items() if value is not None}}
