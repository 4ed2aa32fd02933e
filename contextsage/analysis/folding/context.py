"""Defines what the unit finders share, and how they divide a text among themselves."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from contextsage.analysis.folding.thresholds import Thresholds
from contextsage.analysis.text.outline import OutlineOf
from contextsage.analysis.types import ContentKind, Unit
from contextsage.records import Limit


@dataclass(slots=True)
class FoldContext:
    """Holds the text being folded, with the settings and state that its finders share."""

    text: str
    thresholds: Thresholds
    skipped: set[Limit]
    fold_inner: Callable[[str], str]
    """Folds a text that is quoted in this one, such as a JSON string."""
    outline_of: OutlineOf
    _position: int = 0
    _line: int = 1

    def read_forms(self, start: int, end: int) -> list[str]:
        """Returns each line of `text[start:end]` as a form that the lines like it share."""
        if self.text.find("\n", start, end) < 0:  # a lone line has no other to be alike to
            return [self.text[start:end]]
        return self.outline_of(self.text).coarse.clip(start, end).forms

    def count_lines_to(self, position: int) -> int:
        """Returns the number of the line that holds `position`, starting from 1.

        It counts on from the previous call, so that a text with many logs takes linear time.
        """
        self._line += self.text.count("\n", self._position, position)
        self._line -= self.text.count("\n", position, self._position)
        self._position = position
        return self._line


UnitFinder = Callable[[FoldContext, int, int], Iterable[Unit]]
"""A finder yields, in order, the units that it recognizes between two positions."""


def divide(
    finders: Sequence[UnitFinder], context: FoldContext, start: int, end: int
) -> Iterator[Unit]:
    """Splits a span into units. Each finder gets what earlier ones left, and the rest is text."""
    if start == end:
        return
    if not finders or (end - start <= 2 and context.text[start:end].isspace()):
        yield Unit(ContentKind.TEXT, start, end)
        return
    for unit in finders[0](context, start, end):
        yield from divide(finders[1:], context, start, unit.start)
        yield unit
        start = unit.end
    yield from divide(finders[1:], context, start, end)
