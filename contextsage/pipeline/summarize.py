"""Gets one summary of any number of messages from a model with a limited window."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from contextsage._util.steps import Steps, offload
from contextsage.errors import ModelError
from contextsage.formats.messages import SUMMARY_PREFIX, render, role_of
from contextsage.pipeline.meter import ModelMeter
from contextsage.pipeline.model import ModelCaller, retry
from contextsage.pipeline.prompts import Prompt, ask_for_brevity
from contextsage.pipeline.provider_errors import is_overflow
from contextsage.pipeline.replies import UnusableReplyError
from contextsage.records import Limit, Role
from contextsage.tokens import (
    Tally,
    TokenCounter,
    cut_middle,
    make_text_counter,
    truncate_to_tokens,
)

MAX_CHUNKS = 32
_MAX_HALVINGS = 3
_MIN_CHUNK_TOKENS = 64
# The rest of the window is for the summary so far, the markup, and the counter's error.
_CHUNK_SHARE = 0.7
_SO_FAR_SHARE = 0.25
_FEWEST_ASKED_TOKENS = 100
_GAP = "\n[part of these notes is left out]\n"

_Piece = tuple[int, BaseMessage]
"""It is a message's index, and the message or a part of it."""


class Narrative(NamedTuple):
    """The text that stands for the replaced messages, before anything is appended to it."""

    text: str
    shown: frozenset[int] = frozenset()
    """These are the indexes of the messages that the model was given, whole or in part."""
    skipped: frozenset[Limit] = frozenset()
    needs_check: bool = True
    """It is false for text that no model wrote, and when validation is off."""
    is_fallback: bool = False
    """It is true if the model failed, so that this is only the earlier summary's text."""
    revise: Callable[[str], Steps[str]] | None = None
    """It shows the model its own text with a request, and gives the answer."""


