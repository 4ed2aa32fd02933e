"""Finds the JSON documents in a text."""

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


class JsonSeries(NamedTuple):
    """Holds one JSON object or array, or several in a row.

    Several are JSON Lines, or the complete elements of an array that was cut off.
    """

    start: int
    end: int
    values: list[Any]
    """A value is `TOO_DEEP` if it is nested too deeply to decode."""
    separator: str = ""


def is_json(text: str) -> bool:
    """Tells whether all of `text` is one JSON value."""
    try:
        return _DECODER.raw_decode(text)[1] == len(text)
    except (ValueError, RecursionError):
        return False


def find_documents(text: str, start: int, end: int) -> Iterator[JsonSeries]:
    """Yields the outermost documents in order, with adjacent ones joined into a series."""
    series = None
    for first, last, value in _find_values(text, start, end):
        if series and (gap := _SEPARATOR.fullmatch(text, series.end, first)):
            series.values.append(value)
            series = JsonSeries(series.start, last, series.values, gap[0])
            continue
        if series:
            yield series
        series = JsonSeries(first, last, [value])
    if series:
        yield series


def _find_values(text: str, start: int, end: int) -> Iterator[tuple[int, int, Any]]:
    if text.find("{", start, end) < 0 and text.find("[", start, end) < 0:
        return
    # Broken JSON is read again for the whole values in it, but not without bound.
    allowance = (end - start) * _REREADS
    while opening := _OPENING.search(text, start, end):
        value, start = _decode_value(text, opening.start(), end)
        if value is not None:
            yield opening.start(), start, value
        elif (allowance := allowance - (start - opening.start())) > 0:
            start = opening.start() + 1


def _decode_value(text: str, start: int, end: int) -> tuple[Any, int]:
    """Returns the value at `start`, or None, and the position that the decoder reached."""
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
