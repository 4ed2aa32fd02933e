import json

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from tests.compacted import output
from tests.support import call

# Made up, and in pieces so that no scanner takes them for real ones.
KEY = "sk-" + "test4Qm9Zx7Lp2Vb8Nc5Rt1Y"
TOKEN = "d41f07c2" * 4
PASSWORD = "plum7Lantern"


def everything_in(message):
    return json.dumps([message.content, message.additional_kwargs])


@pytest.mark.parametrize(
    ("said", "secret"),
    [
        (f"Use {KEY} for ORD-1001.", KEY),
        (f"Always send the header Authorization: Bearer {TOKEN} for ORD-1001.", TOKEN),
        (f'{{"api_key": "{TOKEN}", "order": "ORD-1001"}}', TOKEN),
        (f"export SERVICE_TOKEN={TOKEN} # ORD-1001", TOKEN),
    ],
)
def test_a_key_is_traceable_and_never_restated(compacted, said, secret):
    thread = compacted(said)

    assert "ORD-1001" in thread.text
    assert secret not in everything_in(thread.history[0])
    [trace] = thread.store.trace(secret)
    assert (trace.kind, said[trace.origin.start : trace.origin.end]) == ("secret", secret)


@pytest.mark.parametrize(
    "said",
    [
        f"My password is {PASSWORD}.",
        f"Never change my password: {PASSWORD}",
        f'{{"password": "{PASSWORD}"}}',
        f"Connect to postgres://app:{PASSWORD}@db1.example.com/shop",
        f"USER: svc_reports\nPASS: {PASSWORD}",
        f"DB_PASS: {PASSWORD}",
        f"Mein Passwort ist {PASSWORD}",
        f"我的密码是{PASSWORD}",
    ],
)
def test_a_password_is_neither_restated_nor_indexed(compacted, said):
    thread = compacted(said, AIMessage(f"I will try {PASSWORD} now."))

    assert PASSWORD not in everything_in(thread.history[0])
    assert thread.trace(PASSWORD) is None


def test_a_password_passed_to_a_tool_is_not_restated(compacted):
    login = call("c", user="svc_reports", password=PASSWORD)
    thread = compacted(login, ToolMessage("Welcome.", tool_call_id="c"))

    assert "svc_reports" in thread.text
    assert PASSWORD not in everything_in(thread.history[0])


def test_secrets_are_found_deep_in_a_long_log(compacted):
    lines = [f"10:00:{n % 60:02d} INFO batch {n} done" for n in range(2_000)]
    lines[700] = f"10:11:40 ERROR login failed for u_4471 with password={PASSWORD}"
    lines[1500] = f"10:25:00 ERROR rejected {KEY}"
    thread = compacted(*output("\n".join(lines)))

    assert "u_4471" in thread.text
    assert PASSWORD not in thread.text
    assert KEY not in thread.text
    assert thread.trace(KEY).kind == "secret"


@pytest.mark.parametrize(
    "said",
    [
        "The password is incorrect for u_4471.",
        "next_page_token=u_4471",
        "token = parse(u_4471)",
        "--- PASS: TestUser (0.01s)\n--- PASS: u_4471 (0.02s)",
    ],
)
def test_prose_and_code_about_secrets_lose_no_value(compacted, said):
    assert "u_4471" in compacted(said).text
