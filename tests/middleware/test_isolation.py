"""What must not leak: into the stream, into other threads, or into what we store and report."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor

from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.middleware.conftest import Rig
from tests.support import order_turns, scripted, thread

SMALL = {"trigger": ("messages", 4), "keep": ("messages", 1)}


def test_the_stream_shows_neither_the_summary_nor_its_tokens(rig):
    streaming = GenericFakeChatModel(messages=iter(["Words of the summary."]))
    agent = rig(writer=streaming, **SMALL)
    parts = agent.stream([*order_turns(2), HumanMessage("Thanks.")], stream_mode="messages")

    assert "Words of the summary." in agent.seen[0].text
    assert [message.text for message, _ in parts] == ["ok"]


def test_one_instance_serves_many_threads_at_once(mode, store):
    agent = Rig(mode, store, **SMALL)
    numbers = range(16)

    def given(number, generation):
        return {"messages": [*order_turns(1, 2 * number + generation), HumanMessage("Thanks.")]}

    async def gathered(generation):
        runs = (agent.agent.ainvoke(given(n, generation), thread(n)) for n in numbers)
        return await asyncio.gather(*runs)

    def pooled(generation):
        with ThreadPoolExecutor(8) as pool:
            runs = pool.map(lambda n: agent.agent.invoke(given(n, generation), thread(n)), numbers)
            return list(runs)

    for generation in (0, 1):
        results = pooled(generation) if mode == "sync" else asyncio.run(gathered(generation))

    for number, result in zip(numbers, results, strict=True):
        own = {f"ORD-{1000 + 2 * number + generation}" for generation in (0, 1)}
        assert set(re.findall(r"ORD-\d+", result["messages"][0].text)) == own
        assert [record.generation for record in store.history(number)] == [1, 2]
    assert store.verify().ok


def test_no_content_reaches_the_database_events_spans_or_logs(rig, store, tmp_path, caplog, spans):
    caplog.set_level(logging.DEBUG, logger="contextsage")
    calls = [{"id": "c", "name": "canary_tool", "args": {"canary_key": "CANARY-1002"}}]
    said = [
        HumanMessage("Never mention canaryword. Look up CANARY-1001.", name="canary_user"),
        AIMessage("", tool_calls=calls),
        ToolMessage('{"canary_field": "CANARY-1003"}\nERROR CANARY-1004', tool_call_id="c"),
        HumanMessage("Thanks."),
    ]
    agent = rig(writer=scripted("A canary summary with CANARY-1005."), **SMALL)
    agent.send(said)
    assert all(store.trace(f"CANARY-{number}") for number in range(1001, 1006))

    files = b"".join(path.read_bytes() for path in tmp_path.glob("provenance.db*"))
    [span] = spans.get_finished_spans()
    reported = f"{agent.events[0].as_dict()}{caplog.text}{span.to_json()}"
    assert b"contextsage_" in files
    assert b"canary" not in files.lower()
    assert "canary" not in reported.lower()


def test_a_compaction_is_a_span_whose_trace_is_stored(rig, store, spans):
    summary = rig(**SMALL).send([*order_turns(1), HumanMessage("Thanks.")])[0]

    [span] = spans.get_finished_spans()
    assert (span.name, span.attributes["contextsage.summary_id"]) == ("compaction.run", summary.id)
    assert store.compaction(summary.id).trace_id == f"{span.context.trace_id:032x}"


def test_a_span_gets_only_the_type_of_an_error(rig, spans):
    agent = rig(writer=scripted(RuntimeError("canary in the prompt")), **SMALL)
    agent.send([*order_turns(1), HumanMessage("Thanks.")])

    [span] = spans.get_finished_spans()
    assert span.attributes["error.type"] == "RuntimeError"
    assert "canary" not in span.to_json()
