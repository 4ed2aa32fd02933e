"""Whether a value stands in a text as a whole token."""

import re

from contextsage.analysis.facts.values import WORD

_WORD = re.compile(f"[{WORD}]")
# `ORD-1` is not in `ORD-1-B`, nor `1.2` in `1.2.3`, but both are in `ORD-1/1.2`.
_JOINED_BEFORE = re.compile(rf"(?<=[{WORD}])|(?<=[{WORD}][-.@+])|(?<=\d,)(?=\d{{3}}(?!\d))")
_JOINED_AFTER = re.compile(rf"[-.@+]?[{WORD}]|(?<=\d),\d{{3}}(?!\d)")
_PATH_GOES_ON = re.compile(rf"/[{WORD}]")


def find_whole(text: str, value: str, *, as_part: bool = False) -> int:
    """The first place of `value`, case-exact, or -1. `as_part` accepts it inside a compound."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        joined: object
        if as_part:
            joined = (start and _WORD.match(text, start - 1)) or _WORD.match(text, end)
        else:
            joined = (
                (_WORD.match(value) and _JOINED_BEFORE.match(text, start))
                or (_WORD.match(value[-1]) and _JOINED_AFTER.match(text, end))
                or ("/" in value and _PATH_GOES_ON.match(text, end))
            )
        if not joined:
            return start
        start = text.find(value, end)
    return -1
