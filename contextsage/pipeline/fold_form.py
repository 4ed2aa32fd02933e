"""Keeps a shortened tool result in the form that its provider needs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage, ToolMessage

from contextsage.formats.blocks import read_block, unwrap
from contextsage.formats.messages import content_text, is_screenshot
from contextsage.tokens import estimate_tokens, price_media

# The text keeps at least this part of the tokens, or all that it needs.
_TEXT_SHARE = 0.5
_SMALLEST_TEXT = 100


def can_fold(message: BaseMessage) -> bool:
    """Tells whether the message is a tool result that may hold text in place of its content."""
    return (
        isinstance(message, ToolMessage)
        and not is_screenshot(message)
        and not any(block.get("type") == "computer_call_output" for block in _list_blocks(message))
    )


class FoldForm(NamedTuple):
    """All of a result that stays around its shortened text."""

    text_tokens: int
    envelope: Mapping[str, Any] | None = None
    """This block stands for the whole result, and tells the client what kind of result it is."""
    attachments: tuple[Any, ...] = ()
    removed: int = 0
    """This many attachments have no room."""

    @classmethod
    def of(cls, result: BaseMessage, tokens: int) -> "FoldForm":
        """Divides `tokens` between the result's text and its first attachments."""
        if isinstance(result.content, str):
            return cls(tokens)
        envelope = next(filter(_find_body_key, _list_blocks(result)), None)
        blocks = [(block, read_block(block)) for block in result.content]
        pieces = [piece for _, its in blocks for piece in its]
        needed = estimate_tokens([content_text(result)])
        reserved = min(max(needed, _SMALLEST_TEXT), tokens * _TEXT_SHARE)
        removed, kept = sum(piece.is_placeholder for piece in pieces), list[Any]()
        for block, its in () if envelope else blocks:
            media = its[0].media if len(its) == 1 and its[0].is_placeholder else None
            if media and tokens - (price := price_media(media)) >= reserved:
                kept.append(block)
                tokens, removed = tokens - price, removed - 1
            elif isinstance(block, dict) and block.get("type") == "tool_reference":
                kept.append(block)  # it makes a tool available
        return cls(tokens, envelope, tuple(kept), removed)

    def fill(self, text: str) -> str | list[Any]:
        """Gives the content of the shortened result."""
        if self.removed:
            text += f"\n\n[Attachments removed to fit the context window: {self.removed}]"
        if self.envelope:
            return [{**self.envelope, _find_body_key(self.envelope): text}]
        return [{"type": "text", "text": text}, *self.attachments] if self.attachments else text


def _list_blocks(message: BaseMessage) -> list[Mapping[str, Any]]:
    blocks = () if isinstance(message.content, str) else message.content
    return [unwrap(block) for block in blocks if isinstance(block, dict)]


def _find_body_key(block: Mapping[str, Any]) -> str:
    kind = str(block.get("type"))
    return "output" if kind.endswith("_call_output") else "content" if kind == "tool_result" else ""
