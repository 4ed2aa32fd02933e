"""The table of commands."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from contextsage.cli import (
    auditing,
    demo,
    erasing,
    exporting,
    failures,
    listing,
    options,
    recovering,
    terminal,
    tracing,
    upkeep,
)
from contextsage.cli.status import Status
from contextsage.errors import NotFoundError


def run(arguments: Sequence[str] | None) -> int:
    """See `main`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    terminal.prepare()
    with failures.warnings_as_lines():
        try:
            command = typer.main.get_command(build())
            status = command.main(arguments or ["--help"], "contextsage", standalone_mode=False)
        except NotFoundError as error:
            failures.report(error)
            return Status.NOTHING
        except Exception as error:
            failures.report(error)
            return Status.ERROR
    return int(status or Status.OK)


def build() -> typer.Typer:
    """The application."""
    app = typer.Typer(
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Exit codes: 0 found or done, 1 nothing found or problems found, 2 error.",
    )
    app.callback()(_root)
    _add(app, "Try it", demo.demo)
    _add(app, "Read the records", listing.threads, listing.history, listing.show, tracing.trace)
    _add(app, "Read the messages", recovering.recover, recovering.search, recovering.explain)
    _add(app, "Audit", auditing.verify, auditing.heads, exporting.report, exporting.export)
    _add(app, "Maintain", upkeep.backfill, erasing.forget, erasing.prune)
    database = typer.Typer(help="Manage the store's schema.")
    _add(database, "Commands", upkeep.upgrade)
    app.add_typer(database, name="db", rich_help_panel="Maintain")
    return app


def _add(app: typer.Typer, section: str, *commands: failures.Command) -> None:
    for command in commands:
        app.command(rich_help_panel=section)(failures.ending_with_its_pipe(command))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"contextsage {version('contextsage')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        options.flag("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Trace the facts in an agent's summaries to their sources, and recover what was dropped."""
