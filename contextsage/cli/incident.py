"""The demo's incident: a real agent and real tools, with scripted models."""

import json
from collections.abc import Iterator
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime

from contextsage.cli.checkpoints import CheckpointDatabase
from contextsage.middleware import IntelligentSummarizationMiddleware
from contextsage.store import ProvenanceStore

THREAD_ID = "demo-incident"
LOST_VALUE = "TX-991"
INVENTED_VALUE = "CHG-7702"

# Like a real model, it loses one identifier and later makes one up.
SUMMARIES = [
    "Checkout is failing in incident INC-9931. The connection pool was exhausted.",
    "Checkout is failing in incident INC-9931. The connection pool was exhausted. "
    "Deploy DEP-4417 lowered the pool size from 50 to 5. "
    f"The rollback was approved under {INVENTED_VALUE}.",
]

_TURNS = [
    (
        "Checkout is failing, see incident INC-9931. Never restart the payments database.",
        "read_logs",
        "Requests fail because they get no database connection.",
    ),
    (
        "What changed this morning?",
        "list_deploys",
        "Deploy DEP-4417 lowered the pool size from 50 to 5.",
    ),
    ("Roll it back.", "roll_back", "It is rolled back, and checkout is healthy again."),
]


class _ScriptedAgentModel(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self


@tool
def read_logs(service: str, runtime: ToolRuntime) -> ToolMessage:
    """The latest log lines of a service."""
    lines = [
        f"09:{second // 60:02}:{second % 60:02} INFO {service} heartbeat sent to the gateway"
        for second in range(200)
    ]
    lines[140] = f"09:02:20 ERROR connection pool exhausted for {LOST_VALUE} after 30000 ms"
    return _result("\n".join(lines), runtime)


@tool
def list_deploys(service: str, runtime: ToolRuntime) -> ToolMessage:
    """The latest deploys of a service."""
    routine = {"service": service, "change": "rebuild the image", "status": "healthy"}
    culprit = {"service": service, "id": "DEP-4417", "change": "lower the pool size from 50 to 5"}
    return _result(json.dumps({"deploys": [*[routine] * 90, culprit]}), runtime)


@tool
def roll_back(service: str, runtime: ToolRuntime) -> ToolMessage:
    """Undoes the latest deploy of a service."""
    return _result(f"The latest deploy of {service} is undone.", runtime)


def run_incident(store: ProvenanceStore, checkpoints: CheckpointDatabase, thread_id: str) -> None:
    """Three turns, in which the history is summarized twice."""
    middleware = IntelligentSummarizationMiddleware(
        FakeListChatModel(responses=SUMMARIES),
        trigger={"tokens": 1500, "messages": 5},
        keep=("messages", 1),
        provenance_store=store,
        on_store_error="raise",
    )
    agent: Any = create_agent(
        _ScriptedAgentModel(messages=_replies(), disable_streaming=True),
        tools=[read_logs, list_deploys, roll_back],
        middleware=[middleware],
        checkpointer=checkpoints.saver,
    )
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    for number, (request, _, _) in enumerate(_TURNS, 1):
        agent.invoke({"messages": [HumanMessage(request, id=f"request-{number}")]}, config)


def _replies() -> Iterator[AIMessage]:
    for number, (_, tool_name, answer) in enumerate(_TURNS, 1):
        call = {"id": str(number), "name": tool_name, "args": {"service": "checkout"}}
        yield AIMessage("", tool_calls=[call], id=f"call-{number}")
        yield AIMessage(answer, id=f"answer-{number}")


def _result(text: str, runtime: ToolRuntime) -> ToolMessage:
    """With an ID that is easier to follow through the demo than a generated one."""
    return ToolMessage(text, tool_call_id=runtime.tool_call_id, id=f"result-{runtime.tool_call_id}")
