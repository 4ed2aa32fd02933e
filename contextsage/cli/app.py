"""Registers the commands and runs a command line."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from contextsage.cli import errors, options
from contextsage.cli.commands import (
    actions,
    audit,
    erase,
    findings,
    imports,
    maintain,
    messages,
    records,
    report,
    serve,
    stats,
    trace,
)
from contextsage.cli.content import expand_places
from contextsage.cli.demo.command import demo
from contextsage.cli.errors import ExitCode
from contextsage.cli.garbage import collect_garbage_rarely
from contextsage.cli.output import terminal
from contextsage.errors import NotFoundError


class _Command(TyperCommand):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _show_as_flag(super().get_help_option(ctx))


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> TyperOption | None:
        return _show_as_flag(super().get_help_option(ctx))


def run(arguments: Sequence[str] | None) -> int:
    """Runs a command line, prints any error as one line, and returns the exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments
    terminal.bind_streams()
    with errors.print_warnings_as_lines():
        try:
            command = typer.main.get_command(build_app())
            status = command.main(arguments or ["--help"], "contextsage", standalone_mode=False)
        except NotFoundError as error:
            errors.print_error(error)
            return ExitCode.NOTHING
        except Exception as error:
            errors.print_error(error)
            return ExitCode.ERROR
    return int(status or ExitCode.OK)


def build_app() -> typer.Typer:
    """Builds the Typer application, with the commands in the sections of `--help`."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog="Exit codes: 0 found or done, 1 nothing found or problems found, 2 error.",
    )
    app.callback()(_take_global_options)
    _add_commands(app, "Try it", demo, imports.import_)
    _add_commands(
        app,
        "Read the records",
        records.threads,
        records.history,
        records.show,
        trace.trace,
        stats.stats,
    )
    _add_commands(app, "Read the messages", messages.recover, messages.search, messages.explain)
    _add_commands(app, "Follow the agent", actions.uses, actions.actions, actions.context)
    _add_commands(
        app,
        "Audit",
        serve.serve,
        findings.findings,
        audit.verify,
        audit.heads,
        report.report,
        audit.export,
    )
    _add_commands(app, "Maintain", maintain.backfill, erase.forget, erase.prune)
    database = typer.Typer(cls=_Group, help="Manage the store's schema.")
    _add_commands(database, "Commands", maintain.upgrade)
    app.add_typer(database, name="db", rich_help_panel="Maintain")
    keys = typer.Typer(cls=_Group, help="Manage the store's key.")
    _add_commands(keys, "Commands", maintain.rotate)
    app.add_typer(keys, name="key", rich_help_panel="Maintain")
    return app


def _add_commands(app: typer.Typer, section: str, *commands: errors.Command) -> None:
    for command in commands:
        wrapped = collect_garbage_rarely()(errors.handle_closed_pipe(expand_places(command)))
        app.command(command.__name__.rstrip("_"), cls=_Command, rich_help_panel=section)(wrapped)


def _show_as_flag(option: TyperOption | None) -> TyperOption | None:
    """Does for Typer's own `--help` what `options.make_flag` does for our flags."""
    if option is not None:
        option.metavar = ""
    return option


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        terminal.say(f"contextsage {version('contextsage')}")
        raise typer.Exit


def _take_global_options(
    version: Annotated[
        bool,
        options.make_flag(
            "--version", callback=_print_version, is_eager=True, help="Show the version."
        ),
    ] = False,
) -> None:
    """Trace the facts in an agent's summaries to their sources, and recover what was dropped."""
