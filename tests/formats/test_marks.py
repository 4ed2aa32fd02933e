"""An agent meets a summary whose record another release wrote, or that was damaged."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage

from contextsage import Limit
from tests.compacted import Compacted
from tests.support import order_turns

RULE = "Never refund to a gift card."


def continued(store, change):
    agent = Compacted(store, "Notes.").send(f"{RULE} It is about ORD-1001.")
    change(agent.history[0].additional_kwargs)
    return agent.send(HumanMessage("Thanks."))


@pytest.mark.parametrize(
    "fields",
    [
        {"skipped": ["a_later_limit", "mentions"]},
        {"a_later_key": {"of": ["any", "shape"]}},
        {"trigger_reason": "a_later_reason", "validation_status": "later", "kind": "later"},
    ],
)
def test_unknown_keys_and_codes_are_passed_over(store, caplog, fields):
    agent = continued(store, lambda kwargs: kwargs["contextsage"].update(fields))

    assert RULE in agent.text
    assert (agent.event.generation, agent.event.skipped, caplog.text) == (2, (), "")


@pytest.mark.parametrize(
    "fields", [{"kept": -3}, {"narrative": "x"}, {"skipped": 5}, {"step_id": "zz"}]
)
def test_a_damaged_field_is_reported_and_the_rest_is_used(store, caplog, fields):
    agent = continued(store, lambda kwargs: kwargs["contextsage"].update(fields))

    assert RULE in agent.text
    assert (agent.event.generation, agent.event.skipped) == (2, (Limit.SUMMARY_RECORD,))
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    "fields",
    [{"text": []}, {"text": "x"}, {"lines": "H" * 99}, {"required": [1]}, {"held": [0, 10**6]}],
)
def test_a_damaged_state_is_reported_and_the_instructions_are_kept(store, caplog, fields):
    agent = continued(store, lambda kwargs: kwargs["contextsage"]["state"].update(fields))

    assert RULE in agent.text
    assert (agent.event.generation, agent.event.skipped) == (2, (Limit.SUMMARY_RECORD,))
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    ("record", "fault"),
    [("text", "damaged"), ({}, "damaged"), ({"version": 2}, "from a newer release")],
)
def test_an_unreadable_record_is_reported_and_validation_does_not_pass(
    store, caplog, record, fault
):
    agent = continued(store, lambda kwargs: kwargs.update(contextsage=record))
    stored = store.history(agent.thread_id)[-1]

    assert (stored.skipped, stored.validation_status) == ((Limit.SUMMARY_RECORD,), "skipped")
    assert f"is {fault}" in caplog.text
    # The first release drops a whole record for one value of `skipped` that it does not know.
    assert "skipped" not in agent.history[0].additional_kwargs["contextsage"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_no_damage_anywhere_in_a_record_stops_the_agent(store):
    agent = Compacted(store, "RF-99231 was made up.").send(RULE, *order_turns(2), "Not ORD-1000.")
    summary = agent.history[0]

    @given(st.integers(0, 1000), JSON)
    def check(number, value):
        agent.history = [copy.deepcopy(summary)]
        found = list(places(agent.history[0].additional_kwargs["contextsage"]))
        holder, key = found[number % len(found)]
        holder[key] = value
        assert agent.send("Thanks.").event.recorded

    check()
