"""The geometry of the chart of tokens before and after each compaction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from contextsage.report.timeline import Stop

_WIDTH, _HEIGHT = 1100, 220
_LEFT, _TOP, _BOTTOM = 64, 22, 26
_GRID_LINES = 4
_LABELS = 16


class Drop(NamedTuple):
    """One compaction: a line from its size before down to its size after."""

    stop: Stop
    x: float
    before: float
    after: float
    labelled: bool


class Chart(NamedTuple):
    """All in the units of the SVG's view box."""

    drops: list[Drop]
    grid: list[tuple[int, float]]
    """Tokens, and their height."""
    slot: float
    """The width that each compaction has."""
    width: int = _WIDTH
    height: int = _HEIGHT
    left: int = _LEFT


def chart_of(stops: Sequence[Stop]) -> Chart:
    """Lays the compactions out from left to right, on an axis that starts at zero."""
    most = max(max(stop.record.input_tokens, stop.record.output_tokens, 1) for stop in stops)
    step = _round_step(most / _GRID_LINES)
    top = math.ceil(most / step) * step
    slot = (_WIDTH - _LEFT) / len(stops)
    every = math.ceil(len(stops) / _LABELS)

    def height(tokens: int) -> float:
        return round(_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - tokens / top), 1)

    drops = [
        Drop(
            stop,
            x=round(_LEFT + slot * (stop.column + 0.5), 1),
            before=height(stop.record.input_tokens),
            after=height(stop.record.output_tokens),
            labelled=stop.column % every == 0,
        )
        for stop in stops
    ]
    return Chart(drops, [(tokens, height(tokens)) for tokens in range(0, top + 1, step)], slot)


def _round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20 and so on that reaches `least`."""
    power = int(10 ** math.floor(math.log10(max(least, 1))))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
