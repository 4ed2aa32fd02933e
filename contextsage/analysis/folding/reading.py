"""One text on its way through the finders of each kind of content."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from contextsage.analysis.folding.thresholds import Thresholds
from contextsage.analysis.units import ContentKind, Unit
from contextsage.records import Limit


@dataclass(slots=True)
class Reading:
    """What the finders share."""

    text: str
    thresholds: Thresholds
    skipped: set[Limit]
    fold_inner: Callable[[str], str]
    """Folds a text that is quoted in this one, such as a JSON string."""
    _position: int = 0
    _line: int = 1

    def line_number(self, position: int) -> int:
        """Counts on from the previous answer, so that many logs in one text stay linear."""
        self._line += self.text.count("\n", self._position, position)
        self._line -= self.text.count("\n", position, self._position)
        self._position = position
        return self._line


Finder = Callable[[Reading, int, int], Iterable[Unit]]
"""Gives the units that it knows between two positions, in order."""


def divided(finders: Sequence[Finder], reading: Reading, start: int, end: int) -> Iterator[Unit]:
    """Each finder gets what those before it left. The rest is text."""
    if start == end:
        return
    if not finders or (end - start <= 2 and reading.text[start:end].isspace()):
        yield Unit(ContentKind.TEXT, start, end)
        return
    for unit in finders[0](reading, start, end):
        yield from divided(finders[1:], reading, start, unit.start)
        yield unit
        start = unit.end
    yield from divided(finders[1:], reading, start, end)
