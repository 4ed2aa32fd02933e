"""`actions` lists each call with its outcome, and never gives a value a false origin."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.types import Command

from contextsage.recovery.actions.journal import Journal
from contextsage.recovery.actions.phrases import PhraseFinder, spell
from tests.acting import INVENTED, Desk, calling, together
from tests.recovery.rig import Driver
from tests.support import call, prose, thread


@pytest.fixture
def agent(store):
    return Desk(Driver(), store)


def origins_of(action):
    return {one.name: (one.origin, one.origin_id) for one in action.arguments}


def test_each_leaf_has_the_earliest_message_that_gave_it(desk, saver):
    agent = desk(saver)
    agent.results["list_tickets"] = '{"order": "ORD-1001", "sku": "SKU-553", "region": "eu-west-2"}'
    rules = SystemMessage("Work in eu-west-2.", id="rules")
    request = HumanMessage("Refund $250 of ORD-1001.", id="request")
    *_, listed, _ = agent.turn(calling("list_tickets"), said=[rules, request])
    summary_id = agent.summarize()
    items = [{"sku": "SKU-553", "amount": 250.0}]
    refund = calling(
        "refund", order="ord-1001", items=items, region="eu-west-2", ticket=INVENTED, key="K-9913"
    )
    *_, reply, _, _ = agent.turn(refund)
    agent.turn(calling("close_ticket", key="K-9913"))

    first, second, third = agent.recovery.actions("t")

    assert (first.tool, first.arguments) == ("list_tickets", ())
    assert origins_of(second) == {
        "order": ("user", "request"),
        "items[0].sku": ("tool", listed.id),
        "items[0].amount": ("user", "request"),
        "region": ("system", "rules"),
        "ticket": ("summary", summary_id),
        "key": ("agent", reply.id),
    }
    assert [one.name for one in second.arguments if one.invented == (INVENTED,)] == ["ticket"]
    assert origins_of(third) == {"key": ("agent", reply.id)}  # the tool only echoed it


@pytest.mark.parametrize(
    ("said", "arguments", "origin"),
    [
        ("It is true.", {"force": True}, None),
        ("See page 1 of 1.", {"page": 1}, None),
        ("It took 10 days and $10.", {"limit": 10}, None),
        ("It took 250 ms.", {"amount": 250}, None),
        ("About 1000 people came.", {"timeout": 1000}, None),
        ("The door is open.", {"status": "open"}, None),
        ("Open the door.", {"status": "Open"}, None),
        ("Work is in progress.", {"status": "in progress"}, None),
        ("Nothing.", {"note": None, "tags": [], "text": ""}, None),
        (prose(60), {"text": prose(60)}, None),
        ("Refund $20.", {"amount": 20}, "user"),
        ("Refund 1,250.50 EUR.", {"value": "1250.5"}, "user"),
        ("Book room 12.", {"room": 12}, "user"),
        ("Economy cabin, please.", {"cabin": "economy"}, "user"),
        ("Fly me to Paris.", {"city": "Paris"}, "user"),
        ("Paris", {"city": "Paris"}, "user"),
        ("I live at 12 Main\nStreet, Leeds.", {"address": "12 main street"}, "user"),
        ("Fix /repo/src/a.py:12.", {"path": "src/a.py"}, "user"),
        ("Since 2025-03-04T10:00Z.", {"day": "2025-03-04"}, "user"),
        ("Fly on March 4th.", {"day": "2026-03-04"}, "user"),
        ("Fly on 4 March 2025.", {"day": "2026-03-04"}, "agent"),
        ("我想去北京旅游", {"city": "北京"}, "user"),
        ("Take ORD-1-B.", {"order": "ORD-1"}, "agent"),
        ("Take 1.2.3.", {"version": "1.2.4"}, "agent"),
        ("Move it by -1234.", {"by": 1234}, "agent"),
        ("The zip is 01234.", {"zip": 1234}, "agent"),
    ],
)
def test_a_value_is_traced_only_where_that_is_no_coincidence(agent, said, arguments, origin):
    agent.turn(calling("refund", **arguments), calling("refund", **arguments), said=said)
    actions = agent.recovery.actions("t")
    assert {one.origin for action in actions for one in action.arguments} == {origin}


def test_an_echo_in_other_words_is_no_origin(agent):
    agent.results["refund"] = "Refunded $250.00."
    agent.turn(calling("refund", amount=250), calling("refund", amount=250))
    assert origins_of(agent.recovery.actions("t")[1]) == {"amount": (None, None)}


def test_an_invention_that_the_user_gives_is_then_the_users(agent):
    summary_id = agent.summarize(calling("refund", ticket=INVENTED))
    agent.turn(calling("refund", ticket=INVENTED), said=[HumanMessage(INVENTED, id="given")])

    origins = [origins_of(one)["ticket"] for one in agent.recovery.actions("t")]
    assert origins == [("summary", summary_id), ("user", "given")]


def test_a_summary_is_no_origin_of_what_a_lost_message_gave(agent):
    agent.summarize(said=[HumanMessage("Refund ORD-1001.")], durability="exit")
    agent.turn(calling("refund", order="ORD-1001"))

    found = agent.recovery.actions("t")

    assert (origins_of(found[0]), len(found.gaps)) == ({"order": (None, None)}, 1)


def test_what_was_said_on_another_branch_is_no_origin(agent):
    agent.turn()
    fork = agent.head
    agent.turn(said="Refund ORD-1001.")
    agent.turn(calling("refund", order="ORD-1001"), config=fork)
    assert agent.recovery.actions("t")[0].arguments[0].origin == "agent"


def test_outcomes_are_those_of_the_working_state(agent):
    agent.results = {"close_ticket": "Error: no such ticket", "list_tickets": "[]"}
    agent.turn(
        together(calling("refund"), calling("refund", dry_run=True), calling("close_ticket")),
        calling("list_tickets"),
        calling("ask_user"),
        said=[call("unanswered", "refund"), HumanMessage("Stop.")],
    )
    outcomes = [one.outcome for one in agent.recovery.actions("t")]
    assert outcomes == ["no_result", "ok", "preview", "failed", "nothing_found", "answered"]


def test_a_repeated_call_id_pairs_with_its_own_result(agent):
    pairs = [
        (call("c", "refund"), ToolMessage(text, tool_call_id="c")) for text in ("ok", "Error: no")
    ]
    agent.turn(said=[*(one for pair in pairs for one in pair), AIMessage("Hm."), HumanMessage("?")])
    assert [one.outcome for one in agent.recovery.actions("t")] == ["ok", "failed"]


def test_a_folded_result_is_no_second_run(store):
    agent = Desk(Driver(), store, maximum_context_tokens=4000)
    agent.results["list_tickets"] = prose(9000)
    agent.turn(calling("list_tickets"))

    assert "fold" in [one.kind for one in store.history("t")]
    assert [one.outcome for one in agent.recovery.actions("t")] == ["ok"]


def test_a_reviewers_edit_follows_the_call_that_it_replaced(store):
    agent = Desk(Driver(), store, inner=[HumanInTheLoopMiddleware({"refund": True})])
    agent.results["list_tickets"] = "ORD-1001"
    agent.turn(calling("list_tickets"), calling("refund", order="ORD-1001", to="ACC-111"))
    edited = {"name": "refund", "args": {"order": "ORD-1001", "to": "ACC-222"}}
    agent.graph.invoke(
        Command(resume={"decisions": [{"type": "edit", "edited_action": edited}]}), thread()
    )

    assert [
        (action.outcome, [(one.value, one.origin) for one in action.arguments])
        for action in agent.recovery.actions("t")[1:]
    ] == [
        ("edited", [("ORD-1001", "tool"), ("ACC-111", "agent")]),
        ("ok", [("ORD-1001", "tool"), ("ACC-222", "user")]),
    ]


def test_secrets_are_masked_wherever_they_are_passed(agent):
    form = [{"name": "pin", "value": "4417"}]
    reply = calling("refund", typed="hunter2x", password="s3cret!", form=form, order="ORD-1")
    agent.turn(reply, said="My password is hunter2x")

    [action] = agent.recovery.actions("t")

    assert [one.value for one in action.arguments] == [
        *["[secret]"] * 2,
        "pin",
        "[secret]",
        "ORD-1",
    ]
    assert action.arguments[0].origin == "user"


WORDS = st.lists(st.sampled_from(["a1", "b2", "c3"]), max_size=8).map(tuple)


@given(st.lists(WORDS.filter(bool)), WORDS)
def test_the_finder_finds_exactly_the_phrases_that_a_text_holds(phrases, words):
    text = f" {' '.join(words)} "
    held = {one for one in phrases if f" {' '.join(one)} " in text}
    assert set(PhraseFinder(phrases).find(text)) == held


@given(st.text() | st.integers() | st.floats())
def test_a_distinctive_value_is_found_in_its_own_text(value):
    phrases, is_distinctive = spell("key", value)
    assert not is_distinctive or phrases[0] in PhraseFinder(phrases).find(str(value))


@given(*[st.lists(st.tuples(st.integers(0, 3), st.integers()))] * 2)
def test_a_journal_takes_back_exactly_the_later_changes(earlier, later):
    journal, mapping = Journal(), {}
    for key, value in [*earlier, *later]:
        journal.put(mapping, key, value)
    journal.rewind(len(earlier))
    assert mapping == dict(earlier)
