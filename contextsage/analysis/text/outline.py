"""Reduces the lines of a text to their forms, so that each rule reads a form once.

No rule tells one digit from another, and a long log or table has few distinct lines once its digits
are zeroed. A form keeps every character in its position.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterator
from copy import copy
from itertools import accumulate, compress, count
from operator import add
from typing import Self

from contextsage._util.cached import cached_property
from contextsage.analysis.text.log_templates import zero_digits

# This is a UUID or a hash. With a digit before a letter, it is no word, number or measure.
_HEXADECIMAL = re.compile(
    r"[0a-f](?=[0a-f]{7})(?<![A-Za-z0].)(?<!0\..)"
    r"(?:[0a-f]{7}(?:-[0a-f]{4}){3}-[0a-f]{12}|(?:(?<=0)0*+|[a-f]*+0++)[a-f][0a-f]*+)(?![A-Za-z0])"
)


class Outline:
    """Holds the form of each line of `text`. Only a line feed ends a line."""

    def __init__(self, text: str, forms: list[str], start: int = 0) -> None:
        self.text, self.forms, self._start = text, forms, start

    @classmethod
    def of(cls, text: str) -> Self:
        """Outlines all of `text`."""
        forms = zero_digits(text).split("\n")
        # Equal forms become one object, which saves memory and makes each look-up faster.
        return cls(text, list(map(dict[str, str]().setdefault, forms, forms)))

    @classmethod
    def of_records(cls, text: str, start: int, end: int) -> Self:
        """Outlines JSON as if a line ended after each record."""
        return cls(text, cls.of(text[start:end].replace("},", "}\n")).forms, start)

    @cached_property
    def starts(self) -> list[int]:
        """These are the positions of the lines in `text`."""
        return list(map(add, accumulate(map(len, self.forms[:-1]), initial=0), count(self._start)))

    @property
    def end(self) -> int:
        """This is the position after its last line."""
        return self.starts[-1] + len(self.forms[-1])

    @cached_property
    def counts(self) -> Counter[str]:
        """This counts the lines of each form."""
        return Counter(self.forms)

    @cached_property
    def coarse(self) -> "Outline":
        """In this outline, hashes and UUIDs of one length are alike too."""
        joined, changes = _HEXADECIMAL.subn(_blur, "\n".join(self.counts))
        if not changes:
            return copy(self)  # to hold itself would keep it until the garbage is collected
        blurred = joined.split("\n")
        by_form = dict(
            zip(self.counts, map(dict[str, str]().setdefault, blurred, blurred), strict=True)
        )
        coarse = Outline(self.text, list(map(by_form.__getitem__, self.forms)), self._start)
        coarse.starts = self.starts
        return coarse

    def clip(self, start: int, end: int) -> "Outline":
        """Gives the outline of `text[start:end]`, whose edges may lie within lines."""
        if start == self._start == 0 and end == len(self.text):
            return self
        first, last = (bisect_right(self.starts, edge) - 1 for edge in (start, end))
        forms = self.forms[first : last + 1]
        forms[-1] = forms[-1][: end - self.starts[last]]
        forms[0] = forms[0][start - self.starts[first] :]
        return Outline(self.text, forms, start)

    def find_lines(self, wanted: Container[str]) -> Iterator[tuple[int, str]]:
        """Yields the position and the form of each line whose form is wanted."""
        for line in compress(count(), map(wanted.__contains__, self.forms)):
            yield self.starts[line], self.forms[line]


OutlineOf = Callable[[str], Outline]
"""This is `Outline.of`, or a cache of it that the stages of one analysis share."""


def _blur(found: re.Match[str]) -> str:
    run = found[0]
    first = "0" if run[0] == "0" else "a"
    if "-" in run:
        return f"{first}a00000a-000a-000a-000a-00000000000a"
    return f"{first}{'0' * (len(run) - 2)}a"
