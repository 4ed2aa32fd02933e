"""Counts tokens, and cuts text to a number of them."""

import re
from collections.abc import Callable, Iterable, Sequence
from math import ceil
from typing import Any

import tiktoken
from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    MessageLikeRepresentation,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.messages.utils import count_tokens_approximately

from contextsage.errors import ConfigurationError
from contextsage.formats.blocks import CALL_BLOCKS, read_block
from contextsage.formats.json_values import limit_depth
from contextsage.formats.media import Media
from contextsage.formats.messages import is_screenshot, render

TokenCounter = Callable[[Iterable[MessageLikeRepresentation]], int]

_TOKENS_PER_MESSAGE = 4
_MESSAGES_PER_BATCH = 100
_ROUNDING_TOKENS = 8

# The prices of media are low on purpose. A provider's usage and its overflow error correct a count
# that is too low, while one that is too high takes a file away before the model has seen it.
_TOKENS_PER_IMAGE = _TOKENS_PER_PAGE = 1_000
_TOKENS_PER_THUMBNAIL = 85
_BYTES_PER_PAGE = 50_000
_MOST_GUESSED_PAGES = 20
_RECORDED_BYTES_PER_TOKEN = 1_000
_PDF_PAGE = re.compile(rb"/Type\s{0,9}/Page\b")

_CHARACTERS_PER_TOKEN = 4
_WITHOUT_CALLS = frozenset({HumanMessage, SystemMessage, ToolMessage})
_SCALARS = (int, float, type(None))
# The first byte of a character in UTF-8 tells its script. Each range has its tokens per character.
_SCRIPT_PRICES = (
    (range(0xC2, 0xE0), 0.45),  # accents, Greek, Cyrillic, Hebrew, Arabic
    (range(0xE0, 0xE3), 0.6),  # the scripts of India and South-East Asia, symbols
    (range(0xE3, 0xF0), 0.85),  # Chinese, Japanese, Korean
    (range(0xF0, 0xF5), 1.5),  # emoji
)
_SCRIPT_OF_BYTE = bytes(
    next((at for at, (first, _) in enumerate(_SCRIPT_PRICES) if byte in first), 0xFF)
    for byte in range(256)
)


def refine(approximate: TokenCounter) -> TokenCounter:
    """Makes LangChain's `approximate` counter price scripts, media and all tool calls.

    That counter goes by length alone, so it is shown a filler of the length that they amount to.
    """

    def count(messages: Iterable[MessageLikeRepresentation]) -> int:
        given: list[Any] = messages if isinstance(messages, list) else convert_to_messages(messages)
        # Counting is nearly all that an idle step costs, so plain text passes straight through.
        return approximate(
            [
                one
                if type(one) in _WITHOUT_CALLS
                and type(content := one.content) is str
                and content.isascii()
                and not one.additional_kwargs
                else _make_stand_in(one)
                for one in given
            ]
        )

    return count


estimate_tokens = refine(count_tokens_approximately)
"""This is the default counter where no model is known."""


def choose_counter(given: TokenCounter) -> TokenCounter:
    """LangChain's approximate counter is the default of every `token_counter`, and means ours."""
    return estimate_tokens if given is count_tokens_approximately else given


