"""When a summary is prefetched, and what the step that uses it makes and records."""

import time
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.store.memory import InMemoryStore

from contextsage import ConfigurationError, IntelligentSummarizationMiddleware, Recovery
from tests.middleware.prefetch.conftest import finish, more, near, numbered
from tests.middleware.test_labels import Named, using
from tests.middleware.test_properties import THINKING, limits, triggers, turns
from tests.support import (
    assert_calls_are_paired,
    call,
    order_turns,
    prose,
    scripted,
    thread,
    tool_loop,
)


def chat(count):
    """Turns of about 100 tokens."""
    said = ((HumanMessage(prose(55, f"topic{at}")), AIMessage("Yes.")) for at in range(count))
    return [message for pair in said for message in pair]


def result(words):
    return [HumanMessage("Read it."), call("big"), ToolMessage(prose(words), tool_call_id="big")]


def test_a_prefetched_summary_is_used_and_all_that_came_since_is_kept(prefetched, store, counts):
    agent = prefetched()
    assert len(agent.writer.prompts) == 1 and len(agent.before) == 18
    assert (list(store.history("t")), agent.events, counts()) == ([], [], {"started": 1})

    after = agent.send(more())

    assert "First notes." in after[0].text
    assert after[1:6] == agent.before[13:] and len(after) == 12
    assert [event.prefetched for event in agent.events] == [True]
    assert len(agent.writer.prompts) == 1 and counts() == {"started": 1, "used": 1}


def test_the_record_points_to_the_checkpoint_of_the_step_that_used_it(prefetched, store):
    agent = prefetched()
    after = agent.send(more())

    [record] = store.history("t")
    pointer = {"configurable": {"thread_id": "t", "checkpoint_id": record.checkpoint_id}}
    held = agent.agent.get_state(pointer).values["messages"]
    assert held == [*agent.before[:13], *after[1:-1]]
    assert [one.message for one in agent.recovery.transcript("t")] == [*held, after[-1]]
    assert all(source.shown for source in store.compaction(record.summary_id).sources)
    assert store.verify().ok


def test_the_record_has_the_cost_of_the_background_call(prefetched, store):
    def reply(_):
        time.sleep(0.3)
        return using(300, "Notes.")

    agent = prefetched(writer=Named(model_name="writer", replies=[reply]))
    agent.send(more())

    [record] = store.history("t")
    assert (record.model, record.model_input_tokens, record.model_output_tokens) == (
        "writer",
        300,
        7,
    )
    assert record.prompt_id and record.latency_ms >= 300 and agent.events[0].prefetched


def test_the_storage_gets_the_messages_only_when_they_are_replaced(prefetched, store):
    storage = InMemoryStore()
    agent = prefetched(storage=storage)
    assert storage.list_namespaces() == []

    agent.send(more())

    assert agent.events[0].prefetched and agent.events[0].archived
    kept = Recovery(store, storage=storage).transcript("t")
    assert [one.message for one in kept][:13] == agent.before[:13]


def test_a_step_waits_for_a_summary_that_is_under_way(prefetching, gate, when_waiting):
    agent = prefetching(writer=scripted(gate, "Second notes."))
    agent.send(near())
    when_waiting(gate.opened.set)

    assert "First notes." in agent.send(more())[0].text
    assert len(agent.writer.prompts) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"trigger": ("tokens", 2_000)},
        {"trigger": ("fraction", 0.1)},
        {"trigger": ("messages", 40)},
        {"trigger": [("messages", 500), ("tokens", 2_000)]},
        {"trigger": {"messages": 4, "tokens": 2_000}},
        {"trigger": None, "maximum_context_tokens": 3_000},
        {"trigger": ("tokens", 50_000), "maximum_context_tokens": 2_000},
    ],
    ids=str,
)
def test_every_limit_is_foreseen_and_met_at_the_same_turn_as_without(prefetching, options):
    def talk(thread_id, prefetch):
        writer = scripted("Notes.", profile={"max_input_tokens": 20_000})
        agent, calls = prefetching(writer=writer, prefetch=prefetch, **options), []
        while not agent.events:
            calls.append(len(writer.prompts))
            agent.send([prose(60, f"topic{len(calls)}")], thread_id)
            finish()
        return calls, agent.events[0].prefetched, len(writer.prompts) - calls[-1]

    calls, prefetched, calls_when_due = talk("early", 0.8)
    assert talk("ordinary", None)[:2] == ([0] * len(calls), False)
    assert prefetched and calls_when_due == 0
    assert 0.7 < calls.count(0) / len(calls) < 0.9


