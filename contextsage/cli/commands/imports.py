"""Holds the `import` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from contextsage.cli import options
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.imports import draw_import, note_skipped
from contextsage.cli.output.results import report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_store

_LINES_SHOWN = 5


def import_(
    paths: Annotated[
        list[Path],
        Argument(
            metavar="PATH",
            readable=False,
            help="A log, plain or gzipped, or a folder of them. Nothing else is read.",
        ),
    ],
    limit: Annotated[
        int,
        Option("--limit", "-n", min=1, metavar="N", help="Show at most this many of each list."),
    ] = _LINES_SHOWN,
    label: Annotated[
        list[str] | None,
        Option("--label", metavar="NAME=VALUE", help="Label the new records. It can be repeated."),
    ] = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Record the compactions in the logs of Claude Code, Codex and pi, and show what they lost.

    Their usual folders are ~/.claude/projects, ~/.codex/sessions and ~/.pi/agent/sessions.

    No log is copied or changed. Importing again adds only what is new.
    """
    labels = options.parse_labels(label)
    with (
        open_store(db) as store,
        terminal.show_progress("Reading logs", in_bytes=True) as advance,
    ):
        from contextsage.recovery import Recovery

        result = Recovery(store, logs=paths).import_logs(progress=advance, labels=labels)
    if as_json:
        terminal.print_json(result)
    else:
        note_skipped(result, limit)
    if not result.logs:
        return report_nothing("Found no log of Claude Code, Codex or pi with messages.")
    if not (result.compactions or result.copies or result.forgotten or result.problems):
        return report_nothing(f"Read {format_count(result.logs, 'log')} and found no compaction.")
    if not as_json:
        draw_import(result, limit, paths, db)
    return ExitCode.PROBLEMS if result.problems else ExitCode.OK
