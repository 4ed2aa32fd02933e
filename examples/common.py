"""What the examples share: a model, live or scripted, and a conversation to compact."""

import json
import os
import uuid
from pathlib import Path

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

if Path(".env").is_file():
    from dotenv import load_dotenv  # python-dotenv

    load_dotenv(".env", encoding="utf-8-sig")


def chat_model(*scripted_replies):
    """The model that CONTEXTSAGE_MODEL names, or else one that gives these replies in turn."""
    if name := os.environ.get("CONTEXTSAGE_MODEL"):
        return init_chat_model(name)
    return FakeListChatModel(responses=list(scripted_replies))


def support_chat():
    """A customer's return. Only the tool result says where the parcel was left."""
    scans = [f"08:{n:02}:00 INFO parcel scanned at the sorting depot" for n in range(60)]
    note = "Nobody was at home, so it was left with a neighbour."
    order = {"order_id": "ORD-4471", "tracking": "TRK-883120", "note": note}
    lookup = {"id": "call-1", "name": "find_order", "args": {"order_id": "ORD-4471"}}
    return [
        HumanMessage("I want to return order ORD-4417. Never contact me by phone.", id="request"),
        HumanMessage("Actually it is ORD-4471, not ORD-4417.", id="correction"),
        AIMessage("", tool_calls=[lookup], id="lookup"),
        ToolMessage("\n".join([json.dumps(order), *scans]), tool_call_id="call-1", id="order"),
        AIMessage("I have opened return RMA-2209 for it.", id="opened"),
        HumanMessage("When will I get my refund?", id="question"),
    ]


def run_support_agent(middleware, checkpointer=None):
    """Has an agent answer the support chat on a new thread. Gives its ID and the new history."""
    model = chat_model("Within five days of the parcel's arrival.")
    agent = create_agent(model, middleware=[middleware], checkpointer=checkpointer)
    thread_id = f"example-{uuid.uuid4()}"
    state = agent.invoke({"messages": support_chat()}, {"configurable": {"thread_id": thread_id}})
    return thread_id, state["messages"]
