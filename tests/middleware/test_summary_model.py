"""Which models may write a summary, and which of their replies count as one."""

import re

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda
from pydantic import BaseModel

from contextsage import ConfigurationError, IntelligentSummarizationMiddleware, ModelError
from contextsage.compaction import extract_key_facts, summarize_messages
from contextsage.pipeline.provider_errors import is_overflow
from contextsage.pipeline.replies import read_reply
from tests.support import order_turns, prose, scripted

EARLY = {"trigger": ("messages", 5), "keep": ("messages", 1)}
STUMP = "In the end they decided not to bo"
WRAPPERS = {
    "bind": lambda model: model.bind(temperature=0),
    "with_config": lambda model: model.with_config(tags=["notes"]),
    "with_retry": lambda model: model.with_retry(),
    "with_fallbacks": lambda model: scripted(OSError(), profile=model.profile).with_fallbacks(
        [model]
    ),
    "configurable": lambda model: model.configurable_fields(name=ConfigurableField("name")),
    "all": lambda model: model.bind(temperature=0).with_fallbacks([model]).with_config(tags=["a"]),
}


def ending(**metadata):
    return AIMessage(STUMP, response_metadata=metadata)


@pytest.mark.parametrize(
    ("reply", "limit", "attempts"),
    [
        (ending(finish_reason="length"), "summary_cut_off", 3),
        (ending(stop_reason="max_tokens"), "summary_cut_off", 3),
        (ending(finish_reason="model_length"), "summary_cut_off", 3),
        (AIMessage(f"<think>{STUMP}"), "summary_cut_off", 3),
        (ending(finish_reason="RECITATION"), "summary_refused", 1),
        (AIMessage("", additional_kwargs={"refusal": "No."}), "summary_refused", 1),
        (AIMessage([{"type": "refusal", "refusal": "No."}]), "summary_refused", 1),
        (AIMessage("I'm sorry, but I can't share that."), "summary_refused", 1),
        (AIMessage("I cannot assist with this request."), "summary_refused", 1),
    ],
)
def test_the_record_says_why_a_history_was_trimmed_without_a_summary(
    rig, store, reply, limit, attempts
):
    agent = rig(writer=scripted(reply), maximum_context_tokens=4_000, keep=("messages", 1))
    summary = agent.send([prose(1_000), AIMessage(prose(900)), "Go on."])[0]

    assert STUMP not in summary.text and "sorry" not in summary.text
    [record] = store.history("t")
    assert (record.recovery_status, record.skipped) == ("trimmed_fallback", (limit,))
    assert len(agent.writer.prompts) == attempts


def test_after_a_cut_off_reply_the_model_is_asked_for_less(rig):
    long = AIMessage(prose(600), response_metadata={"finish_reason": "length"})
    agent = rig(writer=scripted(long, "Short notes."), **EARLY)

    assert "Short notes." in agent.send([*order_turns(1), "Go on."])[0].text
    first, second = (prompt[0].text for prompt in agent.writer.prompts)
    assert int(re.search(r"at most (\d+) words", second.removeprefix(first))[1]) < 300


def test_a_primitive_raises_on_a_summary_that_stays_cut_off(no_pause_between_retries):
    with pytest.raises(ModelError, match="cut off"):
        summarize_messages(order_turns(1), model=scripted(ending(done_reason="length")))


@pytest.mark.parametrize(
    "reply",
    [
        "<think>\nCancel? No.\n</think>\n\nTwo flats.",
        "Cancel? No.\n</think>\nTwo flats.",
        "[THINK]Cancel? No.[/THINK]Two flats.",
        "<thinking>Cancel?</thinking><reasoning>No.</reasoning> Two flats.\n<think>Done?</think>",
        "Cancel? No.</think>Two flats.",
    ],
)
def test_inline_reasoning_is_removed(reply):
    assert read_reply(reply) == "Two flats."


@pytest.mark.parametrize(
    "reply",
    [
        "The parser must strip <think> tags. It fails on a lone </think> in a stream.",
        "The bug: `It is 42.</think>The answer` is shown, with **</think>**",
        "A parser. <think> opens it.\nDeploy on Friday.\nThe last tag is </think>",
        "Two flats.\n<reasoning>The first is cheaper.</reasoning>",
        '{"quote": "It said.</think>Done."}',
        "Open:\n<think> is not stripped yet.",
        "The bank said: I'm sorry, but I can't help with that.",
        "I can't help the user until they log in.\nOpen: the refund.",
    ],
)
def test_a_summary_may_speak_of_tags_and_refusals(reply):
    assert read_reply(reply) == reply


@pytest.mark.parametrize("obeys", [True, False])
def test_a_summary_that_keeps_growing_is_bounded(rig, obeys):
    def add_a_note(prompt):
        notes = re.findall(r"shipping [^.]+\. Box \d+ is done\.", prompt[0].text)
        if "Use at most" in prompt[0].text:
            return " ".join(notes[-1:] if obeys else notes)
        return " ".join([*notes, f"{prose(400)} Box {len(agent.events)} is done."])

    model = scripted(prose(100))
    agent = rig(
        model=model, writer=scripted(add_a_note), trigger=("tokens", 4_000), keep=("messages", 2)
    )
    for _ in range(36):
        summary = agent.send([prose(300, "catalogue")])[0]

    assert 6 <= len(agent.events) <= 16
    assert max(event.output_tokens for event in agent.events) < 3_000
    assert any("summary_size" in event.skipped for event in agent.events) is not obeys
    assert f"Box {len(agent.events) - 1} " in summary.text


def test_the_summary_so_far_leaves_room_for_the_next_chunk(rig):
    writer = scripted(prose(3_000), profile={"max_input_tokens": 4_000})
    agent = rig(writer=writer, **EARLY)
    agent.send([*(prose(1_000, f"part{number}") for number in range(5)), "Go on."])

    assert len(writer.prompts) > 2
    assert max(len(prompt[0].text) for prompt in writer.prompts) // 4 < 4_000


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("argument", ["writer", "summarizer"])
def test_a_wrapped_model_is_a_model(rig, wrap, argument):
    prompts = []
    model = scripted(
        lambda prompt: prompts.append(prompt) or "Notes.", profile={"max_input_tokens": 2_000}
    )
    models = {"writer": scripted(profile=model.profile), argument: wrap(model)}
    agent = rig(trigger=("fraction", 0.2), keep=("messages", 1), **models)

    assert "Notes." in agent.send([prose(400), AIMessage("Noted."), "Go on."])[0].text
    assert "<messages>" in prompts[0][0].text
    assert summarize_messages(order_turns(1), model=wrap(model)).summary.startswith("Notes.")


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_extraction_says_so_if_a_wrapped_model_has_no_structured_output(wrap):
    class Order(BaseModel):
        order_id: str

    with pytest.raises(ConfigurationError, match="no structured output"):
        extract_key_facts(order_turns(1), Order, wrap(FakeListChatModel(responses=["ok"])))


def test_another_runnable_is_no_model():
    with pytest.raises(ConfigurationError, match="must be a chat model"):
        IntelligentSummarizationMiddleware(RunnableLambda(str).with_config(tags=["a"]))


@pytest.mark.parametrize(
    ("status", "expected"), [(400, True), (None, True), (429, False), (500, False)]
)
def test_only_a_refused_request_is_an_overflow(status, expected):
    error = ValueError("The request exceeds the available context size, try increasing it.")
    error.status_code = status
    assert is_overflow(error) is expected
