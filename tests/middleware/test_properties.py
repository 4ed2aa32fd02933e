"""Invariants over random histories, and agreement with the stock middleware."""

import uuid

from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.middleware.conftest import Rig
from tests.support import assert_calls_are_paired, prose, scripted

THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
sizes = st.sampled_from([1, 5, 40])
counts = st.integers(1, 12)
token_counts = st.integers(20, 900)
fractions = st.floats(0.001, 0.03)
limits = st.one_of(
    st.tuples(st.just("messages"), counts),
    st.tuples(st.just("tokens"), token_counts),
    st.tuples(st.just("fraction"), fractions),
)
clauses = limits | st.fixed_dictionaries({"messages": counts, "tokens": token_counts})
triggers = clauses | st.lists(clauses, min_size=1, max_size=3)


@st.composite
def turns(draw, odd=False):
    """A request and the tool calls so far. Odd ones have thinking, huge results and any text."""
    messages = [HumanMessage(prose(draw(sizes)) + (draw(st.text(max_size=20)) if odd else ""))]
    if odd and draw(st.booleans()):
        messages.insert(0, SystemMessage("Always be brief."))
    for step in range(draw(st.integers(0, 4))):
        ids = [f"call-{step}-{n}" for n in range(draw(st.integers(1, 3)))]
        calls = [{"id": one, "name": "read", "args": {"path": f"/srv/{one}"}} for one in ids]
        thinks = odd and step == 0 and draw(st.booleans())
        messages.append(AIMessage([THINKING] if thinks else "", tool_calls=calls))
        result_sizes = sizes | st.just(2_500) if odd else sizes
        messages += [ToolMessage(prose(draw(result_sizes)), tool_call_id=one) for one in ids]
    return messages


@given(st.lists(turns(), min_size=1, max_size=4), triggers, limits, st.none() | token_counts)
def test_triggers_and_cuts_equal_the_stock_middlewares(store, history, trigger, keep, reported):
    usage = reported and {"input_tokens": reported, "output_tokens": 0, "total_tokens": reported}
    provider = {"model_provider": "scriptedmodel"}
    reply = AIMessage("Done.", usage_metadata=usage, response_metadata=provider)
    said = [message for turn in history for message in (reply.model_copy(), *turn)][1:]
    writer = scripted("Talk.", profile={"max_input_tokens": 30_000})
    stock_model = scripted()
    stock = SummarizationMiddleware(writer, trigger=trigger, keep=keep)
    create_agent(stock_model, middleware=[stock]).invoke({"messages": said})
    ours = Rig("sync", store, writer=writer, trigger=trigger, keep=keep)
    ours.send(said, uuid.uuid4())

    def outline(messages):
        return [message.additional_kwargs.get("lc_source", message.id) for message in messages]

    assert outline(ours.seen) == outline(stock_model.prompts[0])


@given(st.lists(turns(odd=True), min_size=1, max_size=5), st.none() | triggers, limits)
def test_random_histories_stay_valid_and_lose_nothing(mode, store, history, trigger, keep):
    writer = scripted("Talk.", profile={"max_input_tokens": 6_000})
    agent = Rig(mode, store, writer=writer, trigger=trigger, keep=keep)
    thread_id, said = str(uuid.uuid4()), []
    for turn in history:
        live = agent.send(turn, thread_id)
        said += [*turn, live[-1]]
        assert_calls_are_paired(agent.seen)

    records = [store.compaction(one.summary_id) for one in store.history(thread_id)]
    removed = [s.message_id for record in records for s in record.sources if not s.derived]
    live_ids = {message.id for message in live}
    assert sorted(removed) == sorted(m.id for m in said if m.id not in live_ids)
    assert [one.message for one in agent.recovery.transcript(thread_id)] == said
