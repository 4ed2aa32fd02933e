"""Finds the files under some paths, and streams the JSON records of one."""

import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from contextsage._util.sqlite_files import DEFAULT_FOLDER

Record = dict[str, Any]

FILE_START: Record = {}
"""Where the records of several files are joined, this very object stands between them."""

READ_ERRORS = (OSError, EOFError, zlib.error)
"""A file that is unreadable, or whose compression is damaged, raises one of these."""

_GZIP_MAGIC = b"\x1f\x8b"
_PASSED_FOLDERS = frozenset({".git", DEFAULT_FOLDER.name})
_DECODER = json.JSONDecoder(strict=False)
_BETWEEN_RECORDS = re.compile(r"[\s\ufeff\0]*")
_RECORD_START = re.compile(r'\{"(?:parentUuid|timestamp)":')
_MOST_RESTARTS = 20


@dataclass
class Reading:
    """Follows the reading of files."""

    on_bytes: Callable[[int], object] | None = None
    """It is called with each further number of bytes that were read from the disk."""
    path: Path | None = None
    """This file was opened last."""
    damaged_lines: int = 0
    """Counts the lines that did not parse. A half-written last line is not among them."""


def list_files(paths: Iterable[Path]) -> list[Path]:
    """Lists the named files and those in the named folders, each once."""
    found: dict[str, Path] = {}
    for path in paths:
        for file in _walk(path) if path.is_dir() else [path]:
            found.setdefault(os.path.realpath(file), file)
    return list(found.values())


def read_records(path: Path, reading: Reading | None = None) -> Iterator[Record]:
    """Yields the JSON objects of a file, and passes over all else."""
    reading, done = reading or Reading(), 0
    reading.path = path
    with open_text(path) as (text, tell):
        for line in _read_lines(text):
            records, is_whole = parse_line(line)
            reading.damaged_lines += not is_whole and line.endswith("\n")
            if reading.on_bytes and (position := tell()) > done:
                reading.on_bytes(position - done)
                done = position
            yield from records


@contextmanager
def open_text(path: Path) -> Iterator[tuple[TextIO, Callable[[], int]]]:
    """Opens a plain or gzipped file, and gives a function that tells how far it was read."""
    with path.open("rb") as raw:
        data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
        # A live log may end inside a character. JSON allows other line breaks in its strings.
        with io.TextIOWrapper(data, "utf-8-sig", errors="replace", newline="\n") as text:
            yield text, raw.tell


def parse_line(line: str) -> tuple[list[Record], bool]:
    """Returns a line's records, of which there may be several, and whether nothing is left over."""
    values: list[Record] = []
    end = 0
    while (start := _skip_gap(line, end)) < len(line):
        try:
            value, end = _DECODER.raw_decode(line, start)
        except (ValueError, RecursionError):
            return [*values, *_find_last_record(line, start + 1)], False
        if isinstance(value, dict):
            values.append(value)
    return values, True


def _find_last_record(line: str, start: int) -> list[Record]:
    """A program that was killed in mid-record writes its next one on the same line."""
    for found in islice(_RECORD_START.finditer(line, start), _MOST_RESTARTS):
        try:
            return [_DECODER.decode(line[found.start() :])]
        except (ValueError, RecursionError):
            continue
    return []


def _skip_gap(line: str, position: int) -> int:
    gap = _BETWEEN_RECORDS.match(line, position)
    return gap.end() if gap else position


def _read_lines(text: TextIO) -> Iterator[str]:
    try:
        yield from text
    except EOFError:  # a gzipped file was cut off, like a half-written line
        return


def _walk(folder: Path) -> Iterator[Path]:
    unreadable: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unreadable.append):
        folders[:] = sorted(set(folders) - _PASSED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(names))
    yield from (Path(error.filename) for error in unreadable)