@dataclass(frozen=True)
class ChunkedSummarizer:
    """Shows the model every message, in chunks if need be, each with the summary so far."""

    caller: ModelCaller
    prompt: Prompt
    counter: TokenCounter
    room: int
    """This many tokens of one prompt are for the messages."""
    trim_tokens: int | None = None
    template: str | None = None
    """This is the text that all its prompts share. A summarizer of messages has none."""

    def with_meter(self, meter: ModelMeter) -> "ChunkedSummarizer":
        """Returns a summarizer for one compaction, whose calls `meter` hears of."""
        return replace(self, caller=self.caller.with_meter(meter, self.template))

    def write(
        self, messages: Sequence[BaseMessage], tally: Tally, most_tokens: int | None = None
    ) -> Steps[Narrative]:
        """Summarizes `messages`, which `tally` has counted. Raises `ModelError`."""
        pieces = list(enumerate(messages))
        if self.trim_tokens is not None and tally.total > self.trim_tokens:
            pieces = yield from offload(self._trim, pieces, self.trim_tokens)
            tally = yield from offload(Tally, [message for _, message in pieces], self.counter)
        size = max(int(self.room * _CHUNK_SHARE), _MIN_CHUNK_TOKENS)
        halvings = 0
        while True:
            chunks = yield from offload(self._pack, pieces, tally, size)
            try:
                return (yield from self._write_chunks(chunks, most_tokens))
            except ModelError as error:
                if not is_overflow(error.__cause__) or halvings == _MAX_HALVINGS:
                    raise
            halvings += 1
            size = max(min(size, tally.total) // 2, _MIN_CHUNK_TOKENS)

    def _write_chunks(
        self, chunks: list[list[_Piece]], most_tokens: int | None
    ) -> Steps[Narrative]:
        skipped: set[Limit] = set()
        if len(chunks) > MAX_CHUNKS:
            # The start says what the task is, and the end where it stands.
            chunks = [chunks[0], *chunks[1 - MAX_CHUNKS :]]
            skipped.add(Limit.SUMMARY_CHUNKS)
        text, most_so_far = "", max(int(self.room * _SO_FAR_SHARE), _FEWEST_ASKED_TOKENS)
        for chunk in chunks:
            text = yield from self._shorten(text, most_so_far, skipped)
            messages = _as_messages(text) + [message for _, message in chunk]
            prompt = yield from offload(self.prompt, messages)
            text = yield from self._ask(prompt, skipped)
        if most_tokens is not None:
            text = yield from self._shorten(text, most_tokens, skipped)
        shown = frozenset(index for chunk in chunks for index, _ in chunk)
        return Narrative(
            text, shown, frozenset(skipped), revise=partial(self._revise, prompt, text)
        )

    def _ask(self, prompt: Any, skipped: set[Limit]) -> Steps[str]:
        asked = prompt

        def attempt() -> Steps[str]:
            nonlocal asked
            try:
                return (yield from self.caller.ask_for_text(asked))
            except UnusableReplyError as error:
                skipped.add(error.limit)
                if self.caller.takes_prompts:  # the same prompt would be cut off again
                    written = make_text_counter(self.counter)(error.text)
                    asked = ask_for_brevity(prompt, max(written // 2, _FEWEST_ASKED_TOKENS))
                raise

        return retry(attempt)

    def _shorten(self, text: str, tokens: int, skipped: set[Limit]) -> Steps[str]:
        """Has the model shorten its text to `tokens`, and cuts it if that does not work."""
        count = make_text_counter(self.counter)
        if self.caller.takes_prompts and tokens < count(text) <= self.room:
            prompt = ask_for_brevity(self.prompt(_as_messages(text)), tokens)
            with suppress(ModelError):  # a text that is cut is better than none
                shorter = yield from retry(partial(self.caller.ask_for_text, prompt), attempts=1)
                text = min(text, shorter, key=count)
        if count(text) <= tokens:
            return text
        skipped.add(Limit.SUMMARY_SIZE)
        # A model that only ever adds to its notes has the task first, and the news last.
        return cut_middle(text, tokens, count, _GAP)

    def _revise(self, prompt: Any, text: str, request: str) -> Steps[str]:
        chat = [HumanMessage(prompt)] if isinstance(prompt, str) else prompt
        asking = partial(self.caller.ask_for_text, [*chat, AIMessage(text), HumanMessage(request)])
        return retry(asking, attempts=1)

    def _trim(self, pieces: list[_Piece], budget: int) -> list[_Piece]:
        """Keeps the earlier summary, which nothing else repeats, and the latest messages."""
        head: list[_Piece] = []
        if role_of(pieces[0][1]) is Role.SUMMARY and len(pieces) > 1:
            head = [(0, next(self._split(pieces[0][1], budget // 2)))]
            budget -= self.counter([head[0][1]])
        tail: list[_Piece] = []
        for index, message in reversed(pieces[len(head) :]):
            tokens = self.counter([message])
            if tokens > budget:
                if not tail or budget >= _MIN_CHUNK_TOKENS:
                    tail.append((index, next(self._split(message, budget))))
                break
            tail.append((index, message))
            budget -= tokens
        return head + tail[::-1]

    def _pack(self, pieces: list[_Piece], tally: Tally, size: int) -> list[list[_Piece]]:
        chunks: list[list[_Piece]] = [[]]
        left = size
        for span, tokens in tally.batches:
            batch = pieces[span]
            if tokens <= left:
                chunks[-1] += batch
                left -= tokens
                continue
            for index, part in (
                (at, one) for at, whole in batch for one in self._split(whole, size)
            ):
                needed = self.counter([part])
                if needed > left and chunks[-1]:
                    chunks.append([])
                    left = size
                chunks[-1].append((index, part))
                left -= needed
        return chunks

    def _split(self, message: BaseMessage, size: int) -> Iterator[BaseMessage]:
        """Divides the message's text among messages of at most `size` tokens, if need be."""
        tokens = self.counter([message])
        if tokens <= size or not (text := render(message)):
            yield message
            return
        no_calls: dict[str, list[object]] = {"tool_calls": [], "invalid_tool_calls": []}
        blank = message.model_copy(
            update={"content": "", **(no_calls if isinstance(message, AIMessage) else {})}
        )
        budget, count = max(size - self.counter([blank]), 1), make_text_counter(self.counter)
        # Searching only as far as a part can reach keeps the whole linear.
        reach = 2 * len(text) * size // tokens + 1
        start = 0
        while start < len(text):
            part = truncate_to_tokens(text[start : start + reach], budget, count) or text[start]
            yield blank.model_copy(update={"content": part})
            start += len(part)


def _as_messages(summary: str) -> list[BaseMessage]:
    return [HumanMessage(f"{SUMMARY_PREFIX}\n\n{summary}")] if summary else []
