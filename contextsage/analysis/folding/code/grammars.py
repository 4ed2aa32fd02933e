"""Parses listings with tree-sitter. No code is ever run."""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Point

_MOST_STRAY_SHARE = 0.15
"""This share of a listing may fail to parse, because an excerpt starts and ends mid-construct."""
_ROUTINES = ("function", "method", "constructor")
_FEWEST_BODY_LINES = 3
_PIECE_CHARACTERS = 32_000
_CHUNK_BYTES = 512
# Processor time, of which sound code takes a small part.
_LEAST_SECONDS = 0.2
_SECONDS_PER_CHARACTER = 5e-6


def is_written_in(language: str, source: str) -> bool:
    """Tells whether the language's grammar can parse nearly all of `source`."""
    root = _parse(language, _encode(source))
    stray = 0
    pending = [root]
    while pending:
        node = pending.pop()
        for child in node.children:
            if child.has_error:
                pending.append(child)
            if node.is_error and child.child_count == 0 and not child.is_extra:
                stray += child.end_byte - child.start_byte + 1
    return stray <= len(source) * _MOST_STRAY_SHARE


def find_function_bodies(language: str, lines: list[str]) -> list[range] | None:
    """Returns the lines inside each outermost function, in order, without signature and braces.

    Recovering from errors can take a grammar quadratic time, part of which cannot be interrupted.
    So a long listing is parsed in pieces, and the answer is None once they have taken too long.
    """
    _load_grammar(language)  # loading it does not count
    seconds = _LEAST_SECONDS + sum(map(len, lines)) * _SECONDS_PER_CHARACTER
    deadline = time.thread_time() + seconds
    bodies = []
    for piece in _split_listing(lines):
        source = _encode("\n".join(lines[piece.start : piece.stop]))
        root = _parse(language, partial(_read_chunk, source, deadline))
        if time.thread_time() >= deadline:
            return None
        bodies += [piece[body.start : body.stop] for body in _walk_bodies(root)]
    return bodies


def _split_listing(lines: list[str]) -> Iterator[range]:
    """Splits a listing into pieces, each ending before a line that likely begins a definition."""

    def rank(at: int) -> tuple[bool, int, int]:
        follows_gap = bool(lines[at].strip()) and not lines[at - 1].strip()
        return not follows_gap, len(lines[at]) - len(lines[at].lstrip()), -at

    start = size = 0
    for at, line in enumerate(lines):
        size += len(line) + 1
        if size > _PIECE_CHARACTERS and at > start:
            cut = min(range((start + at) // 2 + 1, at + 1), key=rank)
            yield range(start, cut)
            start, size = cut, sum(len(rest) + 1 for rest in lines[cut : at + 1])
    yield range(start, len(lines))


def _read_chunk(source: bytes, deadline: float, offset: int, _: "Point") -> bytes:
    return source[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""


def _walk_bodies(root: "Node") -> Iterator[range]:
    pending = [root]
    while pending:
        node = pending.pop()
        is_routine = any(word in node.type for word in _ROUTINES)
        body = node.child_by_field_name("body") if is_routine else None
        if body is None:
            pending += reversed(
                [one for one in node.children if _height_of(one) >= _FEWEST_BODY_LINES]
            )
        elif not node.has_error:
            braced = body.child_count > 0 and body.children[0].type == "{"
            first, last = body.start_point[0], body.end_point[0]
            rows = range(first + 1, last) if braced else range(first, last + 1)
            if len(rows) >= _FEWEST_BODY_LINES and rows.start > node.start_point[0]:
                yield rows


def _height_of(node: "Node") -> int:
    return node.end_point[0] - node.start_point[0]


def _encode(source: str) -> bytes:
    return source.encode("utf-8", "replace")


def _parse(language: str, source: bytes | Callable[[int, "Point"], bytes]) -> "Node":
    from tree_sitter import Parser

    # A parser has state, so threads cannot share one.
    return Parser(_load_grammar(language)).parse(source).root_node


@cache
def _load_grammar(language: str) -> "Language":
    """Loads a grammar on first use, because most conversations hold no code."""
    from tree_sitter_language_pack import get_language

    return get_language(cast(Any, language))
