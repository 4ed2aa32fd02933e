"""Prints what an import found: the compactions, what they lost, and what to try next."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from contextsage.cli import options
from contextsage.cli.output import terminal
from contextsage.cli.output.hints import draw_hints, format_flag
from contextsage.cli.output.results import draw_problems
from contextsage.cli.output.terminal import format_count
from contextsage.records import CompactionKind, Limit

if TYPE_CHECKING:
    from contextsage.ingest.logs.results import ImportedCompaction, LogImport

_LONGEST_LINE = 300
_MOST_PATHS = 3


def note_skipped(result: "LogImport", limit: int) -> None:
    """Names the files that were not read, and counts the lines that were not."""
    for one in result.skipped_files[:limit]:
        terminal.note(f"Skipped {one.path}: {one.reason}.")
    if rest := len(result.skipped_files[limit:]):
        terminal.note(f"Skipped {format_count(rest, 'more file')}, which --json lists.")
    if result.damaged_lines:
        terminal.note(f"Skipped {format_count(result.damaged_lines, 'damaged line')}.")


def draw_import(result: "LogImport", limit: int, paths: Sequence[Path], db: str | None) -> None:
    """Prints the closing report, with at most `limit` lines in each list."""
    _draw_counts(result)
    if result.problems:
        terminal.say()
        draw_problems(result.problems)
    summaries = [one for one in reversed(result.compactions) if one.kind is CompactionKind.SUMMARY]
    readable = [one for one in summaries if Limit.SUMMARY_UNREADABLE not in one.skipped]
    checked = [one for one in readable if Limit.MISSING_SOURCES not in one.skipped]
    if unreadable := len(summaries) - len(readable):
        terminal.say(f"Not checked: {_count_summaries(unreadable)}, encrypted or not in the log.")
    if partial := [one for one in readable if Limit.MISSING_SOURCES in one.skipped]:
        sealed = {one.thread_id for one in summaries if Limit.SUMMARY_UNREADABLE in one.skipped}
        may_follow = any(one.thread_id in sealed for one in partial)
        terminal.say(
            f"Not checked for findings: {_count_summaries(len(partial))} whose log starts in "
            f"mid-history{', or has an unreadable one before it' if may_follow else ''}."
        )
    if readable:
        _draw_list(
            "Your instructions that a summary dropped or reworded",
            readable,
            _list_instructions,
            limit,
        )
        _draw_list("Edited files that a summary dropped", readable, _list_files, limit)
    if checked:
        _draw_list("Findings", checked, _list_findings, limit)
    if result.compactions:
        _draw_next(result, readable, paths, db)


def _draw_counts(result: "LogImport") -> None:
    found = result.compactions
    threads = format_count(len({one.thread_id for one in found}), "session")
    producers = Counter(one.producer for one in found).most_common()
    where = f" in {threads}: {', '.join(f'{count:,} by {name}' for name, count in producers)}"
    terminal.say(
        f"Read {format_count(result.logs, 'log')} and found "
        f"{format_count(len(found), 'compaction')}{where if found else ''}.",
        "bold",
    )
    known = len(found) - result.records
    trims = sum(one.kind is CompactionKind.TRIM for one in found)
    had = f"; the store already had {known:,}" if known else ""
    remarks = {
        f"Added {format_count(result.records, 'record')}{had}.": found,
        f"Old tool results were cleared without a summary in {trims:,} of them.": trims,
        f"Left out {result.copies:,} that forks or resumed sessions repeat.": result.copies,
        f"Left out {result.forgotten:,} of threads that were erased.": result.forgotten,
    }
    terminal.say(" ".join(remark for remark, applies in remarks.items() if applies))


def _draw_list(
    title: str,
    summaries: "Sequence[ImportedCompaction]",
    list_lines: "Callable[[ImportedCompaction], Iterable[str]]",
    limit: int,
) -> None:
    """Groups the lines by summary, in the order given."""
    terminal.say()
    groups = [(one, lines) for one in summaries if (lines := list(list_lines(one)))]
    if not (total := sum(len(lines) for _, lines in groups)):
        terminal.say(f"{title}: none in {_count_summaries(len(summaries))}.", "bold")
        return
    terminal.say(
        f"{title}: {total:,}, in {len(groups):,} of {_count_summaries(len(summaries))}", "bold"
    )
    room = limit
    for summary, lines in groups:
        if room > 0:
            where = f"session {summary.thread_id}, summary {summary.summary_id}"
            terminal.say(f"  {summary.created_at:%Y-%m-%d}, {where}", "cyan")
            terminal.quote("\n".join(map(_shorten, lines[:room])))
        room -= len(lines)
    if room < 0:
        terminal.say(f"  and {-room:,} more, which --limit {total} shows")


def _list_instructions(summary: "ImportedCompaction") -> Iterable[str]:
    return summary.dropped_instructions


def _list_files(summary: "ImportedCompaction") -> Iterable[str]:
    return summary.dropped_files


def _list_findings(summary: "ImportedCompaction") -> Iterable[str]:
    return (f"{one.kind}: {one.text}" for one in summary.findings)


def _draw_next(
    result: "LogImport",
    readable: "Sequence[ImportedCompaction]",
    paths: Sequence[Path],
    db: str | None,
) -> None:
    def interest(one: "ImportedCompaction") -> tuple[bool, ...]:
        return bool(one.findings), bool(one.dropped_instructions), bool(one.dropped_files)

    chosen = max(readable, key=interest, default=result.compactions[-1])
    flags = format_flag("--db", db, options.DATABASE_VARIABLE)
    for path in paths if len(paths) <= _MOST_PATHS else [chosen.log]:
        flags += format_flag("--logs", str(path), options.LOGS_VARIABLE)
    commands = [
        (["explain", chosen.summary_id], "a verdict on each sentence"),
        (["recover", chosen.summary_id], "the messages that it replaced"),
        (["report", chosen.thread_id], "its session as a page"),
        (["serve"], "all the sessions, in a browser"),
    ]
    draw_hints(([*words, *flags], purpose) for words, purpose in commands[0 if readable else 1 :])


def _count_summaries(number: int) -> str:
    return f"{number:,} {'summary' if number == 1 else 'summaries'}"


def _shorten(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
