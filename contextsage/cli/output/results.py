"""Prints the results that several commands share: lists, receipts and tables of problems."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from contextsage.cli import files
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.records import Page, Problem

T = TypeVar("T")


def print_list(
    name: str, items: Sequence[T], draw: Callable[[Sequence[T]], None], as_json: bool, nothing: str
) -> ExitCode:
    """Prints `items` with `draw`, or in JSON under `name`. If there are none, says `nothing`."""
    paging = {"next_cursor": items.next_cursor} if isinstance(items, Page) else {}
    if as_json:
        terminal.print_json({name: items, **paging})
    elif items:
        draw(items)
        if cursor := paging.get("next_cursor"):
            terminal.note(f"There are more: add --cursor {cursor}")
    return ExitCode.OK if items else report_nothing(nothing)


def print_export_receipt(total: int, noun: str, output: Path | None, as_json: bool) -> ExitCode:
    """Says how much was exported, unless the export itself went to standard output."""
    if files.is_file(output):
        if as_json:
            terminal.print_json({"file": output, f"{noun}s": total})
        else:
            terminal.say(f"Wrote {terminal.format_count(total, noun)} to {output}")
    return ExitCode.OK if total else report_nothing(f"There is no such {noun}.")


def report_nothing(remark: str) -> ExitCode:
    """Says why the result is empty, and returns the exit code for that."""
    terminal.note(remark)
    return ExitCode.NOTHING


def draw_problems(problems: Sequence[Problem], heading: str = "Problem") -> None:
    """Prints a table with a row for each problem."""
    terminal.draw_table(
        [heading, "Thread", "Summary", "Detail"],
        ([one.kind, one.thread_id, one.summary_id, one.detail] for one in problems),
    )
