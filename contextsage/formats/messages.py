"""Gives a message's role, its text and its canonical bytes.

Stored spans and digests depend on the output of `render` and `canonical_bytes` for ever: a change
to either is a new format version. docs/formats.md specifies them.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from contextsage.formats.annotations import HARNESS_KEY
from contextsage.formats.blocks import read_block
from contextsage.formats.json_values import dump_json, limit_depth, to_json_types
from contextsage.records import Role

RENDERING_VERSION = 2
SUMMARY_PREFIX = "Here is a summary of the conversation to date:"
NARRATIVE_KEY = "contextsage_narrative"
"""Under this key, a reader's copy of another system's summary has the span of the model's text."""

_LEAD_IN = re.compile(r"[^:\n]{1,100}[:\n]\s*")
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
_UNRENDERED_IN_V1 = frozenset(
    [
        "thinking",
        "redacted_thinking",
        "reasoning",
        "reasoning_content",
        "tool_use",
        "tool_call",
        "function_call",
    ]
)


def role_of(message: BaseMessage) -> Role:
    """Returns who wrote the message. A summary, ours or LangChain's, is not the user's words."""
    kwargs, kind = message.additional_kwargs, message.type
    if NARRATIVE_KEY in kwargs:
        return Role.SUMMARY
    if HARNESS_KEY in kwargs:
        return Role.SYSTEM
    role = _ROLES.get(message.role if kind == "chat" else kind) or Role.OTHER  # type: ignore[attr-defined]
    if role == "user" and (
        kwargs.get("lc_source") == "summarization"
        # A history that went through role/content dicts has lost its `additional_kwargs`.
        or (isinstance(message.content, str) and message.content.startswith(SUMMARY_PREFIX))
    ):
        return Role.SUMMARY
    return role


def as_summary(message: BaseMessage, narrative: tuple[int, int] | None = None) -> BaseMessage:
    """Copies another system's message so that it counts as a summary. Its digest stays the same.

    `narrative` is the span of the model's own words. By default they are the whole text.
    """
    if narrative is None and role_of(message) is Role.SUMMARY:
        return message
    span = narrative or (0, len(content_text(message)))
    kwargs = {**message.additional_kwargs, NARRATIVE_KEY: list(span)}
    return message.model_copy(update={"additional_kwargs": kwargs})


def list_forms(message: BaseMessage) -> Iterator[BaseMessage]:
    """Yields a message, and then the summaries of which it may be the caller's own wrapping."""
    yield message
    if isinstance(message, ToolMessage) or call_ids(message):
        return
    text = content_text(message)
    lead_in = _LEAD_IN.match(text)
    for content in [text, text[lead_in.end() :]] if lead_in else [text]:
        for kind in (HumanMessage, SystemMessage, AIMessage):
            yield kind(content, id=message.id)


def content_text(message: BaseMessage) -> str:
    """Returns the content as text, with placeholders such as `[image]`."""
    if isinstance(content := message.content, str):
        return content
    return "\n".join(piece.text for block in content for piece in read_block(block))


def render_arguments(arguments: Mapping[str, Any]) -> str:
    """Returns one call's arguments as `key: value` lines in key order, with strings unescaped."""
    return "\n".join(_render_leaves("", to_json_types(limit_depth(arguments))))


def render(message: BaseMessage, version: int = RENDERING_VERSION) -> str:
    """Returns the text that the spans of mentions point into: the content, then the arguments.

    A stored span needs the `version` that its record names.
    """
    if version == 1 and not isinstance(message.content, str):
        content = "\n".join(_render_blocks_v1(message.content))
    else:
        content = content_text(message)
    if not (isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)):
        return content
    given = (call["args"] for call in message.tool_calls)
    lines = [
        line
        for arguments in (given if version == 1 else map(limit_depth, given))
        for line in _render_leaves("", to_json_types(arguments))
    ]
    lines += [call["args"] for call in message.invalid_tool_calls if call["args"]]
    return "\n".join([content, *lines] if content else lines)


def is_screenshot(message: BaseMessage) -> bool:
    """Tells whether it is the result of OpenAI's computer tool, whose content is an image's URL."""
    return message.additional_kwargs.get("type") == "computer_call_output"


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
            calls = dump_json([[call["id"], call["name"], call["args"]] for call in made])
    elif isinstance(message, ToolMessage):
        reply = f"{dump_json(message.tool_call_id)},{dump_json(message.status)}"
    elif isinstance(message, ChatMessage):
        kind = f"chat:{message.role}"
    content, name = dump_json(message.content), dump_json(message.name)
    text = f"[{dump_json(kind)},{content},{calls},{name},{reply}]"
    # Checkpointers turn a lone surrogate into "?", as "replace" does.
    return text.encode("utf-8", "replace")


def _render_blocks_v1(blocks: list[Any]) -> Iterator[str]:
    for block in blocks:
        if not isinstance(block, Mapping):
            yield str(block)
        elif (kind := block.get("type")) in _UNRENDERED_IN_V1:
            continue
        elif isinstance(text := block.get("text", block.get("content")), str):
            yield text
        elif isinstance(text, list):
            yield from _render_blocks_v1(text)
        elif "json" in block:
            yield dump_json(block["json"])
        elif kind is None:
            yield dump_json(block)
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
        yield f"{path}: {value if isinstance(value, str) else dump_json(value)}"
