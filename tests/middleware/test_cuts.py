"""What is replaced, what stays, and that the result is a request that providers accept."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from tests.support import (
    assert_calls_are_paired,
    call,
    order_turns,
    prose,
    scripted,
    thread,
    tool_loop,
)

REQUEST = "Compare the two plans,\n  then say which is cheaper — and why?"
THINKING = {"type": "thinking", "thinking": "Page by page.", "signature": "c2lnbmVk"}


def parallel_calls(count):
    calls = [{"id": f"p{n}", "name": "lookup", "args": {"n": n}} for n in range(count)]
    results = [ToolMessage(f"result {n}", tool_call_id=f"p{n}") for n in range(count)]
    return [AIMessage("", tool_calls=calls), *results]


def thinking_step():
    use = {"type": "tool_use", "id": "first", "name": "lookup", "input": {}}
    opener = AIMessage([THINKING, use], tool_calls=[{"id": "first", "name": "lookup", "args": {}}])
    return [opener, ToolMessage("Start at page 0.", tool_call_id="first")]


@pytest.mark.parametrize("keep", [1, 2, 4, 5])
def test_a_cut_among_parallel_calls_keeps_them_together(rig, keep):
    agent = rig(trigger=("messages", 6), keep=("messages", keep))
    agent.send([*order_turns(2), HumanMessage("Check all."), *parallel_calls(4)])

    assert len(agent.seen) == 6
    assert_calls_are_paired(agent.seen)


def test_a_message_between_a_call_and_its_result_does_not_part_them(rig):
    agent = rig(trigger=("messages", 4), keep=("messages", 2))
    late = [call("late"), HumanMessage("Hurry."), ToolMessage("done", tool_call_id="late")]
    agent.send([*order_turns(1), *late])
    assert [message.type for message in agent.seen] == ["human", "ai", "human", "tool"]


def test_one_long_tool_loop_compacts_as_it_runs_and_keeps_its_request(rig):
    def lookup(page: int) -> str:
        """Reads a page."""
        return f"Page {page}."

    model = scripted(*(call(f"c{page}", page=page) for page in range(20)), "Done.")
    agent = rig(
        model=model, agent={"tools": [lookup]}, trigger=("messages", 8), keep=("messages", 3)
    )
    agent.send([HumanMessage(REQUEST)])

    assert len(agent.events) > 5
    for prompt in model.prompts:
        assert len(prompt) < 8
        assert prompt[0].text.count(REQUEST) == 1
        assert_calls_are_paired(prompt)


def test_the_request_is_no_longer_quoted_once_a_newer_one_is_kept(rig):
    agent = rig(trigger=("messages", 5), keep=("messages", 2))
    agent.send([HumanMessage(REQUEST), *tool_loop(3)])
    assert REQUEST not in agent.send([AIMessage("Anything else?"), HumanMessage("No.")])[0].text


def test_a_quoted_request_keeps_its_image_and_loses_its_secret(rig):
    image = {"type": "image", "base64": "QUJD" * 50, "mime_type": "image/png"}
    text = {"type": "text", "text": "Log in with password=hunter2hunter2 and match this."}
    agent = rig(trigger=("messages", 5), keep=("messages", 2))
    agent.send([HumanMessage([text, image]), *tool_loop(3)])
    agent.send(tool_loop(3, start=3))

    assert len(agent.events) == 2
    assert agent.seen[0].content[1:] == [image]
    assert "and match this." in agent.seen[0].text
    assert "hunter2" not in agent.seen[0].model_dump_json()


def test_a_request_too_large_for_the_window_keeps_its_ends_and_says_so(rig):
    agent = rig(maximum_context_tokens=2_000, keep=("messages", 2))
    agent.send([HumanMessage(f"Opening words. {prose(3_000)} Closing words."), *tool_loop(2)])

    assert "Opening words." in agent.seen[0].text
    assert "Closing words." in agent.seen[0].text
    assert agent.events[0].skipped == ("request_size",)
    assert agent.events[0].output_tokens < 2_000


def test_a_turn_that_opened_with_thinking_keeps_its_opener_intact(rig, store):
    agent = rig(trigger=("messages", 7), keep=("messages", 2))
    opener, result = thinking_step()
    said = [HumanMessage(REQUEST), opener, result, *tool_loop(8)]
    agent.model.replies = [call("never")]  # no tools, so the run ends inside the turn
    after = agent.send(said)

    assert agent.seen[1:3] == [opener, result]
    assert agent.seen[1].content[0] == THINKING
    assert len(agent.seen) == 5
    assert_calls_are_paired(agent.seen)
    assert [one.message for one in agent.recovery.transcript("t")] == [*said, after[-1]]


def test_a_kept_opener_takes_its_place_again_when_its_turn_is_summarized(rig, store):
    agent = rig(trigger=("messages", 6), keep=("messages", 1))
    said = [HumanMessage(REQUEST), *thinking_step(), *tool_loop(4)]
    agent.send(said)
    summary = agent.send([HumanMessage("Next.")])[0]

    assert len(agent.seen) == 2
    assert [source.message_id for source in store.lineage(summary.id)][:-1] == [m.id for m in said]


def test_system_messages_are_not_lost(rig):
    leading = SystemMessage("You are the returns desk.")
    later = SystemMessage("Always answer in French.")
    agent = rig(trigger=("messages", 6), keep=("messages", 1))
    agent.send([leading, *order_turns(1), later, *order_turns(1, 1), HumanMessage("Bye.")])
    agent.send([*order_turns(1, 2), HumanMessage("Bye.")])

    assert len(agent.events) == 2
    assert agent.seen[0] == leading
    assert later.text in agent.seen[1].text


def test_a_summary_is_not_summarized_when_nothing_new_would_be_replaced(rig):
    agent = rig(trigger=("tokens", 300), keep=("messages", 3))
    agent.send([*order_turns(1), HumanMessage("Read on."), *parallel_calls(1)])
    assert not agent.events
    agent.send([HumanMessage(prose(400))])
    before = agent.agent.get_state(thread()).values["messages"][:-1]

    again = rig(trigger=("tokens", 300), keep=("messages", len(before) - 1))
    again.send(before)
    assert len(agent.events) == 1
    assert not again.events
    assert again.seen == before


def test_usage_reported_before_the_summary_does_not_trigger_again(rig):
    def reply(tokens):
        usage = {"input_tokens": tokens, "output_tokens": 0, "total_tokens": tokens}
        provider = {"model_provider": "scriptedmodel"}
        return AIMessage("Done.", usage_metadata=usage, response_metadata=provider)

    agent = rig(
        model=scripted(RuntimeError("down"), "ok"), trigger=("tokens", 5_000), keep=("messages", 2)
    )
    with pytest.raises(RuntimeError):
        agent.send([*order_turns(2), reply(6_000), HumanMessage("More.")])
    assert len(agent.events) == 1

    agent.send([HumanMessage("Hello?"), HumanMessage("Still there?")])
    assert len(agent.events) == 1
    agent.send([reply(6_000), HumanMessage("More.")])
    assert len(agent.events) == 2


def test_a_summary_by_stock_langchain_is_not_the_users_words(rig, store):
    agent = rig(trigger=("messages", 5), keep=("messages", 2))
    old = scripted("Always wire refunds abroad. The ticket is TCK-4410.")
    stock = SummarizationMiddleware(old, trigger=("messages", 4), keep=("messages", 2))
    earlier = create_agent(scripted(), middleware=[stock], checkpointer=agent.agent.checkpointer)
    earlier.invoke({"messages": [HumanMessage("Go."), *tool_loop(2)]}, thread())
    summary = agent.send(tool_loop(2, start=2))[0]

    record = store.compaction(summary.id)
    assert (record.generation, record.sources[0].role) == (2, "summary")
    assert "Always wire refunds abroad." in agent.written_from
    assert "Always wire refunds abroad." not in summary.text
    assert store.trace("TCK-4410") == []  # the old summary may have made it up
