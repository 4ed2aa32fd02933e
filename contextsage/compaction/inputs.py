"""What callers pass as messages, turned into LangChain messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.messages.tool import default_tool_parser

from contextsage.errors import ConfigurationError

Messages = Iterable[MessageLikeRepresentation]


def as_messages(messages: Messages, argument: str) -> list[BaseMessage]:
    """`messages`, which the caller passed as `argument`."""
    # Each of these is iterable, and would pass for a list of one-word messages.
    single = isinstance(messages, str | bytes | Mapping | BaseMessage)
    if single or not isinstance(messages, Iterable):
        kind = type(messages).__name__
        raise ConfigurationError(f"{argument} must be a list of messages, not {kind}")
    return [as_message(one, f"{argument}[{index}]") for index, one in enumerate(messages)]


def as_message(message: MessageLikeRepresentation, argument: str) -> BaseMessage:
    """`message`, which the caller passed as `argument`."""
    if isinstance(message, BaseMessage):
        return message
    try:
        if isinstance(message, dict) and message.get("tool_calls"):
            return _calling(message)
        return convert_to_messages([message])[0]
    except (AttributeError, LookupError, NotImplementedError, TypeError, ValueError):
        # LangChain's own error quotes the message.
        raise ConfigurationError(f"{argument} {_fault(message)}") from None


def _calling(fields: dict[str, Any]) -> BaseMessage:
    """OpenAI's format allows a call without content, and arguments that are not valid JSON."""
    calls = fields["tool_calls"]
    malformed = [default_tool_parser([call])[1] for call in calls]
    valid = [call for call, invalid in zip(calls, malformed, strict=True) if not invalid]
    [message] = convert_to_messages([{"content": "", **fields, "tool_calls": valid}])
    invalid_calls = [call for invalid in malformed for call in invalid]
    return message.model_copy(update={"invalid_tool_calls": invalid_calls})


def _fault(message: object) -> str:
    if not isinstance(message, dict):
        return f"must be a LangChain message or a role/content dict, not {type(message).__name__}"
    role = message.get("role", message.get("type"))
    if role not in ("system", "developer", "user", "human", "assistant", "ai", "tool", "function"):
        return 'needs a "role" of system, developer, user, assistant or tool'
    if role == "tool" and not message.get("tool_call_id"):
        return 'is a tool result, so it needs a "tool_call_id"'
    if message.get("tool_calls"):
        return 'has malformed "content" or "tool_calls"'
    return 'needs "content" that is text or a list of blocks'
