import json

import pytest

from tests.compacted import output

HEADING = "Changed: "


def order(number, status, **fields):
    return output(json.dumps({"order_id": f"ORD-{number}", "status": status, **fields}))


def test_one_key_of_one_entity_is_restated_earlier_and_later(compacted):
    thread = compacted(*order(1001, "pending"), *order(1001, "cancelled"))

    conflict = "ORD-1001 status: earlier pending, later cancelled"
    assert thread.text.endswith(f"\n{HEADING}{conflict}")
    assert thread.trace(conflict).kind == "conflict"
    assert len(thread.trace(conflict).mentions) == 2


@pytest.mark.parametrize(
    "results",
    [
        [*order(1001, "pending"), *order(1002, "cancelled")],
        [*order(1001, "pending"), *order(1001, "PENDING")],
        [*order(1001, "open", updated_at="10:00"), *order(1001, "open", updated_at="10:05")],
        output('[{"sku_id": "S-100", "size": "M"}, {"sku_id": "S-100", "size": "L"}]'),
    ],
    ids=["two entities", "letter case", "a timestamp", "variants"],
)
def test_these_are_no_conflicts(compacted, results):
    assert HEADING not in compacted(*results).text


def test_a_conflict_shows_at_most_three_values(compacted):
    states = ["new", "paid", "packed", "shipped", "returned"]
    thread = compacted(*(message for state in states for message in order(1001, state)))

    assert thread.text.endswith("ORD-1001 status: earlier new, then shipped, later returned")


def test_a_conflict_spans_generations_and_is_brought_up_to_date(compacted):
    thread = compacted(*order(1001, "pending")).send(*order(1001, "paid"))
    assert "earlier pending, later paid" in thread.text

    thread.send(*order(1001, "shipped"))
    assert thread.text.count("ORD-1001 status") == 1
    assert "earlier pending, then paid, later shipped" in thread.text


@pytest.mark.parametrize(
    ("latest", "values"),
    [("paid", "earlier pending, later paid"), ("pending", "then paid, later pending")],
)
def test_a_new_look_up_is_compared_with_the_latest_value(compacted, latest, values):
    thread = compacted(*order(1001, "pending"), *order(1001, "paid"))

    assert thread.send(*order(1001, latest)).text.endswith(values)


def test_table_rows_and_pairs_are_records_too(compacted):
    table = (
        "NAME          READY   STATUS\napi-7d9f8-x2   1/1     {}\nweb-5c6b7-k9   1/1     Running"
    )
    thread = compacted(
        *output(table.format("Running")),
        *output(table.format("Pending")),
        *output("job_id=J-4410 state=queued"),
        *output("job_id=J-4410 state=done"),
    )

    assert "api-7d9f8-x2 STATUS: earlier Running, later Pending" in thread.text
    assert "J-4410 state: earlier queued, later done" in thread.text
    assert thread.text.count("earlier") == 2
