import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from opentelemetry import trace
from pydantic import BaseModel

from contextsage import IntelligentSummarizationMiddleware, ModelError
from contextsage.compaction import summarize_messages
from tests.support import call, order_turn, order_turns, scripted, thread


def ids(span):
    context = span.get_span_context()
    return trace.format_trace_id(context.trace_id), trace.format_span_id(context.span_id)


def test_meta_and_the_record_name_the_span(api, spans, store):
    options = {"provenance_store": store, "thread_id": "t"}
    result = api.summarize_messages(order_turn(1), scripted(), **options)
    [span] = spans.get_finished_spans()

    assert span.name == "compaction.run"
    assert (result.meta.trace_id, result.meta.span_id) == ids(span)
    assert store.history("t")[0].trace_id == result.meta.trace_id
    assert span.attributes["contextsage.summary_id"] == result.meta.summary_id
    assert span.attributes["contextsage.output_tokens"] == result.tokens_after


def test_compact_conversation_has_a_child_span_and_meta_names_the_outer(api, spans):
    with trace.get_tracer("app").start_as_current_span("request"):
        meta = api.compact_conversation(order_turn(1), "So far.", scripted()).meta
    inner, outer, request = spans.get_finished_spans()

    assert inner.attributes["contextsage.operation"] == "summarize_messages"
    assert outer.attributes["contextsage.operation"] == "compact_conversation"
    assert (inner.parent, outer.parent) == (outer.context, request.context)
    assert (meta.trace_id, meta.span_id) == ids(outer)


def test_the_paths_that_do_no_work_name_their_own_span(api, spans):
    earlier = api.summarize_messages(["Hi."], scripted())
    spans.clear()
    idle = [api.compact_conversation([], existing) for existing in (None, "So far.", earlier)]
    idle.append(api.summarize_messages([]))

    named = [(result.meta.trace_id, result.meta.span_id) for result in idle]
    assert named == list(map(ids, spans.get_finished_spans()))


def test_every_kind_of_compaction_is_a_span_in_its_record(api, spans, store):
    class Nothing(BaseModel):
        pass

    options = {"provenance_store": store, "thread_id": "t"}
    window = api.window(1, scripted(), **options)
    window.push("Hi.")
    window.push("Bye.")
    api.extract_key_facts(["Hi."], Nothing, generate=lambda **_: {}, **options)
    middleware = IntelligentSummarizationMiddleware(
        scripted(), trigger=("messages", 5), keep=("messages", 1), provenance_store=store
    )
    create_agent(scripted(), middleware=[middleware]).invoke({"messages": order_turns(2)}, thread())
    finished = spans.get_finished_spans()

    operations = [span.attributes["contextsage.operation"] for span in finished]
    assert operations == ["sliding_window", "extract_key_facts", "middleware"]
    assert [record.trace_id for record in store.history("t")] == [ids(s)[0] for s in finished]


def test_no_content_reaches_a_span_or_the_store(api, spans, store, tmp_path):
    class MarkerSchema(BaseModel):
        marker_field: str

    messages = [
        HumanMessage("Always use MARKER-11."),
        call("a", "marker_tool", marker_key="MARKER-22"),
        ToolMessage("ERROR MARKER-33 failed", tool_call_id="a"),
        HumanMessage("Marker thanks."),
    ]
    model, broken = scripted("MARKER-44 was made up."), scripted(RuntimeError("marker"))
    options = {"provenance_store": store, "thread_id": "t"}
    api.compact_conversation(messages, "Marker so far.", model, **options)
    api.summarize_messages(messages, model, focus=["marker"], **options)
    answer = {"marker_field": "Marker thanks"}
    api.extract_key_facts(messages, MarkerSchema, generate=lambda **_: answer, **options)
    for window in (api.window(1, model, **options), api.window(1, broken, **options)):
        for message in messages:
            window.push(message)

    exported = "".join(span.to_json() for span in spans.get_finished_spans())
    assert '"error.type": "RuntimeError"' in exported
    assert "marker" not in exported.lower()
    assert len(store.history("t")) == 5
    assert not any(b"marker" in file.read_bytes().lower() for file in tmp_path.iterdir())


def test_a_failure_marks_the_span(spans):
    with pytest.raises(ModelError):
        summarize_messages(["Hi."], scripted(RuntimeError("down")))
    [span] = spans.get_finished_spans()
    assert (span.status.is_ok, span.attributes["error.type"]) == (False, "ModelError")


def test_without_an_sdk_there_are_no_ids_and_nothing_breaks():
    code = (
        "from contextsage.compaction import compact_conversation\n"
        "result = compact_conversation(['Hi.'], generate=lambda **_: 'Greeted.')\n"
        "print(result.summary, result.meta.trace_id, result.meta.span_id)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    summary = 'Greeted.\n\nLog:\nUser (no reply so far): "Hi."'
    assert (done.stdout, done.stderr) == (f"{summary} None None\n", "")
