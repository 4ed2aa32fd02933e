import pytest
from langchain_core.messages import AIMessage

from tests.analysis.logged import used


def order(order_id, status, name, item_id, price):
    item = {"name": name, "item_id": item_id, "price": price}
    record = {"order_id": order_id, "status": status, "items": [item]}
    return used("get_order", {"order_id": order_id}, record)


FLIGHTS = [
    {"flight_id": "BA101", "departure": "2026-06-24T10:15:00", "fare": 230},
    {"flight_id": "UA100", "departure": "2026-06-24T17:45:00", "fare": 290},
]
SEEN = [
    *order("ORD-1001", "pending", "Kettle", "8384507844", 54.85),
    *order("ORD-1002", "delivered", "Desk Lamp", "9083642334", 164.28),
    *used("search_flights", {}, {"flights": FLIGHTS}),
    *used("get_fees", {}, {"booking_id": "BK-4410", "change_fee": 75, "cancellation_fee": 50}),
]


@pytest.mark.parametrize(
    ("summary", "right", "wrong"),
    [
        ("She has item {} in order ORD-1001.", "8384507844", "9083642334"),
        ("ORD-1001 ({}) is open.", "$54.85", "$164.28"),
        ("ORD-1001 cost {}.", "$54.85", "$164.28"),
        ("Order ORD-1001 has a total of {}.", "$54.85", "$164.28"),
        ("The kettle ({}) is dented.", "$54.85", "$164.28"),
        ("| ORD-1001 | {} |", "Kettle", "Desk Lamp"),
        ("He took BA101 at {}, not UA100.", "10:15", "17:45"),
        ("There is a {} cancellation fee.", "$50", "$75"),
        ("The pending order {} is open.", "ORD-1001", "ORD-1002"),
    ],
)
def test_a_value_beside_the_wrong_record_is_found_once(found, summary, right, wrong):
    assert found(summary.format(right), *SEEN) == []
    [(kind, text)] = found(summary.format(wrong), *SEEN)
    assert kind == "owner"
    assert text in summary.format(wrong)


@pytest.mark.parametrize(
    "summary",
    [
        "ORD-1001 ($54.85), ORD-1002 ($164.28).",
        "ORD-1001 and ORD-1002 cost $54.85 and $164.28.",
        "Kettle: $54.85, Desk Lamp: $164.28.",
        "$54.85 ORD-1001, $164.28 ORD-1002.",
        "She wants to exchange the kettle for 9083642334 ($164.28).",
        "He took BA101 instead of the 17:45 flight.",
        "ORD-1001 is cheaper than the $164.28 one.",
    ],
)
def test_a_list_or_a_comparison_raises_no_alarm(found, summary):
    assert found(summary, *SEEN) == []


def test_a_pair_that_a_message_or_a_call_made_has_a_source(found):
    summary = "Item 9083642334 is in ORD-1001."
    moved = used("add_item", {"order_id": "ORD-1001", "item_id": "9083642334"}, "ok")

    assert found(summary, *SEEN) != []
    assert found(summary, *SEEN, *moved) == []
    assert found(summary, *SEEN, AIMessage("I moved 9083642334 to ORD-1001.")) == []


def test_a_status_that_a_call_may_have_changed_is_left_alone(found):
    changed = used("mark_delivered", {"order_id": "ORD-1001"}, "ok")
    assert found("The delivered order ORD-1001 is done.", *SEEN, *changed) == []
