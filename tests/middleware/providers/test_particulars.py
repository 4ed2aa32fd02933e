"""What only one provider asks of a compacted history."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import custom_tool

from contextsage.compaction import SlidingWindow
from tests.middleware.providers.chat_apis import Ollama
from tests.middleware.providers.claude_apis import (
    MISSING,
    STALE,
    Anthropic,
    AnthropicWithCode,
    NewerAnthropic,
)
from tests.middleware.providers.gemini_api import Gemini
from tests.middleware.providers.responses_api import OpenAIResponses
from tests.middleware.providers.server import ANSWER, SUMMARY
from tests.middleware.providers.test_contract import REQUEST, only_sync, read
from tests.support import prose

EARLY = {"trigger": ("messages", 7), "keep": ("messages", 3)}


@pytest.mark.parametrize(
    ("provider", "rule"),
    [(Anthropic, MISSING), (NewerAnthropic, STALE), (AnthropicWithCode, "server_tool_use")],
)
def test_the_stock_middleware_breaks_the_rule(serve, provider, rule):
    server = serve(provider)
    server.pages, model = 8, server.connect()
    agent = create_agent(model, [read], middleware=[SummarizationMiddleware(model, **EARLY)])
    with pytest.raises(ModelInvalidRequestError, match=rule):
        agent.invoke({"messages": REQUEST})


def test_gemini_refuses_a_history_that_opens_with_a_call(serve):
    server = serve(Gemini)
    server.pages, model = 2, server.connect()
    history = create_agent(model, [read]).invoke({"messages": REQUEST})["messages"]
    with pytest.raises(Exception, match="must follow a user turn"):
        model.invoke(history[1:-1])


@only_sync
@pytest.mark.parametrize("form", ["v0", "v1"])
def test_only_thinking_from_before_the_compaction_is_left_out(serve, reader, form):
    server = serve(NewerAnthropic)
    server.pages = 12
    model = server.connect(output_version=form)
    agent = reader(server, read, model, trigger=("messages", 12), keep=("messages", 3))
    saved = agent.send([REQUEST])

    assert server.refusals == [STALE]
    replies = [one for one in server.requests[-1]["messages"] if one["role"] == "assistant"]
    assert [one["content"][0]["type"] for one in replies] == ["tool_use", "thinking", "thinking"]
    assert all(one.content_blocks[0]["type"] == "reasoning" for one in saved if one.type == "ai")


@only_sync
def test_thinking_behind_another_systems_summary_is_left_out_too(serve, reader):
    server = serve(NewerAnthropic)
    agent = reader(server, read)
    summary = HumanMessage("Notes.", additional_kwargs={"lc_source": "summarization"})
    agent.send([summary, server.connect().invoke("Something else."), "Go on."])
    agent.send(["And on."])

    assert server.statuses == [200, 400, 200, 200]


@only_sync
def test_a_bad_signature_in_a_history_that_nobody_compacted_is_raised(serve, reader):
    server = serve(NewerAnthropic)
    with pytest.raises(ModelInvalidRequestError, match="signature"):
        reader(server, read).send(["Hi.", server.connect().invoke("Something else."), "Go on."])
    assert server.refusals == [STALE]


@only_sync
def test_a_thread_that_moves_to_an_older_model_gets_its_thinking_back(serve, reader):
    server = serve(NewerAnthropic)
    server.pages, agent = 6, reader(server, read, **EARLY)
    agent.send([REQUEST])
    server.pages, server.binds_thinking = 16, False

    assert agent.send(["Go on."])[-1].text == ANSWER
    assert server.refusals == [STALE, MISSING]


@pytest.mark.parametrize("form", ["v0", "v1"])
def test_a_server_tools_call_stays_with_all_that_follows_from_it(serve, reader, form):
    server = serve(AnthropicWithCode)
    agent = reader(server, read, server.connect(output_version=form), **EARLY)
    for turn in (1, 2, 3):
        server.pages = 8 * turn
        assert agent.send([f"Read part {turn}."])[-1].text == ANSWER

    assert not server.refusals
    assert agent.store.trace("OUT-8771")[0].origin.role == "tool"
    runs = [one for one in agent.recovery.actions("t") if one.tool == "code_interpreter"]
    assert [one.outcome for one in runs] == ["ok"] * 3


def test_a_custom_tools_result_is_still_one_when_it_is_folded(serve, reader):
    @custom_tool
    def read(page: str) -> str:
        """Reads one page."""
        return f"Page {page} is filed as DOC-700{page}. {prose(5_000)}"

    server = serve(OpenAIResponses)
    server.pages, server.has_custom_tool = 2, True
    agent = reader(server, read, maximum_context_tokens=4_000)

    assert agent.send([REQUEST])[-1].text == ANSWER
    assert not server.refusals
    assert agent.events[0].folded_messages == 2
    assert "Page 1 is filed as DOC-7001." in server.read[-1]
    assert agent.store.trace("DOC-7001")[0].origin.role == "tool"


def test_a_sliding_window_sends_its_summary_despite_response_ids(serve):
    server = serve(OpenAIResponses)
    model = server.connect()
    window = SlidingWindow(window_size=3, model=model)
    for number in range(4):
        window.push(f"Question {number}.")
        window.push(model.invoke(window.get_messages()))

    assert "Here is a summary" in str(server.context(server.requests[-2]))


@only_sync
@pytest.mark.parametrize("trigger", [None, ("messages", 500), ("fraction", 0.5)])
@pytest.mark.parametrize("is_bound", [False, True])
def test_ollama_never_has_to_cut_a_prompt(serve, reader, trigger, is_bound):
    server = serve(Ollama)
    server.pages, server.window = 30, 4_096
    model = server.connect()
    if is_bound:
        model = model.model_copy(update={"num_ctx": None}).bind(options={"num_ctx": 4_096})
    agent = reader(server, read, model, trigger=trigger)
    agent.send([*[HumanMessage(prose(500)), AIMessage("Noted.")] * 12, REQUEST])

    assert server.cut_prompts == 0
    assert max(len(str(body["messages"])) // 4 for body in server.requests) < 4_096
    assert SUMMARY in server.read[-1]
