import pytest
from langchain_core.messages import AIMessage

from tests.analysis.logged import calls_of, start, used


def outcome_of(tool, result, arguments=None, **fields):
    [line] = calls_of("Please do it.", *used(tool, arguments or {"id": "K-100"}, result, **fields))
    return line.partition("): ")[2]


@pytest.mark.parametrize(
    "result",
    [
        "Error: the room is taken",
        "Cannot book: the room is taken",
        {"error": "the room is taken"},
        {"success": False, "message": "the room is taken"},
        {"result": "failure", "description": "the room is taken"},
        {"statusCode": 409, "body": "the room is taken"},
        {"data": {"book": {"userErrors": [{"message": "the room is taken"}]}}},
        [{"success": False, "errors": ["the room is taken"]}],
        str({"success": False, "error": "the room is taken"}),
    ],
)
def test_a_failed_change_says_so_with_its_reason(result):
    outcome = outcome_of("book_room", result)
    assert outcome.startswith("FAILED, ")
    assert "the room is taken" in outcome


def test_an_error_status_is_a_failure_whatever_the_text_says():
    assert outcome_of("book_room", "All good", status="error") == 'FAILED, "All good"'


@pytest.mark.parametrize(
    ("tool", "result", "outcome"),
    [
        ("delete_rows", "Invalid rows removed: 42", '"Invalid rows removed: 42"'),
        ("unlock_account", "Failed logins reset.", '"Failed logins reset."'),
        ("send_sms", "Error: none\nStatus: sent", "ok, Error=none, Status=sent"),
        ("reject_claim", {"status": "denied"}, "ok, status=denied"),
        ("get_payment", {"id": "K-100", "status": "failed"}, "status=failed"),
    ],
)
def test_a_word_of_failure_alone_is_no_failure(tool, result, outcome):
    assert outcome_of(tool, result) == outcome


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ("Your request was received by the bank but was declined: no funds.", "was declined"),
        ("Transaction: TX-9981\nResult: the card was declined by the bank", "was declined"),
        ({"sent": 1, "items": [{"ok": True}, {"ok": False}]}, "result reports a failure"),
        ({"status": "requires_action"}, "status=requires_action"),
        ({"code": 40001, "msg": "余额不足"}, "余额不足"),
    ],
)
def test_a_doubtful_result_is_never_called_ok(result, shown):
    outcome = outcome_of("send_payment", result)
    assert shown in outcome
    assert not outcome.startswith("ok")


@pytest.mark.parametrize(
    ("arguments", "result", "is_preview"),
    [
        ({"dry_run": True}, "Would delete 4 rows", True),
        ({"confirm": False}, {"status": "preview", "fee": 80}, True),
        ({"confirm": False}, "Call again to confirm.", True),
        ({"confirm": False}, "Account deleted.", False),
        ({"preview": True}, {"status": "sent"}, False),
    ],
)
def test_a_preview_is_told_from_the_change(arguments, result, is_preview):
    outcome = outcome_of("delete_account", result, arguments)
    assert outcome.startswith("PREVIEW only, nothing changed") is is_preview


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ([], "nothing found"),
        ({"results": [], "count": 0}, "nothing found"),
        ({"owner": "Ann Lee", "alerts": []}, "owner=Ann Lee"),
        ({"ok": False, "error": "not_authed", "meta": {}, "hint": None}, 'FAILED, "not_authed"'),
        ("Account not found", 'FAILED, "Account not found"'),
        ({"balance": 12.5, "currency": "EUR"}, "balance=12.5, currency=EUR"),
        ("[('USA', 523.06), ('Peru', 3)]", "USA, 523.06 | Peru, 3"),
        (
            '{"id": "M-100", "to": "a@x.example"}\n{"id": "M-101", "to": "b@x.example"}',
            "[id, to] M-100, a@x.example | M-101, b@x.example",
        ),
        (
            "The current balance of your checking account is $2,431.77 as of today.",
            '"… balance of your checking account is $2,431.77"',
        ),
        ("You are not entitled under these terms to a full refund of $50.", ""),
    ],
)
def test_a_lookup_shows_what_it_found(result, outcome):
    assert outcome_of("get_account", result) == outcome


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("Exit code 2\nmake: no rule", 'FAILED, exit 2, "make: no rule"'),
        ("", "ok"),
        (
            "the whole suite starts with nine items\n9 passed in 2s",
            'ran, output ends "9 passed in 2s"',
        ),
    ],
)
def test_a_command_shows_how_it_ended(result, outcome):
    assert outcome_of("shell", result, {"command": "make test"}) == outcome


def test_a_call_without_a_result_has_an_unknown_effect():
    call, _ = used("send_mail", {"to": "a@x.example"}, "")
    [line] = calls_of("Send it.", call, "Hello?", AIMessage("Yes."))
    assert line == "send_mail(to=a@x.example): NO RESULT, so its effect is unknown"


def test_the_summary_model_sees_the_error_status():
    thread = start("Book it.", *used("book_room", {}, "No.", status="error"))
    assert 'status="error"' in "".join(message.text for message in thread.writer.prompts[0])
