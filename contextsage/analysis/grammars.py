"""What tree-sitter makes of a listing. Nothing is ever run."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_MOST_STRAY = 0.15
"""The share of a listing that may fit no rule. An excerpt begins and ends in mid-air."""
_ROUTINES = ("function", "method", "constructor")
_FEWEST_BODY_LINES = 3


def is_written_in(language: str, source: str) -> bool:
    """Whether the grammar can make sense of nearly all of `source`."""
    root = _parsed(language, source)
    stray = 0
    pending = [root]
    while pending:
        node = pending.pop()
        for child in node.children:
            if child.has_error:
                pending.append(child)
            if node.is_error and child.child_count == 0 and not child.is_extra:
                stray += child.end_byte - child.start_byte + 1
    return stray <= len(source) * _MOST_STRAY


def body_rows(language: str, source: str) -> Iterator[range]:
    """The lines inside each outermost function, in order, without its signature and braces."""
    pending = [_parsed(language, source)]
    while pending:
        node = pending.pop()
        is_routine = any(word in node.type for word in _ROUTINES)
        body = node.child_by_field_name("body") if is_routine else None
        if body is None:
            pending += reversed(
                [one for one in node.children if _height(one) >= _FEWEST_BODY_LINES]
            )
        elif not node.has_error:
            braced = body.child_count > 0 and body.children[0].type == "{"
            first, last = body.start_point[0], body.end_point[0]
            rows = range(first + 1, last) if braced else range(first, last + 1)
            if len(rows) >= _FEWEST_BODY_LINES and rows.start > node.start_point[0]:
                yield rows


def _height(node: "Node") -> int:
    return node.end_point[0] - node.start_point[0]


def _parsed(language: str, source: str) -> "Node":
    from tree_sitter import Parser

    # A parser has state, so threads cannot share one.
    return Parser(_grammar(language)).parse(source.encode("utf-8", "replace")).root_node


@cache
def _grammar(language: str) -> "Language":
    """Loaded on first use: most conversations hold no code."""
    from tree_sitter_language_pack import get_language

    return get_language(cast(Any, language))
