import gzip
import json
from pathlib import Path
from typing import Any

import pytest
from langchain_core.messages import HumanMessage, convert_to_messages

from benchmarks import endurance, meaning, questions, real_summaries
from benchmarks.harness import BLANK_SUMMARY

Row = dict[str, Any]


@pytest.fixture(autouse=True)
def restored_database_url(isolated: None, monkeypatch: pytest.MonkeyPatch) -> None:
    """The harness sets this variable, and it must not outlive the test."""
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", "")


def say(user: str, assistant: str = "I see.") -> list[Row]:
    return [{"role": "user", "content": user}, {"role": "assistant", "content": assistant}]


def call(name: str, result: str, **arguments: str) -> list[Row]:
    function = {"name": name, "arguments": json.dumps(arguments)}
    calls = [{"id": "1", "type": "function", "function": function}]
    return [
        {"role": "assistant", "content": "", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "1", "content": result},
    ]


def write(name: str, *rows: Row) -> Path:
    Path(name).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return Path(name)


CHAT = say("Go on.", "The weather is mild and the shop is quiet. " * 10)
SHOP = [
    *say("Please look at my orders."),
    *call("get_order", '{"item": "SKU-70001"}', order="ORD-1001"),
    *call("get_order", '{"item": "SKU-70002"}', order="ORD-1002"),
    *CHAT * 11,
    *call("return_item", '{"status": "preview"}', item="SKU-70002"),
    *call("return_item", '{"status": "returned"}', item="SKU-70002"),
    *call("cancel_order", "Error: it has shipped", order="ORD-1001"),
    *CHAT,
]


def test_meaning_counts_a_value_only_with_its_owner_and_a_call_only_with_its_outcome() -> None:
    shop = write("shop.jsonl", {"messages": SHOP})
    assert meaning.measure("none", shop) == {"owned": [3, 3], "done": [2, 2], "changes": [0, 0]}
    stock = meaning.measure("langchain", shop)
    assert stock == {"owned": [0, 3], "done": [0, 2], "changes": [0, 0]}

    found = meaning.Ownership({"ORD-1002"}, {"ORD-1001", "ORD-1002"})
    assert not meaning.is_owned("ORD-1002 ORD-1001 SKU-70002", "SKU-70002", found)
    *_, returned, refused = meaning.calls(convert_to_messages(SHOP))
    assert not meaning.is_done("cancel_order ORD-1001\nfailed", refused)
    assert not meaning.is_done("return_item SKU-70002 failed", returned)


@pytest.mark.parametrize(("status", "conflicts"), [("pending", 0), ("shipped", 1)])
def test_meaning_counts_the_conflicts_of_an_opening(status: str, conflicts: int) -> None:
    def look(status: str) -> list[Row]:
        result = json.dumps({"order_id": "ORD-1001", "status": status})
        return call("get_order", result, order_id="ORD-1001")

    cancel = call("cancel_order", "Done.", order_id="ORD-1001")
    messages = [*CHAT, *look("pending"), *CHAT, *look(status), *CHAT, *cancel, *look("void")]
    shop = write("shop.jsonl", {"messages": messages})
    assert meaning.measure("contextsage", shop)["changes"] == [conflicts, 1]


def test_real_summaries_counts_the_addition_and_the_files_that_were_used_later() -> None:
    case = {
        "messages": [
            *say("Fix the build. Never push to main."),
            *call("read", "It imports lexer.py.", path="src/parser.py"),
            *CHAT * 2,
        ],
        "summary": "The agent read src/parser.py.",
        "after": call("run", "ok", command="cat parser.py\nlexer.py unseen.py"),
    }
    assert real_summaries.needed_files(case) == {"parser.py", "lexer.py"}
    assert real_summaries.added(case, case["summary"] * 3 + "Go on.") == 2

    path = Path("real.jsonl.gz")
    path.write_bytes(gzip.compress(json.dumps(case).encode()))
    figures, (visible, event) = real_summaries.measure(path), real_summaries.compact(case)
    assert figures["files in the summary alone"] == 0.5
    assert figures["files"] == (1 if "lexer.py" in visible else 0.5)
    assert figures["validation"] == {event.validation_status.value: 1}
    assert figures["must-keep"] == event.must_preserve_facts > 0


def test_endurance_sizes_the_record_at_the_generation_asked_for() -> None:
    assert endurance.record_ratio(HumanMessage("four", additional_kwargs={"a": "ñ"})) == 2.5
    given = [convert_to_messages(SHOP)]
    thread = endurance.LongThread("contextsage", trigger=1_000)
    thread.go_on(given, 3)
    assert len({summary.id for summary in thread.summaries}) == len(thread.summaries) == 3
    figures = endurance.measure_record(given, generations=3, trigger=1_000)
    last = endurance.record_ratio(thread.summaries[-1])
    assert figures["at the last generation"] == pytest.approx(last, abs=0.05)


@pytest.mark.parametrize(("system", "share"), [("contextsage", 1), ("langchain", 0)])
def test_endurance_tells_a_kept_preference_from_a_lost_one(system: str, share: int) -> None:
    given, rule = [convert_to_messages(CHAT * 4)], "Never call me before noon."
    assert [m.text for m in endurance.with_preference(given[0], rule)].index(rule) == 4
    assert endurance.measure_preferences(
        system, given, [rule], generations=2, per_thread=1, trigger=1_000
    ) == {"stated": 1, "kept after one compaction": share, "kept after the long run": share}


def test_questions_are_asked_without_their_answers_and_graded_beside_them() -> None:
    shop = write("shop.jsonl", {"messages": CHAT * 3}, {"messages": SHOP})
    asked = [{"question": "Which?", "answer": "The first"}, {"question": "Why?", "answer": "Late"}]
    cases = [{"set": "shop", "line": 2, "questions": asked}]

    sheet = "\n".join(questions.ask(cases, [shop]))
    assert "ORD-1001" in sheet
    assert sheet.endswith("1.1 Which?\n1.2 Why?")
    assert "The first" not in sheet
    assert BLANK_SUMMARY not in sheet
    with pytest.raises(SystemExit, match="no file named shop"):
        list(questions.ask(cases, []))

    assert list(questions.grade(cases, "Here they are.\n1.2: It shipped\n3.1 No")) == [
        "1.1 Which?",
        "    expected: The first",
        "    answered: (no answer)",
        "1.2 Why?",
        "    expected: Late",
        "    answered: It shipped",
        "These answers belong to no question: 3.1",
    ]
