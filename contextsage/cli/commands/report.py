"""Holds the `report` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from contextsage.cli import files, options
from contextsage.cli.commands.audit import check_output_is_free, read_heads
from contextsage.cli.content import ExplicitPlaces
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.stores import choose_thread, open_existing_store

HeadsFile = Annotated[
    Path | None,
    Option("--heads", metavar="FILE", help="Earlier output of `heads`, to reveal removals."),
]


def report(
    thread: options.ThreadArgument = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The file to write, or - to print.")
    ] = Path("contextsage-report.html"),
    heads_file: HeadsFile = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    # A report gets sent to others, so no variable in the environment may put content into it.
    places: ExplicitPlaces,
) -> ExitCode:
    """Write a thread's audit report as one self-contained HTML file."""
    check_output_is_free(output, as_json)
    heads = [] if heads_file is None else read_heads(heads_file)
    holds_content = places.are_given
    with open_existing_store(db, label) as store:
        from contextsage.report import render_report

        thread = choose_thread(store, thread, "`report THREAD`")
        with places.open_if_given(store) as recovery:
            page = render_report(store, thread, recovery, heads=heads)
    with files.open_output(output) as file:
        file.writelines(page.splitlines(keepends=True))
    if as_json:
        terminal.print_json({"file": output, "thread_id": thread, "holds_content": holds_content})
    elif files.is_file(output):
        amount = "the conversation's" if holds_content else "no conversation"
        terminal.say(f"Wrote {output}. It holds {amount} content.")
    return ExitCode.OK
