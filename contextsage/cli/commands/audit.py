"""Holds the commands for auditors: `verify`, `heads` and `export`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import ValidationError
from typer import Option

from contextsage.cli import files, options
from contextsage.cli.content import Places
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import draw_problems, print_export_receipt, report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_existing_store
from contextsage.errors import ConfigurationError
from contextsage.records import Head, Verification

_HEADS_PER_QUERY = 1000


def verify(
    thread: options.OneOrAll = None,
    heads_file: Annotated[
        Path | None,
        Option("--heads", metavar="FILE", help="Earlier output of `heads`, to reveal removals."),
    ] = None,
    label: options.Label = None,
    db: options.Db = None,
    strict: Annotated[
        bool, options.make_flag("--strict", help="Fail if a message could not be checked.")
    ] = False,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Check that no record was changed, removed, inserted or moved.

    With --checkpoints, --storage or --logs, also check the records against the messages.
    """
    if strict and not places.are_given:
        raise ConfigurationError(
            "--strict needs --checkpoints, --storage or --logs, which hold the messages"
        )
    known = [] if heads_file is None else read_heads(heads_file)
    known = [head for head in known if thread in (None, head.thread_id)]
    with open_existing_store(db, label) as store:
        if not places.are_given:
            result = store.verify(thread, heads=known)
        else:
            with (
                places.open(store) as recovery,
                terminal.show_progress("Reading threads") as advance,
            ):
                result = recovery.verify(
                    thread,
                    heads=known,
                    progress=lambda _, done, total: advance(done, total),
                    strict=strict,
                )
    unknown_thread = thread is not None and not (result.records or result.problems or known)
    if as_json:
        terminal.print_json(result)
    elif not unknown_thread:
        _draw_verification(result, len(known), places.describe())
    if unknown_thread:
        return report_nothing(f"Thread {thread} has no records.")
    return ExitCode.OK if result.ok else ExitCode.PROBLEMS


def heads(
    thread: options.OneOrAll = None,
    output: options.Output = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Export the end of each thread's chain as JSON Lines, for `verify --heads`."""
    total, cursor = 0, None
    with open_existing_store(db, label) as store, files.open_output(output) as file:
        while True:
            page = store.heads(thread_id=thread, limit=_HEADS_PER_QUERY, cursor=cursor)
            file.writelines(f"{json.dumps(head.model_dump())}\n" for head in page)
            total += len(page)
            if (cursor := page.next_cursor) is None:
                break
    return print_export_receipt(total, "head", output, as_json)


def export(
    format: Annotated[
        Literal["jsonl", "csv", "prov"] | None,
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
    flagged: options.Flagged = False,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Export records, which hold no conversation content."""
    if format is None:
        format = "csv" if output and output.suffix.lower() == ".csv" else "jsonl"
    if format == "csv":
        check_output_is_free(output, as_json)
    with open_existing_store(db, label) as store, files.open_output(output) as file:
        total = store.export(
            file,
            format,
            thread_id=thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
            flagged=flagged,
            labels=options.parse_labels(label),
        )
    return print_export_receipt(total, "record", output, as_json)


def read_heads(path: Path) -> list[Head]:
    """Reads the file of `--heads`."""
    found = list(_parse_heads(path))
    if not found:  # a failed export must not pass for a clean check
        raise ConfigurationError(f"{path} holds no heads; write them with `contextsage heads`")
    return found


def _parse_heads(path: Path) -> Iterator[Head]:
    for place, value in files.read_json_values(path):
        for fields in value if isinstance(value, list) else [value]:
            try:
                yield Head.model_validate(fields)
            except ValidationError as error:
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"]), first["msg"]])
                raise ConfigurationError(
                    f"{place}: not a head from `contextsage heads` ({cause})"
                ) from None


def _draw_verification(result: Verification, head_count: int, places: str) -> None:
    unchecked = result.unchecked_messages or 0
    against = [format_count(head_count, "head")] if head_count else []
    against += [places] if result.unchecked_messages == 0 else []
    scope = f"{format_count(result.records, 'record')} of {format_count(result.threads, 'thread')}"
    scope += f", checked against {' and '.join(against)}." if against else "."
    if unchecked:
        total = format_count(unchecked + (result.checked_messages or 0), "message")
        scope += f" {unchecked:,} of {total} could not be checked against {places}."
    if result.problems:
        draw_problems(result.problems)
        terminal.say()
    if result.notes:
        draw_problems(result.notes, "Note")
        terminal.say()
    if result.ok:
        terminal.say(f"OK: {scope}", "yellow" if unchecked else "green")
    else:
        problems = format_count(len(result.problems), "problem")
        terminal.say(f"FAILED: {problems} in {scope}", "bold red")


def check_output_is_free(output: Path | None, as_json: bool) -> None:
    """Refuses `--json` if standard output is taken by a result that is not JSON."""
    if as_json and not files.is_file(output):
        raise ConfigurationError("--json needs --output FILE here, since the result is not JSON")
