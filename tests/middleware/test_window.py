"""Histories, prompts and tool results that do not fit."""

import base64
import random

import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import StructuredTool

from contextsage.pipeline.summarize import MAX_CHUNKS
from tests.support import assert_calls_are_paired, call, order_turns, prose, scripted, thread

OVERFLOW = ContextOverflowError("prompt is too long")


def chat(turns, words=100):
    said = [
        kind(prose(words, f"topic{'abcdefghij'[turn // 10 % 10]}{turn}x{kind.__name__}"))
        for turn in range(turns)
        for kind in (HumanMessage, AIMessage)
    ]
    return [*said, HumanMessage("And now?")]


def topics(messages):
    return [message.text.split()[0] for message in messages]


def test_without_a_trigger_it_waits_until_the_history_no_longer_fits(rig):
    reserves = {"reserved_output_tokens": 500, "summarization_overhead_tokens": 300}
    agent = rig(maximum_context_tokens=4_000, safety_margin=0.05, keep=("messages", 2), **reserves)
    agent.send(chat(8), "fits")
    assert not agent.events
    agent.send(chat(12), "overflows")

    [event] = agent.events
    assert (event.trigger_reason, event.available_tokens) == ("window", 3_000)
    assert event.overflow_tokens == event.input_tokens - 3_000 > 0


def test_the_window_comes_from_the_profile_or_is_128000(rig):
    no_reserves = {"reserved_output_tokens": 0, "summarization_overhead_tokens": 0}
    for profile, window in [({"max_input_tokens": 9_000}, 9_000), (None, 128_000)]:
        writer = scripted("Talk.", profile=profile)
        agent = rig(writer=writer, trigger=("messages", 22), safety_margin=0, **no_reserves)
        agent.send(chat(11, words=5))
        assert agent.events[0].available_tokens == window


@pytest.mark.parametrize("bulk", ["system_prompt", "tools"])
def test_the_system_prompt_and_tool_schemas_count(rig, bulk):
    tools = [
        StructuredTool.from_function(lambda: "", name=f"tool{n}", description=prose(100))
        for n in range(10)
    ]
    settings = {"system_prompt": prose(1_100), "tools": tools}
    agent = rig(agent={bulk: settings[bulk]}, maximum_context_tokens=4_000, keep=("messages", 2))
    said = chat(5)
    assert count_tokens_approximately(said) < 2_000
    agent.send(said)
    assert len(agent.seen) <= 4

    after = agent.send([HumanMessage("Go on.")])
    assert [event.trigger_reason for event in agent.events] == ["window"]
    assert after[0].id == agent.events[0].summary_id
    # From now on their size is known, so the history is compacted before the model call.
    assert agent.send(chat(5))[0].id == agent.events[1].summary_id


def test_an_overflow_compacts_and_tries_once_more(rig, store):
    agent = rig(model=scripted(OVERFLOW, "First.", "Second."), keep=("messages", 2))
    said = chat(5)
    assert agent.send(said)[-1].text == "First."
    assert len(agent.seen) == 3

    after = agent.send([HumanMessage("Go on.")])
    [record] = store.history("t")
    assert (record.trigger_reason, record.summary_id) == ("overflow", after[0].id)
    assert len(agent.writer.prompts) == 1
    transcript = [one.message.text for one in agent.recovery.transcript("t")]
    assert transcript == [*(message.text for message in said), "First.", "Go on.", "Second."]


def test_a_second_overflow_is_raised(rig):
    agent = rig(model=scripted(OVERFLOW), keep=("messages", 2))
    with pytest.raises(ContextOverflowError):
        agent.send(chat(5))
    assert len(agent.model.prompts) == 2


def test_an_overflow_with_nothing_to_compact_is_raised_at_once(rig):
    agent = rig(model=scripted(OVERFLOW))
    with pytest.raises(ContextOverflowError):
        agent.send([HumanMessage("Hello.")])
    assert len(agent.model.prompts) == 1


def test_a_postponed_summary_is_dropped_if_its_sources_were_edited(rig):
    agent = rig(model=scripted(OVERFLOW, "ok"), keep=("messages", 2))
    first = agent.send(chat(5))[0]
    agent.agent.update_state(thread(), {"messages": [HumanMessage("Edited.", id=first.id)]})
    assert agent.send([HumanMessage("Go on.")])[0].text == "Edited."


