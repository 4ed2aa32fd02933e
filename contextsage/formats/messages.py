"""Gives a message's role, its text and its canonical bytes.

Stored spans and digests depend on the output of `render` and `canonical_bytes` for ever: a change
to either is a new format version. docs/formats.md specifies them.
"""

import json
from collections.abc import Iterator, Mapping
from json.encoder import encode_basestring
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, ToolMessage

from contextsage.records import Role

RENDERING_VERSION = 1
SUMMARY_PREFIX = "Here is a summary of the conversation to date:"

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "human": Role.USER,
    "user": Role.USER,
    "ai": Role.ASSISTANT,
    "AIMessageChunk": Role.ASSISTANT,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}
REASONING_BLOCKS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_content"})
# Providers repeat a message's `tool_calls` among its content blocks.
_UNRENDERED_BLOCKS = REASONING_BLOCKS | {"tool_use", "tool_call", "function_call"}
_encode = json.JSONEncoder(ensure_ascii=False, sort_keys=True, separators=(",", ":")).encode


def role_of(message: BaseMessage) -> Role:
    """Returns who wrote the message. A summary, ours or LangChain's, is not the user's words."""
    kind = message.type
    role = _ROLES.get(message.role if kind == "chat" else kind) or Role.OTHER  # type: ignore[attr-defined]
    if role == "user" and (
        message.additional_kwargs.get("lc_source") == "summarization"
        # A history that went through role/content dicts has lost its `additional_kwargs`.
        or (isinstance(message.content, str) and message.content.startswith(SUMMARY_PREFIX))
    ):
        return Role.SUMMARY
    return role


def content_text(message: BaseMessage) -> str:
    """Returns the content as text: a line per block, with placeholders such as `[image]`."""
    content = message.content
    return content if isinstance(content, str) else "\n".join(_render_blocks(content))


def arguments_text(message: BaseMessage) -> str:
    """Returns the tool-call arguments as `key: value` lines in key order, strings unescaped."""
    if not (isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)):
        return ""
    lines = [
        line
        for call in message.tool_calls
        for line in _render_leaves("", _convert_to_json_types(call["args"]))
    ]
    lines += [call["args"] for call in message.invalid_tool_calls if call["args"]]
    return "\n".join(lines)


def render_arguments(arguments: Mapping[str, Any]) -> str:
    """Returns the arguments of one call as `arguments_text` has them."""
    return "\n".join(_render_leaves("", _convert_to_json_types(arguments)))


def render(message: BaseMessage) -> str:
    """Returns the text that the spans of mentions point into: the content, then the arguments."""
    content, arguments = content_text(message), arguments_text(message)
    return f"{content}\n{arguments}" if content and arguments else content or arguments


def call_ids(message: BaseMessage) -> list[str | None]:
    """Returns the IDs of the tool calls that the message makes, malformed ones included."""
    if not isinstance(message, AIMessage):
        return []
    return [call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)]


def canonical_bytes(message: BaseMessage) -> bytes:
    """Returns the bytes that a digest covers. A round trip through a checkpointer keeps them."""
    kind, calls, reply = message.type, "[]", "null,null"
    if isinstance(message, AIMessage):
        if made := message.tool_calls + message.invalid_tool_calls:
            calls = _dump([[call["id"], call["name"], call["args"]] for call in made])
    elif isinstance(message, ToolMessage):
        reply = f"{_dump(message.tool_call_id)},{_dump(message.status)}"
    elif isinstance(message, ChatMessage):
        kind = f"chat:{message.role}"
    text = f"[{_dump(kind)},{_dump(message.content)},{calls},{_dump(message.name)},{reply}]"
    # Checkpointers turn a lone surrogate into "?", as "replace" does.
    return text.encode("utf-8", "replace")


def _dump(value: Any) -> str:
    if isinstance(value, str):  # the encoder takes ten times as long to get there
        return encode_basestring(value)
    return "null" if value is None else _encode(_convert_to_json_types(value))


def _render_blocks(blocks: list[Any]) -> Iterator[str]:
    for block in blocks:
        if not isinstance(block, Mapping):
            yield str(block)
        elif (kind := block.get("type")) in _UNRENDERED_BLOCKS:
            continue
        elif isinstance(text := block.get("text", block.get("content")), str):
            yield text
        elif isinstance(text, list):
            yield from _render_blocks(text)
        elif "json" in block:
            yield _dump(block["json"])
        elif kind is None:
            yield _dump(block)
        else:
            yield f"[{kind}]"


def _render_leaves(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _render_leaves(f"{path}.{key}" if path else key, value[key])
    elif isinstance(value, list):
        for item in value:
            yield from _render_leaves(path, item)
    else:
        yield f"{path}: {value if isinstance(value, str) else _dump(value)}"


def _convert_to_json_types(value: Any) -> Any:
    """Converts `value` recursively to the types that JSON has."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(_convert_to_json_types, value))
    if isinstance(value, (dict, Mapping)):
        return {str(key): _convert_to_json_types(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_convert_to_json_types, value), key=_encode)
    return value.hex() if isinstance(value, bytes | bytearray) else str(value)