def price_media(media: Media) -> int:
    """Estimates the tokens of an image, a recording or a file that is not text."""
    kind = media.format.partition("/")[0] if media.kind == "file" else media.kind
    size = len(media.data) * 3 // 4 if isinstance(media.data, str) else len(media.data)
    if kind == "image":
        return _TOKENS_PER_THUMBNAIL if media.is_low_detail else _TOKENS_PER_IMAGE
    if kind in ("audio", "video"):
        return max(size // _RECORDED_BYTES_PER_TOKEN, _TOKENS_PER_PAGE)
    # A PDF that compresses its objects does not show its pages.
    pages = len(_PDF_PAGE.findall(media.decode())) or min(
        size // _BYTES_PER_PAGE, _MOST_GUESSED_PAGES
    )
    return max(pages, 1) * _TOKENS_PER_PAGE


def tiktoken_counter(encoding: str | tiktoken.Encoding = "o200k_base") -> TokenCounter:
    """Returns a `token_counter` that uses tiktoken, which downloads an encoding on first use."""
    if isinstance(encoding, str) and encoding not in tiktoken.list_encoding_names():
        known = ", ".join(tiktoken.list_encoding_names())
        raise ConfigurationError(f"encoding must be one of {known}, not {encoding!r}")
    encoder = tiktoken.get_encoding(encoding) if isinstance(encoding, str) else encoding

    def count(messages: Iterable[MessageLikeRepresentation]) -> int:
        total = 0
        for message in convert_to_messages(messages):
            text = "" if is_screenshot(message) else render(message)
            total += _TOKENS_PER_MESSAGE + len(encoder.encode_ordinary(text))
            total += _price_attachments(message)
        return total

    return count


def make_text_counter(counter: TokenCounter) -> Callable[[str], int]:
    """Turns a token counter for messages into one for bare text."""
    empty = counter([HumanMessage("")])
    return lambda text: max(counter([HumanMessage(text)]) - empty, 1 if text else 0)


class Tally:
    """Counts the tokens of `messages` once, in batches that can be packed into prompts."""

    def __init__(self, messages: Sequence[BaseMessage], counter: TokenCounter) -> None:
        starts = range(0, len(messages), _MESSAGES_PER_BATCH)
        spans = [slice(start, start + _MESSAGES_PER_BATCH) for start in starts]
        self.batches = [(span, counter(messages[span])) for span in spans]
        self.total = sum(tokens for _, tokens in self.batches)


def truncate_to_tokens(text: str, budget: int, count: Callable[[str], int]) -> str:
    """Returns the start of `text` that fits in `budget` tokens, cut between words if possible."""
    if count(text) <= budget:
        return text
    fits, too_long = 0, len(text)
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        if count(text[:middle]) <= budget:
            fits = middle
        else:
            too_long = middle
    # Half an identifier would read as another identifier.
    boundary = max(text.rfind(" ", 0, fits + 1), text.rfind("\n", 0, fits + 1))
    return text[: boundary if boundary > fits // 2 else fits]


def cut_middle(text: str, budget: int, count: Callable[[str], int], gap: str) -> str:
    """Returns the two ends of `text` with `gap` between them, in about `budget` tokens."""
    half = max(budget - count(gap) - _ROUNDING_TOKENS, 0) // 2
    head, tail = (truncate_to_tokens(end, half, count) for end in (text, text[::-1]))
    return head + gap + tail[::-1]


def _price_attachments(message: BaseMessage) -> int:
    if is_screenshot(message):
        return _TOKENS_PER_IMAGE
    blocks = () if isinstance(message.content, str) else message.content
    pieces = (piece for block in blocks for piece in read_block(block))
    return sum(price_media(piece.media) for piece in pieces if piece.media and piece.is_placeholder)


def _make_stand_in(given: MessageLikeRepresentation) -> BaseMessage:
    message = given if type(given) is AIMessage else convert_to_messages([given])[0]
    content, calls = message.content, vars(message).get("tool_calls", ())
    if message.additional_kwargs and is_screenshot(message):
        length = _TOKENS_PER_IMAGE * _CHARACTERS_PER_TOKEN
    elif _is_counted_right(content, calls):
        return message
    elif isinstance(content, str):
        length = _measure_text(content)
    else:
        length = sum(_measure_block(block, bool(calls)) for block in content)
    if not calls:
        return message.model_copy(update={"content": " " * length})
    length += _measure_text(repr(limit_depth(calls)))
    return message.model_copy(update={"content": " " * length, "tool_calls": []})


def _is_counted_right(content: str | list[Any], calls: Sequence[ToolCall]) -> bool:
    """Tells whether all is flat ASCII text, with any calls where LangChain's counter looks."""
    for call in calls:
        for value in call["args"].values():
            if not (value.isascii() if isinstance(value, str) else isinstance(value, _SCALARS)):
                return False
    if isinstance(content, str):
        return content.isascii()
    repeated = 0
    for block in content:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind in ("tool_use", "function_call", "tool_call"):
            repeated += 1
        elif kind not in ("text", "thinking") or not (
            isinstance(text := block.get(kind), str) and text.isascii()
        ):
            return False
    return repeated == len(calls)


def _measure_block(block: object, has_calls: bool) -> int:
    """Gives the number of ASCII characters that would cost as much as the block."""
    kind = str(block.get("type")) if isinstance(block, dict) else "text"
    if has_calls and kind in CALL_BLOCKS:
        return 0
    pieces = read_block(block)
    if kind != "text" and not any(piece.media for piece in pieces):
        # What is encrypted has no text, but the model reads it.
        return _measure_text(repr(limit_depth(block)))
    return sum(
        price_media(piece.media) * _CHARACTERS_PER_TOKEN
        if piece.media and piece.is_placeholder
        else _measure_text(piece.text)
        for piece in pieces
        if not (kind == "text" and piece.is_quoted)  # providers do not charge for citations
    )


def _measure_text(text: str) -> int:
    """Gives the number of ASCII characters that would cost as much as `text`."""
    if text.isascii():
        return len(text)
    scripts = text.encode("utf-8", "replace").translate(_SCRIPT_OF_BYTE)
    return len(text) + ceil(
        sum(
            scripts.count(at) * (price * _CHARACTERS_PER_TOKEN - 1)
            for at, (_, price) in enumerate(_SCRIPT_PRICES)
        )
    )
