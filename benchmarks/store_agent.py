"""A thread made by a real agent, and the way to find a value in it without a store."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore
from tests.support import call, scripted, thread

TURNS = 50  # of four messages each


def _tracking_code(order: int) -> str:
    return f"TRK{700000 + order}"


@tool
def lookup(order: int) -> dict:
    """Finds an order."""
    return {"order_id": f"ORD-{order}", "tracking": _tracking_code(order), "status": "shipped"}


@contextmanager
def checkpointed_thread(
    url: str, store: ProvenanceStore
) -> Iterator[tuple[BaseCheckpointSaver, str, str]]:
    """A saver on the same kind of database, a thread of 200 messages, and a value in its middle."""
    opened = (
        SqliteSaver.from_conn_string(f"{store.location}.checkpoints")
        if url.startswith("sqlite")
        else PostgresSaver.from_conn_string(url)
    )
    orders = range(1000, 1000 + TURNS)
    replies = [reply for n in orders for reply in (call(f"call-{n}", order=n), "It has shipped.")]
    middleware = IntelligentSummarizationMiddleware(
        scripted("Orders were looked up."),
        trigger=("messages", 40),
        keep=("messages", 4),
        provenance_store=store,
        on_store_error="raise",
    )
    with opened as saver:
        saver.setup()
        agent = create_agent(
            scripted(*replies), [lookup], middleware=[middleware], checkpointer=saver
        )
        for order in orders:
            agent.invoke({"messages": [("user", f"Where is order ORD-{order}?")]}, thread("t"))
        yield saver, "t", _tracking_code(orders[TURNS // 2])


def scan_checkpoints(saver: BaseCheckpointSaver, thread_id: str, value: str) -> str | None:
    """The ID of the first message that holds `value`. Savers list the newest checkpoint first."""
    origin = None
    for saved in saver.list(thread(thread_id)):
        messages = saved.checkpoint["channel_values"].get("messages", ())
        holders = (one.id for one in messages if one.type == "tool" and value in one.content)
        origin = next(holders, origin)
    return origin
