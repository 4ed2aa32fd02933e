import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from contextsage import ProvenanceStore
from contextsage.compaction import compact_conversation, summarize_messages
from contextsage.formats.messages import SUMMARY_PREFIX
from tests.compacted import Compacted, output
from tests.support import call, prose, scripted

# Made up, and in pieces so that no scanner takes them for real ones.
KEY = "sk-" + "test4Qm9Zx7Lp2Vb8Nc5Rt1Y"
TOKEN = "d41f07c2" * 4
PASSWORD = "plum7Lantern"
CARD = "4111111111111111"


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


@pytest.mark.parametrize(
    ("labelled", "bare"),
    [
        (f"My password is {PASSWORD}.", PASSWORD),
        ("password: Tr0ub4dor&3!", "Tr0ub4dor&3!"),
        ("DB_PASSWORD=blue-whale-password", "blue-whale-password"),
        ("My PIN is 4821.", "4821"),
        ("My SSN is 219-09-9999.", "219099999"),
        ("My security answer is Biscuit Tin.", "biscuit tin"),
        ("密保答案是小白兔", "小白兔"),
    ],
)
def test_a_secret_is_known_again_in_later_generations(compacted, labelled, bare):
    thread = compacted(labelled).send("Thanks.").send("Thanks again.")
    thread.send(
        f"Never forget {bare} for ORD-1001.",
        call("c", "sign_in", entry=bare),
        ToolMessage(f"Error: {bare} was refused", tool_call_id="c"),
    )

    assert "Never forget [secret] for ORD-1001." in thread.text
    assert bare not in thread.text
    assert bare not in str(thread.history[0].additional_kwargs["contextsage"]["facts"])
    assert thread.trace(bare) is None


def test_a_key_that_recurs_bare_is_still_traced(compacted):
    thread = compacted(f"SERVICE_TOKEN={TOKEN}").send(f"Try {TOKEN} again.")

    assert TOKEN not in everything_in(thread.history[0])
    assert (thread.trace(TOKEN).kind, len(thread.trace(TOKEN).fates)) == ("secret", 2)


def test_a_short_secret_does_not_hide_the_values_that_hold_its_digits(compacted):
    said = "Send $2031 for ORD-2031 on 2031-01-05 to 737 Main Street as admin."
    thread = compacted("My PIN is 2031, the CVV is 737, and the password is admin.").send(said)

    assert said in thread.text
    assert "PIN is [secret], the CVV is [secret], and the password is [secret]" in thread.text


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ('HEADER_API_KEY = "x-api-key"', "Always send x-api-key."),
        ('{"refresh_token": "refreshToken"}', "Never log refreshToken."),
        ('login(password="new_password")', "Always ask for the new password twice."),
        ('{"password": "Contraseña"}', "Always write Contraseña on the form."),
    ],
)
def test_a_value_that_only_names_a_secret_is_not_hidden_elsewhere(compacted, code, said):
    assert said in compacted(*output(code), said).text


def test_a_secret_is_hidden_in_what_was_quoted_before_it_was_labelled(compacted):
    thread = compacted(f"Always try {PASSWORD} first.")
    assert PASSWORD in thread.text

    thread.send(f"That password is {PASSWORD}.")
    assert "Always try [secret] first." in thread.text
    assert PASSWORD not in everything_in(thread.history[0])


def test_a_message_that_is_kept_labels_a_secret_too(store):
    thread = Compacted(store, "Notes.")
    said = [HumanMessage(f"Try {PASSWORD}."), AIMessage("No."), HumanMessage(f"pwd={PASSWORD}")]
    summary = thread.agent.invoke({"messages": said})["messages"][0]

    assert "Try [secret]." in summary.text


def test_the_reply_to_a_request_for_a_code_is_hidden_wherever_it_goes(compacted):
    thread = compacted(
        AIMessage("What is the CVV?"),
        "It's 737.",
        call("c", "pay", order="ORD-1001", check=737),
        ToolMessage("Paid.", tool_call_id="c"),
    )

    assert "pay(order=ORD-1001, check=[secret])" in thread.text
    assert "737" not in thread.text
    assert thread.trace("737") is None


@pytest.mark.parametrize(
    "result",
    [
        json.dumps({"user_id": "U-1001", "cvc": 737, "card": int(CARD), "status": "locked"}),
        "user_id,cvc,card,status\n" + "".join(f"U-100{n},737,{CARD},locked\n" for n in range(1, 6)),
    ],
)
def test_the_rest_of_a_record_with_secrets_is_still_shown(compacted, result):
    thread = compacted(prose(400), *output(result))

    assert "status=locked" in thread.text
    assert CARD not in everything_in(thread.history[0])
    assert "737" not in thread.text
    assert (thread.trace(CARD), thread.trace("737")) == (None, None)


@pytest.mark.parametrize(
    "result", [json.dumps({"order_id": CARD}), f"status,order_id\nshipped,{CARD}\n"]
)
def test_an_order_number_that_passes_for_a_card_stays(compacted, result):
    thread = compacted(f"Where is {CARD}?", *output(result))

    assert f"Where is {CARD}?" in thread.text
    assert thread.trace(CARD).kind == "value"