@pytest.mark.parametrize("trigger", [("messages", 30), ("tokens", 1_500)], ids=str)
def test_every_generation_of_a_long_chat_is_prefetched(prefetching, counts, trigger):
    agent = prefetching(trigger=trigger)
    while len(agent.events) < 4:
        agent.send([prose(60, f"topic{len(agent.model.prompts)}")])
        finish()

    assert [(one.generation, one.prefetched) for one in agent.events] == [
        (generation, True) for generation in (1, 2, 3, 4)
    ]
    assert counts() == {"started": 4, "used": 4} and len(agent.writer.prompts) == 4


def test_usage_that_the_provider_reports_is_foreseen_too(prefetched):
    usage = {"input_tokens": 50, "output_tokens": 8_450, "total_tokens": 8_500}
    provider = {"model_provider": "scriptedmodel"}
    model = scripted(AIMessage("ok", usage_metadata=usage, response_metadata=provider))
    assert len(prefetched(model=model, trigger=("tokens", 10_000)).writer.prompts) == 1


def test_a_reply_that_makes_the_history_due_is_summarized_in_the_pause(prefetched):
    model = scripted(prose(900), "ok")
    agent = prefetched([*chat(10), "Go."], model=model, trigger=("tokens", 2_000))
    assert len(agent.writer.prompts) == 1
    agent.send(["Thanks."])
    assert agent.events[0].prefetched


def test_nothing_is_begun_that_would_gain_next_to_nothing(prefetched):
    assert prefetched(keep=("messages", 17)).writer.prompts == []


def test_a_summary_is_wasted_if_the_rest_would_be_due_again_at_once(prefetched, counts):
    agent = prefetched()
    after = agent.send([*order_turns(5, 50), "And now?"])

    assert "Second notes." in after[0].text and len(after) == 6
    assert not agent.events[0].prefetched and counts() == {"started": 1, "outgrown": 1}


def test_a_summary_that_cannot_do_is_not_waited_for(prefetching, gate, counts):
    agent = prefetching(writer=scripted(gate, "Second notes."))
    agent.send(near())
    assert gate.reached.wait(30)

    assert "Second notes." in agent.send([*order_turns(5, 50), "And now?"])[0].text
    assert counts() == {"started": 1, "outgrown": 1}


def test_a_result_that_must_be_folded_anyway_is_folded_beside_the_summary(prefetched, store):
    agent = prefetched(maximum_context_tokens=4_000)
    agent.send(result(6_000))

    [event] = agent.events
    assert event.prefetched and event.output_tokens <= event.available_tokens
    assert [record.kind for record in store.history("t")] == ["summary", "fold"]


def test_no_result_is_folded_only_to_keep_a_prefetched_summary(prefetched):
    agent = prefetched(maximum_context_tokens=4_000)
    agent.send([*result(6_000), AIMessage("Read."), *more()])
    assert [(one.prefetched, one.folded_messages) for one in agent.events] == [(False, 0)]


def test_an_overflow_uses_the_summary_too(prefetched):
    model = scripted("ok", ContextOverflowError("too long"), "ok")
    agent = prefetched([*chat(17), "Go."], model=model, trigger=("tokens", 2_000))
    agent.send(["Thanks."])

    assert [(one.trigger_reason, one.prefetched) for one in agent.events] == [("overflow", True)]
    assert "First notes." in agent.seen[0].text
    assert "First notes." in agent.send(["More."])[0].text and len(agent.writer.prompts) == 1


