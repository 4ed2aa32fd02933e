"""A message's role, text and canonical bytes.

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
    """Who wrote the message. A summary, ours or LangChain's, is not the user's words."""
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
    """The content as text: a line per block, and a placeholder such as `[image]` for media."""
    content = message.content
    return content if isinstance(content, str) else "\n".join(_block_texts(content))


def arguments_text(message: BaseMessage) -> str:
    """The tool-call arguments as `key: value` lines in key order, strings unescaped."""
    if not (isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)):
        return ""
    lines = [line for call in message.tool_calls for line in _leaves("", _plain(call["args"]))]
    lines += [call["args"] for call in message.invalid_tool_calls if call["args"]]
    return "\n".join(lines)


def render(message: BaseMessage) -> str:
    """The text that the spans of mentions point into: the content, then the arguments."""
    content, arguments = content_text(message), arguments_text(message)
    return f"{content}\n{arguments}" if content and arguments else content or arguments


def call_ids(message: BaseMessage) -> list[str | None]:
    """The IDs of the tool calls that the message makes, malformed ones included."""
    if not isinstance(message, AIMessage):
        return []
    return [call["id"] for call in (*message.tool_calls, *message.invalid_tool_calls)]


def canonical_bytes(message: BaseMessage) -> bytes:
    """What a digest covers, in a form that survives a round trip through a checkpointer."""
    kind, calls, reply = message.type, "[]", "null,null"
    if isinstance(message, AIMessage):
        if made := message.tool_calls + message.invalid_tool_calls:
            calls = _json([[call["id"], call["name"], call["args"]] for call in made])
    elif isinstance(message, ToolMessage):
        reply = f"{_json(message.tool_call_id)},{_json(message.status)}"
    elif isinstance(message, ChatMessage):
        kind = f"chat:{message.role}"
    text = f"[{_json(kind)},{_json(message.content)},{calls},{_json(message.name)},{reply}]"
    # Checkpointers turn a lone surrogate into "?", as "replace" does.
    return text.encode("utf-8", "replace")


def _json(value: Any) -> str:
    if isinstance(value, str):  # the encoder takes ten times as long to get there
        return encode_basestring(value)
    return "null" if value is None else _encode(_plain(value))


def _block_texts(blocks: list[Any]) -> Iterator[str]:
    for block in blocks:
        if not isinstance(block, Mapping):
            yield str(block)
        elif (kind := block.get("type")) in _UNRENDERED_BLOCKS:
            continue
        elif isinstance(text := block.get("text", block.get("content")), str):
            yield text
        elif isinstance(text, list):
            yield from _block_texts(text)
        elif "json" in block:
            yield _json(block["json"])
        elif kind is None:
            yield _json(block)
        else:
            yield f"[{kind}]"


def _leaves(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _leaves(f"{path}.{key}" if path else key, value[key])
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(path, item)
    else:
        yield f"{path}: {value if isinstance(value, str) else _json(value)}"


def _plain(value: Any) -> Any:
    """`value` in JSON's types alone."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    if isinstance(value, (dict, Mapping)):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=_encode)
    return value.hex() if isinstance(value, bytes | bytearray) else str(value)
