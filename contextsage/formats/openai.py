"""Reads messages in OpenAI chat format, and in LangChain's shorthands, as LangChain messages.

The compaction primitives and chat files both go through `read_message`. Its errors name the place
and the field at fault, and never quote content.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, MessageLikeRepresentation, convert_to_messages
from langchain_core.messages.tool import invalid_tool_call

from contextsage.errors import ConfigurationError

Messages = Iterable[MessageLikeRepresentation]

_ASSISTANT_ROLES = ("assistant", "ai")
_ROLES = ("system", "developer", "user", "human", *_ASSISTANT_ROLES, "tool", "function")
_BODY_FIELDS = frozenset({"content", "tool_calls", "function_call", "refusal", "audio"})


def read_messages(messages: Messages, argument: str) -> list[BaseMessage]:
    """Reads the list of messages that a caller passed as `argument`."""
    # Each of these is iterable, and would pass for a list of one-word messages.
    single = isinstance(messages, str | bytes | Mapping | BaseMessage)
    if single or not isinstance(messages, Iterable):
        kind = type(messages).__name__
        raise ConfigurationError(f"{argument} must be a list of messages, not {kind}")
    return [read_message(one, f"{argument}[{index}]") for index, one in enumerate(messages)]


def read_message(
    message: MessageLikeRepresentation, place: str, *, from_log: bool = False
) -> BaseMessage:
    """Reads one message. An error begins with `place`, such as "messages[2]".

    A program's message is converted as LangChain would convert it, because the program gets it
    back and may send it to a provider. A message `from_log` is only replayed, so its loose and
    outdated forms are first rewritten to the current one.
    """
    if isinstance(message, BaseMessage):
        return message
    if from_log:
        if not isinstance(message, dict):
            raise ConfigurationError(f'{place} must be an object with a "role"')
        message = _normalize_fields(message)
    try:
        return _build_message(message, from_log)
    except (AttributeError, LookupError, NotImplementedError, TypeError, ValueError):
        # LangChain's own error quotes the message.
        raise ConfigurationError(f"{place} {_describe_fault(message)}") from None


def read_id(value: object) -> str | None:
    """Reads an ID that a log holds as text or as an integer. Any other value gives None."""
    return str(value) if isinstance(value, str | int) else None


def _build_message(message: MessageLikeRepresentation, from_log: bool) -> BaseMessage:
    if not (isinstance(message, dict) and message.get("tool_calls")):
        return convert_to_messages([message])[0]
    # OpenAI's format allows a call without content, and arguments that are not valid JSON.
    # LangChain's converter refuses both.
    is_reply = message.get("role", message.get("type")) in _ASSISTANT_ROLES
    calls = [_read_call(call, from_log) for call in message["tool_calls"]] if is_reply else []
    valid = [call for call in calls if isinstance(call["args"], Mapping)]
    invalid = [invalid_tool_call(**call) for call in calls if not isinstance(call["args"], Mapping)]
    [built] = convert_to_messages([{"content": "", **message, "tool_calls": valid}])
    return built.model_copy(update={"invalid_tool_calls": invalid})


def _read_call(call: Any, from_log: bool) -> dict[str, Any]:
    """Reads a function call, a custom tool's call, or a call in LangChain's own form."""
    match call:
        case {"function": {"name": name} as function}:
            arguments = function.get("arguments")
            if arguments is None or (from_log and not arguments):
                arguments = {}
        case {"custom": {"name": name, "input": text}}:
            arguments = {"input": text}
        case {"name": name, "args": arguments}:
            pass
        case _:
            raise ValueError("not a tool call")
    if from_log and not isinstance(name, str):
        raise ValueError("a tool call has no name")
    call_id = read_id(call.get("id")) if from_log else call.get("id")
    return {"id": call_id, "name": name, "args": _parse_arguments(arguments, strict=not from_log)}


def _parse_arguments(arguments: Any, *, strict: bool) -> Any:
    """Returns the arguments as a mapping, or as text if the model did not write a JSON object."""
    if isinstance(arguments, str | bytes):
        try:
            arguments = json.loads(arguments, strict=strict)
        except (ValueError, RecursionError):
            return arguments
    if isinstance(arguments, Mapping):
        return arguments
    return json.dumps(arguments, ensure_ascii=False)


def _normalize_fields(logged: dict[str, Any]) -> dict[str, Any]:
    """Rewrites a logged message in the current format, without the fields that its role lacks."""
    role = str(logged.get("role")).strip().lower()
    name = logged.get("name") or None
    fields = {"role": role if role in _ROLES else None, "name": name}
    fields["id"] = read_id(logged.get("id"))
    if not _BODY_FIELDS.isdisjoint(logged):
        fields["content"] = _normalize_content(logged)
    if role in _ASSISTANT_ROLES:
        fields["tool_calls"] = _normalize_calls(logged)
    elif role == "tool":
        fields["tool_call_id"] = read_id(logged.get("tool_call_id"))
    elif role == "function":  # the older form of a result, which names its function instead
        fields.update(role="tool", tool_call_id=name or "")
    return fields


def _normalize_content(logged: dict[str, Any]) -> Any:
    content = logged.get("content")
    if content is None:
        return logged.get("refusal") or ""
    is_parts = isinstance(content, list) and all(
        isinstance(part, dict) and "type" in part for part in content
    )
    if isinstance(content, str) or (is_parts and content):
        return content
    # Logs often keep a tool's result as the value that it returned.
    return json.dumps(content, ensure_ascii=False)


def _normalize_calls(logged: dict[str, Any]) -> list[Any]:
    calls = logged.get("tool_calls") or []
    if not calls and isinstance(older := logged.get("function_call"), dict):
        return [{"id": older.get("name"), "function": older}]
    return calls if isinstance(calls, list) else [calls]


def _describe_fault(message: object) -> str:
    """Says what is wrong with a message that could not be built."""
    if not isinstance(message, dict):
        return f"must be a LangChain message or a role/content dict, not {type(message).__name__}"
    role = message.get("role", message.get("type"))
    if role not in _ROLES:
        return 'needs a "role" of system, developer, user, assistant or tool'
    if role == "tool" and message.get("tool_call_id") is None:
        return 'is a tool result, so it needs a "tool_call_id"'
    if not isinstance(message.get("name"), str | None):
        return 'has a "name" that is not text'
    if message.get("tool_calls"):
        return 'has malformed "content" or "tool_calls": each call needs a "function" with a "name"'
    return 'needs "content" that is text or a list of blocks'
