"""The summary model forgets the IDs, a rule and a correction. The working state keeps them."""

from common import chat_model, run_support_agent

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore

events = []
with ProvenanceStore() as store:
    middleware = IntelligentSummarizationMiddleware(
        chat_model("The customer is returning an order."),
        trigger=("tokens", 500),
        keep=("messages", 1),
        provenance_store=store,
        observability_hook=events.append,
    )
    _, history = run_support_agent(middleware)

[event] = events
print(history[0].text, end="\n\n")
print(f"validation: {event.validation_status}, recovery: {event.recovery_status}")
