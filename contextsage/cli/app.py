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
    recovering,
    terminal,
    tracing,
    upkeep,
)
from contextsage.cli.status import Status
from contextsage.errors import NotFoundError

_SECTIONS: dict[str, list[failures.Command]] = {
    "Try it": [demo.demo],
    "Read the records": [listing.threads, listing.history, listing.show, tracing.trace],
    "Read the messages": [recovering.recover, recovering.search, recovering.explain],
    "Audit": [auditing.verify, auditing.heads, exporting.report, exporting.export],
    "Maintain": [upkeep.backfill, erasing.forget, erasing.prune],
}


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
    for section, commands in _SECTIONS.items():
        for command in commands:
            app.command(rich_help_panel=section)(failures.ending_with_its_pipe(command))
    database = typer.Typer(help="Manage the store's schema.")
    database.command()(failures.ending_with_its_pipe(upkeep.upgrade))
    app.add_typer(database, name="db", rich_help_panel="Maintain")
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"contextsage {version('contextsage')}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Trace the facts in an agent's summaries to their sources, and recover what was dropped."""
