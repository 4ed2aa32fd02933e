"""Counts tokens, and cuts text to a number of them."""

from collections.abc import Callable, Iterable, Sequence

import tiktoken
from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    MessageLikeRepresentation,
    convert_to_messages,
)

from contextsage.errors import ConfigurationError
from contextsage.formats.messages import render

TokenCounter = Callable[[Iterable[MessageLikeRepresentation]], int]

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 85
_MESSAGES_PER_BATCH = 100


def tiktoken_counter(encoding: str | tiktoken.Encoding = "o200k_base") -> TokenCounter:
    """Returns a `token_counter` that uses tiktoken, which downloads an encoding on first use."""
    if isinstance(encoding, str) and encoding not in tiktoken.list_encoding_names():
        known = ", ".join(tiktoken.list_encoding_names())
        raise ConfigurationError(f"encoding must be one of {known}, not {encoding!r}")
    encoder = tiktoken.get_encoding(encoding) if isinstance(encoding, str) else encoding

    def count(messages: Iterable[MessageLikeRepresentation]) -> int:
        total = 0
        for message in convert_to_messages(messages):
            total += _TOKENS_PER_MESSAGE + len(encoder.encode_ordinary(render(message)))
            if isinstance(message.content, list):
                images = sum(block["type"] == "image" for block in message.content_blocks)
                total += images * _TOKENS_PER_IMAGE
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
