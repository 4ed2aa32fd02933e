import pytest
from langchain_core.messages import AIMessage

from contextsage.analysis.calls.effects import Effect, judge_effect
from tests.analysis.logged import calls_of, go_on, start, state_of, used
from tests.compacted import Compacted
from tests.support import prose


@pytest.mark.parametrize(
    ("name", "arguments", "read_only", "effect"),
    [
        ("get_refund", {}, None, Effect.LOOKUP),
        ("issueRefund", {}, None, Effect.CHANGE),
        ("find_or_create_user", {}, None, Effect.CHANGE),
        ("http", {"method": "DELETE"}, None, Effect.CHANGE),
        ("query", {"sql": "-- tidy\nWITH old AS (SELECT 1) DELETE FROM a"}, None, Effect.CHANGE),
        ("shell", {"command": "grep -r 'rm -rf' . | head"}, None, Effect.LOOKUP),
        ("shell", {"command": "cd src && sed -i s/a/b/ x.py"}, None, Effect.CHANGE),
        ("buchen", {}, None, Effect.UNKNOWN),
        ("buchen", {}, False, Effect.CHANGE),
        ("create_report", {}, True, Effect.LOOKUP),
    ],
)
def test_a_change_is_told_by_general_signs(name, arguments, read_only, effect):
    assert judge_effect(name, arguments, read_only) is effect


def test_each_value_stands_with_its_record():
    items = [{"name": "Lamp", "item_id": "IT-7001"}, {"name": "Desk", "item_id": "IT-7002"}]
    order = {"order_id": "ORD-1001", "status": "pending", "items": items}
    assert calls_of("Where is it?", *used("get_order", {"order_id": "ORD-1001"}, order)) == [
        "get_order(order_id=ORD-1001): status=pending; "
        "items: [name, item_id] Lamp, IT-7001 | Desk, IT-7002"
    ]


@pytest.mark.parametrize("thing", ["Desk Lamp", "Sofa"])
def test_a_short_history_describes_only_the_record_that_the_user_asked_about(thing):
    prices = {"Desk Lamp": 41.25, "Sofa": 899.95}
    messages = [f"What did I pay for the {thing.lower()}?"]
    for number, (name, price) in enumerate(prices.items(), start=7001):
        item = {"name": name, "item_id": f"IT-{number}", "price": price}
        messages += used("get_order", {"order_id": f"ORD-{number}"}, {"items": [item]})
    text = Compacted(None, "Notes.").send(*messages, AIMessage(prose(100))).text
    assert [name for name, price in prices.items() if f"price={price}" in text] == [thing]


def test_an_entry_that_is_too_long_to_show_is_marked():
    rules = {"economy": "A fee applies unless the fare was bought within a day", "first": "Free"}
    assert calls_of(*used("get_policy", {}, {"rules": rules})) == [
        "get_policy(): rules: economy=…, first=Free"
    ]


def test_the_few_short_entries_of_a_text_in_parts_are_left_out():
    rules = {
        f"fare_{n}": "A fee applies unless the fare was bought within a day" for n in range(13)
    }
    result = {"policy_id": "POL-2031", "rules": {**rules, "first": "Free"}}
    assert calls_of(*used("get_policy", {}, result)) == ["get_policy(): policy_id=POL-2031"]


def test_a_change_keeps_what_would_be_an_option_of_a_lookup():
    assert calls_of(
        *used("list_cards", {"owner": "ann", "limit": 50}, []),
        *used("set_card_limit", {"card": "CARD-1", "limit": 500}, ""),
    ) == ["list_cards(owner=ann): nothing found", "set_card_limit(card=CARD-1, limit=500): ok"]


def test_a_command_says_where_it_ran():
    arguments = {"command": "systemctl restart pg", "host": "db-1", "description": "Restart it"}
    assert calls_of(*used("run", arguments, "")) == ['run("systemctl restart pg", host=db-1): ok']


def test_a_change_that_was_made_twice_says_so():
    twice = [one for _ in range(2) for one in used("send_mail", {"to": "a@x.example"}, "")]
    assert calls_of(*twice) == ["send_mail(to=a@x.example 2 times): ok"]


