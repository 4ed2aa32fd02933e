"""Get back a detail that the summary dropped, and then every replaced message."""

from common import chat_model, run_support_agent, support_chat
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery

checkpointer = InMemorySaver()  # the content stays here; the store holds none
with ProvenanceStore() as store:
    middleware = IntelligentSummarizationMiddleware(
        chat_model("The customer is returning ORD-4471 under RMA-2209."),
        trigger=("tokens", 500),
        keep=("messages", 1),
        provenance_store=store,
    )
    thread_id, history = run_support_agent(middleware, checkpointer)
    summary = history[0]
    print(f"the summary says who has the parcel: {'neighbour' in summary.text}")

    recovery = Recovery(store, checkpointer)
    best = recovery.search(thread_id, "left with a neighbour")[0]
    print(f"found in the {best.role} message {best.message_id!r}: {best.text.splitlines()[0]}")

    replaced = [one.message for one in recovery.messages(summary.id)]
    print(f"{len(replaced)} messages recovered exactly: {replaced == support_chat()[:-1]}")
