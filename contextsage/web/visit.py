"""Holds what one admitted request may read, and reads its parameters."""

import math
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse

from contextsage._util.bounded_cache import Key
from contextsage._util.workers import run_in_worker
from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.formats.labels import Labels
from contextsage.records import Head
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import reader_of, with_store
from contextsage.report.rendering import Renderer, load_renderer
from contextsage.store import ProvenanceStore
from contextsage.store.overview import StoreOverview
from contextsage.store.queries.overview import Stamp
from contextsage.web import cache as caching
from contextsage.web.cache import Answer, Cache
from contextsage.web.links import Links, Parameter


class _AboutThread(Protocol):
    @property
    def thread_id(self) -> str: ...


T = TypeVar("T")
About = TypeVar("About", bound=_AboutThread)

_MOST_DIGITS = 9
_FILTERS = ("from", "to", "producer", "model", "label")


class Site(NamedTuple):
    """Holds what all the requests to one application share."""

    store: ProvenanceStore
    recovery: Recovery | None
    heads: Sequence[Head]
    cache: Cache


class Slice(NamedTuple, Generic[T]):
    """Holds one numbered page of a list."""

    items: Sequence[T]
    number: int
    pages: int
    first: int
    """Counts the items before it."""
    total: int


def get_renderer() -> Renderer:
    """Returns the renderer of the explorer's templates."""
    return load_renderer(__package__, "explorer.js")


class Visit:
    """Is all that a view is given, so that no view can read outside the request's scope."""

    def __init__(self, site: Site, request: Request, labels: Labels) -> None:
        self.request, self.cache, self._heads = request, site.cache, site.heads
        self.store = site.store.scoped(**labels) if labels else site.store
        self.recovery = _narrow(site.recovery, labels) if site.recovery else None
        self.overview = StoreOverview(self.store)
        self.links = Links(quote(request.scope.get("root_path", "").rstrip("/")))
        self.path = request.path_params["path"]
        self.stamp = Stamp()
        self._deadline = time.monotonic() + caching.PATIENCE_SECONDS

    async def begin(self) -> None:
        """Notes the state of the store, and has the cache forget all if a thread was erased."""
        self.stamp = await self.run(self.overview.stamp)
        self.cache.kept.note_erasures(self.store.location, self.stamp.erasures)

    async def run(self, work: Callable[[], T]) -> T:
        """Runs blocking work in a worker, from which an async checkpointer can be reached."""
        return await run_in_worker(work, "explorer")

    async def poll(
        self, thread_id: str | None, name: Hashable, stamp: Hashable, work: Callable[[], T]
    ) -> Answer[T]:
        """Gives the latest result of slow work, for which the page waits only briefly."""
        return await self.cache.poll(self.key(thread_id, name), stamp, work, self._deadline)

    def key(self, thread_id: str | None, name: Hashable) -> Key:
        """Names a result that only this scope may have."""
        return Key(self.overview.scope, thread_id, name)

    def forget(self, thread_id: str | None) -> None:
        """Has the next request read a thread anew, or work out what is about all threads."""
        self.cache.forget(self.overview.scope, thread_id)
        if self.recovery:
            self.cache.forget(reader_of(self.recovery).record_log.scope, thread_id)

    async def keep_visible(self, items: Sequence[About]) -> list[About]:
        """A cached result may be older than the moment at which a thread left the scope."""
        names = {one.thread_id for one in items}
        visible = await self.run(lambda: self.overview.filter_visible(names)) if names else set()
        return [one for one in items if one.thread_id in visible]

    def list_heads(self, thread_id: str | None = None) -> list[Head]:
        """Lists the exported heads. A scope gets its own alone, since a head names its thread."""
        heads = [head for head in self._heads if thread_id in (None, head.thread_id)]
        if not self.overview.scope.is_limited:
            return heads
        visible = self.overview.filter_visible({head.thread_id for head in heads})
        return [head for head in heads if head.thread_id in visible]

    def render(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        """Renders a page. That may read, so it belongs in a worker."""
        shared = {"visit": self, "links": self.links, "to": None, "query": ""}
        return HTMLResponse(get_renderer().render(template, **shared | values), status)

    async def show(self, template: str, **values: Any) -> HTMLResponse:
        """Renders a page in a worker."""
        return await self.run(lambda: self.render(template, **values))

    def vary(self, fragment: str = "", /, **changes: Parameter) -> str:
        """Addresses this view with some parameters changed, or removed by None."""
        given = self.request.query_params
        kept: dict[str, Parameter] = {name: given.getlist(name) for name in given}
        return self.links.page(self.path, fragment, **kept | changes)

    def elsewhere(self, path: str, /, **changes: Parameter) -> str:
        """Addresses another view across threads, with the same filters."""
        given = self.request.query_params
        kept: dict[str, Parameter] = {
            name: list(filter(None, given.getlist(name))) for name in _FILTERS
        }
        return self.links.page(path, **kept | changes)

    def text(self, name: str) -> str | None:
        """Reads an optional parameter."""
        if "\0" in (given := self.request.query_params.get(name, "")):
            raise ConfigurationError(f"“{name}” has a character that no name can have")
        return given or None

    def required(self, name: str) -> str:
        """Reads a parameter that the view cannot do without."""
        if (given := self.request.query_params.get(name)) is None:
            raise ConfigurationError(f"the address lacks its “{name}”")
        return given

    def choice(self, name: str, options: Collection[str]) -> str:
        """Reads a parameter that is one of `options`, by default the first."""
        given = self.text(name) or next(iter(options))
        if given not in options:
            raise ConfigurationError(f"“{name}” must be one of: {', '.join(options)}")
        return given

    def number(self, name: str) -> int | None:
        """Reads an optional parameter that counts from 1."""
        if (given := self.text(name)) is None:
            return None
        if not (given.isdecimal() and len(given) <= _MOST_DIGITS and int(given)):
            raise ConfigurationError(f"“{name}” must be a whole number from 1")
        return int(given)

    def cut_page(self, items: Sequence[T], size: int, holding: int | None = None) -> Slice[T]:
        """Cuts out the page that was asked for, or the one `holding` the item of that index."""
        pages = max(math.ceil(len(items) / size), 1)
        number = self.number("page") or 1 if holding is None else holding // size + 1
        if number > pages:
            raise NotFoundError(f"there is no page {number:,}: the last is {pages:,}")
        first = (number - 1) * size
        return Slice(items[first : first + size], number, pages, first, len(items))


def _narrow(recovery: Recovery, labels: Labels) -> Recovery:
    if not labels:
        return recovery
    return with_store(recovery, reader_of(recovery).store.scoped(**labels))
