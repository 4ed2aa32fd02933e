"""Names a checkpointer's threads and namespaces, where that needs no checkpoint to be loaded.

The savers' interface can only page through the checkpoints themselves. Without a thread and a
namespace, SQLite's then reads all the rest again for each page, and the one in memory does not
list them in the order that paging needs.
"""

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from contextsage.steps import Steps, blocking, either

_THREADS = "SELECT DISTINCT thread_id FROM checkpoints"
_NAMESPACES = "SELECT DISTINCT checkpoint_ns FROM checkpoints WHERE thread_id = ?"


def thread_ids(saver: BaseCheckpointSaver[Any]) -> Steps[list[str] | None]:
    """None if this kind of saver cannot tell."""
    if isinstance(saver, InMemorySaver):
        return [name for name, its in list(saver.storage.items()) if any(its.values())]
    return (yield from _column(saver, _THREADS))


def namespaces(saver: BaseCheckpointSaver[Any], thread_id: str) -> Steps[list[str] | None]:
    """None if this kind of saver cannot tell."""
    if isinstance(saver, InMemorySaver):
        return list(saver.storage.get(thread_id, ()))
    return (yield from _column(saver, _NAMESPACES, thread_id))


def _column(saver: BaseCheckpointSaver[Any], query: str, *values: str) -> Steps[list[str] | None]:
    if isinstance(saver, SqliteSaver):
        return (yield from blocking(_select, saver, query, values))
    if isinstance(saver, AsyncSqliteSaver):
        # A sync caller goes through the saver's interface, which knows how to reach its loop.
        return (yield from either(lambda: None, lambda: _aselect(saver, query, values)))
    return None


def _select(saver: SqliteSaver, query: str, values: tuple[str, ...]) -> list[str]:
    with saver.cursor(transaction=False) as cursor:
        return [row[0] for row in cursor.execute(query, values)]


async def _aselect(saver: AsyncSqliteSaver, query: str, values: tuple[str, ...]) -> list[str]:
    await saver.setup()
    async with saver.lock:
        return [row[0] for row in await saver.conn.execute_fetchall(query, values)]
