"""Run two tenants on one store, and then do what their compliance team would.

It uses SQLite in a temporary folder. Give it the URL of an empty PostgreSQL database to use that.
"""

import secrets
import sys
import tempfile
from contextlib import ExitStack

from common import chat_model, support_chat
from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery

RUNS = [("acme", "u-1", "careful"), ("acme", "u-2", "hasty"), ("globex", "u-3", "hasty")]
SUMMARIES = {
    "careful": "The customer is returning ORD-4471 as RMA-2209.",
    "hasty": "The customer is returning an order, and has voucher VCH-7788.",
}


class Writer(FakeListChatModel):
    """A scripted summary model that has a name, as real ones do."""

    model_name: str


def open_databases(stack):
    """Gives the store's address, a checkpointer and a LangGraph store."""
    if sys.argv[1:]:
        from langgraph.checkpoint.postgres import PostgresSaver as Saver
        from langgraph.store.postgres import PostgresStore as Storage

        addresses = [sys.argv[1]] * 3
    else:
        from langgraph.checkpoint.sqlite import SqliteSaver as Saver
        from langgraph.store.sqlite import SqliteStore as Storage

        folder = stack.enter_context(tempfile.TemporaryDirectory())
        addresses = [f"{folder}/{name}.db" for name in ("provenance", "checkpoints", "storage")]
    saver = stack.enter_context(Saver.from_conn_string(addresses[1]))
    storage = stack.enter_context(Storage.from_conn_string(addresses[2]))
    saver.setup()
    storage.setup()
    return addresses[0], saver, storage


with ExitStack() as stack:
    address, saver, storage = open_databases(stack)
    old_key, new_key = secrets.token_hex(32), secrets.token_hex(32)
    store = stack.enter_context(ProvenanceStore(address, key=old_key))

    for tenant, user, model in RUNS:
        middleware = IntelligentSummarizationMiddleware(
            Writer(model_name=model, responses=[SUMMARIES[model]]),
            trigger=("tokens", 500),
            keep=("messages", 1),
            provenance_store=store,
            labels=("tenant", "user_id"),
            storage=storage,
        )
        agent = create_agent(chat_model("Soon."), middleware=[middleware], checkpointer=saver)
        run = {"thread_id": f"chat-{user}", "tenant": tenant, "user_id": user}
        agent.invoke({"messages": support_chat()}, {"configurable": run}, durability="exit")
        saver.delete_thread(run["thread_id"])

    for tenant in ("acme", "globex"):
        recovery = Recovery(store.scoped(tenant=tenant), saver, storage=storage)
        for _, user, _ in RUNS:
            found = [one.message for one in recovery.transcript(f"chat-{user}")]
            is_whole = found == support_chat()[:-1]  # the last one was never replaced
            print(f"{tenant} recovers {len(found)} messages of {user}" + ", exactly" * is_whole)

    for group in store.stats(by="model"):
        print(f"{group.group}: {group.flagged} of {group.summaries} summaries flagged")

    heads = store.heads()
    store = stack.enter_context(ProvenanceStore(address, key=new_key, old_keys=[old_key]))
    print(f"sealed {store.rotate_key().chains} chains under the new key")
    print(f"TRK-883120 is still traced in {len(store.trace('TRK-883120'))} threads")

    recovery = Recovery(store, saver, storage=storage)
    [erasure] = recovery.forget_labelled({"user_id": "u-2"}).erasures
    print(f"erased {erasure.thread_id}; its storage too: {erasure.storage_deleted}")

    result = recovery.verify(heads=heads, strict=True)
    print(f"intact: {result.ok}, {result.threads} threads, {result.checked_messages} messages")
