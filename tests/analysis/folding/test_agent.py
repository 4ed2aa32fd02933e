"""Folding as a user meets it: through the middleware of a real agent."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from contextsage import Parsed
from contextsage.analysis.folding import thresholds
from tests.analysis.folding.texts import entry, fenced, functions, orders_json, routine
from tests.middleware.conftest import Rig
from tests.support import call

LOG = "\n".join([*routine(200), entry(200, "payment failed for TX-991", "ERROR")])


class Readings:
    def parse(self, text):
        rows = [line.split("|") for line in text.splitlines()]
        return Parsed(f"{len(rows)} readings", [name for _, name, level in rows if level == "high"])


@pytest.fixture(params=["sync", "async"])
def summarize(request, store):
    def run(content, **options):
        rig = Rig(request.param, store, trigger=("messages", 5), keep=("messages", 1), **options)
        result = ToolMessage(content, tool_call_id="c")
        rig.send(
            [HumanMessage("Look."), call("c"), result, AIMessage("Seen."), HumanMessage("So?")]
        )
        return rig

    return run


def test_the_summary_model_reads_folded_text_blocks_and_the_original_is_recovered(summarize):
    blocks = [{"type": "text", "text": text} for text in (LOG, orders_json(100))]
    rig = summarize(blocks)
    (event,) = rig.events
    assert "+199 similar" in rig.written_from
    assert "payment failed for TX-991" in rig.written_from
    assert "_omitted" in rig.written_from
    assert "ORD-1050" not in rig.written_from
    assert (event.compacted_units, event.skipped) == (2, ())
    assert {"log", "json"} <= set(event.content_kinds)
    assert event.prepared_tokens < event.input_tokens / 10
    assert rig.recovery.messages(event.summary_id)[2].message.content == blocks


@pytest.mark.parametrize(
    ("options", "shown"),
    [
        ({}, False),
        ({"policy": "maximum_preservation"}, True),
        ({"code_languages": ["sql"]}, True),
    ],
)
def test_the_policy_and_the_allowlist_reach_the_folding(summarize, options, shown):
    assert ("kept.sort()" in summarize(functions(60), **options).written_from) is shown


@pytest.mark.parametrize("option", ["routes", "fence_routes"])
def test_a_parser_shortens_its_text_and_its_values_are_restated(summarize, option):
    text = "OBX|sodium|normal\nOBX|fasting glucose|high"
    if option == "routes":
        rig = summarize(text, routes={r"^OBX\|": Readings()})
    else:
        rig = summarize(fenced("hl7", text), fence_routes={"hl7": Readings()})
    assert "2 readings" in rig.written_from
    assert "sodium" not in rig.written_from
    assert "fasting glucose" in rig.seen[0].text
    assert "custom" in rig.events[0].content_kinds
    assert rig.events[0].validation_status == "failed_recovered"


@pytest.mark.parametrize(
    ("limit", "content"),
    [
        ("json_depth", "[" * 101 + "1" + "]" * 101),
        ("json_depth", '{"a":' * 20_000 + "1" + "}" * 20_000),
        ("code_size", fenced("python", f"{functions(60)}\nrows = [{'1, ' * 2_000}]")),
    ],
    ids=["deep", "too deep to read", "long line"],
)
def test_past_a_limit_the_rest_folds_and_the_event_and_record_say_so(summarize, limit, content):
    rig = summarize(f"{content}\nAnd the log:\n{LOG}")
    (event,) = rig.events
    assert "+199 similar" in rig.written_from
    assert event.skipped == rig.store.compaction(event.summary_id).skipped == (limit,)


def test_json_at_the_greatest_depth_still_folds(summarize):
    rig = summarize("[" * 98 + json.dumps([{"state": "healthy"}] * 9) + "]" * 98)
    assert (rig.events[0].compacted_units, rig.events[0].skipped) == (1, ())


def test_a_message_past_the_size_limit_is_summarized_unfolded(summarize, monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_MESSAGE_CHARACTERS", len(LOG) - 1)
    rig = summarize(LOG)
    (event,) = rig.events
    assert "batch 100 done" in rig.written_from
    assert event.skipped == rig.store.compaction(event.summary_id).skipped == ("message_size",)
