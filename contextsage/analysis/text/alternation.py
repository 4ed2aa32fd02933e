"""Combines many regular expressions into one fast one."""

import re
from collections.abc import Iterable, Iterator

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])+\]|.")
_LITERAL_START = re.compile(r"[\w ,'](?![?*+{])")
_SHARED_CHARACTERS = 12


def any_of(patterns: Iterable[str]) -> str:
    """Returns a pattern that matches what any of `patterns` matches. They must not capture.

    `re` tries alternatives one by one, so they are sorted into a tree by their first characters.
    """
    return _build_trie(
        [opened for pattern in patterns for opened in _expand_leading_group(pattern)], 0
    )


def _build_trie(patterns: list[str], depth: int) -> str:
    if len(patterns) == 1 or depth == _SHARED_CHARACTERS:
        return f"(?:{'|'.join(patterns)})" if len(patterns) > 1 else patterns[0]
    by_start: dict[str, list[str]] = {}
    others = []
    for pattern in patterns:
        if _LITERAL_START.match(pattern):
            by_start.setdefault(pattern[0], []).append(pattern[1:])
        else:
            others.append(pattern)
    branches = [start + _build_trie(rests, depth + 1) for start, rests in by_start.items()]
    return f"(?:{'|'.join(branches + others)})"


def _expand_leading_group(pattern: str) -> Iterator[str]:
    """Turns `(?:a|b)c|d` into `ac`, `bc` and `d`."""
    for alternative in _split_alternatives(pattern)[0]:
        if alternative.startswith("(?:"):
            heads, tail = _split_alternatives(alternative.removeprefix("(?:"))
            if not tail.startswith(("?", "*", "+", "{")):
                for head in heads:
                    yield from _expand_leading_group(head + tail)
                continue
        yield alternative


def _split_alternatives(pattern: str) -> tuple[list[str], str]:
    """Returns the alternatives up to an unmatched `)` or the end, and the text after them."""
    alternatives: list[str] = []
    depth = start = 0
    for token in _TOKEN.finditer(pattern):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0:
            return [*alternatives, pattern[start : token.start()]], pattern[token.end() :]
        if depth == 0 and token[0] == "|":
            alternatives.append(pattern[start : token.start()])
            start = token.end()
    return [*alternatives, pattern[start:]], ""
