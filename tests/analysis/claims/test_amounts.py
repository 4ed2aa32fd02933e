import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage

from contextsage.analysis.scan.amounts import find_amounts, read_numbers
from tests.analysis.logged import used
from tests.support import call

ITEMS = [{"name": "Kettle", "price": 54.85}, {"name": "Oven", "price": 1819.9}]
ORDER = used("get_order", {}, {"items": [*ITEMS, {"name": "Pan", "price": 185}]})


@pytest.mark.parametrize(
    "spelling",
    ["$1,8{}.90", "18{}.9 USD", "EUR 18{}.90", "1.8{},90 €", "1 8{},90 euros", "£18{}.90"],
)
def test_an_amount_is_compared_by_its_value(found, spelling):
    assert found(f"The oven was {spelling.format(19)}.", *ORDER) == []
    wrong = spelling.format(91)
    assert found(f"The oven was {wrong}.", *ORDER) == [("amount", wrong)]


@pytest.mark.parametrize(
    ("summary", "right", "wrong"),
    [
        ("The kettle ($54.85) and the pan ($185) come to {}.", "$239.85", "$293.85"),
        ("The pan ($185) costs {} more than the kettle ($54.85).", "$130.15", "$103.15"),
        ("The order comes to {}.", "$2,059.75", "$2,095.75"),
        ("Three pans at $185 are {}.", "$555", "$565"),
        ("A fee of 20% of $185 is {}.", "$37", "$39"),
        ("The oven was about {}.", "$1,800", "$1,400"),
        ("The oven was {}.", "$1,820", "$1,830"),
        ("The oven was {}.", "$1.8k", "$1.6k"),
    ],
)
def test_an_amount_that_can_be_worked_out_is_no_invention(found, summary, right, wrong):
    assert found(summary.format(right), *ORDER) == []
    assert found(summary.format(wrong), *ORDER) == [("amount", wrong)]


@pytest.mark.parametrize(
    ("said", "amount"),
    [
        ('{"amount": 4250, "currency": "usd"}', "$42.50"),
        ("I can spend two hundred and fifty.", "$250"),
        ("My budget is 12k.", "$12,000"),
        ("合計は633600です。", "63万3,600円"),
    ],
)
def test_a_source_may_spell_an_amount_in_its_own_way(found, said, amount):
    assert found(f"It is {amount}.", said) == []
    assert found(f"It is {amount}.", "Hello.") == [("amount", amount)]


@pytest.mark.parametrize(
    ("said", "right", "wrong"),
    [("3 chairs at $49.99 each.", "$149.97", "$194.97"), ("It was $80, add 15%.", "$92", "$95")],
)
def test_a_total_may_follow_from_what_the_user_asked_for(found, said, right, wrong):
    assert found(f"The total is {right}.", said) == []
    assert found(f"The total is {wrong}.", said) == [("amount", wrong)]


def test_a_part_of_an_id_is_no_source_of_an_amount(found):
    assert found("BK-1000 cost $1,000.", "See BK-1000.") == [("amount", "$1,000")]


@pytest.mark.parametrize(
    "an_id",
    [
        "1342abf",
        "1342e1c09d7b4f6a8c35e2b7d90a41fc",
        "a3f0c2d1-1342-41d4-a716-4466554400aa",
        "CAD1342E-CE04-1342-B6A2-A0FF5D1CFE49",
        "1342kQz7WmXp4RtYv9LsNbHg",
    ],
)
def test_the_digits_in_a_random_id_are_no_amount(found, an_id):
    assert found(f"Job {an_id} cost $1,342.", f"See {an_id}.") == [("amount", "$1,342")]


def test_the_id_of_a_call_is_no_source_of_an_amount(found):
    messages = call("1342kQz7W"), ToolMessage("Done.", tool_call_id="1342kQz7W")
    assert found("It cost $1,342.", *messages) == [("amount", "$1,342")]


@pytest.mark.parametrize("said", ["1342CAD", "AED1342", "1342euros", "a3f0c2d,1342", "1342000.0"])
def test_an_amount_that_looks_like_a_hash_or_stands_beside_one_is_read(found, said):
    amount = "$1,342,000" if "000" in said else "$1,342"
    assert found(f"It cost {amount}.", f"It was {said} in all.") == []


@pytest.mark.parametrize(
    "row",
    ["12,1342abf9c0", "12,1342e77", "v2.1342abf9c0", "7,1342aaaa-0b1c-4d2e-8f3a-9b8c7d6e5f4a"],
)
def test_a_hash_after_a_number_is_no_source_of_an_amount(found, row):
    assert found("It cost $1,342.", f"rows,commit\n{row}") == [("amount", "$1,342")]


@pytest.mark.parametrize("written", ["13.4200000e0", "13.4200000f", "13,4200000E+00"])
def test_long_decimals_are_no_hash(written):
    assert 1342 in read_numbers(written)


@given(st.uuids())
def test_no_uuid_holds_a_number(an_id):
    for text in (str(an_id), str(an_id).upper()):
        assert read_numbers(f"See {text}, for 12.") == {1200}
        assert not list(find_amounts(text))


def test_an_invented_amount_does_not_excuse_the_total_that_is_made_from_it(found):
    summary = "The pan ($185) and a fee of $17 come to $202."
    assert found(summary, *ORDER) == [("amount", "$17"), ("amount", "$202")]


def test_a_shell_variable_and_nothing_at_all_are_no_amounts(found):
    assert found("It ran `awk '{print $2}'`, for $0.", "Hello.") == []


@given(st.integers(1, 10**11))
def test_every_amount_is_read_back_in_every_format(cents):
    english = f"{cents // 100:,}.{cents % 100:02}"
    german = english.translate(str.maketrans(",.", ".,"))
    for text in (f"${english}", f"{german} €", f"{english.replace(',', '')} USD"):
        [amount] = find_amounts(f"It was {text}.")
        assert amount.readings == (cents,)
        assert cents in read_numbers(text)