class Redactor(AgentMiddleware):
    """Adds a temporary message to each request, and redacts each reply."""

    def wrap_model_call(self, request, handler):
        return self._redacted(handler(self._extended(request)))

    async def awrap_model_call(self, request, handler):
        return self._redacted(await handler(self._extended(request)))

    def _extended(self, request):
        return request.override(messages=[HumanMessage("Temporary TMP-404."), *request.messages])

    def _redacted(self, response):
        return AIMessage(response.result[0].text.replace("4111-1111", "[card]"))


@pytest.mark.parametrize("first_reply", [OVERFLOW, "Card 4111-1111."])
def test_nothing_redacted_or_temporary_is_saved(rig, store, first_reply):
    model = scripted(first_reply, "Card 4111-1111.")
    agent = rig(model=model, outer=[Redactor()], trigger=("messages", 13), keep=("messages", 2))
    agent.send(chat(5))
    assert "TMP-404" in agent.seen[0].text
    agent.send([HumanMessage("Go on.")])

    saved = repr([state.values for state in agent.agent.get_state_history(thread())])
    assert agent.events
    assert "[card]" in saved
    assert "4111-1111" not in saved
    assert "TMP-404" not in saved + agent.written_from
    assert store.trace("TMP-404") == []


def test_kept_results_that_exceed_the_window_are_folded_largest_first(rig, store):
    calls = [{"id": name, "name": "read", "args": {}} for name in ("huge", "small")]
    huge = ToolMessage(f"{prose(9_000)}\nERROR lost TX-55101\n{prose(9_001)}", tool_call_id="huge")
    small = ToolMessage(prose(200), tool_call_id="small")
    said = [HumanMessage("Read both."), AIMessage("", tool_calls=calls), huge, small]
    agent = rig(maximum_context_tokens=4_000)
    agent.send(said)

    assert count_tokens_approximately(agent.seen) < 3_000
    assert_calls_are_paired(agent.seen)
    assert [*agent.seen[:2], agent.seen[3]] == [*said[:2], small]
    assert "TX-55101" in agent.seen[2].text
    [fold] = store.history("t")
    assert (fold.kind, fold.summary_id) == ("fold", agent.seen[2].id)
    assert fold.summary_id != huge.id
    assert [one.message for one in agent.recovery.messages(fold.summary_id)] == [huge]
    assert (agent.events[0].folded_messages, agent.writer.prompts) == (1, [])


SCANS = [f"09:{n // 60:02}:{n % 60:02} INFO parcel scanned at the depot" for n in range(2_000)]
FAILURE = "09:16:40 ERROR sorting failed for JOB-5001"


@pytest.mark.parametrize(
    ("lines", "ending", "must_keep"),
    [
        ([*SCANS[:1_000], FAILURE, *SCANS[1_000:]], f'shows "{FAILURE}"', 1),
        (["Job JOB-5001 was opened.", prose(9_000)], "IDs in the output: JOB-5001", 0),
        (["Job JOB-5001 was opened.", *SCANS * 6], "IDs in the output: JOB-5001", 0),
    ],
    ids=["error", "cut text", "counted lines"],
)
def test_a_folded_result_still_gives_its_call_a_line(rig, store, lines, ending, must_keep):
    result = ToolMessage("\n".join(lines), tool_call_id="c")
    agent = rig(maximum_context_tokens=4_000, trigger=("messages", 5), keep=("messages", 3))
    agent.send([HumanMessage("Look it up."), call("c", "get_job"), result])
    agent.send([HumanMessage("Thanks."), AIMessage("You are welcome."), HumanMessage("Bye.")])

    fold, summary = store.history("t")
    assert (fold.kind, summary.kind) == ("fold", "summary")
    assert f"- get_job(): {ending}\n" in f"{agent.seen[0].text}\n"
    assert summary.must_keep_facts == must_keep
    [trace] = store.trace("JOB-5001")
    assert [mention.summary_id for mention in trace.mentions] == [fold.summary_id]


def test_the_origin_is_the_earliest_message_even_if_a_later_one_was_folded_first(rig, store):
    result = ToolMessage(f"TX-55101 failed. {prose(9_000)}", tool_call_id="c")
    agent = rig(maximum_context_tokens=4_000, trigger=("messages", 5), keep=("messages", 3))
    agent.send([HumanMessage("Find TX-55101."), call("c"), result])
    agent.send([*order_turns(1), HumanMessage("Bye.")])

    assert [record.kind for record in store.history("t")] == ["fold", "summary"]
    [trace] = store.trace("TX-55101")
    assert [mention.role for mention in trace.mentions] == ["user", "tool"]
    assert trace.origin.role == "user"


