"""Holds the `stats` command."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated

from typer import Option

from contextsage.cli import options
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import print_list
from contextsage.cli.stores import open_existing_store
from contextsage.records import Stats

_COLUMNS = [
    *("Threads", "Summaries", "Compression", "Model in", "Model out", "Mean time"),
    *("Flagged", "Findings", "Lost facts", "Model failed"),
]


def stats(
    by: Annotated[
        str,
        Option("--by", metavar="WHAT", help="model, prompt, day, producer, or a label's name."),
    ] = "model",
    thread: options.InThread = None,
    since: options.Since = None,
    until: options.Until = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Compare summaries by model, prompt, day, producer or label."""
    labels = options.parse_labels(label)
    with open_existing_store(db) as store:
        groups = store.stats(by, thread_id=thread, since=since, until=until, labels=labels)
    code = print_list("stats", groups, partial(_draw, by=by), as_json, "There is no such record.")
    if groups and groups[0].group is None:
        terminal.note(f"None of these records has a value for {by}.")
    return code


def _draw(groups: Sequence[Stats], by: str) -> None:
    terminal.draw_table([by.capitalize(), *_COLUMNS], map(_list_cells, groups))


def _list_cells(group: Stats) -> list[object]:
    ratio, latency = group.compression_ratio, group.mean_latency_ms
    return [
        group.group,
        _format_number(group.threads),
        _format_number(group.summaries),
        None if ratio is None else f"to {ratio:.0%}",
        _format_number(group.model_input_tokens),
        _format_number(group.model_output_tokens),
        None if latency is None else f"{latency / 1000:,.2f} s",
        _format_share(group.flagged, group.checked),
        _format_number(group.findings if group.checked else None),
        _format_share(group.failed_validations, group.compactions),
        _format_number(group.model_failures),
    ]


def _format_number(number: int | None) -> str | None:
    return None if number is None else f"{number:,}"


def _format_share(part: int, whole: int) -> str | None:
    return f"{part:,} of {whole:,}" if whole else None
