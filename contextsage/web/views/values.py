"""Holds the views of a thread's values."""

from collections.abc import Callable, Mapping

from starlette.responses import Response

from contextsage.analysis.types import SENTENCE_KINDS
from contextsage.errors import NotFoundError
from contextsage.report.quoting import quote_around
from contextsage.report.values import Value
from contextsage.web.thread_visit import ThreadVisit
from contextsage.web.visit import Visit

_VALUES_PER_PAGE = 50
_MOST_PLACES = 20

_FILTERS: Mapping[str, Callable[[Value], bool]] = {
    "all": lambda _: True,
    "made-up": lambda one: one.invention is not None,
    "instructions": lambda one: one.kind in SENTENCE_KINDS,
    "dropped": lambda one: one.was_dropped,
    "kept": lambda one: one.was_kept,
}


async def list_values(visit: Visit) -> Response:
    """Lists the values, the important first."""
    show = visit.choice("show", _FILTERS)
    thread = await ThreadVisit.open(visit)
    values = await thread.read_values()
    page = visit.cut_page(list(filter(_FILTERS[show], values.all)), _VALUES_PER_PAGE)
    return await thread.show("thread_values.html", show=show, page=page, values=values)


async def show_value(visit: Visit) -> Response:
    """Shows where a value came from, what each compaction did with it, and which calls used it."""
    thread = await ThreadVisit.open(visit)
    if (value := (await thread.read_values()).by_id.get(visit.required("fact"))) is None:
        raise NotFoundError("no record of this conversation has that value")
    invented = []
    if value.invention:
        step, span = value.invention
        invented = quote_around(thread.conversation.read_summary(step).text, [span])
    places = await visit.run(value.list_places)
    return await thread.show(
        "value.html",
        value=value,
        invented=invented,
        page=visit.cut_page(places, _MOST_PLACES),
        calls=await thread.poll_calls(),
    )