def test_a_secret_that_the_model_copies_is_masked_and_makes_no_finding(compacted):
    summary = f"They signed in with {PASSWORD} and paid ORD-1001 with 4111 1111 1111 1111."
    thread = compacted(f"password={PASSWORD}, card {CARD}, ORD-1001", summary=summary)

    assert "They signed in with [secret] and paid ORD-1001 with [secret]." in thread.text
    assert thread.store.findings(thread.thread_id) == []


def test_a_revised_summary_is_masked_too():
    model = scripted("They asked about refund RF-99231.", f"They asked about refund {PASSWORD}.")
    result = summarize_messages([f"password={PASSWORD}"], model, on_finding="revise")

    assert result.summary.startswith("They asked about refund [secret].")


def test_the_values_that_follow_a_fold_hold_no_secret(store):
    lines = [prose(30, f"note{n}") for n in range(300)]
    lines[150] = f"ERROR u_4471 was refused with {PASSWORD} and {CARD}"
    thread = Compacted(store, "Notes.", maximum_context_tokens=8_000)
    said = [HumanMessage(f"password={PASSWORD}"), *output("\n".join(lines))]
    history = thread.agent.invoke({"messages": said})["messages"]
    [fold] = [one for one in history if isinstance(one, ToolMessage)]
    appendix = fold.text[fold.additional_kwargs["contextsage"]["narrative"][1] :]

    assert len(fold.text) < len(said[-1].text)
    assert PASSWORD not in appendix
    assert CARD not in appendix
    assert (store.trace(PASSWORD), store.trace(CARD)) == ([], [])


def test_the_secrets_in_a_summary_of_the_first_release_are_not_carried_on(compacted):
    facts = [
        {"text": f"Always pay with {CARD}.", "kind": "instruction", "must_keep": True},
        {"text": CARD, "must_keep": True, "use": "user"},
        {"text": PASSWORD, "label": "DB_PASSWORD_PROD", "must_keep": True},
        {"text": "U-1001", "must_keep": True, "state": {"security_answer": "biscuit"}},
        {
            "text": "U-1001 cvc: earlier 737, later 838",
            "kind": "conflict",
            "terms": ["U-1001", "cvc", "737", "838"],
        },
    ]
    mark = {"summary_id": "s", "thread_id": "t", "generation": 1, "facts": facts}
    mark["unsourced"] = ["219-09-9999"]
    old = HumanMessage(
        f"{SUMMARY_PREFIX}\n\nNotes.",
        additional_kwargs={"lc_source": "summarization", "contextsage": mark},
    )
    thread = compacted(old, "It was biscuit, I think.")
    record = thread.history[0].additional_kwargs["contextsage"]
    carried = str([thread.text, record["facts"], record.get("unsourced")])

    assert "Always pay with [secret]." in thread.text
    assert "U-1001" in thread.text
    for secret in (CARD, PASSWORD, "biscuit", "737", "838", "219-09-9999"):
        assert secret not in carried
        assert thread.trace(secret) is None


def hashes_in(message):
    [seal] = message.additional_kwargs["contextsage"]["secrets"]
    return {entry.rpartition(":")[2] for entry in seal["hashes"]}


def test_the_hashes_differ_between_threads_and_are_not_in_the_store(compacted, tmp_path):
    [first], [second] = (hashes_in(compacted("My PIN is 4821.").history[0]) for _ in range(2))
    with closing(sqlite3.connect(tmp_path / "provenance.db")) as database:
        rows = "\n".join(database.iterdump()).lower()

    assert first != second
    assert "insert into" in rows
    assert first not in rows


def test_a_table_of_accounts_does_not_push_out_the_users_password(compacted):
    table = "user,password\n" + "".join(f"u{n},pear{n}Lamp\n" for n in range(500))
    thread = compacted(f"password={PASSWORD}", *output(table))

    assert "Lamp" not in thread.text
    assert len(hashes_in(thread.history[0])) < 30
    assert PASSWORD not in thread.send(f"Try {PASSWORD}.").text


LATER_PROCESS = """
import json, sys
from langchain_core.messages import HumanMessage
from contextsage.compaction import summarize_messages

store, earlier, said = json.load(sys.stdin)
for message in earlier:
    options = {"provenance_store": store, "thread_id": "t"}
    print(summarize_messages([HumanMessage(**message), said], generate=lambda **_: "Notes.",
                             **options).summary.count(said))
"""


def test_only_the_stores_key_opens_the_hashes_in_another_process(tmp_path):
    path, said = str(tmp_path / "new.db"), f"Try {PASSWORD}."
    keyed, keyless = (
        summarize_messages([f"password={PASSWORD}"], scripted("Notes."), **options)
        for options in ({"provenance_store": path, "thread_id": "t"}, {})
    )
    earlier = [one.message.model_dump() for one in (keyed, keyless)]
    later = subprocess.run(
        [sys.executable, "-c", LATER_PROCESS],
        input=json.dumps([path, earlier, said]),
        capture_output=True,
        text=True,
        check=True,
    )

    assert later.stdout.split() == ["0", "1"]
    assert "Try [secret]." in compact_conversation([said], keyless, scripted("Notes.")).summary


def test_a_secret_is_known_again_while_the_store_cannot_be_opened(tmp_path):
    (path := tmp_path / "broken.db").write_text("This is no database. " * 20)
    with ProvenanceStore(path) as store:
        thread = Compacted(store, "Notes.").send(f"password={PASSWORD}").send(f"Try {PASSWORD}.")

    assert not thread.event.recorded
    assert "Try [secret]." in thread.text
