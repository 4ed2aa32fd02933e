"""Builds the explorer's ASGI application."""

from collections.abc import Callable, Mapping
from html import escape
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from contextsage.errors import NotFoundError
from contextsage.report import render_report
from contextsage.store.api import ProvenanceStore, with_labels

Authorize = Callable[[Request], Mapping[str, str] | None]


def create_app(store: ProvenanceStore, *, authorize: Authorize) -> Starlette:
    """Returns an application that lists the threads and shows the report of each."""

    def show(request: Request) -> Response:
        if (labels := authorize(request)) is None:
            return PlainTextResponse("Access was refused.", 403)
        visible = with_labels(store, labels)
        if (thread_id := request.query_params.get("thread")) is not None:
            try:
                return HTMLResponse(render_report(visible, thread_id))
            except NotFoundError:
                return PlainTextResponse("There is no such thread.", 404)
        kept = request.query_params
        links = (
            f'<li><a href="?{escape(urlencode({**kept, "thread": one.thread_id}))}">'
            f"{escape(one.thread_id)}</a>"
            for one in visible.threads()
        )
        return HTMLResponse(f"<!doctype html><title>Threads</title><ul>{''.join(links)}</ul>")

    return Starlette(routes=[Route("/", show)])
