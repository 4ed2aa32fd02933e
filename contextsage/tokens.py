"""Token counting."""

from collections.abc import Callable, Iterable, Sequence

import tiktoken
from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    MessageLikeRepresentation,
    convert_to_messages,
)

from contextsage.errors import ConfigurationError
from contextsage.messages import render

TokenCounter = Callable[[Iterable[MessageLikeRepresentation]], int]

_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_IMAGE = 85
_COUNTED_TOGETHER = 100


def tiktoken_counter(encoding: str | tiktoken.Encoding = "o200k_base") -> TokenCounter:
    """A `token_counter` that uses tiktoken, which downloads a named encoding on first use."""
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


def text_counter(counter: TokenCounter) -> Callable[[str], int]:
    """Counts bare text with a counter of messages."""
    empty = counter([HumanMessage("")])
    return lambda text: max(counter([HumanMessage(text)]) - empty, 1 if text else 0)


class Tally:
    """The tokens of `messages`, counted once and in batches, which can be packed into prompts."""

    def __init__(self, messages: Sequence[BaseMessage], counter: TokenCounter) -> None:
        starts = range(0, len(messages), _COUNTED_TOGETHER)
        spans = [slice(start, start + _COUNTED_TOGETHER) for start in starts]
        self.batches = [(span, counter(messages[span])) for span in spans]
        self.total = sum(tokens for _, tokens in self.batches)


def longest_prefix(text: str, budget: int, count: Callable[[str], int]) -> str:
    """The start of `text` that fits in `budget` tokens, ending between words where it can."""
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
