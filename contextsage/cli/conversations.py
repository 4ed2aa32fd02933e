"""Reading conversations in OpenAI chat format."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages

from contextsage.cli.files import STANDARD_STREAM, json_values
from contextsage.errors import ConfigurationError

_ID_FIELDS = ("thread_id", "conversation_id", "id", "custom_id")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_ROLE_ALIASES = {"human": "user", "ai": "assistant"}


class Conversation(NamedTuple):
    """Messages that each have an ID of their own."""

    name: str
    messages: list[BaseMessage]


class _Entry(NamedTuple):
    """A value of the file, with its place for an error to name."""

    place: str
    value: Any


def read_conversations(path: Path) -> list[Conversation]:
    """All that a file holds, or an error that names the first fault."""
    entries = [_Entry(*found) for found in json_values(path)]
    stem = "conversation" if path == STANDARD_STREAM else path.stem
    conversations = [
        Conversation(name or f"{stem}-{number}", _messages(messages))
        for number, (name, messages) in enumerate(_conversations(entries), 1)
    ]
    if not any(conversation.messages for conversation in conversations):
        raise ConfigurationError(f"{path} holds no messages")
    return conversations


def _conversations(entries: list[_Entry]) -> Iterator[tuple[str | None, list[_Entry]]]:
    """`entries` are the messages of one conversation, or conversations, or lists of either."""
    if entries and isinstance(entries[0].value, dict) and "role" in entries[0].value:
        yield None, entries
        return
    for place, value in entries:
        match value:
            case {"messages": list(messages)} | {"body": {"messages": list(messages)}}:
                yield _name(value), _numbered(place, "message", messages)
            case [{"role": _}, *_]:
                yield None, _numbered(place, "message", value)
            case [dict() | [dict(), *_], *_] | []:
                yield from _conversations(_numbered(place, "item", value))
            case {"conversations": list(items)} | {"data": list(items)}:
                yield from _conversations(_numbered(place, "item", items))
            case _:
                raise ConfigurationError(
                    f"{place}: not a conversation in OpenAI chat format, which is "
                    '{"messages": [{"role": ..., "content": ...}, ...]} or that list alone'
                )


def _numbered(place: str, noun: str, values: list[Any]) -> list[_Entry]:
    return [_Entry(f"{place}, {noun} {number}", value) for number, value in enumerate(values, 1)]


def _name(conversation: dict[str, Any]) -> str | None:
    return next(filter(None, (_identifier(conversation.get(name)) for name in _ID_FIELDS)), None)


def _identifier(value: object) -> str | None:
    return str(value) if isinstance(value, str | int) else None


def _messages(entries: list[_Entry]) -> list[BaseMessage]:
    messages: dict[str, BaseMessage] = {}
    for number, (place, fields) in enumerate(entries, 1):
        try:
            message = _message(fields)
        except ValueError as error:
            cause = error if isinstance(error, ConfigurationError) else "a field has the wrong type"
            raise ConfigurationError(f"{place}: {cause}") from None
        # LangGraph would let a message overwrite an earlier one that has the same ID.
        message.id = _identifier(fields.get("id")) or f"m{number}"
        while message.id in messages:
            message.id += f"-{number}"
        messages[message.id] = message
    return list(messages.values())


def _message(fields: Any) -> BaseMessage:
    if not isinstance(fields, dict) or not isinstance(fields.get("role"), str):
        raise ConfigurationError('a message must be an object with a "role"')
    role = fields["role"].strip().lower()
    role = _ROLE_ALIASES.get(role, role)
    if role not in _ROLES:
        raise ConfigurationError(f"the role {fields['role']!r} is none of {', '.join(_ROLES)}")
    if not fields.keys() & {"content", "tool_calls", "function_call", "refusal", "audio"}:
        raise ConfigurationError('the message has no "content"')
    content, name = _content(fields), fields.get("name") or None
    if role == "assistant":
        calls = _calls(fields)
        return AIMessage(
            content,
            name=name,
            tool_calls=[call for call in calls if isinstance(call["args"], dict)],
            invalid_tool_calls=[call for call in calls if isinstance(call["args"], str)],
        )
    call_id = _identifier(fields.get("tool_call_id")) if role == "tool" else None
    if role == "tool" and call_id is None:
        raise ConfigurationError('a tool message needs a "tool_call_id"')
    if role == "function":  # the older form of a result, which names its function instead
        role, call_id = "tool", name or ""
    return convert_to_messages(
        [{"role": role, "content": content, "name": name, "tool_call_id": call_id}]
    )[0]


def _content(fields: dict[str, Any]) -> Any:
    content = fields.get("content")
    if content is None:
        return fields.get("refusal") or ""
    is_parts = isinstance(content, list) and all(
        isinstance(part, dict) and "type" in part for part in content
    )
    if isinstance(content, str) or (is_parts and content):
        return content
    # Logs often keep a tool's result as the value that it returned.
    return json.dumps(content, ensure_ascii=False)


def _calls(fields: dict[str, Any]) -> list[dict[str, Any]]:
    calls = fields.get("tool_calls") or []
    if not calls and isinstance(older := fields.get("function_call"), dict):
        calls = [{"id": older.get("name"), "function": older}]
    return [_call(call) for call in (calls if isinstance(calls, list) else [calls])]


def _call(call: Any) -> dict[str, Any]:
    match call:
        case {"function": {"name": str(name)} as function}:
            arguments = function.get("arguments") or {}
        case {"custom": {"name": str(name), "input": text}}:
            arguments = {"input": text}
        case {"name": str(name), "args": arguments}:
            pass
        case _:
            raise ConfigurationError('a tool call needs a "function" with a "name"')
    return {"id": _identifier(call.get("id")), "name": name, "args": _arguments(arguments)}


def _arguments(arguments: Any) -> dict[str, Any] | str:
    """An object; or, since models do write malformed arguments, the text as it stands."""
    try:
        parsed = json.loads(arguments, strict=False) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return str(arguments)
    return parsed if isinstance(parsed, dict) else json.dumps(parsed, ensure_ascii=False)
