"""A scripted model and small builders of messages. The model is all that the tests script."""

import json
import random
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

CALL_IDS = random.Random()
"""Each test seeds it, so that a failure which depends on an ID can be repeated."""


def new_call_id():
    return CALL_IDS.randbytes(16).hex()


class ScriptedModel(BaseChatModel):
    """Gives its replies in turn and then repeats the last. It remembers its prompts.

    A reply is text, a message, an exception to raise, or a function of the prompt that gives one.
    """

    replies: list[Any] = Field(default_factory=lambda: ["ok"])
    prompts: list[Any] = Field(default_factory=list)

    @property
    def _llm_type(self):
        return "scripted"

    def _generate(self, messages, stop=None, run_manager=None, **_):
        reply = self.replies[min(len(self.prompts), len(self.replies) - 1)]
        self.prompts.append(messages)
        if callable(reply):
            reply = reply(messages)
        if isinstance(reply, BaseException):
            raise reply
        message = AIMessage(reply) if isinstance(reply, str) else reply.model_copy()
        return ChatResult(generations=[ChatGeneration(message=message)])

    def bind_tools(self, tools, **_):
        return self


def scripted(*replies, **fields):
    return ScriptedModel(replies=list(replies) or ["ok"], **fields)


def call(call_id, name="lookup", **args):
    return AIMessage("", tool_calls=[{"id": call_id, "name": name, "args": args}])


def order_turn(number):
    """Four messages about order ORD-<1000 + number>, whose tracking code only the tool names."""
    order = f"ORD-{1000 + number}"
    result = {"order_id": order, "tracking": f"TRK{700000 + number}", "status": "shipped"}
    return [
        HumanMessage(f"Where is order {order}?"),
        call(f"call-{number}", order_id=order),
        ToolMessage(json.dumps(result), tool_call_id=f"call-{number}"),
        AIMessage("It has shipped."),
    ]


def order_turns(count, start=0):
    return [message for number in range(start, start + count) for message in order_turn(number)]


def thread(thread_id="t"):
    return {"configurable": {"thread_id": thread_id}}


def assert_calls_are_paired(messages):
    """Each call is answered before anything else is said, and each result answers a call."""
    waiting = set()
    for message in messages:
        if isinstance(message, ToolMessage):
            assert message.tool_call_id in waiting, "a result without its call"
            waiting.remove(message.tool_call_id)
        else:
            assert not waiting, "a call without its result"
            waiting = {one["id"] for one in getattr(message, "tool_calls", [])}
    assert not waiting, "a call without its result"


def tool_loop(steps, start=0):
    return [
        message
        for step in range(start, start + steps)
        for message in (
            call(f"step-{step}", page=step),
            ToolMessage(f"Page {step} names JOB-{5000 + step}.", tool_call_id=f"step-{step}"),
        )
    ]


def prose(words, topic="shipping"):
    """Text that folding cannot shrink, of about 1.5 tokens a word."""
    rng = random.Random(f"{topic}{words}")
    vocabulary = "the a parcel depot courier arrives leaves slowly before after rain north"
    return " ".join([topic, *rng.choices(vocabulary.split(), k=words)]) + "."
