"""Tells where a summary does not state something outright."""

import re

_APPROXIMATELY = re.compile(
    r"(?:[~≈<>]|\b(?:about|around|roughly|approx\w*\.?|nearly|almost|some|close to"
    r"|over|under|(?:more|less) than|ca\.|circa|etwa|rund|gegen|knapp|environ|vers|près de|unos"
    r"|aproximadamente|cerca de)|[約约]) ?\**$",
    re.IGNORECASE,
)
_DOUBTED = re.compile(r"not found in the conversation|\bunsourced\b", re.IGNORECASE)


def is_approximate(summary: str, start: int) -> bool:
    """Tells whether the figure that begins at `start` is given as a rough one."""
    return bool(_APPROXIMATELY.search(summary[max(start - 20, 0) : start]))


def is_doubted(sentence: str) -> bool:
    """Tells whether a sentence itself warns of its values, as one that repeats our note does."""
    return bool(_DOUBTED.search(sentence))
