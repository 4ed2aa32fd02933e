"""Does the command's printing. Results go to standard output, and remarks to standard error.

Every string passes through `escape`, and none is read as markup, so IDs and messages stay text.
"""

import io
import json
import re
import sys
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, TextIO, cast

from pydantic import BaseModel
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Advance = Callable[[int, int | None], None]
"""A progress callback takes the amount done and the total, if that is known."""

# Controls, line separators, marks and overrides of the writing direction, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)
_MARGIN = "  | "
_GAP = "  "


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class _EscapingWriter(io.TextIOBase):
    """Takes each write for one line, so that a line break in an ID cannot forge a row."""

    def __init__(self, screen: TextIO) -> None:
        self._screen = screen

    def write(self, text: str) -> int:
        line = re.sub(r"\r?\n\Z", "", text)
        self._screen.write(escape(line) + text[len(line) :])
        return len(text)


_results = _remarks = _Console()


def bind_streams() -> None:
    """Points the output at the current `sys.stdout` and `sys.stderr`."""
    global _results, _remarks
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # The terminal wraps long lines itself, which leaves an ID whole when it is copied.
    _results, _remarks = _Console(soft_wrap=True), _Console(soft_wrap=True, stderr=True)


def escape(value: object) -> str:
    """Returns `value` as one line, with the characters that could control a terminal escaped."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def escape_if_terminal(file: TextIO) -> TextIO:
    """Returns a writer of lines that escapes them for a terminal, and for nothing else."""
    return cast(TextIO, _EscapingWriter(file)) if file.isatty() else file


def format_count(number: int, noun: str) -> str:
    """Formats a number with its noun, such as "1 thread" or "1,200 threads"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def say(text: str = "", style: str = "") -> None:
    """Prints a line of the result."""
    _results.print(Text(escape(text), style))


def draw_heading(text: str) -> None:
    """Prints a blank line and a heading."""
    say()
    say(text, "bold")


def note(text: str) -> None:
    """Prints a remark on standard error, apart from the result."""
    _remarks.print(Text(escape(text)))


def quote(text: str, highlights: Iterable[tuple[int, int]] = ()) -> None:
    """Prints a message's text behind a margin, so that it cannot pose as the command's own."""
    quoted = Text(_MARGIN)
    done = 0
    for start, end in sorted(highlights):
        start, end = max(start, done), max(end, done)
        quoted.append(_escape_lines(text[done:start])).append(
            _escape_lines(text[start:end]), "bold yellow"
        )
        done = end
    _results.print(quoted.append(_escape_lines(text[done:].rstrip("\r\n"))))


def draw_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints columns as wide as their cells: Rich's tables would cut or fold IDs to fit."""
    header, *lines = _align_columns([headers, *rows])
    say(header, "bold")
    for line in lines:
        say(line)


def draw_fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Prints names and values in two columns."""
    for line in _align_columns(pairs):
        say(line)


def print_json(document: object) -> None:
    """Prints the result as JSON, in ASCII."""
    print(json.dumps(document, default=_convert_for_json, indent=2))


@contextmanager
def show_progress(description: str, *, in_bytes: bool = False) -> Iterator[Advance]:
    """Shows a progress bar if standard error is a terminal."""
    from rich.progress import DownloadColumn, MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        DownloadColumn() if in_bytes else MofNCompleteColumn(),
        console=_remarks,
        transient=True,
        redirect_stdout=False,
        disable=not _remarks.is_terminal,
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _escape_lines(text: str) -> str:
    lines = re.split(r"\r?\n", text)
    return f"\n{_MARGIN}".join("\t".join(map(escape, line.split("\t"))) for line in lines)


def _align_columns(rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [["-" if cell is None else escape(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        _GAP.join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in cells
    ]


def _convert_for_json(value: object) -> Any:
    # Pydantic's own JSON mode refuses lone surrogates, and bytes that are not UTF-8.
    if isinstance(value, BaseModel):
        return value.model_dump()
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return list(value) if isinstance(value, set | frozenset) else str(value)
