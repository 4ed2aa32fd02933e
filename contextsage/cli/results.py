"""What commands have in common when they end: pages, empty answers and tables of problems."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from contextsage.cli import files, terminal
from contextsage.cli.status import Status
from contextsage.records import Page, Problem

T = TypeVar("T")


def listed(
    name: str, items: Sequence[T], draw: Callable[[Sequence[T]], None], as_json: bool, nothing: str
) -> Status:
    """Prints `items`, in JSON under `name`, or remarks that there is `nothing`."""
    paging = {"next_cursor": items.next_cursor} if isinstance(items, Page) else {}
    if as_json:
        terminal.emit({name: items, **paging})
    elif items:
        draw(items)
        if cursor := paging.get("next_cursor"):
            terminal.note(f"There are more: add --cursor {cursor}")
    return Status.OK if items else nothing_found(nothing)


def written(total: int, noun: str, output: Path | None, as_json: bool) -> Status:
    """The receipt for an export, unless the export itself went to standard output."""
    if files.is_file(output):
        if as_json:
            terminal.emit({"file": output, f"{noun}s": total})
        else:
            terminal.say(f"Wrote {terminal.count(total, noun)} to {output}")
    return Status.OK if total else nothing_found(f"There is no such {noun}.")


def nothing_found(remark: str) -> Status:
    """Says why the result is empty."""
    terminal.note(remark)
    return Status.NOTHING


def draw_problems(problems: Sequence[Problem]) -> None:
    """A row for each."""
    terminal.table(
        ["Problem", "Thread", "Summary", "Detail"],
        ([one.kind, one.thread_id, one.summary_id, one.detail] for one in problems),
    )
