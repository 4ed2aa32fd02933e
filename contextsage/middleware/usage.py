"""Measures a history by the counter, and by the usage that the provider reported for it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage

from contextsage.analysis.content import read_content
from contextsage.formats.marks import count_stale

Count = Callable[[Sequence[BaseMessage]], int]

# No tokenizer is further from the counter. The rest is something that the history does not hold.
_LARGEST_SCALE = 4.0


class Size(NamedTuple):
    """The tokens of a history."""

    tokens: int
    scale: float = 1.0
    """The provider counts this many tokens for each of the counter's."""


def measure(
    history: Sequence[BaseMessage], overhead: int, counted: int, count_alone: Count
) -> Size:
    """Corrects what was `counted` of a history that is sent with `overhead` more tokens.

    The history must have no stale usage. The usage only ever raises the count: Ollama
    reports a prompt after it has cut it.
    """
    position, reported = _find_latest_usage(history)
    if not reported:
        return Size(counted)
    before, since = count_alone(history[:position]), count_alone(history[position:])
    if (excess := reported - overhead - before) <= 0:
        return Size(counted)
    # The excess may be a fixed amount, such as the provider's own prompt for tools. So what came
    # since is taken to be as far off, but by no more than that amount again.
    tokens = before + since + excess + min(excess * since // max(before + overhead, 1), excess)
    return Size(max(counted, tokens), min(tokens / max(before + since, 1), _LARGEST_SCALE))


def without_stale_usage(history: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    """Gives `history` without the token usage that was reported before its latest compaction."""
    stale = count_stale(history)
    return [*without_usage(history[:stale]), *history[stale:]] if stale else history


def without_usage(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Drops the reported token usage, so that a counter measures only the messages themselves."""
    return [
        message.model_copy(update={"usage_metadata": None})
        if isinstance(message, AIMessage) and message.usage_metadata
        else message
        for message in messages
    ]


def _find_latest_usage(history: Sequence[BaseMessage]) -> tuple[int, int]:
    """Gives the position of the latest reply that says how long its prompt was, and that length."""
    for position in reversed(range(len(history))):
        reply = history[position]
        # When the provider runs tools, it reports the sum of all the prompts that this took.
        if isinstance(reply, AIMessage) and reply.usage_metadata and not _ran_tools(reply):
            return position, reply.usage_metadata.get("input_tokens") or 0
    return len(history), 0


def _ran_tools(reply: AIMessage) -> bool:
    # OpenAI's `output_version="v0"` keeps them beside the content.
    return bool(reply.additional_kwargs.get("tool_outputs") or read_content(reply).calls)
