"""Gets one summary of any number of messages from a model with a limited window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from contextsage.errors import ModelError
from contextsage.messages import SUMMARY_PREFIX, render, role_of
from contextsage.records import Limit, Role
from contextsage.steps import Steps, blocking
from contextsage.summary.asking import Ask, is_overflow, with_retries
from contextsage.tokens import Tally, TokenCounter, longest_prefix, text_counter

MAX_CHUNKS = 32
_MAX_HALVINGS = 3
_MIN_CHUNK_TOKENS = 64
# The rest of the window is for the summary so far, the markup, and the counter's error.
_CHUNK_SHARE = 0.7

_Piece = tuple[int, BaseMessage]
"""A message or a part of one, with the message's index."""


class Written(NamedTuple):
    """A model's summary."""

    text: str
    shown: frozenset[int]
    """The indexes of the messages that it was given, whole or in part."""
    skipped: frozenset[Limit] = frozenset()


@dataclass(frozen=True)
class Writer:
    """Shows the model every message, in chunks if need be, each with the summary so far."""

    ask: Ask
    counter: TokenCounter
    room: int
    """The tokens that one prompt has for messages."""
    trim_tokens: int | None = None

    def write(self, messages: Sequence[BaseMessage], tally: Tally) -> Steps[Written]:
        """Summarizes `messages`, which `tally` has counted. Raises `ModelError`."""
        pieces = list(enumerate(messages))
        if self.trim_tokens is not None and tally.total > self.trim_tokens:
            pieces = yield from blocking(self._trimmed, pieces, self.trim_tokens)
            tally = yield from blocking(Tally, [message for _, message in pieces], self.counter)
        size = max(int(self.room * _CHUNK_SHARE), _MIN_CHUNK_TOKENS)
        halvings = 0
        while True:
            chunks = yield from blocking(self._chunks, pieces, tally, size)
            try:
                return (yield from self._write_chunks(chunks))
            except ModelError as error:
                if not is_overflow(error.__cause__) or halvings == _MAX_HALVINGS:
                    raise
            halvings += 1
            size = max(min(size, tally.total) // 2, _MIN_CHUNK_TOKENS)

    def _write_chunks(self, chunks: list[list[_Piece]]) -> Steps[Written]:
        skipped: frozenset[Limit] = frozenset()
        if len(chunks) > MAX_CHUNKS:
            # The start says what the task is, and the end where it stands.
            chunks = [chunks[0], *chunks[1 - MAX_CHUNKS :]]
            skipped = frozenset({Limit.SUMMARY_CHUNKS})
        text = ""
        for chunk in chunks:
            so_far: list[BaseMessage] = (
                [HumanMessage(f"{SUMMARY_PREFIX}\n\n{text}")] if text else []
            )
            messages = so_far + [message for _, message in chunk]
            text = yield from with_retries(partial(self._answer, messages))
        return Written(text, frozenset(index for chunk in chunks for index, _ in chunk), skipped)

    def _answer(self, messages: list[BaseMessage]) -> Steps[str]:
        text = (yield from self.ask(messages)).strip()
        if not text:
            raise ModelError("it returned no text")
        return text

    def _trimmed(self, pieces: list[_Piece], budget: int) -> list[_Piece]:
        """The latest messages that fit, after the earlier summary, which nothing else repeats."""
        head: list[_Piece] = []
        if role_of(pieces[0][1]) is Role.SUMMARY and len(pieces) > 1:
            head = [(0, next(self._parts(pieces[0][1], budget // 2)))]
            budget -= self.counter([head[0][1]])
        tail: list[_Piece] = []
        for index, message in reversed(pieces[len(head) :]):
            tokens = self.counter([message])
            if tokens > budget:
                if not tail or budget >= _MIN_CHUNK_TOKENS:
                    tail.append((index, next(self._parts(message, budget))))
                break
            tail.append((index, message))
            budget -= tokens
        return head + tail[::-1]

    def _chunks(self, pieces: list[_Piece], tally: Tally, size: int) -> list[list[_Piece]]:
        chunks: list[list[_Piece]] = [[]]
        left = size
        for span, tokens in tally.batches:
            batch = pieces[span]
            if tokens <= left:
                chunks[-1] += batch
                left -= tokens
                continue
            for index, part in (
                (at, one) for at, whole in batch for one in self._parts(whole, size)
            ):
                needed = self.counter([part])
                if needed > left and chunks[-1]:
                    chunks.append([])
                    left = size
                chunks[-1].append((index, part))
                left -= needed
        return chunks

    def _parts(self, message: BaseMessage, size: int) -> Iterator[BaseMessage]:
        """`message`, or its text divided among messages of at most `size` tokens."""
        tokens = self.counter([message])
        if tokens <= size or not (text := render(message)):
            yield message
            return
        no_calls: dict[str, list[object]] = {"tool_calls": [], "invalid_tool_calls": []}
        blank = message.model_copy(
            update={"content": "", **(no_calls if isinstance(message, AIMessage) else {})}
        )
        budget, count = max(size - self.counter([blank]), 1), text_counter(self.counter)
        # Searching only as far as a part can reach keeps the whole linear.
        reach = 2 * len(text) * size // tokens + 1
        start = 0
        while start < len(text):
            part = longest_prefix(text[start : start + reach], budget, count) or text[start]
            yield blank.model_copy(update={"content": part})
            start += len(part)
