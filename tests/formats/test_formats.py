"""The formats that stored rows depend on: normal forms, renderings and digests."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from contextsage.analysis.facts.index import IndexedFact
from contextsage.formats.fingerprints import Fingerprinter, normalize
from contextsage.formats.marks import Mark, mark_of
from contextsage.formats.messages import render

PAGE = (Path(__file__).parents[2] / "docs" / "formats.md").read_text(encoding="utf-8")

digest = Fingerprinter("test key").digest
texts = st.text(max_size=8) | st.just("lone \ud800 surrogate")
json_like = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | texts,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("ORD-12", "ord-12"),
        ("#W123", "W123"),
        ("“ORD-12”.", " ORD-12 "),
        ("ＯＲＤ－１２", "ORD-12"),
        ("cafe\u0301", "CAFÉ"),
        ("$1,819.92", "1819.92"),
        ("-$5", "\N{MINUS SIGN}5"),
        ("Never  use\ncheques!", "never use cheques"),
    ],
)
def test_spellings_of_one_fact_are_equal(one, other):
    assert normalize(one) == normalize(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [("ORD-1", "ORD-12"), ("ORD-12", "ORD12"), ("-5", "5"), (".5", "5"), ("1,5", "15")],
)
def test_signs_and_inner_punctuation_count(one, other):
    assert normalize(one) != normalize(other)


@given(st.text() | st.text("-+.,$#1a \"'"))
def test_normalizing_twice_changes_nothing(text):
    assert normalize(normalize(text)) == normalize(text)


@given(st.text(st.characters(min_codepoint=32, max_codepoint=126)))
def test_wrapping_a_fact_in_quotes_changes_nothing(text):
    assert normalize(f"“{text}”") == normalize(text)


@given(texts, st.dictionaries(st.text(max_size=3), json_like))
def test_a_digest_survives_the_checkpointers_serializer(content, arguments):
    message = AIMessage(content, tool_calls=[{"id": "c", "name": "tool", "args": arguments}])
    serializer = JsonPlusSerializer()
    assert digest(serializer.loads_typed(serializer.dumps_typed(message))) == digest(message)


def test_a_digest_covers_what_was_said_and_nothing_else():
    result = ToolMessage("done", tool_call_id="c")
    changes = {"content": "Done", "tool_call_id": "d", "name": "tool", "status": "error"}
    changed = [result.model_copy(update={field: value}) for field, value in changes.items()]
    others = [HumanMessage("done"), AIMessage("done")]

    assert len({digest(message) for message in [result, *changed, *others]}) == 7
    assert digest(result.model_copy(update={"id": "x", "artifact": 1})) == digest(result)
    assert Fingerprinter("another key").digest(result) != digest(result)


def test_a_rendering_is_the_content_and_then_the_sorted_arguments():
    blocks = [{"type": "thinking", "thinking": "Hm."}, "Look.", {"type": "image", "url": "u"}]
    arguments = {"z": ["a\nb", 2], "a": {"b": None}}
    message = AIMessage(blocks, tool_calls=[{"id": "c", "name": "tool", "args": arguments}])
    assert render(message) == "Look.\n[image]\na.b: null\nz: a\nb\nz: 2"


def test_the_documented_vectors_are_what_the_code_computes():
    key = Fingerprinter("test key")
    arguments = {"b": (True,), "a": 1}
    message = AIMessage("Hé", tool_calls=[{"id": "c1", "name": "find", "args": arguments}])
    vectors = [key.key_id, key.fact(normalize("ORD-12")).hex(), key.digest(message).hex()]
    table = PAGE.partition("| Text | Normalized |")[2].partition("\n\n")[0]
    examples = dict(re.findall(r"\| `(.+)` \| `(.+)` \|", table))

    assert "\n".join(vectors) in PAGE
    assert examples
    assert {text: normalize(text) for text in examples} == examples


FIRST_MARK = {
    "version": 1,
    "kind": "summary",
    "summary_id": "s2",
    "thread_id": "t",
    "step_id": "0" * 32,
    "generation": 2,
    "parent_ids": ["s1"],
    "trigger_reason": "window",
    "validation_status": "passed",
    "recovery_status": "none_needed",
    "skipped": ["mentions"],
    "kept": 4,
    "pinned_ordinals": [1, 2],
    "next_ordinal": 9,
    "narrative": [48, 60],
    "request": [70, 80],
    "unsourced": ["RF-1"],
}


def marked(fields):
    return HumanMessage("", additional_kwargs={"contextsage": fields})


def test_a_mark_of_version_1_reads_back_whole():
    assert mark_of(marked(FIRST_MARK)).as_kwargs() == {"contextsage": FIRST_MARK}
    later = {"facts", "state", "written", "epoch", "resumed_at", "secrets", "labels"}
    assert set(FIRST_MARK) | later == set(Mark.model_fields)


@pytest.mark.parametrize("fields", ["text", {}, {**FIRST_MARK, "version": 2}])
def test_a_damaged_or_newer_mark_is_not_trusted(fields):
    assert mark_of(marked(fields)) is None


FIRST_FACTS = [
    {"text": "Never call me.", "kind": "instruction", "must_keep": True, "use": "user"},
    {"text": "ORD-1", "superseded": True, "use": "argument", "label": "order_id"},
    {"text": "get_total", "use": "bulk", "spellings": ["GET_TOTAL"], "state": {"status": "new"}},
    {"text": "J-1 a: earlier x, later y", "kind": "conflict", "use": "error", "terms": ["J-1"]},
]


@pytest.mark.parametrize("fields", FIRST_FACTS)
def test_a_carried_fact_of_version_1_is_read(fields):
    fact = IndexedFact.from_carried(fields)
    unset = {"kind": "value", "must_keep": False, "superseded": False, "label": ""}
    stored = {**unset, "spellings": [], "terms": [], **fields}
    stored.pop("state", None)

    assert stored == {
        "text": fact.text,
        "kind": fact.kind,
        "must_keep": fact.must_keep,
        "superseded": fact.superseded,
        "use": fact.use.name.lower(),
        "label": fact.label,
        "spellings": list(fact.spellings),
        "terms": list(fact.terms),
    }


@pytest.mark.parametrize("fields", [fields for fields in FIRST_FACTS if "kind" in fields])
def test_a_statement_or_a_change_is_written_with_the_keys_of_version_1(fields):
    expected = {key: value for key, value in fields.items() if key != "use"}
    assert IndexedFact.from_carried(fields).as_carried() == expected
