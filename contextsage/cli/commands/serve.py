"""Holds the `serve` command."""

import gc
import socket
import sys
from contextlib import nullcontext, suppress
from typing import Annotated

from typer import Option

from contextsage.cli import options
from contextsage.cli.commands.audit import read_heads
from contextsage.cli.commands.report import HeadsFile
from contextsage.cli.content import DEMO_CHECKPOINTS, Places
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.stores import open_existing_store
from contextsage.errors import ConfigurationError

_LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8642
_EVERY_ADDRESS = ("0.0.0.0", "::")
_CLOSING_SECONDS = 3


def serve(
    host: Annotated[
        str,
        Option(
            "--host",
            metavar="ADDRESS",
            help="Listen here. Any address but loopback opens it to the network, unencrypted.",
        ),
    ] = _LOOPBACK,
    port: Annotated[
        int | None,
        Option(
            "--port",
            min=0,
            max=65535,
            metavar="PORT",
            help=f"Listen on this port. By default {_USUAL_PORT}, or a free one if that is taken.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option("--allow-host", metavar="NAME", help="Also answer under this name, as of a proxy."),
    ] = None,
    heads_file: HeadsFile = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Explore the threads in a browser. Nothing can be changed from there."""
    heads = [] if heads_file is None else read_heads(heads_file)
    has_content = places.are_given or DEMO_CHECKPOINTS.exists()
    with (
        open_existing_store(db, label) as store,
        places.open(store) if has_content else nullcontext() as recovery,
        _listen(host, port) as listener,
    ):
        import uvicorn

        from contextsage.web import create_app
        from contextsage.web.gate import TokenGate, is_loopback

        address, port = listener.getsockname()[:2]
        name = socket.gethostname() if address in _EVERY_ADDRESS else host
        is_public = not is_loopback(address)
        gate = TokenGate(port, [name, *(allow_host or ())], is_public=is_public)
        app = create_app(store, recovery, authorize=gate, heads=heads)
        if is_public:
            terminal.note(
                f"warning: listening on {address}, so other machines can connect. The token and "
                "the conversations cross the network unencrypted: put a TLS proxy in front."
            )
        link = f"http://{f'[{name}]' if ':' in name else name}:{port}/?token={gate.token}"
        gc.collect()
        gc.freeze()  # or else each full collection would hold a page up to walk the imports
        _announce(link, has_content, as_json)
        config = uvicorn.Config(
            app,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    return ExitCode.OK


def _listen(host: str, port: int | None) -> socket.socket:
    """Listens before the link is printed, so that the link works at once."""
    if not host:  # to the system that would mean every address
        raise ConfigurationError("--host is empty: name an address, such as 127.0.0.1")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError, TypeError):
            return socket.create_server((host, _USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        where = f"{host}, port {port}" if port else host
        raise ConfigurationError(f"cannot listen on {where}: {reason}") from None


def _announce(link: str, has_content: bool, as_json: bool) -> None:
    if as_json:
        terminal.print_json({"url": link, "holds_content": has_content})
    else:
        terminal.say("Open this link in a browser. Whoever has it can read all that is shown.")
        terminal.say(link)
        if not has_content:
            terminal.say(
                "No messages are shown. For those, add --checkpoints, --storage or --logs."
            )
        terminal.say("Press Ctrl+C to stop.")
    sys.stdout.flush()
