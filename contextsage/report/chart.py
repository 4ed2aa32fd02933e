"""Lays out a bar chart in percentages, so that its labels stay legible at any width."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_GRID_LINES = 3
_FEWEST_SLOTS = 12
_BAR_SHARE = 0.72


class Column(NamedTuple):
    """Holds a figure, and the part of it that is drawn in another colour."""

    label: str
    whole: int
    part: int


class Bar(NamedTuple):
    """Places a column. All figures are percentages of the plot."""

    column: Column
    left: float
    whole: float
    part: float


class Chart(NamedTuple):
    """Holds the bars, their width, and each grid line's figure and height."""

    bars: list[Bar]
    width: float
    grid: list[tuple[int, float]]


def lay_out_chart(columns: Sequence[Column]) -> Chart:
    """Lays the columns out from left to right, on an axis that starts at zero."""
    most = max([1, *(max(one.whole, one.part) for one in columns)])
    step = _round_up_step(most / _GRID_LINES)
    top = math.ceil(most / step) * step
    slot = 100 / max(len(columns), 1)
    width = min(slot, 100 / _FEWEST_SLOTS) * _BAR_SHARE

    def scale(figure: int) -> float:
        return round(100 * figure / top, 2)

    bars = [
        Bar(one, round(slot * (at + 0.5) - width / 2, 3), scale(one.whole), scale(one.part))
        for at, one in enumerate(columns)
    ]
    return Chart(bars, round(width, 3), [(one, scale(one)) for one in range(0, top + 1, step)])


def _round_up_step(least: float) -> int:
    """Returns the first of 1, 2, 5, 10, 20 and so on that reaches `least`."""
    power = int(10 ** math.floor(math.log10(max(least, 1))))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
