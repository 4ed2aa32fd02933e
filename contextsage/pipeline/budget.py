"""Works out how much of a model's context window the history may take."""

from typing import NamedTuple

from contextsage._util.arguments import check_count, check_optional_count
from contextsage.errors import ConfigurationError

DEFAULT_CONTEXT_TOKENS = 128_000
DEFAULT_SAFETY_MARGIN = 0.1
_OUTPUT_TOKENS = 4_096
_SUMMARY_TOKENS = 2_048
# In a small window, each default reserve shrinks to this part of it.
_RESERVE_SHARE = 8


class ContextBudget(NamedTuple):
    """Divides a context window's tokens between the request and the reserves."""

    size: int
    available: int
    """This much is left for the request once the reserves are taken off."""
    summary_reserve: int
    """A summary may always use this much beyond `available`."""

    @classmethod
    def of(
        cls,
        size: int,
        reserved_output_tokens: int | None = None,
        safety_margin: float = DEFAULT_SAFETY_MARGIN,
        summarization_overhead_tokens: int | None = None,
    ) -> "ContextBudget":
        """Checks the settings, and takes the reserves off a window of `size` tokens."""
        check_count("maximum_context_tokens", size)
        check_optional_count("reserved_output_tokens", reserved_output_tokens, 0)
        check_optional_count("summarization_overhead_tokens", summarization_overhead_tokens, 0)
        if not isinstance(safety_margin, int | float) or not 0 <= safety_margin < 1:
            raise ConfigurationError(
                f"safety_margin must be a fraction from 0 to below 1, not {safety_margin!r}"
            )
        output, summary = reserved_output_tokens, summarization_overhead_tokens
        if output is None:
            output = min(_OUTPUT_TOKENS, size // _RESERVE_SHARE)
        if summary is None:
            summary = min(_SUMMARY_TOKENS, size // _RESERVE_SHARE)
        available = size - round(size * safety_margin) - output - summary
        if available <= 0:
            raise ConfigurationError(
                "reserved_output_tokens, safety_margin and summarization_overhead_tokens leave "
                f"no room in a window of {size} tokens"
            )
        return cls(size, available, summary)
