"""Summarize a noisy incident thread, then ask where a value came from. It runs offline."""

import json
import uuid

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery

probes = {"region": "eu-west-1", "probes": [{"service": "checkout", "healthy": True}] * 40}
routine = [
    f"09:{n // 60:02}:{n % 60:02} INFO checkout heartbeat sent to the gateway" for n in range(200)
]
diagnostics = "\n".join(
    [
        "Diagnostics for incident INC-9931",
        json.dumps(probes),
        *routine,
        "09:03:20 ERROR connection pool exhausted for TX-991",
    ]
)
history = [
    HumanMessage("Why is checkout failing?"),
    AIMessage("", tool_calls=[{"id": "call-1", "name": "diagnose", "args": {}}]),
    ToolMessage(diagnostics, tool_call_id="call-1", id="diagnostics"),
    AIMessage("I have the diagnostics."),
    HumanMessage("What is the cause?"),
]

store, checkpointer, events = ProvenanceStore(), InMemorySaver(), []
middleware = IntelligentSummarizationMiddleware(
    FakeListChatModel(responses=["In INC-9931, TX-991 failed: the connection pool ran out."]),
    trigger=("tokens", 2000),
    keep=("messages", 2),
    provenance_store=store,
    observability_hook=events.append,
)
agent = create_agent(
    FakeListChatModel(responses=["The pool is too small."]),
    middleware=[middleware],
    checkpointer=checkpointer,
)
thread_id = f"quickstart-{uuid.uuid4()}"
agent.invoke({"messages": history}, {"configurable": {"thread_id": thread_id}})

[event] = events
print(f"tokens: {event.input_tokens}, folded {event.prepared_tokens}, then {event.output_tokens}")
print(f"must-keep facts: {event.must_preserve_facts}, validation: {event.validation_status}")

[trace] = store.trace("TX-991", thread_id)
print(f"TX-991 came from the {trace.origin.role} message {trace.origin.message_id!r}")

recovered = Recovery(store, checkpointer).messages(event.summary_id)
print(f"recovered exactly: {[one.message for one in recovered] == history[:3]}")
store.close()
