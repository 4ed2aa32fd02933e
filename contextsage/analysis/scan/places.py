"""Judges what a value's key says about it."""

import re
from typing import NamedTuple

from contextsage.analysis.scan.fields import KeyKind, kind_of_key
from contextsage.analysis.scan.tokens import Shape

WEAK_SHAPES = frozenset({Shape.SMALL, Shape.TIME})

# A longer text is prose, which could smuggle an instruction into the summary.
_PHRASE = re.compile(r"(?=.{1,60}$)[\w#@+(][\w#@+()&'./:-]*+(?: [\w#@+()&'./:-]++){0,3}")
_LITERALS = frozenset({"true", "false", "null", "none", "yes", "no", "n/a"})
_SHORTEST_CODE = 4
_SHORTEST_LABEL = 3


class Placing(NamedTuple):
    """Says what a key adds to the shape of its value."""

    label: str
    """This is the key, unless it says nothing about the value."""
    is_firm: bool
    """The place shows that it is a value, whatever its shape."""
    identifies: bool
    """The key makes an identifier of it."""
    is_word: bool
    """It has no value's shape at all."""


def judge_place(
    key: str,
    value: str,
    shape: Shape | None,
    *,
    is_json: bool = False,
    is_bulk: bool = False,
    is_argument: bool = False,
) -> Placing | None:
    """Gives None if the field holds no value. `shape` is that of a value that is one token."""
    kind = kind_of_key(key)
    if shape is None or shape in WEAK_SHAPES:
        if (is_bulk and not kind) or (len(value) == 1 and kind is not KeyKind.ID):
            return None
        if not _PHRASE.fullmatch(value) or value.lower() in _LITERALS:
            return None
    is_firm = is_argument or bool(kind)
    # A variable in code says nothing about what is assigned to it.
    is_variable = not (is_firm or is_json) and (shape is Shape.SYMBOL or len(key) < _SHORTEST_LABEL)
    identifies = " " not in value and (
        kind is KeyKind.ID or (kind is KeyKind.CODE and len(value) >= _SHORTEST_CODE)
    )
    return Placing("" if is_variable else key, is_firm, identifies, shape is None)
