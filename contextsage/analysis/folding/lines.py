"""A stretch of text as lines."""

from functools import cached_property
from itertools import accumulate

from contextsage.analysis.units import ContentKind, Unit


class Lines:
    """Only a line feed ends a line. A carriage return before it is no part of the line."""

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text = text[start:end]
        self._start = start
        self._raw = self.items = self.text.split("\n")
        self.newline = "\n"
        if "\r" in self.text:
            self.items = [line.removesuffix("\r") for line in self._raw]
            self.newline = "\r\n" if self._raw[0].endswith("\r") else "\n"

    def offset(self, index: int) -> int:
        """Where a line starts in the whole text."""
        return self._start + self._lengths[index] + index

    def unit(
        self, kind: ContentKind, rows: range, bulk: bool = False, kept: list[str] | None = None
    ) -> Unit:
        """The unit of those `rows`. The lines `kept` stand for it, if it was folded."""
        end = self.offset(rows[-1]) + len(self.items[rows[-1]])
        replacement = None if kept is None else self.newline.join(kept)
        return Unit(kind, self.offset(rows[0]), end, bulk, replacement)

    @cached_property
    def _lengths(self) -> list[int]:
        return [0, *accumulate(map(len, self._raw))]
