import pytest
from langchain_core.messages import AIMessage

from tests.compacted import output

SAID = [
    "Refund ORD-1001 and ORD-1004. My number is +1 415 555 0142, and the plan is WP14 to WP20.",
    *output('{"card": "card_773100", "release": "2.14.3", "file": "/srv/app/tax_rules.py"}'),
    *output("commit 9fceb02d0ae598e95dc970b74767f19372d61af8\nfunc LoadSessionState() in store/"),
    *output("session_cache.go, 48,210 lines"),
]


@pytest.mark.parametrize(
    "invented",
    [
        *("ORD-1002", "ORD-100", "refunds@example.com", "10.0.0.7", "2.14.4", "card_773101"),
        *("/srv/app/vat.py", "/srv/billing/tax_rules.py", "tax_rules_utils.py", "9fcab02"),
        *("SaveSessionLedger", "load_invoice_rows", "https://pay.example.com/refunds"),
    ],
)
def test_an_identifier_without_a_source_is_found(found, invented):
    summary = f"The user wants ORD-1001 refunded; see `{invented}`."
    assert found(summary, *SAID) == [("identifier", invented)]


@pytest.mark.parametrize("summary", ["Create a refund for ORD-1002.", "It is **ORD-1002**."])
def test_neither_a_plan_nor_emphasis_excuses_an_id(found, summary):
    assert found(summary, *SAID) == [("identifier", "ORD-1002")]


@pytest.mark.parametrize(
    "summary",
    [
        "Order ord-1001 (#ORD-1001, or ORD1001), card ending 773100.",
        "Call (415) 555-0142 about v2.14.3 and tax_rules.py.",
        "The lookup tool can read/write/delete, e.g. in step 2.",
        "Next come WP14-WP20, and ORD-1001-1004, or ORD-1001/ORD-1004.",
        "It is fixed in 9fceb02, or 9fceb02d0a….",
        "It calls `LoadSession` and `load_session_state`.",
        "State is in `<repo>/state/<session_id>.json`, `*_gen.go` and path/to/some_file.py.",
        "The cache is store/session_cache.go, with 48210 lines.",
        "Next: create `refund_policy.py`, and add a test called `TestRefundTwice`.",
        "PayPal, JavaScript, Node.js, UTF-8, 2FA, a 15-inch screen and Wi‑Fi came up.",
        "The share is `share = kept_lines / all_lines * 100`.",
    ],
)
def test_what_follows_from_a_source_raises_no_alarm(found, summary):
    assert found(summary, *SAID) == []


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("DE89 3704 0044 0532 0130 00", "DE8937040044053201300{}"),
        ("(415) 555-0130", "415555013{}"),
        ("(415) 555-0130", "+1415555013{}"),
    ],
)
def test_a_long_number_may_lose_its_grouping(found, said, written):
    assert found(f"It is {written.format(0)}.", f"Use {said}.") == []
    assert len(found(f"It is {written.format(9)}.", f"Use {said}.")) == 1


@pytest.mark.parametrize(
    "reply",
    [
        AIMessage([{"type": "thinking", "thinking": "Try JOB-4410.", "signature": "s"}, "Well."]),
        AIMessage([{"type": "reasoning", "reasoning": "Try JOB-4410."}, "Well."]),
        AIMessage("Well.", additional_kwargs={"reasoning_content": "Try JOB-4410."}),
    ],
)
def test_a_value_in_the_models_reasoning_is_no_invention(found, reply):
    assert found("JOB-4410 is next, then JOB-4411.", "Hi.", reply) == [("identifier", "JOB-4411")]


def test_a_value_is_one_finding_however_often_it_is_said(found):
    assert found("ORD-7 is late. See ORD-7777, or ord-7777.", "ORD-7?") == [
        ("identifier", "ORD-7777")
    ]


def test_a_secret_that_the_model_writes_is_not_quoted_as_a_finding(found):
    assert found("Her password: hunter2-9981x", "Hi.") == []
