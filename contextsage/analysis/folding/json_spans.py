"""Finding the JSON documents in a text."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# A number with a fraction stays the bytes it was written as, so that 19.90 is not made 19.9.
_DECODER = json.JSONDecoder(parse_float=str.encode, parse_constant=str.encode)
_OPENING = re.compile(r'\{\s{0,200}+"|\[\s{0,200}+[\[{"\d-]')
_SEPARATOR = re.compile(r"\s*+,\s*+|[ \t\r]*+\n\s*+")
_FIRST_WINDOW = 2_048
_WINDOW_GROWTH = 32
_LONGEST_LITERAL = 12
_REREADS = 4

TOO_DEEP = object()


class Documents(NamedTuple):
    """One JSON object or array, or a series: JSON Lines, or what is whole of a cut-off array."""

    start: int
    end: int
    values: list[Any]
    """A value is `TOO_DEEP` if it could not be read for its nesting."""
    separator: str = ""


def is_json(text: str) -> bool:
    """Whether all of `text` is one value."""
    try:
        return _DECODER.raw_decode(text)[1] == len(text)
    except (ValueError, RecursionError):
        return False


def documents(text: str, start: int, end: int) -> Iterator[Documents]:
    """The outermost ones, in order."""
    series = None
    for first, last, value in _values(text, start, end):
        if series and (gap := _SEPARATOR.fullmatch(text, series.end, first)):
            series.values.append(value)
            series = Documents(series.start, last, series.values, gap[0])
            continue
        if series:
            yield series
        series = Documents(first, last, [value])
    if series:
        yield series


def _values(text: str, start: int, end: int) -> Iterator[tuple[int, int, Any]]:
    # Broken JSON is read again for the whole values in it, but not without bound.
    allowance = (end - start) * _REREADS
    while opening := _OPENING.search(text, start, end):
        value, start = _read(text, opening.start(), end)
        if value is not None:
            yield opening.start(), start, value
        elif (allowance := allowance - (start - opening.start())) > 0:
            start = opening.start() + 1


def _read(text: str, start: int, end: int) -> tuple[Any, int]:
    """The value at `start`, or None; and how far the reading got."""
    # An error counts the lines of all the text before it, so the decoder gets only a window.
    size = _FIRST_WINDOW
    while True:
        window = text[start : min(end, start + size)]
        try:
            value, length = _DECODER.raw_decode(window)
        except json.JSONDecodeError as error:
            cut = error.pos > size - _LONGEST_LITERAL or error.msg.startswith("Unterminated")
            if not cut or start + size >= end:
                return None, start + max(error.pos, 1)
            size *= _WINDOW_GROWTH
        except ValueError:  # an integer of thousands of digits
            return None, start + len(window)
        except RecursionError:
            line_end = text.find("\n", start + len(window) - 1, end)
            return TOO_DEEP, end if line_end < 0 else line_end
        else:
            return value, start + length
