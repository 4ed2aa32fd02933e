"""What only a model request shows: the system prompt and the tools."""

from typing import Any, TypeGuard

from langchain.agents.middleware.types import ModelRequest
from langchain_core.messages import AnyMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.tools import BaseTool

from contextsage.marks import MARK_KEY, RECALL_TAG
from contextsage.messages import role_of
from contextsage.records import Role
from contextsage.tokens import TokenCounter


def overhead_tokens(request: ModelRequest[Any], counter: TokenCounter) -> int:
    """What the request holds besides its messages."""
    prompt = counter([request.system_message]) if request.system_message else 0
    return prompt + count_tokens_approximately([], tools=request.tools)


def with_recall_hint(request: ModelRequest[Any]) -> ModelRequest[Any]:
    """Points the summary to the recall tool. Tools vary by call, so the hint is never saved."""
    names = [tool.name for tool in request.tools if _is_recall(tool)]
    if not names:
        return request
    hint = f"Details that this summary leaves out can be looked up with the `{names[0]}` tool."
    return request.override(
        messages=[
            _extended(message, hint) if role_of(message) is Role.SUMMARY else message
            for message in request.messages
        ]
    )


def _is_recall(tool: object) -> TypeGuard[BaseTool]:
    return (
        isinstance(tool, BaseTool) and (tool.metadata or {}).get(MARK_KEY) == RECALL_TAG[MARK_KEY]
    )


def _extended(message: AnyMessage, text: str) -> AnyMessage:
    content = message.content
    if isinstance(content, str):
        return message.model_copy(update={"content": f"{content}\n\n{text}"})
    return message.model_copy(update={"content": [*content, {"type": "text", "text": text}]})
