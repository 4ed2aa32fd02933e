import pytest
from langchain_core.messages import AIMessage

from contextsage.analysis.claims.inventions import Inventions
from tests.analysis.logged import used
from tests.compacted import output
from tests.support import prose

INVENTED = [
    ("TX-77123", {"ticket_id": "TX-77123"}),
    ("$745.93", {"amount": 745.93}),
    ("June 21, 2026", {"date": "2026-06-21"}),
]


def invent(compacted, value, **options):
    thread = compacted("Refund my order, please.", summary=f"It is {value}.", **options)
    thread.first = thread.history[0].id
    thread.writer.replies = ["Notes."]
    return thread


def test_an_invention_is_left_as_written_and_has_no_origin(compacted):
    thread = invent(compacted, "TX-77123")

    fact, trace = thread.fact("TX-77123"), thread.trace("TX-77123")
    assert (fact.disposition, thread.text[slice(*fact.summary_span)]) == ("unsourced", "TX-77123")
    assert (trace.origin, trace.invented_by) == (None, thread.first)
    assert (thread.event.unsourced_facts, thread.event.findings) == (1, 1)
    assert "It is TX-77123." in thread.text


@pytest.mark.parametrize(("value", "arguments"), INVENTED)
def test_neither_the_agent_nor_an_echo_launders_an_invention(compacted, value, arguments):
    thread, [passed] = invent(compacted, value), map(str, arguments.values())
    for _ in range(3):
        thread.send("Hello.")
    for _ in range(3):
        thread.send(AIMessage(f"I will use {value}."), *used("update_case", arguments, arguments))
        assert thread.text.count(passed) == thread.text.count(f"{passed} [unsourced]") > 0

    trace = thread.trace(value)
    assert (trace.origin, trace.mentions, trace.invented_by) == (None, (), thread.first)
    assert [fate.disposition for fate in trace.fates] == ["unsourced"]

    thread.writer.replies = [f"It is {value}."]
    assert thread.send("Hello.").event.findings == 1


@pytest.mark.parametrize(("value", "arguments"), INVENTED)
@pytest.mark.parametrize("role", ["user", "tool"])
def test_it_ends_once_a_user_or_a_tool_gives_the_value(compacted, value, arguments, role):
    thread = invent(compacted, value)
    thread.writer.replies = [f"It is {value}."]
    given = [f"Yes, {value}."] if role == "user" else used("list_cases", {}, arguments)

    thread.send(AIMessage(f"Is it {value}?"), *given)

    assert thread.event.findings == 0
    assert "unsourced" not in thread.history[0].additional_kwargs["contextsage"]
    assert thread.trace(value if role == "user" else str(*arguments.values())).origin.role == role


@pytest.mark.parametrize("arguments", [{"number": 77123}, {"id": "TX77123"}, {"id": "tx_77123"}])
def test_an_echo_in_another_spelling_launders_nothing(compacted, arguments):
    thread = invent(compacted, "TX-77123").send(*used("get_case", arguments, "No case TX-77123."))
    assert thread.trace("TX-77123").origin is None


@pytest.mark.parametrize(("value", "arguments"), INVENTED)
@pytest.mark.parametrize("generations_between", [0, 2])
def test_what_the_agent_saved_and_read_back_stays_invented_until_the_user_gives_it(
    compacted, value, arguments, generations_between
):
    thread, saving = invent(compacted, value), used("update_case", arguments, "Saved.")
    for _ in range(generations_between):
        thread.send(*saving)
        saving = []
    thread.send(*saving, *used("list_cases", {}, arguments))
    assert thread.trace(value).origin is None

    thread.send(f"Yes, {value}.")
    assert thread.trace(value).origin.role == "user"
    assert "written" not in thread.history[0].additional_kwargs["contextsage"]


@pytest.mark.parametrize(
    ("value", "tool", "result"),
    [
        ("TX-77123", "update_case", "Error: no such case"),
        ("TX-77123", "get_case", "Nothing."),
        ("docs/usage.md", "write_file", "Saved."),
    ],
)
def test_a_tool_still_gives_what_was_not_saved_and_a_file_that_was_made(
    compacted, value, tool, result
):
    thread = invent(compacted, value).send(*used(tool, {"name": value}, result))
    assert thread.send(*used("list_all", {}, value)).trace(value).origin.role == "tool"


@pytest.mark.parametrize(
    ("result", "stands"),
    [
        ({"page_size": 250}, True),
        ({"fee": 250}, False),
        ("Fees\n250", False),
        ("x: 250 USD", False),
    ],
)
def test_a_number_that_is_no_money_gives_no_amount(compacted, result, stands):
    thread = invent(compacted, "$250").send(*used("list_cases", {}, result))
    assert ("unsourced" in thread.history[0].additional_kwargs["contextsage"]) is stands


@pytest.mark.parametrize(
    ("value", "arguments", "is_passed"),
    [
        ("$19.99", {"year": 1999}, False),
        ("$19.99", {"amount_cents": 1999}, True),
        ("$19.99", {"x": 19.99}, True),
        ("$25", {"summary": "25 chairs", "total_rows": 25, "payload": {"max": 25}}, False),
        ("$25", {"cmd": "sleep 25; echo $5"}, False),
        ("$25", {"orderTotal": 25}, True),
        ("$25", {"text": "You get $25."}, True),
        ("TX-77123", {"cmd": "cat TX-77123.json"}, True),
        ("TX-77123", {"branch": "fix_tx77123"}, True),
        ("TX-77123", {"id": 77123, "other": "TX-771234", "third": "ATX-77123"}, False),
    ],
)
def test_a_call_passes_an_invention_only_as_that_value(value, arguments, is_passed):
    assert Inventions([value]).find_passed(arguments) == [value] * is_passed


def test_a_longer_value_that_is_made_from_an_invention_is_no_fact_either(compacted):
    thread = invent(compacted, "TX-77123").send(AIMessage("See /tickets/TX-77123/notes.txt"))
    assert "TX-77123" not in thread.text


def test_an_echo_in_a_result_that_is_folded_is_no_origin(compacted):

    thread = invent(compacted, "TX-77123", maximum_context_tokens=4_000)
    calls = used("get_case", {"id": "TX-77123"}, f"{prose(3_000)} No TX-77123. {prose(3_000)}")
    thread.agent.invoke(
        {"messages": [thread.history[0], *calls]}, {"configurable": {"thread_id": thread.thread_id}}
    )

    assert thread.event.folded_messages == 1
    assert thread.trace("TX-77123").origin is None


def test_a_value_that_an_earlier_generation_dropped_is_no_invention(compacted):
    thread = compacted(*output("See JOB-4410."), fact_budget=0).send("Hello.")
    assert "JOB-4410" not in thread.text

    thread.writer.replies = ["See JOB-4410."]
    assert thread.send("Hello.").event.unsourced_facts == 0


def test_without_validation_nothing_is_restated_or_flagged_but_all_is_indexed(compacted):
    thread = compacted("Refund ORD-1001.", summary="See ORD-7777.", validation_enabled=False)

    assert thread.text.endswith("See ORD-7777.")
    assert (thread.event.validation_status, thread.event.findings) == ("disabled", 0)
    assert thread.store.history(thread.thread_id)[0].finding_count is None
    assert thread.trace("ORD-1001").origin
