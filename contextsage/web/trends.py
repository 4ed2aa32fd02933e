"""Adds the records up for the overview: in all, by day and by model."""

from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from contextsage.records import Stats
from contextsage.report.chart import Chart, Column, lay_out_chart
from contextsage.store.overview import StoreOverview
from contextsage.store.queries.overview import Choices, Totals
from contextsage.store.queries.paging import Filters

_FEWEST_DAYS, _MOST_DAYS = 14, 90


class Figures(NamedTuple):
    """Holds the overview's counts, and the choices of its filters."""

    totals: Totals
    by_day: Chart
    has_earlier_days: bool
    by_model: Sequence[Stats]
    choices: Choices


def read_figures(overview: StoreOverview, filters: Filters) -> Figures:
    """Reads every record that meets the filters, in the database."""
    days = {
        date.fromisoformat(one.group): one for one in overview.stats("day", filters) if one.group
    }
    span = (max(days) - min(days)).days + 1 if days else 0
    models = [one for one in overview.stats("model", filters) if one.summaries]
    return Figures(
        overview.totals(filters),
        lay_out_chart(_list_days(days, min(max(span, _FEWEST_DAYS), _MOST_DAYS)) if days else []),
        span > _MOST_DAYS,
        sorted(models, key=lambda one: -one.summaries),
        overview.choices(),
    )


def _list_days(days: dict[date, Stats], length: int) -> list[Column]:
    """Gives a column to each day up to the last, also to one without a record."""
    columns = []
    for day in (max(days) - timedelta(back) for back in reversed(range(length))):
        figures = (days[day].summaries, days[day].flagged) if day in days else (0, 0)
        columns.append(Column(f"{day.day} {day:%b %Y}", *figures))
    return columns
