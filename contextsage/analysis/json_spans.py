"""Finding the JSON documents in a text."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# A number with a fraction stays the bytes it was written as, so that 19.90 is not made 19.9.
_DECODER = json.JSONDecoder(parse_float=str.encode, parse_constant=str.encode)
_OPENING = re.compile(r'\{\s{0,200}+"|\[\s{0,200}+[\[{"\d-]')
_FIRST_WINDOW = 2_048
_WINDOW_GROWTH = 16
_LONGEST_LITERAL = 12

TOO_DEEP = object()


class Document(NamedTuple):
    """A JSON object or array in a text."""

    start: int
    end: int
    value: Any
    """`TOO_DEEP` if it could not be read for its nesting."""


def decoded(text: str) -> Any:
    """The object or array that is all of `text`, or None."""
    try:
        value = _DECODER.decode(text)
    except ValueError:
        return None
    except RecursionError:
        return TOO_DEEP
    return value if isinstance(value, dict | list) else None


def documents(text: str, start: int, end: int) -> Iterator[Document]:
    """The outermost ones, in order. No character is read more than a few times."""
    while opening := _OPENING.search(text, start, end):
        value, start = _read(text, opening.start(), end)
        if value is not None:
            yield Document(opening.start(), start, value)


def _read(text: str, start: int, end: int) -> tuple[Any, int]:
    """The value at `start`, or None; and where to go on."""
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
            line_end = text.find("\n", start + min(len(window), _FIRST_WINDOW) // 4, end)
            return TOO_DEEP, end if line_end < 0 else line_end
        else:
            return value, start + length
