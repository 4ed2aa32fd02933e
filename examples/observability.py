"""Watch a compaction through its event and its span. Needs the opentelemetry-sdk package."""

import json

from common import chat_model, run_support_agent
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore

exporter, provider = InMemorySpanExporter(), TracerProvider()  # in production, your own exporter
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

with ProvenanceStore() as store:
    middleware = IntelligentSummarizationMiddleware(
        chat_model("The customer is returning ORD-4471 under RMA-2209."),
        trigger=("tokens", 500),
        keep=("messages", 1),
        provenance_store=store,
        observability_hook=lambda event: print(f"event: {json.dumps(event.as_dict())}"),
    )
    thread_id, _ = run_support_agent(middleware)
    [record] = store.history(thread_id)

[span] = [span for span in exporter.get_finished_spans() if span.name == "compaction.run"]
before, after = (span.attributes[f"contextsage.{side}_tokens"] for side in ("input", "output"))
print(f"span: {span.name}, {before} tokens to {after}")
trace_id = trace.format_trace_id(span.context.trace_id)
print(f"the record names its trace: {record.trace_id == trace_id}")