@pytest.mark.parametrize("rest", [tool_loop(2, 50), more()], ids=["same turn", "next turn"])
def test_system_messages_and_the_thinking_that_opened_a_turn_stay(prefetching, rest):
    opener = AIMessage([THINKING], tool_calls=call("open").tool_calls)
    start = [SystemMessage("Be brief."), HumanMessage("Read all.")]
    agent = prefetching()
    before = agent.send([*start, opener, ToolMessage("Open.", tool_call_id="open"), *tool_loop(6)])
    finish()

    after = agent.send(rest)

    assert agent.events[0].prefetched
    assert [after[0], *after[2:9]] == [before[0], *before[2:4], *before[12:]]


def test_the_request_is_quoted_only_if_it_is_still_the_latest(prefetching):
    def quotes(thread_id, rest):
        agent = prefetching()
        agent.send(["Read every page of RPT-2291.", *tool_loop(8)], thread_id)
        finish()
        summary = agent.send(rest, thread_id)[0]
        assert agent.events[0].prefetched
        return "request" in summary.additional_kwargs["contextsage"]

    assert quotes("same", tool_loop(2, 50)) and not quotes("next", more())


def test_a_secret_that_is_labelled_later_is_masked(prefetched):
    secret = "zq81Lmw7Kp"
    agent = prefetched([f"Try {secret} there.", *near()], writer=scripted(f"They tried {secret}."))
    summary = agent.send([f"My password is {secret}", *more()])[0]

    assert agent.events[0].prefetched
    assert "They tried" in summary.text and secret not in str(summary)


def test_a_value_that_was_given_since_is_no_invention(prefetched):
    agent = prefetched(writer=scripted("Orders ORD-1050 and ORD-9999 shipped."))
    summary = agent.send(more(50))[0]
    assert agent.events[0].prefetched and "check before use: ORD-9999\n" in summary.text


def test_neither_the_checker_nor_a_revision_is_waited_for(prefetched, store):
    claims = []

    def checker(claim):
        claims.append(claim.text)
        return "contradicted" if "never" in claim.text else None

    first = "The user asked where each order is. The orders never shipped."
    writer = scripted(using(300, first), using(400, "The user asked where each order is."))
    agent = prefetched(writer=writer, checker=checker, on_finding="revise")
    ahead = list(claims), len(writer.prompts)

    summary = agent.send(more())[0]

    assert (claims, 2) == ahead and len(claims) == 3 and len(writer.prompts) == 2
    assert "never" not in summary.text
    [record] = store.history("t")
    assert record.revised and record.checker_status == "complete"
    assert record.model_input_tokens == 700


@pytest.mark.parametrize("share", [0, 1, 1.0, 80, -0.5, True, False, "0.8", float("nan")])
def test_a_share_outside_the_range_is_refused(share):
    with pytest.raises(ConfigurationError, match="prefetch must be"):
        IntelligentSummarizationMiddleware(numbered(), prefetch=share)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(turns(odd=True), st.booleans()), min_size=3, max_size=7),
    st.none() | triggers,
    limits,
    st.sampled_from([0.2, 0.5, 0.8]),
)
def test_random_histories_stay_valid_and_lose_nothing(prefetching, history, trigger, keep, share):
    writer = scripted("Talk.", profile={"max_input_tokens": 6_000})
    agent = prefetching(writer=writer, trigger=trigger, keep=keep, prefetch=share)
    thread_id, said = str(uuid.uuid4()), []
    for turn, pauses in history:
        live = agent.invoke({"messages": turn}, thread(thread_id))["messages"]
        said += [*turn, live[-1]]
        assert_calls_are_paired(agent.seen)
        if pauses:
            finish()

    assert [one.message for one in agent.recovery.transcript(thread_id)] == said
    assert agent.store.verify(thread_id).ok
