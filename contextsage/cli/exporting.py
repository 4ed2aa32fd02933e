"""`export` and `report`."""

from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from contextsage.cli import files, options, terminal
from contextsage.cli.checkpoints import recovery_from
from contextsage.cli.results import written
from contextsage.cli.status import Status
from contextsage.cli.stores import chosen_thread, existing_store
from contextsage.errors import ConfigurationError


class Format(StrEnum):
    """What `export` can write."""

    JSONL = "jsonl"
    CSV = "csv"
    PROV = "prov"


def export(
    format: Annotated[
        Format | None,
        Option(
            "--format",
            "-f",
            case_sensitive=False,
            help="JSON Lines, CSV or W3C PROV-JSON. By default jsonl, or csv for a .csv file.",
        ),
    ] = None,
    output: options.Output = None,
    thread: options.InThread = None,
    since: options.Since = None,
    until: options.Until = None,
    unsourced: options.Unsourced = False,
    failed: options.Failed = False,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """Export records, which hold no conversation content."""
    if format is None:
        format = Format.CSV if output and output.suffix.lower() == ".csv" else Format.JSONL
    if format is Format.CSV:
        _check_output_is_free(output, as_json)
    with existing_store(db) as store, files.writing(output) as file:
        total = store.export(
            file,
            format.value,
            thread_id=thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
        )
    return written(total, "record", output, as_json)


def report(
    thread: options.ThreadArgument = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The file to write, or - to print.")
    ] = Path("contextsage-report.html"),
    db: options.Db = None,
    # A report gets sent to others, so no variable in the environment may put content into it.
    checkpoints: Annotated[
        str | None,
        Option(
            "--checkpoints",
            metavar="URL",
            help="Include the summaries and messages from this checkpoint database.",
        ),
    ] = None,
    as_json: options.AsJson = False,
) -> Status:
    """Write a thread's audit report as one self-contained HTML file."""
    _check_output_is_free(output, as_json)
    holds_content = checkpoints is not None
    with existing_store(db) as store:
        from contextsage.report import render_report

        thread = chosen_thread(store, thread, "`report THREAD`")
        with (
            nullcontext() if checkpoints is None else recovery_from(store, checkpoints) as recovery
        ):
            page = render_report(store, thread, recovery)
    with files.writing(output) as file:
        file.write(page)
    if as_json:
        terminal.emit({"file": output, "thread_id": thread, "holds_content": holds_content})
    elif files.is_file(output):
        amount = "the conversation's" if holds_content else "no conversation"
        terminal.say(f"Wrote {output}. It holds {amount} content.")
    return Status.OK


def _check_output_is_free(output: Path | None, as_json: bool) -> None:
    if as_json and not files.is_file(output):
        raise ConfigurationError("--json needs --output FILE here, since the result is not JSON")
