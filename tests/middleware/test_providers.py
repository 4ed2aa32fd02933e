"""The providers' real clients, against a server that refuses what the providers refuse."""

import json

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from langchain_openai import ChatOpenAI

from tests.middleware.providers import SUMMARY, Anthropic, OpenAI
from tests.support import prose

REQUEST = "Read every page of report RPT-2291."


def read(page: int) -> str:
    """Reads one page."""
    return prose(120, f"page{page}")


def client(server):
    settings = {"api_key": "test", "base_url": server.url, "max_retries": 0, "timeout": 30}
    if isinstance(server, OpenAI):
        return ChatOpenAI(model="gpt-4o", **settings)
    thinking = {"type": "enabled", "budget_tokens": 1024}
    return ChatAnthropic(model="claude-sonnet-4-5", max_tokens=2048, thinking=thinking, **settings)


@pytest.fixture(params=[OpenAI, Anthropic])
def server(request):
    with request.param() as server:
        yield server


@pytest.fixture
def reader(rig, server):
    model = client(server)
    return lambda **options: rig(model=model, writer=model, agent={"tools": [read]}, **options)


@pytest.mark.parametrize("keep", [("messages", 1), ("messages", 4), ("tokens", 500)])
def test_every_request_of_a_long_tool_loop_is_accepted(reader, server, keep):
    server.pages = 20
    agent = reader(trigger=("tokens", 1_500), keep=keep)
    after = agent.send([SystemMessage("You read reports."), HumanMessage(REQUEST)])
    agent.send([HumanMessage("Thanks.")])

    assert after[-1].text == "All read."
    assert set(server.statuses) == {200}
    assert len(agent.events) >= 2
    assert all(REQUEST in json.dumps(body) for body in server.requests[:-2] if "tools" in body)
    pages = [one.message for one in agent.recovery.transcript("t") if one.source.role == "tool"]
    assert [page.text for page in pages] == [read(page) for page in range(20)]


def test_the_providers_overflow_error_leads_to_a_compaction(reader, server):
    server.pages, server.window = 20, 2_500
    agent = reader(keep=("messages", 3))

    assert agent.send([HumanMessage(REQUEST)])[-1].text == "All read."
    assert not server.refusals
    assert {event.trigger_reason for event in agent.events} == {"overflow"}
    assert server.statuses.count(400) == len(agent.events) > 0


def test_a_rate_limit_on_the_summary_is_retried(reader, server):
    server.pages, server.summary_rate_limits = 6, 2
    agent = reader(trigger=("messages", 9), keep=("messages", 3))

    assert SUMMARY in agent.send([HumanMessage(REQUEST)])[0].text
    assert server.statuses.count(429) == 2
    assert len(agent.events) == 1


def test_the_server_refuses_a_result_without_its_call(server):
    with pytest.raises(ModelInvalidRequestError):
        client(server).invoke([HumanMessage("Hi."), ToolMessage("late", tool_call_id="gone")])


def test_the_server_refuses_a_turn_that_lost_its_thinking_block():
    with Anthropic() as server:
        server.pages = 8
        model = client(server)
        stock = SummarizationMiddleware(model, trigger=("messages", 7), keep=("messages", 3))
        with pytest.raises(ModelInvalidRequestError, match="thinking block"):
            create_agent(model, [read], middleware=[stock]).invoke({"messages": REQUEST})
