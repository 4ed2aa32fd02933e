"""Holds what is known of particular savers beyond their interface.

That interface can name threads and namespaces only by paging through the checkpoints themselves.
Without a thread and a namespace, SQLite's saver then reads all the rest again for each page, and
the one in memory does not list them in the order that paging needs.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from contextsage._util.workers import call_sync_or_async
from contextsage.formats.marks import PENDING_KEY

_THREADS = "SELECT DISTINCT thread_id FROM checkpoints"
_NAMESPACES = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = ?"


def list_threads(saver: BaseCheckpointSaver[Any]) -> list[str] | None:
    """Returns the saver's thread IDs, or None if only paging can find them."""
    if isinstance(saver, InMemorySaver):
        return [name for name, its in list(saver.storage.items()) if any(its.values())]
    return _select_column(saver, _THREADS)


def list_namespaces(saver: BaseCheckpointSaver[Any], thread_id: str) -> list[str] | None:
    """Returns the thread's namespaces, or None if only paging can find them."""
    if isinstance(saver, InMemorySaver):
        return list(saver.storage.get(thread_id, ()))
    return _select_column(saver, _NAMESPACES, thread_id)


def blocks_its_loop(saver: BaseCheckpointSaver[Any]) -> bool:
    """Says whether the saver's async reads only make the sync ones, decoding on the event loop."""
    kind = type(saver)
    return kind.aget_tuple is InMemorySaver.aget_tuple and kind.alist is InMemorySaver.alist


def is_shallow(saver: BaseCheckpointSaver[Any]) -> bool:
    """Says whether the saver keeps only the latest checkpoint. Only its class's name tells."""
    return any("Shallow" in kind.__name__ for kind in type(saver).__mro__)


def is_undecoded(listed: CheckpointTuple, messages_key: str) -> bool:
    """Says whether a listed checkpoint has its messages as JSON, as those of `RedisSaver` do."""
    values = listed.checkpoint["channel_values"]
    histories = values.get(messages_key), (values.get(PENDING_KEY) or {}).get("messages")
    kinds = (kind for its in histories if isinstance(its, list) for kind in set(map(type, its)))
    return any(issubclass(kind, dict) for kind in kinds)


def decode_namespace(listed: str) -> str:
    """Undoes the spelling in which Redis's shallow savers list the outermost namespace."""
    return "" if listed == "__empty__" else listed


def _select_column(saver: BaseCheckpointSaver[Any], query: str, *values: str) -> list[str] | None:
    if isinstance(saver, SqliteSaver):
        with saver.cursor(transaction=False) as cursor:
            return [row[0] for row in cursor.execute(query, values)]
    if isinstance(saver, AsyncSqliteSaver):
        # A sync caller goes through the saver's interface, which knows how to reach its loop.
        return call_sync_or_async(lambda: None, lambda: _aselect_column(saver, query, values))
    return None


async def _aselect_column(
    saver: AsyncSqliteSaver, query: str, values: tuple[str, ...]
) -> list[str]:
    await saver.setup()
    async with saver.lock:
        return [row[0] for row in await saver.conn.execute_fetchall(query, values)]


def find_deletion(saver: Any) -> tuple[Callable[[str], None], Callable[[str], Awaitable[None]]]:
    """Returns `delete_thread` and its twin. PostgreSQL's shallow savers borrow the full ones'."""
    names = {kind.__name__ for kind in type(saver).__mro__}
    if "ShallowPostgresSaver" in names:
        from langgraph.checkpoint.postgres import PostgresSaver

        return partial(PostgresSaver.delete_thread, saver), saver.adelete_thread
    if "AsyncShallowPostgresSaver" in names:
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        return saver.delete_thread, partial(AsyncPostgresSaver.adelete_thread, saver)
    return saver.delete_thread, saver.adelete_thread
