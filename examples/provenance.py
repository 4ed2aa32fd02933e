"""Ask where values came from. The scripted summary invents one, which has no source."""

from common import chat_model, run_support_agent

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore

with ProvenanceStore() as store:
    middleware = IntelligentSummarizationMiddleware(
        chat_model("The customer is returning ORD-4471, and has voucher VCH-7788."),
        trigger=("tokens", 500),
        keep=("messages", 1),
        provenance_store=store,
    )
    thread_id, _ = run_support_agent(middleware)

    for record in store.history(thread_id):
        print(
            f"generation {record.generation}: {record.source_count} messages replaced, "
            f"{record.unsourced_facts} unsourced"
        )
    for value in ("ORD-4471", "RMA-2209", "TRK-883120", "VCH-7788"):
        for trace in store.trace(value, thread_id):
            origin = trace.origin
            source = f"the {origin.role} message {origin.message_id!r}" if origin else "no message"
            print(f"{value}: from {source}, {trace.fates[-1].disposition}")
    print(f"the records are intact: {store.verify(thread_id).ok}")
