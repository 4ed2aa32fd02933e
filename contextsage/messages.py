"""A message's role, text and canonical bytes.

Stored spans and digests depend on the output of `render` and `canonical_bytes` for ever: a change
to either is a new format version. docs/formats.md specifies them.
"""

import json
from collections.abc import Iterator, Mapping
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
    role = _ROLES.get(message.role if message.type == "chat" else message.type, Role.OTHER)  # type: ignore[attr-defined]
    if role is Role.USER and (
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
    if not isinstance(message, AIMessage):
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
    calls = []
    if isinstance(message, AIMessage):
        calls = [
            [call["id"], call["name"], _plain(call["args"])]
            for call in (*message.tool_calls, *message.invalid_tool_calls)
        ]
    reply = (
        [message.tool_call_id, message.status] if isinstance(message, ToolMessage) else [None] * 2
    )
    kind = f"chat:{message.role}" if isinstance(message, ChatMessage) else message.type
    fields = [kind, _plain(message.content), calls, message.name, *reply]
    # Checkpointers turn a lone surrogate into "?", as "replace" does.
    return _encode(fields).encode("utf-8", "replace")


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
            yield _encode(_plain(block["json"]))
        elif kind is None:
            yield _encode(_plain(block))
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
        yield f"{path}: {value if isinstance(value, str) else _encode(value)}"


def _plain(value: Any) -> Any:
    """`value` in JSON's types alone."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=_encode)
    return value.hex() if isinstance(value, bytes | bytearray) else str(value)