def test_changes_keep_their_order():
    names = ["lock_card", "unlock_card", "lock_card"]
    lines = calls_of(*(one for name in names for one in used(name, {"card": "C-100"}, "")))
    assert [line.partition("(")[0] for line in lines] == names


def test_a_run_of_empty_lookups_is_one_line():
    days = [one for day in (3, 4, 5) for one in used("find_room", {"floor": 1, "day": day}, [])]
    assert calls_of(*days) == ["find_room(floor=1, day=3|4|5): nothing found"]


def test_a_change_replaces_its_preview():
    assert calls_of(
        *used("cancel_trip", {"id": "BK-100", "confirm": False}, {"status": "preview"}),
        *used("cancel_trip", {"id": "BK-100", "confirm": True}, {"status": "cancelled"}),
    ) == ["cancel_trip(id=BK-100): ok, status=cancelled"]


def test_an_edited_file_is_told_from_one_that_was_read():
    lines = state_of(
        *used("read_file", {"path": "src/a.py"}, "x = 1"),
        *used("read_file", {"path": "notes/Q3 plan"}, "Sell more."),
        *used("edit_file", {"path": "src/b.py", "old": "x", "new": "y"}, "Saved."),
        *used("update_permissions", {"path": "c.pdf", "user": "bob"}, ""),
    )
    assert lines[1:] == [
        '- read_file("notes/Q3 plan")',
        "- edit_file(src/b.py): ok",
        "- update_permissions(path=c.pdf, user=bob): ok",
        "Files read: src/a.py",
    ]


def test_a_lookup_that_repeats_over_generations_has_one_line():
    poll = ("get_job", {"job_id": "J-100"}, {"status": "running"})
    thread = start(*used(*poll))
    for _ in range(3):
        go_on(thread, *used(*poll))
    assert thread.text.count("get_job") == 1


def test_changes_outlast_lookups():
    messages = [*used("cancel_order", {"order_id": "ORD-1"}, "")]
    for number in range(200):
        messages += used("get_order", {"order_id": f"ORD-{number + 2}"}, {"status": "paid"})
    lines = state_of(*messages, AIMessage("Done."), fact_budget=120)
    assert lines[0].endswith("some calls are left out):")
    assert lines[1] == "- cancel_order(order_id=ORD-1): ok"


@pytest.mark.parametrize(
    "calls",
    [
        [
            ("get_next_job", {"queue_id": "Q-100"}, {"queue_id": "Q-100", "size": size})
            for size in (1, 2)
        ],
        [("list_rows", {"offset": at}, [{"owner_id": "U-100", "size": at + 1}]) for at in (0, 1)],
        [
            ("get_account", {"user_id": "U-100", "kind": "a"}, {"user_id": "U-100", "kind": "a"}),
            ("open_savings", {"user_id": "U-100"}, {"user_id": "U-100", "kind": "b"}),
        ],
    ],
)
def test_two_records_with_one_id_are_no_change(calls):
    assert "Changed" not in start(*(one for call in calls for one in used(*call))).text


def test_a_changed_value_is_not_shown_once_a_later_change_may_have_outdated_it():
    def look(status):
        return used("get_line", {"line_id": "L-100"}, {"line_id": "L-100", "status": status})

    thread = start(*look("active"), *look("suspended"))
    assert "Changed: L-100 status: earlier active, later suspended" in thread.text
    assert "Changed" not in go_on(thread, *used("resume_line", {"line_id": "L-100"}, "")).text


@pytest.mark.parametrize(
    "messages",
    [
        used("type_text", {"element": "Password field", "text": "Tr0ub4dor&3x"}, ""),
        used("get_settings", {}, [{"name": "DB_PASSWORD", "value": "Tr0ub4dor3x"}]),
        used("get_login", {}, '{"user": "bob", "password": "\\u00f6Tr0ub4dor"}'),
        used("get_users", {}, "| user | password |\n|---|---|\n| a | Tr0ub4dor |\n| b | x9y8z7 |"),
        ["Log in.", AIMessage("What is your password?"), "Tr0ub4dor&3x"],
    ],
)
def test_a_secret_that_only_its_neighbour_names_is_masked(messages):
    text = start(*messages).text
    assert "[secret]" in text
    assert "Tr0ub4dor" not in text
