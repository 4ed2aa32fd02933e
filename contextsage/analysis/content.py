"""Tells apart, in a message's content blocks, its author's words from those of tools and files."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from contextsage.analysis.types import NO_CALL, Span
from contextsage.formats.blocks import TEXT_BLOCKS, is_reasoning, read_block, unwrap
from contextsage.formats.json_values import limit_depth


class Content(NamedTuple):
    """These are the fields of a `Passage` that a message's content gives."""

    sent: list[Span]
    calls: list[tuple[str | None, str, Mapping[str, Any]]]
    """These calls are to tools that the provider runs."""
    results: list[tuple[str, Span, bool]]


def read_content(message: BaseMessage) -> Content:
    """Finds the parts of the message's content, with spans that point into its rendering."""
    if isinstance(message.content, str):
        return Content([(0, len(message.content))], [], [])
    content, position = Content([], [], []), 0
    for block in message.content:
        fields = unwrap(block) if isinstance(block, Mapping) else {"type": "text"}
        is_text, quoted = str(fields.get("type")) in TEXT_BLOCKS, []
        pieces = read_block(block)
        for piece in pieces:
            span = position, position + len(piece.text)
            position = span[1] + 1
            if piece.is_quoted:
                quoted.append(span)
            elif is_text:
                content.sent.append(span)
        answered = NO_CALL, False
        if pieces and not is_text:
            answered = _read_tool_block(message, fields, content)
        if quoted or answered[0] != NO_CALL:
            span = (quoted[0][0], quoted[-1][1]) if quoted else (position - 1, position - 1)
            content.results.append((answered[0], span, answered[1]))
    return content


def read_reasoning(message: AIMessage) -> str:
    """Gives the text of the reply's reasoning."""
    if isinstance(message.content, str) and not message.additional_kwargs:
        return ""
    thoughts = (
        block.get("reasoning") or block.get("thinking") or block.get("summary")
        for block in map(unwrap, _standardize(message))
        if is_reasoning(block)
    )
    return "\n".join(map(str, filter(None, thoughts)))


def _read_tool_block(
    message: BaseMessage, block: Mapping[str, Any], content: Content
) -> tuple[str, bool]:
    """Adds the block's call to `content`, and tells which call it answers and whether it failed."""
    answered = str(block.get("tool_use_id", NO_CALL)), bool(block.get("is_error"))
    if not isinstance(message, AIMessage):
        return answered
    for standard in _standardize(message.model_copy(update={"content": [block], "tool_calls": []})):
        if standard.get("type") == "server_tool_call":
            name = str((standard.get("extras") or {}).get("tool_name") or standard.get("name", ""))
            arguments = limit_depth(standard.get("args"))
            # Gemini gives no IDs, and puts each result after its call.
            call_id = str(standard.get("id") or f"{name}-{len(content.calls)}")
            content.calls.append((call_id, name, arguments if isinstance(arguments, dict) else {}))
        elif standard.get("type") == "server_tool_result":
            latest = content.calls[-1][0] if content.calls else NO_CALL
            answered = (
                str(standard.get("tool_call_id") or latest),
                standard.get("status") == "error",
            )
    return answered


def _standardize(message: BaseMessage) -> list[Mapping[str, Any]]:
    """Without a provider's name in the message, LangChain passes its blocks on as they are."""
    try:
        return [block for block in message.content_blocks if isinstance(block, Mapping)]
    except (AttributeError, KeyError, TypeError, ValueError):  # it trusts a block to be complete
        return [block for block in message.content if isinstance(block, Mapping)]
