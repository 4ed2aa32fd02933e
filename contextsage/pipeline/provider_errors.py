"""Recognizes the refusals of a request that can be mended. Most have no type of their own."""

import re

from langchain_core.exceptions import ContextOverflowError

_REFUSAL_STATUSES = (400, 413, 422)
_READ_CHARACTERS = 4_000
_OVERFLOW = re.compile(
    r"maximum (?:context|model|prompt) length|context_length_exceeded|(?:prompt|input) is too long"
    r"|exceeds? (?:the )?(?:model's |available )?context (?:window|size|length|limit)"
    r"|context length is only|reduce the length of the messages",
    re.IGNORECASE,
)
_STALE_REASONING = re.compile(
    r"invalid \W?signature\W? in \W?(?:redacted_)?thinking", re.IGNORECASE
)
_MISSING_REASONING = re.compile(
    r"must start with a thinking block|expected \W?thinking\W? or|thinking\W? blocks in the latest",
    re.IGNORECASE,
)


def is_overflow(error: BaseException | None) -> bool:
    """Tells whether a provider refused a request as too long."""
    # LangChain looks for OpenAI's code in the error's text, where newer clients do not put it.
    return (
        isinstance(error, ContextOverflowError)
        or getattr(error, "code", None) == "context_length_exceeded"
        or _is_refusal(error, _OVERFLOW)
    )


def is_stale_reasoning(error: BaseException) -> bool:
    """Tells whether Claude refused a thinking block because what came before it has changed."""
    return _is_refusal(error, _STALE_REASONING)


def is_missing_reasoning(error: BaseException) -> bool:
    """Tells whether Claude refused a turn that has lost its thinking block."""
    return _is_refusal(error, _MISSING_REASONING)


def _is_refusal(error: BaseException | None, words: re.Pattern[str]) -> bool:
    holders = (error, getattr(error, "response", None))
    statuses = (getattr(holder, "status_code", None) for holder in holders)
    # An error that arrives within a stream has none. A rate limit may well speak of lengths.
    status = next((one for one in statuses if isinstance(one, int) and one >= 400), None)
    return status in (None, *_REFUSAL_STATUSES) and bool(
        words.search(str(error)[:_READ_CHARACTERS])
    )
