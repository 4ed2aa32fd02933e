"""Reads checkpoints through the API of a LangGraph Server, whose users never hold its saver."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any, cast

import httpx
from langchain_core.messages import messages_from_dict
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph import START
from langgraph_sdk.client import LangGraphClient, SyncLangGraphClient

from contextsage._util.steps import Steps, arun, call_either, run
from contextsage.errors import CheckpointError
from contextsage.sources.checkpoints import TRIGGER, CheckpointSource
from contextsage.sources.listing import thread_of
from contextsage.sources.state import StateKeys

Client = LangGraphClient | SyncLangGraphClient

THREADS_PER_PAGE = 500

_NAMESPACES = "subgraph_namespaces"
_MESSAGE_DEPTH = 3  # as in the list of a pending compaction
_MESSAGE_FIELDS = frozenset({"type", "content", "additional_kwargs"})
_REFUSED = (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)


class ServerSaver(BaseCheckpointSaver[Any]):
    """Looks like a checkpointer that can read and delete. It has the forms that its client has."""

    def __init__(self, client: Client) -> None:
        super().__init__()
        self._threads, self._is_async = client.threads, isinstance(client, LangGraphClient)

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return run(self._get(config))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await arun(self._get(config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        return iter(run(self._list(config, **options)))

    async def alist(
        self, config: RunnableConfig | None, **options: Any
    ) -> AsyncIterator[CheckpointTuple]:
        for saved in await arun(self._list(config, **options)):
            yield saved

    def delete_thread(self, thread_id: str) -> None:
        run(self._ask_about(thread_id, "delete"))

    async def adelete_thread(self, thread_id: str) -> None:
        await arun(self._ask_about(thread_id, "delete"))

    def list_threads(self, offset: int, limit: int) -> Steps[Sequence[str]]:
        """Lists a page of the server's threads, oldest first."""
        order = {"sort_by": "created_at", "sort_order": "asc", "select": ["thread_id"]}
        with _explain_failure():
            found = yield from self._ask("search", limit=limit, offset=offset, **order)
        return [one["thread_id"] for one in found]

    def _get(self, config: RunnableConfig) -> Steps[CheckpointTuple | None]:
        if not (wanted := config["configurable"].get("checkpoint_id")):
            # The current state has a running step's writes in it, and the history does not.
            return next(iter((yield from self._list(config, limit=1))), None)
        checkpoint = {"checkpoint_ns": _namespace_of(config), "checkpoint_id": wanted}
        state = yield from self._ask_about(thread_of(config), "get_state", checkpoint=checkpoint)
        return _read_state(state, config) if state and state["created_at"] else None

    def _list(
        self,
        config: RunnableConfig | None,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Steps[Sequence[CheckpointTuple]]:
        assert config and limit, "a server lists one thread at a time, in pages"
        states = yield from self._ask_about(
            thread_of(config),
            "get_history",
            checkpoint={"checkpoint_ns": _namespace_of(config)},
            # The API specifies a checkpoint's fields, but `langgraph dev` reads a saver's config.
            before=before and {**before["configurable"], **before},
            metadata=filter,
            limit=limit,
        )
        return [_read_state(state, config) for state in states or ()]

    def _ask_about(self, thread_id: str, method: str, **arguments: Any) -> Steps[Any]:
        """Gives None for a thread that the server does not know."""
        try:
            uuid.UUID(thread_id)
        except ValueError:  # the store may also have the threads of other agents
            return None
        with _explain_failure():
            try:
                return (yield from self._ask(method, thread_id, **arguments))
            except httpx.HTTPStatusError as error:
                if error.response.status_code == httpx.codes.NOT_FOUND:
                    return None
                raise

    def _ask(self, method: str, *arguments: Any, **options: Any) -> Steps[Any]:
        call = partial(getattr(self._threads, method), *arguments, **options)
        lacking = cast(Callable[[], Awaitable[Any]], _lack)
        return call_either(_lack, call) if self._is_async else call_either(call, lacking)


class ServerSource(CheckpointSource):
    """Finds threads and subgraphs in the server's way, since it cannot list across them.

    No checkpoint names a graph that a tool ran, so only a record can lead to that one's.
    """

    def __init__(self, saver: ServerSaver, keys: StateKeys) -> None:
        super().__init__(saver, keys)
        self._server = saver

    def list_threads(self) -> set[str]:
        threads: set[str] = set()
        for offset in count(0, THREADS_PER_PAGE):
            steps = partial(self._server.list_threads, offset, THREADS_PER_PAGE)
            page = self._read(lambda: run(steps()), lambda: arun(steps()))  # noqa: B023
            threads.update(page)
            if len(page) < THREADS_PER_PAGE:
                break
        return threads

    def _list_all(
        self, config: RunnableConfig | None, wanted: dict[str, Any] | None = None
    ) -> Iterator[CheckpointTuple]:
        for thread_id in sorted(self.list_threads()) if config is None else [thread_of(config)]:
            named = None if config is None else config["configurable"].get("checkpoint_ns")
            namespaces = [named or ""]
            for namespace in namespaces:  # the list grows as checkpoints name their subgraphs
                fields = {"thread_id": thread_id, "checkpoint_ns": namespace}
                for saved in super()._list_all({"configurable": fields}, wanted):
                    yield saved
                    found = cast(Mapping[str, Any], saved.checkpoint)[_NAMESPACES]
                    namespaces += [one for one in found if named is None and one not in namespaces]


def _lack() -> None:
    raise NotImplementedError


@contextmanager
def _explain_failure() -> Iterator[None]:
    """The text of a server's answer is left out, since it may quote a conversation."""
    try:
        yield
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        hint = ": give its key in LANGGRAPH_API_KEY" if status in _REFUSED else ""
        raise CheckpointError(f"The LangGraph server answered with status {status}{hint}") from None
    except httpx.TransportError as error:
        raise CheckpointError(
            f"The LangGraph server could not be reached: {type(error).__name__}"
        ) from None


def _namespace_of(config: RunnableConfig) -> str:
    return str(config["configurable"].get("checkpoint_ns", ""))


def _read_state(state: Mapping[str, Any], asked: RunnableConfig) -> CheckpointTuple:
    def make_config(checkpoint: Mapping[str, Any]) -> RunnableConfig:
        fields = {"thread_id": thread_of(asked), "checkpoint_ns": _namespace_of(asked)}
        return {"configurable": {**fields, "checkpoint_id": checkpoint["checkpoint_id"]}}

    values = state["values"] if isinstance(state["values"], dict) else {}
    due = (name if name == START else TRIGGER + name for name in state["next"])
    checkpoint: Any = {
        "id": state["checkpoint"]["checkpoint_id"],
        "ts": state["created_at"],
        "channel_values": {**_decode(values, _MESSAGE_DEPTH), **dict.fromkeys(due)},
        "channel_versions": {},
        _NAMESPACES: [
            task["checkpoint"]["checkpoint_ns"] for task in state["tasks"] if task["checkpoint"]
        ],
    }
    parent = state["parent_checkpoint"]
    return CheckpointTuple(
        make_config(state["checkpoint"]),
        checkpoint,
        cast(Any, state["metadata"] or {}),
        make_config(parent) if parent else None,
    )


def _decode(value: Any, depth: int) -> Any:
    """Turns the JSON of messages back into messages, with every field that a digest covers."""
    if isinstance(value, dict) and value.keys() >= _MESSAGE_FIELDS:
        try:
            return messages_from_dict([{"type": value["type"], "data": {"id": None, **value}}])[0]
        except ValueError:
            return value
    if depth and isinstance(value, dict):
        return {name: _decode(one, depth - 1) for name, one in value.items()}
    if depth and isinstance(value, list):
        return [_decode(one, depth - 1) for one in value]
    return value
