"""The graphs that the tests' LangGraph server runs."""

import os

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph_sdk import Auth, get_client

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery
from tests.ingest import producers
from tests.support import call, new_call_id, scripted

store = ProvenanceStore(os.environ["SERVED_STORE"])
auth = Auth()


@auth.authenticate
async def authenticate(headers: dict):
    if headers.get(b"x-api-key", b"").decode() != os.environ["SERVED_KEY"]:
        raise Auth.exceptions.HTTPException(status_code=401, detail="No.")
    return {"identity": "tester"}


def answer(messages):
    """Calls the tool that the user names, as in "recall TRK1", and then repeats its result."""
    if isinstance(last := messages[-1], ToolMessage) and last.name:
        return AIMessage(last.text)
    name, _, query = last.text.partition(" ")
    return call(new_call_id(), name, query=query) if name in ("recall", "ask") else producers.REPLY


def make_agent(*tools):
    middleware = IntelligentSummarizationMiddleware(
        scripted(f"Orders were looked up, such as {producers.INVENTED}."),
        trigger=("messages", 7),
        keep=("messages", 2),
        provenance_store=store,
        on_store_error="raise",
    )
    return create_agent(scripted(answer), tools=list(tools), middleware=[middleware])


helper = make_agent()


@tool
async def ask(query: str) -> str:
    """Asks another agent."""
    await helper.ainvoke({"messages": [f"{query} {number}" for number in range(8)]})
    return "Asked."


ours = make_agent(Recovery(store, get_client()).as_tool(), ask)
nested = producers.chain(None, ("desk", make_agent()))
deep, memory, by_hand, trimming = (
    build(None, scripted(f"The code is {producers.INVENTED}."))
    for build in (producers.deepagents, producers.langmem, producers.state_key, producers.trimming)
)
