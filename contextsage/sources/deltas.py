"""Reads messages that a checkpoint does not hold as a plain list, as in deepagents.

`DeltaChannel` is in beta, so this is the only file that names it, and it is imported on first use.
"""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from langchain_core.messages import BaseMessage, RemoveMessage, convert_to_messages
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.pregel import Pregel


def build_replayer(saver: BaseCheckpointSaver[Any], key: str) -> Pregel[Any, Any, Any, Any]:
    """Builds a graph that is never run. Its `get_state` has LangGraph put the messages together."""
    fields = {key: Annotated[list[BaseMessage], DeltaChannel(_apply_writes)]}
    state: Any = TypedDict("state", fields)  # type: ignore[misc]
    graph = StateGraph(state).add_node("unused", lambda state: None).add_edge(START, "unused")
    replayer = graph.compile(checkpointer=saver)
    # Otherwise LangGraph logs a warning for each waiting tool call, whose node this graph lacks.
    replayer.channels.pop("__pregel_tasks", None)
    return replayer


def _apply_writes(history: Sequence[Any] | None, writes: Sequence[Any]) -> list[BaseMessage]:
    """Works like `add_messages`, except that a message without an ID stays without one."""
    written = [one for write in writes for one in (write if isinstance(write, list) else [write])]
    messages: dict[str | int, BaseMessage] = {}
    for number, message in enumerate(convert_to_messages([*(history or ()), *written])):
        if message.id is None:
            messages[number] = message
        elif not isinstance(message, RemoveMessage):
            messages[message.id] = message
        elif message.id == REMOVE_ALL_MESSAGES:
            messages.clear()
        else:
            messages.pop(message.id, None)
    return list(messages.values())