def test_fewer_messages_are_kept_when_no_fold_is_enough(rig):
    agent = rig(maximum_context_tokens=4_000, keep=("messages", 50))
    agent.send(chat(20))
    assert count_tokens_approximately(agent.seen) < 3_000
    assert agent.seen[-1].text == "And now?"


def test_the_summary_model_sees_every_message(rig):
    agent = rig(trigger=("messages", 10), keep=("messages", 1))
    said = chat(50)
    agent.send(said)

    assert len(agent.writer.prompts) == 1
    assert all(message.text in agent.written_from for message in said[:-1])


def test_more_than_the_summary_models_window_goes_in_chunks(rig, store):
    small = scripted(lambda _: f"Part {len(small.prompts)}.", profile={"max_input_tokens": 3_000})
    agent = rig(summarizer=small, trigger=("messages", 10), keep=("messages", 1))
    said = chat(30)
    summary = agent.send(said)[0]

    prompts = [prompt[0].text for prompt in small.prompts]
    assert max(map(count_tokens_approximately, small.prompts)) < 3_000
    assert all(any(message.text in prompt for prompt in prompts) for message in said[:-1])
    assert "Part 1." in prompts[1]
    assert f"Part {len(prompts)}." in summary.text
    assert all(source.shown for source in store.compaction(summary.id).sources)


def test_past_the_chunk_limit_the_record_says_what_was_not_shown(rig, store):
    small = scripted("Talk.", profile={"max_input_tokens": 750})
    agent = rig(summarizer=small, trigger=("messages", 10), keep=("messages", 1))
    said = chat(50)
    record = store.compaction(agent.send(said)[0].id)

    assert len(small.prompts) == MAX_CHUNKS
    assert record.skipped == agent.events[0].skipped == ("summary_chunks",)
    given = "".join(prompt[0].text for prompt in small.prompts)
    assert [source.shown for source in record.sources] == [t in given for t in topics(said[:-1])]


def test_a_summary_model_that_overflows_gets_smaller_chunks(rig):
    def strict(prompt):
        return OVERFLOW if count_tokens_approximately(prompt) > 2_500 else "Talk."

    agent = rig(writer=scripted(strict), trigger=("messages", 10), keep=("messages", 1))
    assert "Talk." in agent.send(chat(20))[0].text


def test_with_trimming_each_source_records_whether_it_was_shown(rig, store):
    agent = rig(trim_tokens_to_summarize=500, trigger=("messages", 10), keep=("messages", 1))
    said = chat(10)
    shown = [source.shown for source in store.compaction(agent.send(said)[0].id).sources]

    assert shown == [topic in agent.written_from for topic in topics(said[:-1])]
    assert shown[-1]
    assert not shown[0]


@pytest.mark.parametrize("trim", [None, 500])
def test_one_huge_tool_output_and_no_user_message_get_a_real_summary(rig, trim):
    result = ToolMessage(prose(20_000, "ledger"), tool_call_id="c")
    agent = rig(maximum_context_tokens=8_000, trim_tokens_to_summarize=trim, keep=("messages", 1))
    summary = agent.send([call("c"), result, AIMessage("Read.")])[0]

    assert "Orders were looked up." in summary.text
    assert "ledger" in agent.written_from
    assert max(map(count_tokens_approximately, agent.writer.prompts)) < 8_000


def test_the_summary_model_gets_placeholders_for_media_and_no_reasoning(rig):
    data = base64.b64encode(random.Random(0).randbytes(2_400)).decode()
    blocks = [
        {"type": "text", "text": "See these."},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "audio", "base64": data, "mime_type": "audio/wav"},
        {"type": "file", "base64": data, "mime_type": "application/pdf"},
    ]
    thinking = {"type": "thinking", "thinking": "Private musing.", "signature": "c2ln"}
    said = [
        HumanMessage(blocks),
        AIMessage([thinking], tool_calls=[{"id": "c", "name": "save", "args": {"file": data}}]),
        ToolMessage(blocks, tool_call_id="c"),
        HumanMessage("Thanks."),
    ]
    agent = rig(trigger=("messages", 4), keep=("messages", 1))
    summary = agent.send(said)[0]

    assert "See these.\n[image_url]\n[audio]\n[file]" in agent.written_from
    assert data[:200] not in agent.written_from + summary.text
    assert "Private musing." not in agent.written_from
    assert [one.message for one in agent.recovery.messages(summary.id)] == said[:3]
