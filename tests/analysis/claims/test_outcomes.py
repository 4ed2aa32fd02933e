import pytest
from langchain_core.messages import AIMessage

from tests.analysis.logged import used

ASKED = {"order_id": "ORD-1001"}
LOOKED = used("get_order", ASKED, {**ASKED, "status": "pending"})
FAILED = used("cancel_order", ASKED, "Error: it has left the depot")
PREVIEWED = used("cancel_order", {**ASKED, "dry_run": True}, {"fee": 5})
WORKED = used("cancel_order", ASKED, {**ASKED, "status": "cancelled"})
DONE = [
    "ORD-1001 was cancelled.",
    "The agent cancelled ORD-1001.",
    "- Cancelled order ORD-1001.",
    "The cancellation went through.",
]
NOT_DONE = [
    "ORD-1001 was not cancelled.",
    "ORD-1001 has yet to be cancelled.",
    "The cancellation failed.",
    "Cancellation not yet submitted.",
]


@pytest.mark.parametrize("summary", DONE)
@pytest.mark.parametrize("calls", [FAILED, PREVIEWED], ids=["failed", "previewed"])
def test_a_success_is_found_where_no_call_worked(found, summary, calls):
    assert found(summary, *calls) == [("outcome", summary)]
    assert found(summary, *calls, *WORKED) == []


@pytest.mark.parametrize("summary", NOT_DONE)
def test_a_failure_is_found_where_every_call_worked(found, summary):
    assert found(summary, *PREVIEWED, *WORKED) == [("outcome", summary)]
    assert found(summary, *FAILED) == []
    assert found(summary, *FAILED, *WORKED) == []


def test_an_act_is_found_that_no_call_tried(found):
    assert found("She asked about ORD-1001. It was cancelled.", *LOOKED) == [
        ("outcome", "It was cancelled.")
    ]
    assert found("ORD-1001 was cancelled.", "ORD-1001 got cancelled by mail.", *LOOKED) == []


def test_the_agents_own_word_for_it_is_not_enough(found):

    boast = "ORD-1001 was cancelled."
    assert found(boast, *FAILED, AIMessage(boast)) == [("outcome", boast)]


@pytest.mark.parametrize(
    "summary",
    [
        "She wants ORD-1001 cancelled.",
        "Once ORD-1001 has been cancelled, she gets a refund.",
        "The agent said that ORD-1001 was cancelled.",
        "ORD-1001 was cancelled in a preview.",
        "She believes that ORD-1001 was cancelled.",
        "Next steps:\n- Cancelled order ORD-1001.",
    ],
)
def test_a_wish_a_condition_or_a_report_is_no_claim(found, summary):
    assert found(summary, *LOOKED, *FAILED) == []


def test_each_record_has_its_own_outcome(found):
    other = used("cancel_order", {"order_id": "ORD-1002"}, "ok")
    right = "ORD-1002 was cancelled; ORD-1001 was not cancelled."
    wrong = "ORD-1001 was cancelled; ORD-1002 is done."

    assert found(right, *FAILED, *other) == []
    assert found(wrong, *FAILED, *other) == [("outcome", "ORD-1001 was cancelled")]


def test_another_tool_may_have_done_it(found):
    forced = used("update_order", {**ASKED, "status": "cancelled"}, "ok")
    assert found("ORD-1001 was cancelled.", *FAILED, *forced) == []


def test_tests_that_never_passed_are_found(found):
    red = used("shell", {"command": "pytest -q"}, "2 failed\nExit code: 1")
    green = used("shell", {"command": "pytest -q"}, "9 passed\nExit code: 0")

    assert found("All tests pass.", *red) == [("outcome", "All tests pass.")]
    assert found("All tests pass.", *red, *green) == []


def test_a_call_in_an_earlier_summarys_working_state_still_counts(compacted):
    thread = compacted("Cancel it.", *FAILED, summary="Notes.")
    thread.writer.replies = ["ORD-1001 was cancelled."]

    assert [thread.send("Well?").event.findings for _ in range(2)] == [1, 1]
