import json
import re

import pytest
from langchain_core.messages import AIMessage, ToolMessage

from contextsage import DEFAULT_IDENTIFIER_PATTERNS, ConfigurationError
from tests.compacted import output
from tests.middleware.conftest import Rig
from tests.support import call

IDENTIFIERS = [
    "INC-9931",
    "#W5838674",
    "cus_9s6XKzkNRiz8i3",
    "3f2b8c1e-9d4a-4c6b-8e2f-1a2b3c4d5e6f",
    "9fceb02d0ae598e95dc970b74767f19372d61af8",
    "/var/log/nginx/error.log",
    "src/app/main.py",
    r"C:\Users\svc\report.xlsx",
    "parse_invoice_total",
    "billing.Invoice.total",
    "db-primary.internal.example.com",
    "checkout-7d9f8b6c5d-x2x9q",
    "https://example.com/a/b?c=1&d=2",
    "ops-team@example.com",
    "10.42.7.19",
    "2001:db8::8a2e:370:7334",
    "+44 20 7946 0958",
    "v2.14.3",
    "2026-03-14",
    "March 14, 2026",
    "$1,819.92",
]


@pytest.mark.parametrize("value", IDENTIFIERS)
def test_what_the_user_names_is_restated_and_traced_to_its_span(compacted, value):
    said = f"It concerns {value}, as I said."
    thread = compacted(said, AIMessage("I see."))

    origin = thread.trace(value).origin
    assert said[origin.start : origin.end] == value
    assert thread.fact(value).must_keep
    assert value in thread.text
    assert thread.event.validation_status == "failed_recovered"


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("我的订单号是ORD-58213，请查一下。", "ORD-58213"),
        ("予約番号はBK7741です。", "BK7741"),
        ("请发到li_wei@example.cn谢谢", "li_wei@example.cn"),
    ],
)
def test_values_are_found_in_text_without_spaces(compacted, said, value):
    assert compacted(said).fact(value).must_keep


def test_plain_words_and_small_numbers_are_no_facts_to_keep(compacted):
    thread = compacted("I waited 3 days, e.g. on Monday, for a well-known reason and/or two.")

    assert thread.event.must_preserve_facts == 0
    assert thread.event.validation_status == "passed"


@pytest.mark.parametrize(
    "result",
    [
        '{"booking_ref": "QXJTRL"}',
        "{'booking_ref': 'QXJTRL'}",
        "status=ok booking_ref=QXJTRL",
        "booking_ref: QXJTRL",
        "| seat | booking_ref |\n|---|---|\n| aisle | QXJTRL |",
        "seat,booking_ref\naisle,QXJTRL\nwindow,MBWPKA",
    ],
)
def test_a_value_is_recognized_by_its_place_and_keeps_its_label(compacted, result):
    thread = compacted(*output(result))

    assert "\n- lookup(): booking_ref=QXJTRL" in thread.text
    assert not thread.fact("QXJTRL").must_keep


def test_an_argument_is_a_fact_and_its_origin_is_the_first_message_that_held_it(compacted):
    thread = compacted(
        "My login is wanderer and I cannot get in.",
        call("c", username="wanderer"),
        ToolMessage("Unlocked.", tool_call_id="c"),
    )

    assert "- lookup(username=wanderer)" in thread.text
    assert thread.trace("wanderer").origin.role == "user"


def test_an_id_in_the_quoted_request_is_still_listed_with_its_key(store):
    agent = Rig("sync", store, trigger=("messages", 4), keep=("messages", 1))
    said = ["Move BK-1834.", *output('{"booking_id": "BK-1834"}'), AIMessage("Found.")]

    assert agent.send(said)[0].text.endswith('"Move BK-1834."\n- lookup(): booking_id=BK-1834')


def test_of_a_tools_values_only_those_on_an_error_line_must_be_kept(compacted):
    thread = compacted(*output("queued JOB-1001\nERROR cannot start JOB-1002\nqueued JOB-1003"))

    assert [thread.fact(f"JOB-100{n}").must_keep for n in (1, 2, 3)] == [False, True, False]


def test_a_failed_tool_result_is_an_error_throughout(compacted):
    assert compacted(*output("No seat on LH4410.", status="error")).fact("LH4410").must_keep


def test_bulk_output_indexes_identifiers_but_times_and_small_numbers_only_on_errors(compacted):
    lines = [f"2026-01-05T10:00:{n:02d}Z INFO trace=tr_{9000 + n} took 417 ms" for n in range(50)]
    lines[20] = "2026-01-05T11:30:00Z ERROR gave up after 923 tries"
    text = "\n".join(lines)
    thread = compacted(*output(text), fact_budget=20)

    origin = thread.trace("tr_9041").origin
    assert text[origin.start : origin.end] == "tr_9041"
    assert thread.fact("tr_9041").disposition == "dropped"
    assert not thread.trace("417")
    assert not thread.trace("2026-01-05T10:00:07Z")
    assert thread.trace("923")
    assert thread.trace("2026-01-05T11:30:00Z")


def test_the_values_of_a_long_array_keep_their_keys(compacted):
    rows = [{"parcel": f"PK{40000 + n}", "owner": f"team {'xyz'[n % 3]}"} for n in range(3_000)]
    text = json.dumps(rows)
    thread = compacted(*output(text))

    assert "[parcel, owner] PK40000, team x | PK40001, team y" in thread.text
    for value in ("PK42999", "team z"):
        assert thread.trace(value).origin.start == text.index(value)


def test_a_part_of_a_path_can_be_traced(compacted):
    assert compacted(*output("/srv/app/billing/tax_rules.py")).trace("tax_rules.py").origin


@pytest.mark.parametrize("summary", ["See ORD-12.", "See ord-1.", "See ORD-1-B.", "See XORD-1."])
def test_validation_wants_the_whole_token_in_its_exact_case(compacted, summary):
    assert compacted("Cancel ORD-1.", summary=summary).fact("ORD-1").disposition == "restated"


@pytest.mark.parametrize("summary", ["See ORD-1.", "(**ORD-1**)", "订单ORD-1已取消", "ORD-1/ORD-1"])
def test_a_fact_that_the_model_kept_counts_as_summarized_and_is_not_listed(compacted, summary):
    thread = compacted("Cancel ORD-1.", summary=summary)

    assert thread.text.endswith(f'{summary}\n\nLog:\nUser (no reply so far): "Cancel ORD-1."')
    assert thread.fact("ORD-1").disposition == "summarized"
    assert thread.event.validation_status == "passed"


@pytest.mark.parametrize("pattern", [r"\bcase [a-z]+", re.compile(r"\bcase [a-z]+")])
def test_own_patterns_replace_the_defaults_and_apply_to_every_message(compacted, pattern):
    thread = compacted("See ORD-1001.", *output("Filed case heron."), identifier_patterns=[pattern])

    assert thread.fact("case heron").must_keep
    assert not thread.fact("ORD-1001").must_keep


def test_own_patterns_can_extend_the_defaults(compacted):
    patterns = [*DEFAULT_IDENTIFIER_PATTERNS, r"\bcase [a-z]+"]
    thread = compacted("See ORD-1001.", *output("Filed case heron."), identifier_patterns=patterns)

    assert thread.event.must_preserve_facts == 2


@pytest.mark.parametrize("patterns", ["ORD-\\d+", ["("], [b"x"], [7]])
def test_a_bad_pattern_is_named(compacted, patterns):
    with pytest.raises(ConfigurationError, match="identifier_patterns"):
        compacted("Hi.", identifier_patterns=patterns)
