"""The local checker with a real entailment model. `make test-models` downloads it first."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from benchmarks.findings import measure
from contextsage import Checker
from contextsage._util.steps import run
from contextsage.pipeline.checkers.backends.entailment import EntailmentModel
from tests.live.entailment_model import MODEL
from tests.pipeline.conftest import check, check_steps, mode  # noqa: F401
from tests.support import call, order_turns

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("default")]

LOCAL = f"local:{MODEL}"
EXCHANGE = [
    "I would like to exchange my boots.",
    AIMessage("The exchange has not been submitted yet. Shall I submit the exchange?"),
    "Yes.",
    call("c1", "exchange", item="boots"),
    ToolMessage(json.dumps({"status": "exchange requested"}), tool_call_id="c1"),
    AIMessage("The exchange has been submitted. Shall I cancel the jacket order?"),
    "No, do not cancel the jacket order.",
    AIMessage("As you agreed, I will cancel the jacket order."),
]
ARTICLE = """Summarize this:
The council voted to close the bridge to cars from March, after engineers found corrosion.
Shop owners opposed the decision. The bridge stays open to cyclists."""
CHAT = """Ana: are you coming to the gym tonight?
Bo: no, I can't come, my wrist is sore
Ana: then I'll bring you a curry"""
CASES = [
    (EXCHANGE, "The exchange has been submitted.", "The exchange has not been submitted yet."),
    (EXCHANGE, "The user declined to cancel the jacket.", "The user agreed to cancel the jacket."),
    ([ARTICLE], "Shop owners opposed closing the bridge.", "Shop owners welcomed the decision."),
    ([CHAT], "Bo has a sore wrist.", "Bo is coming to the gym tonight."),
]


@pytest.mark.parametrize(
    ("said", "right", "wrong"), CASES, ids=["outcome", "consent", "news", "chat"]
)
def test_the_wrong_sentence_alone_is_flagged(check, said, right, wrong):  # noqa: F811
    report = check(LOCAL, f"{right} {wrong}", *said)
    [flag] = report.flags
    assert (flag.text, flag.checker) == (wrong, "local")
    assert flag.kind == ("consent" if "agreed" in wrong else "claim")
    assert report.status == "complete"


def test_a_true_sentence_is_confirmed():
    text = "The exchange has been submitted."
    assert run(check_steps(LOCAL, text, EXCHANGE)).supported == [(0, len(text))]


def test_what_was_said_of_another_record_contradicts_nothing():
    said = [*order_turns(1), AIMessage("The parcel of order ORD-7001 has been lost in transit.")]
    flagged = [
        bool(run(check_steps(LOCAL, f"The parcel of order {one} arrived safely.", said)).flags)
        for one in ("ORD-7001", "ORD-8002")
    ]
    assert flagged == [True, False]


def test_json_is_not_judged():
    results = [one for one in order_turns(1) if one.type == "tool"]
    assert run(check_steps(LOCAL, "The order has not shipped.", results)) == ([], [], "complete")


def test_threads_share_one_model_from_a_folder(tmp_path, monkeypatch):
    import transformers

    classifiers, loads = transformers.AutoModelForSequenceClassification, []
    for kind in (transformers.AutoTokenizer, classifiers):
        kind.from_pretrained(MODEL).save_pretrained(tmp_path)
    load = classifiers.from_pretrained
    monkeypatch.setattr(
        classifiers, "from_pretrained", lambda *a, **k: loads.append(a) or load(*a, **k)
    )

    def flags(_):
        return run(check_steps(f"local:{tmp_path}", CASES[0][2], EXCHANGE)).flags

    with ThreadPoolExecutor(4) as pool:
        assert [len(one) for one in pool.map(flags, range(4))] == [1] * 4
    assert len(loads) == 1


def test_a_model_that_cannot_be_loaded_is_not_run(tmp_path, caplog):
    assert run(check_steps(f"local:{tmp_path}", CASES[0][1], EXCHANGE)).status == "not_run"
    assert "cannot be loaded" in caplog.text


def test_long_and_broken_text_is_scored():
    score = EntailmentModel(MODEL).score("\ud800 The door is open. " * 500, "The door is shut.")
    assert score.contradiction > score.support


def test_choosing_the_checker_imports_no_pytorch():
    code = (
        "import sys; from contextsage.pipeline.checkers import ProseChecker;"
        "print(ProseChecker.from_option('local').kind, {'torch', 'transformers'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == "local set()"


def test_the_benchmark_counts_catches_and_false_alarms():
    said, right, wrong = CASES[2]
    messages = [{"role": "user", "content": said[0]}]
    cases = [
        {
            "messages": messages,
            "summary": right,
            "errors": [{"kind": "x", "old": right, "new": wrong}],
        },
        {"messages": messages, "summary": wrong},
    ]
    figures = measure(cases, Checker(LOCAL))
    assert (figures["caught, x"], figures["false alarms"]) == ([1, 1], [1, 2])
