"""Divides a text into units by their kind, and shortens the repetitive ones."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from contextsage.analysis.blobs import without_blobs
from contextsage.analysis.json_folding import find_json
from contextsage.analysis.logs import find_logs
from contextsage.analysis.routes import FenceRoutes, Router, Routes, find_routed
from contextsage.analysis.shortening import shortened
from contextsage.analysis.thresholds import THRESHOLDS
from contextsage.analysis.units import ContentKind, Folded, Policy, Unit

DEFAULT_CODE_LANGUAGES = ("python", "sql", "bash")

Finder = Callable[[str, int, int], Iterable[Unit]]


class Folder:
    """Holds settings alone, so one instance serves any number of threads at once."""

    def __init__(
        self,
        policy: Policy = Policy.BALANCED,
        code_languages: Iterable[str] | None = None,
        routes: Routes | None = None,
        fence_routes: FenceRoutes | None = None,
    ) -> None:
        router = Router(routes, fence_routes)
        self._finders: list[Finder] = [
            *(partial(find_routed, *route) for route in router.patterns),
            partial(find_logs, THRESHOLDS[policy]),
            find_json,
        ]

    def fold(self, text: str) -> Folded:
        """The units of `text`, and the text that the summary model reads in its place."""
        units = tuple(_finished(text, one) for one in _divided(self._finders, text, 0, len(text)))
        parts = (text[u.start : u.end] if u.replacement is None else u.replacement for u in units)
        return Folded("".join(parts), units)

    def shorten(self, text: str, max_characters: int) -> str:
        """At most that many characters of `text`: folded first, and then cut."""
        return (
            text if len(text) <= max_characters else shortened(self.fold(text).text, max_characters)
        )


def _divided(finders: Sequence[Finder], text: str, start: int, end: int) -> Iterator[Unit]:
    if start == end:
        return
    if not finders:
        yield Unit(ContentKind.TEXT, start, end)
        return
    for unit in finders[0](text, start, end):
        yield from _divided(finders[1:], text, start, unit.start)
        yield unit
        start = unit.end
    yield from _divided(finders[1:], text, start, end)


def _finished(text: str, unit: Unit) -> Unit:
    folded = without_blobs(
        text[unit.start : unit.end] if unit.replacement is None else unit.replacement
    )
    return unit._replace(replacement=folded if len(folded) < unit.end - unit.start else None)
