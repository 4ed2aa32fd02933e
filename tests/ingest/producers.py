"""Agents that compact without ContextSage, built from the real packages."""

import warnings
from typing import Annotated, Any, TypedDict

from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware.summarization import SummarizationMiddleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.graph import END, START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, add_messages

from tests.support import order_turn, scripted, thread

with warnings.catch_warnings(action="ignore"):  # it imports names that LangGraph has deprecated
    from langmem.short_term import SummarizationNode

REPLY = "It has shipped."
INVENTED = "TRK999999"


class State(TypedDict, total=False):
    messages: Annotated[list, add_messages]
    summary: str
    context: dict[str, Any]
    summarized_messages: list


def make_writer():
    """Its first summary invents a code, and each later one keeps a true code of the first turn."""
    later = (f"ORD-1000 has the code TRK700000, part {'I' * number}." for number in range(1, 40))
    return scripted(f"ORD-1000 has the code TRK700000. Another has {INVENTED}.", *later)


def reply(state):
    return {"messages": [AIMessage(REPLY)]}


def delete(messages):
    return [RemoveMessage(id=one.id) for one in messages]


def chain(saver, *nodes, state=State):
    """Builds a graph that runs the nodes in turn, each under its function's name or as given."""
    graph, last = StateGraph(state), START
    for node in nodes:
        name, action = node if isinstance(node, tuple) else (node.__name__, node)
        graph.add_node(name, action).add_edge(last, name)
        last = name
    return graph.add_edge(last, END).compile(checkpointer=saver)


def when_long(compact):
    """Makes a node, with a name that gives nothing away, which compacts a long history."""

    def tidy(state):
        return compact(state["messages"]) if len(state["messages"]) > 6 else {}

    return tidy


def deepagents(saver, writer):
    own = SummarizationMiddleware(
        writer, backend=StateBackend(), trigger=("messages", 6), keep=("messages", 3)
    )
    return create_deep_agent(scripted(REPLY), middleware=[own], checkpointer=saver)


def langmem(saver, writer, **options):
    limits = {"max_tokens": 400, "max_tokens_before_summary": 4, "max_summary_tokens": 1}
    node = SummarizationNode(model=writer, token_counter=len, **limits, **options)
    return chain(saver, ("memory", node), reply)


def langmem_overwriting(saver, writer):
    return langmem(saver, writer, output_messages_key="messages")


def state_key(saver, writer):
    def compact(messages):
        return {"summary": writer.invoke(messages).text, "messages": delete(messages[:-2])}

    return chain(saver, reply, when_long(compact))


def state_key_in_two_steps(saver, writer):
    write = when_long(lambda messages: {"summary": writer.invoke(messages).text})
    remove = when_long(lambda messages: {"messages": delete(messages[:-2])})
    return chain(saver, reply, ("first", write), ("second", remove))


def new_message(rewrite):
    def build(saver, writer):
        def compact(messages):
            return {"messages": rewrite(writer.invoke(messages).text, messages)}

        return chain(saver, reply, when_long(compact))

    return build


def in_front(kind, **fields):
    everything = RemoveMessage(id=REMOVE_ALL_MESSAGES)
    return new_message(lambda text, old: [everything, kind(text, **fields), *old[-2:]])


def appended(kind):
    return new_message(lambda text, old: [*delete(old[:-2]), kind(text)])


def by_name(saver, writer):
    node = when_long(lambda old: {"messages": [*delete(old[:-2]), writer.invoke(old)]})
    return chain(saver, reply, ("summarize", node))


def content_blocks(saver, writer):
    def compact(messages):
        blocks = [{"type": "text", "text": writer.invoke(messages).content}]
        return {"summary": blocks, "messages": delete(messages[:-2])}

    return chain(saver, reply, when_long(compact))


def trimming(saver, _=None):
    return chain(saver, reply, when_long(lambda messages: {"messages": delete(messages[:-2])}))


def trimming_in_the_reply(saver, _=None):
    def answer(state):
        return {"messages": [*delete(state["messages"][:-3]), AIMessage(REPLY)]}

    return chain(saver, answer)


def trimming_reducer(saver, _=None):
    class Short(TypedDict):
        messages: Annotated[list, lambda old, new: add_messages(old, new)[-5:]]

    return chain(saver, reply, state=Short)


def trimming_the_middle(saver, _=None):
    return chain(saver, reply, when_long(lambda messages: {"messages": delete(messages[1:-2])}))


SUMMARIZERS = {
    "deepagents": deepagents,
    "langmem": langmem,
    "langmem-overwriting": langmem_overwriting,
    "custom-state-key": state_key,
    "custom-two-steps": state_key_in_two_steps,
    "custom-system-in-front": in_front(SystemMessage),
    "custom-user-in-front": in_front(HumanMessage),
    "custom-assistant-in-front": in_front(AIMessage),
    "custom-fixed-id": in_front(SystemMessage, id="summary"),
    "custom-system-appended": appended(SystemMessage),
    "custom-user-appended": appended(HumanMessage),
    "custom-assistant-appended": by_name,
    "custom-content-blocks": content_blocks,
    "custom-over-the-first": new_message(
        lambda text, old: [SystemMessage(text, id=old[0].id), *delete(old[1:-2])]
    ),
}
TRIMMERS = [trimming, trimming_in_the_reply, trimming_reducer, trimming_the_middle]


def talk(agent, turns, start=0, config=None, key="messages", **options):
    """Has a run for each turn about an order, and returns the texts of all that was said."""
    said = []
    for number in range(start, start + turns):
        agent.invoke({key: order_turn(number)[:-1]}, config or thread(), **options)
        config = config and thread(config["configurable"]["thread_id"])
        said += [one.text for one in order_turn(number)]
    return said


def texts_of(results):
    return [one.message.text if one.message else None for one in results]
