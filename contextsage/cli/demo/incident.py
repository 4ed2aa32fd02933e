"""Runs the demo's incident through a real agent with real tools and scripted models."""

import json
from collections.abc import Iterator
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.prebuilt import ToolRuntime

from contextsage.middleware import IntelligentSummarizationMiddleware
from contextsage.sources.connect import CheckpointDatabase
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
    return _make_result("\n".join(lines), runtime)


@tool
def list_deploys(service: str, runtime: ToolRuntime) -> ToolMessage:
    """The latest deploys of a service."""
    routine = {"service": service, "change": "rebuild the image", "status": "healthy"}
    culprit = {"service": service, "id": "DEP-4417", "change": "lower the pool size from 50 to 5"}
    return _make_result(json.dumps({"deploys": [*[routine] * 90, culprit]}), runtime)


@tool
def roll_back(service: str, approval: str, runtime: ToolRuntime) -> ToolMessage:
    """Undoes the latest deploy of a service, and files that under the change that approved it."""
    return _make_result(f"The latest deploy of {service} is undone under {approval}.", runtime)


def run_incident(store: ProvenanceStore, checkpoints: CheckpointDatabase, thread_id: str) -> None:
    """Runs three turns, during which the history is summarized twice."""
    middleware = IntelligentSummarizationMiddleware(
        FakeListChatModel(responses=SUMMARIES),
        trigger={"tokens": 1500, "messages": 5},
        keep=("messages", 1),
        provenance_store=store,
        on_store_error="raise",
        on_finding="record",
    )
    agent: Any = create_agent(
        _ScriptedAgentModel(messages=_script_replies(), disable_streaming=True),
        tools=[read_logs, list_deploys, roll_back],
        middleware=[middleware],
        checkpointer=checkpoints.saver,
    )
    config: RunnableConfig = {"configurable": {"thread_id": thread_id}}
    for number, (request, _, _) in enumerate(_TURNS, 1):
        agent.invoke({"messages": [HumanMessage(request, id=f"request-{number}")]}, config)


def _script_replies() -> Iterator[AIMessage]:
    for number, (_, tool_name, answer) in enumerate(_TURNS, 1):
        # Like a real model, it believes its summary.
        approval = {"approval": INVENTED_VALUE} if tool_name == "roll_back" else {}
        call = {"id": str(number), "name": tool_name, "args": {"service": "checkout", **approval}}
        yield AIMessage("", tool_calls=[call], id=f"call-{number}")
        yield AIMessage(answer, id=f"answer-{number}")


def _make_result(text: str, runtime: ToolRuntime) -> ToolMessage:
    """Builds a tool result whose ID is easier to follow through the demo than a generated one."""
    return ToolMessage(text, tool_call_id=runtime.tool_call_id, id=f"result-{runtime.tool_call_id}")
