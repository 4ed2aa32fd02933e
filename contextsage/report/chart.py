"""Lays out the chart of tokens before and after each compaction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from contextsage.report.model import TimelineEntry

_WIDTH, _HEIGHT = 1100, 220
_LEFT, _TOP, _BOTTOM = 64, 22, 26
_GRID_LINES = 4
_LABELS = 16


class Drop(NamedTuple):
    """Draws one compaction as a line from its size before down to its size after."""

    entry: TimelineEntry
    x: float
    before: float
    after: float
    labelled: bool


class Chart(NamedTuple):
    """Holds the chart's geometry, in the units of the SVG's view box."""

    drops: list[Drop]
    grid: list[tuple[int, float]]
    """Gives each grid line's number of tokens and its height."""
    slot: float
    """Gives the width that each compaction has."""
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT


def lay_out_chart(entries: Sequence[TimelineEntry]) -> Chart:
    """Lays the compactions out from left to right, on an axis that starts at zero."""
    most = max(max(entry.record.input_tokens, entry.record.output_tokens, 1) for entry in entries)
    step = _round_up_step(most / _GRID_LINES)
    top = math.ceil(most / step) * step
    slot = (_WIDTH - _LEFT) / len(entries)
    every = math.ceil(len(entries) / _LABELS)

    def scale(tokens: int) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - tokens / top), 1)

    drops = [
        Drop(
            entry,
            x=round(_LEFT + slot * (entry.column + 0.5), 1),
            before=scale(entry.record.input_tokens),
            after=scale(entry.record.output_tokens),
            labelled=entry.column % every == 0,
        )
        for entry in entries
    ]
    return Chart(drops, [(tokens, scale(tokens)) for tokens in range(0, top + 1, step)], slot)


def _round_up_step(least: float) -> int:
    """Returns the first of 1, 2, 5, 10, 20 and so on that reaches `least`."""
    power = int(10 ** math.floor(math.log10(max(least, 1))))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
