"""Reads a checkpointer. Nothing here writes to it."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel

from contextsage.marks import PENDING_KEY
from contextsage.recovery import catalog
from contextsage.recovery.deltas import replayer
from contextsage.recovery.faults import sync_or_async, translated
from contextsage.steps import Steps

# A saver is locked while it lists, and PostgreSQL's loads the whole list at once.
PAGE_SIZE = 200

_ACTION = "read the checkpointer"


class Pointer(NamedTuple):
    """A checkpoint of a thread. With no ID, the latest of its namespace."""

    namespace: str
    checkpoint_id: str | None


class Snapshot(NamedTuple):
    """The messages at one checkpoint."""

    pointer: Pointer
    parent: Pointer | None
    step: int | None
    created_at: datetime
    messages: Sequence[BaseMessage]
    pending: Mapping[str, Any]
    """A compaction that was made during a model call; see `PENDING_KEY`."""
    replayed: bool
    """Whether `messages` was put together from earlier checkpoints, so that it needs them."""

    @property
    def held(self) -> list[BaseMessage]:
        """`messages`, and those that will join them at the next step."""
        return [*self.messages, *self.pending.get("messages", ())]

    @property
    def is_first(self) -> bool:
        """Whether no step of the graph ran before it."""
        return self.parent is None and (self.step or 0) <= 0

    def follows(self, parent: "Snapshot") -> bool:
        """Whether a single step lies between the two. With durability="exit", a whole run does."""
        return self.step is None or parent.step is None or self.step <= parent.step + 1


class Checkpoints:
    """A checkpointer's messages, however they are stored."""

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self._saver = saver

    def load(self, thread_id: str, pointer: Pointer) -> Steps[Snapshot | None]:
        """One checkpoint, if it exists."""
        saved = yield from self._saved(thread_id, pointer)
        return None if saved is None else (yield from self._snapshot(saved))

    def lacks_ancestors(self, thread_id: str, snapshot: Snapshot) -> Steps[bool]:
        """Whether one of the checkpoints that a replayed snapshot builds on is gone."""
        pointer: Pointer | None = snapshot.pointer
        while pointer:
            if (saved := (yield from self._saved(thread_id, pointer))) is None:
                return True
            if "messages" in saved.checkpoint["channel_values"]:
                break
            pointer = _pointer(saved.parent_config) if saved.parent_config else None
        return False

    def scan(self, thread_id: str, visit: Callable[[Snapshot], bool | None]) -> Steps[None]:
        """Gives `visit` the checkpoints of every namespace and branch, until it returns True."""
        with translated(_ACTION):
            namespaces = yield from catalog.namespaces(self._saver, thread_id)
        for namespace in [None] if namespaces is None else namespaces:
            config = _config(thread_id=thread_id, checkpoint_ns=namespace)
            page: list[CheckpointTuple] = []
            while page := (yield from self._page_after(page, config)):
                for saved in page:
                    if visit((yield from self._snapshot(saved))):
                        return

    def thread_ids(self) -> Steps[set[str]]:
        """Every thread."""
        with translated(_ACTION):
            if (named := (yield from catalog.thread_ids(self._saver))) is not None:
                return set(named)
        found = set()
        page: list[CheckpointTuple] = []
        while page := (yield from self._page_after(page, None)):
            found |= {saved.config["configurable"]["thread_id"] for saved in page}
        return found

    def _saved(self, thread_id: str, pointer: Pointer) -> Steps[CheckpointTuple | None]:
        namespace, checkpoint_id = pointer
        config = _config(thread_id=thread_id, checkpoint_ns=namespace, checkpoint_id=checkpoint_id)
        with translated(_ACTION):
            return (
                yield from sync_or_async(
                    lambda: self._saver.get_tuple(config), lambda: self._saver.aget_tuple(config)
                )
            )

    def _page_after(
        self, previous: Sequence[CheckpointTuple], config: RunnableConfig | None
    ) -> Steps[list[CheckpointTuple]]:
        before = previous[-1].config if previous else None

        async def listed() -> list[CheckpointTuple]:
            return [one async for one in self._saver.alist(config, before=before, limit=PAGE_SIZE)]

        with translated(_ACTION):
            return (
                yield from sync_or_async(
                    lambda: list(self._saver.list(config, before=before, limit=PAGE_SIZE)), listed
                )
            )

    def _snapshot(self, saved: CheckpointTuple) -> Steps[Snapshot]:
        checkpoint = saved.checkpoint
        stored = checkpoint["channel_values"].get("messages")
        replayed = "messages" in checkpoint["channel_versions"] and not isinstance(stored, list)
        if replayed:
            with translated(_ACTION):
                state = yield from sync_or_async(
                    lambda: self._replayer.get_state(saved.config),
                    lambda: self._replayer.aget_state(saved.config),
                )
            stored = state.values.get("messages")
        return Snapshot(
            pointer=_pointer(saved.config),
            parent=_pointer(saved.parent_config) if saved.parent_config else None,
            step=saved.metadata.get("step"),
            created_at=datetime.fromisoformat(checkpoint["ts"]),
            messages=_as_messages(stored),
            pending=checkpoint["channel_values"].get(PENDING_KEY) or {},
            replayed=replayed,
        )

    @cached_property
    def _replayer(self) -> Pregel[Any, Any, Any, Any]:
        return replayer(self._saver)


def _config(**fields: str | None) -> RunnableConfig:
    return {"configurable": {name: value for name, value in fields.items() if value is not None}}


def _pointer(config: RunnableConfig) -> Pointer:
    fields = config["configurable"]
    return Pointer(fields.get("checkpoint_ns", ""), fields["checkpoint_id"])


def _as_messages(stored: object) -> list[BaseMessage]:
    """Another graph on the same checkpointer can keep anything under the name `messages`."""
    try:
        return convert_to_messages(stored) if isinstance(stored, list) else []
    except (ValueError, NotImplementedError):
        return []
