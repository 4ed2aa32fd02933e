"""Builds conversations, and gives the working state that a real agent's summary of them holds."""

import json

from langchain_core.messages import AIMessage, ToolMessage

from tests.compacted import Compacted
from tests.support import new_call_id, prose

# A long reply makes a history worth summarizing, and adds nothing to the working state.
FILLER = prose(2_500)


def used(tool, arguments, result, **fields):
    """A call to `tool` and its result, which is written as JSON unless it is text."""
    call_id = new_call_id()
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return [
        AIMessage("", tool_calls=[{"id": call_id, "name": tool, "args": arguments}]),
        ToolMessage(text, tool_call_id=call_id, **fields),
    ]


def answered(*texts):
    return [message for text in texts for message in (text, AIMessage("Done."))]


def start(*messages, summary="Notes.", **options):
    return Compacted(None, summary, **options).send(*messages, AIMessage(FILLER))


def go_on(thread, *messages):
    return thread.send(*messages, AIMessage(FILLER))


def state_of(*messages, **options):
    """The lines after the model's words."""
    return start(*messages, **options).text.split("\n\n", 2)[2].split("\n")


def calls_of(*messages, **options):
    return [line[2:] for line in state_of(*messages, **options) if line.startswith("- ")]
