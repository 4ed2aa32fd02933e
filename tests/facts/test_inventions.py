import pytest

from tests.facts.conftest import output

SAID = [
    "Refund $1,819.92 for ORD-1001 by 2026-03-14. My number is +1 415 555 0142.",
    *output('{"card": "card_773100", "release": "2.14.3", "file": "/srv/app/tax_rules.py"}'),
]


@pytest.mark.parametrize(
    "invented", ["ORD-1002", "ORD-100", "refunds@example.com", "/srv/app/vat.py", "10.0.0.7"]
)
def test_an_identifier_without_a_source_is_flagged_and_left_as_written(compacted, invented):
    summary = f"The user wants ORD-1001 refunded; see {invented}."
    thread = compacted(*SAID, summary=summary)

    fact = thread.fact(invented)
    assert fact.disposition == "unsourced"
    assert thread.text[slice(*fact.summary_span)] == invented
    assert thread.trace(invented).origin is None
    assert thread.event.unsourced_facts == 1
    assert summary in thread.text


@pytest.mark.parametrize(
    "summary",
    [
        "1819.92 USD is due on March 14, 2026, or 14/03/2026.",
        "Order ord-1001 (#ORD-1001), card ending 773100.",
        "Call (415) 555-0142 about v2.14.3 and tax_rules.py.",
        "The lookup tool can read/write/delete, e.g. in step 2.",
    ],
)
def test_another_spelling_of_a_source_raises_no_alarm(compacted, summary):
    assert compacted(*SAID, summary=summary).event.unsourced_facts == 0


def test_an_invention_never_becomes_a_fact_though_it_is_repeated(compacted):
    thread = compacted(*SAID, summary="See ORD-7777.").send("Hello.")
    assert thread.event.unsourced_facts == 1

    thread.writer.replies = ["Notes."]
    assert "ORD-7777" not in thread.send("Hello.").text
    assert [fate.disposition for fate in thread.trace("ORD-7777").fates] == ["unsourced"] * 2


def test_a_value_that_an_earlier_generation_dropped_is_no_invention(compacted):
    thread = compacted(*output("See JOB-4410."), fact_budget=0).send("Hello.")
    assert "JOB-4410" not in thread.text

    thread.writer.replies = ["See JOB-4410."]
    assert thread.send("Hello.").event.unsourced_facts == 0


def test_without_validation_nothing_is_restated_or_flagged_but_all_is_indexed(compacted):
    thread = compacted(*SAID, summary="See ORD-7777.", validation_enabled=False)

    assert thread.text.endswith("See ORD-7777.")
    assert (thread.event.validation_status, thread.event.unsourced_facts) == ("disabled", 0)
    assert thread.trace("ORD-1001").origin
