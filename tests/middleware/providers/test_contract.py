"""Every provider's real client, against a server that refuses what that provider refuses."""

import pytest
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage

from contextsage.middleware.prefetch_table import TABLE
from tests.middleware.prefetch.conftest import finish
from tests.middleware.providers.chat_apis import Mistral, Ollama, OpenAI, OpenRouter, Vllm
from tests.middleware.providers.claude_apis import STALE, Anthropic, Bedrock, NewerAnthropic
from tests.middleware.providers.gemini_api import Gemini
from tests.middleware.providers.responses_api import OpenAIResponses
from tests.middleware.providers.server import ANSWER, SUMMARY
from tests.support import prose

REQUEST = "Read every page of report RPT-2291."
PROVIDERS = [OpenAI, OpenAIResponses, Anthropic, NewerAnthropic, Gemini, Bedrock, Mistral, Ollama]
HUGE_PAGES = (5, 17)
only_sync = pytest.mark.parametrize("mode", ["sync"])
pytestmark = pytest.mark.slow


def read(page: int) -> str:
    """Reads one page."""
    return prose(120, f"page{page}")


def read_unevenly(page: int) -> str:
    """Reads one page."""
    return f"{prose(6_000 if page in HUGE_PAGES else 120)} It is filed as DOC-{7000 + page}."


read_unevenly.__name__ = "read"


def assert_all_accepted(server):
    """A model that binds its thinking refuses one request, from which the thread learns."""
    assert server.refusals == [STALE] * getattr(server, "binds_thinking", False)
    assert getattr(server, "cut_prompts", 0) == 0


@pytest.mark.core
@pytest.mark.parametrize("provider", PROVIDERS)
def test_an_agent_works_through_several_summaries_and_folds(serve, reader, provider, store):
    server = serve(provider)
    server.window = 6_000
    options = {"trigger": ("tokens", 2_000), "keep": ("messages", 4)}
    agent = reader(server, read_unevenly, maximum_context_tokens=6_000, **options)
    summarized_at = []

    def is_whole(body):
        return server.has_tools(body) and "previous_response_id" not in body

    for turn, asked in enumerate([[SystemMessage("You read reports."), REQUEST], ["Go on."]], 1):
        server.pages = 12 * turn
        assert agent.send(asked)[-1].text == ANSWER
        summarized_at.append(len(server.read))
    assert agent.send(["Thanks."])[-1].text == ANSWER

    assert_all_accepted(server)
    assert server.statuses.count(400) == len(server.refusals)
    kinds = [record.kind for record in store.history("t")]
    assert kinds.count("summary") >= 3
    assert kinds.count("fold") >= len(HUGE_PAGES)
    assert all("You read reports." in str(body) for body in server.requests if is_whole(body))
    assert all(REQUEST in text for text in server.read)
    assert all(SUMMARY in text for text in server.read[summarized_at[0] - 1 :])
    assert not any("MUSE-404" in text or "contextsage" in text for text in server.read)
    pages = [one.message for one in agent.recovery.transcript("t") if one.source.role == "tool"]
    assert [page.text for page in pages] == [read_unevenly(page) for page in range(24)]
    assert store.trace("DOC-7005")[0].origin.role == "tool"
    assert agent.recovery.verify("t").ok


@only_sync
@pytest.mark.parametrize("keep", [("messages", 1), ("tokens", 500)])
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_cut_inside_one_long_tool_loop_is_accepted(serve, reader, provider, keep):
    server = serve(provider)
    server.pages = 16
    agent = reader(server, read, trigger=("tokens", 1_500), keep=keep)

    assert agent.send([REQUEST])[-1].text == ANSWER
    assert_all_accepted(server)
    assert len(agent.events) >= 2
    assert SUMMARY in server.read[-1]


@only_sync
@pytest.mark.parametrize("provider", [*PROVIDERS[:-1], Vllm, OpenRouter])
def test_the_providers_overflow_error_leads_to_a_compaction(serve, reader, provider):
    server = serve(provider)
    server.pages, server.window = 20, 2_500
    agent = reader(server, read, keep=("messages", 3))

    assert agent.send([REQUEST])[-1].text == ANSWER
    assert_all_accepted(server)
    assert {event.trigger_reason for event in agent.events} == {"overflow"}
    assert server.statuses.count(400) - len(server.refusals) == len(agent.events) > 0


@only_sync
@pytest.mark.parametrize("provider", PROVIDERS)
def test_reported_usage_keeps_dense_text_within_the_window(serve, reader, provider):
    server = serve(provider)
    server.pages, server.window, server.characters_per_token = 20, 8_000, 1.5
    agent = reader(server, read, maximum_context_tokens=8_000, keep=("messages", 3))

    assert agent.send([REQUEST])[-1].text == ANSWER
    assert_all_accepted(server)
    assert {event.trigger_reason for event in agent.events} == {"window"}


@only_sync
@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_summary_that_is_cut_off_or_rate_limited_is_asked_for_again(serve, reader, provider):
    server = serve(provider)
    server.pages, server.summary_rate_limits, server.summary_stops = 6, 1, [server.cut_off]
    agent = reader(server, read, trigger=("messages", 9), keep=("messages", 3))

    assert SUMMARY in agent.send([REQUEST])[0].text
    assert [record.skipped for record in agent.store.history("t")] == [("summary_cut_off",)]


@only_sync
@pytest.mark.parametrize("provider", [one for one in PROVIDERS if one.filtered])
def test_a_filtered_summary_replaces_nothing(serve, reader, provider):
    server = serve(provider)
    server.pages, server.summary_stops = 6, [server.filtered]
    agent = reader(server, read, trigger=("messages", 9), keep=("messages", 3))

    assert agent.send([REQUEST])[0].text == REQUEST
    assert [(one.summary_id, one.skipped) for one in agent.events] == [(None, ("summary_refused",))]


@pytest.mark.parametrize("provider", [one for one in PROVIDERS if one is not Gemini])
def test_the_server_refuses_a_result_without_its_call(serve, provider):
    server = serve(provider)
    model = server.connect().bind_tools([read])
    with pytest.raises(Exception, match=r"400|ValidationException"):
        model.invoke([HumanMessage("Hi."), ToolMessage("late", tool_call_id="gone")])
    assert len(server.refusals) == 1


@pytest.mark.parametrize("provider", PROVIDERS)
def test_what_follows_a_prefetched_summary_is_accepted(serve, reader, provider):
    server = serve(provider)
    agent = reader(server, read, trigger=("tokens", 3_000), keep=("messages", 4), prefetch=0.8)
    try:
        for turn, asked in enumerate([REQUEST, "Go on.", "And the rest."], 1):
            server.pages = 12 * turn
            assert agent.send([asked])[-1].text == ANSWER
    finally:
        TABLE.close()
        finish()

    assert_all_accepted(server)
    assert len(agent.events) >= 2 and all(one.prefetched for one in agent.events)
