"""Builds the explorer's ASGI application, in which every request passes one check."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from contextsage._util.bounded_cache import BoundedCache
from contextsage.errors import ConfigurationError, ContextSageError, NotFoundError
from contextsage.formats.labels import Labels
from contextsage.records import Head
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import cache_of
from contextsage.store import ProvenanceStore
from contextsage.web.cache import Cache
from contextsage.web.failures import describe_failure
from contextsage.web.views import overview, search, summaries, thread, values
from contextsage.web.visit import Site, Visit, get_renderer

Decision = Labels | Response | None
Authorize = Callable[[Request], Decision | Awaitable[Decision]]
View = Callable[[Visit], Awaitable[Response]]

VIEWS: Mapping[str, View] = {
    "": overview.show_overview,
    "uses": overview.list_uses,
    "findings": overview.list_concerns,
    "instructions": overview.list_concerns,
    "losses": overview.list_concerns,
    "integrity": overview.show_integrity,
    "terms": overview.show_terms,
    "search": search.show_results,
    "thread": thread.show_story,
    "thread/find": thread.find_message,
    "thread/message": thread.show_moment,
    "thread/calls": thread.show_calls,
    "thread/checks": thread.show_checks,
    "thread/report": thread.download_report,
    "thread/summaries": summaries.list_summaries,
    "thread/summary": summaries.show_summary,
    "thread/values": values.list_values,
    "thread/value": values.show_value,
}

_POLICY = "connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def create_app(
    store: ProvenanceStore,
    recovery: Recovery | None = None,
    *,
    authorize: Authorize,
    heads: Iterable[Head] = (),
) -> Starlette:
    """Returns the explorer, a read-only ASGI application that can be mounted under any path.

    Args:
        store: The records to show.
        recovery: Where to read the messages. Without it, the pages say what they cannot show.
        authorize: Is called with each Starlette `Request`, and may be async. It returns the labels
            to which the store is scoped for that request, or `{}` for every thread. To refuse, it
            returns None or a `Response`, or raises an `HTTPException`.
        heads: Heads that were exported earlier, which reveal that records were deleted.
    """
    if not isinstance(store, ProvenanceStore) or not isinstance(recovery, Recovery | None):
        raise ConfigurationError("create_app takes a ProvenanceStore, and then a Recovery or None")
    if not callable(authorize):
        raise ConfigurationError("authorize must be a function of the request")
    kept = BoundedCache() if recovery is None else cache_of(recovery)
    site = Site(store, recovery, list(heads), Cache(kept))
    if not all(isinstance(head, Head) for head in site.heads):
        raise ConfigurationError("heads must hold Head values")
    get_renderer().compile_all()
    headers = _HEADERS | {"Content-Security-Policy": f"{get_renderer().policy}; {_POLICY}"}

    async def respond(request: Request) -> Response:
        decision = await _decide(authorize, request)
        response = (
            decision if isinstance(decision, Response) else await _serve(site, request, decision)
        )
        for name, value in headers.items():
            response.headers.setdefault(name, value)
        return response

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        await site.cache.close()

    routes = [Route("/{path:path}", respond, methods=["GET", "POST"])]
    return Starlette(routes=routes, lifespan=lifespan)


async def _decide(authorize: Authorize, request: Request) -> Labels | Response:
    """Anything but a mapping refuses, so that a mistaken `True` or `False` opens nothing."""
    try:
        decision = await run_in_threadpool(authorize, request)
        if inspect.isawaitable(decision):
            decision = await decision
    except HTTPException as refusal:
        return PlainTextResponse(str(refusal.detail), refusal.status_code, refusal.headers)
    if isinstance(decision, Mapping | Response):
        return decision
    return PlainTextResponse("You may not use this explorer.", 403)


async def _serve(site: Site, request: Request, labels: Labels) -> Response:
    try:
        visit = Visit(site, request, labels)
    except ConfigurationError as error:
        return PlainTextResponse(f"Your access is not valid: {error}.", 403)
    try:
        if (view := VIEWS.get(visit.path)) is None:
            raise NotFoundError("there is no page at this address")
        await visit.begin()
        if request.method != "POST":
            return await view(visit)
        if view is search.show_results:
            return await search.submit_search(visit)
        # Any other page's form asks for it to be worked out anew.
        visit.forget(visit.text("id"))
        return RedirectResponse(visit.vary(), 303)
    except Exception as error:
        status, reason = _choose_status(error), describe_failure(error)
        return visit.render("failure.html", status, code=status, reason=reason)


def _choose_status(error: Exception) -> int:
    if isinstance(error, NotFoundError):
        return 404
    if isinstance(error, ConfigurationError):
        return 400
    return 503 if isinstance(error, ContextSageError) else 500
