"""Holds the `serve` command."""

import secrets
from typing import Annotated

from typer import Option

from contextsage.cli import options
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.stores import open_existing_store


def serve(
    port: Annotated[
        int, Option("--port", min=1, max=65535, metavar="PORT", help="The port to listen on.")
    ] = 8642,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Explore the threads in a browser. Nothing can be changed from there."""
    with open_existing_store(db, label) as store:
        import uvicorn
        from starlette.requests import Request

        from contextsage.web import create_app

        token = secrets.token_urlsafe(32)

        def authorize(request: Request) -> dict[str, str] | None:
            given = request.query_params.get("token", "")
            return {} if secrets.compare_digest(given.encode(), token.encode()) else None

        link = f"http://127.0.0.1:{port}/?token={token}"
        if as_json:
            terminal.print_json({"url": link})
        else:
            terminal.say(f"Open {link}")
        uvicorn.run(create_app(store, authorize=authorize), port=port, log_level="error")
    return ExitCode.OK
