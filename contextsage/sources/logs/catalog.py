"""Recognizes the logs among some files, and groups those of each session."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from contextsage.errors import ConfigurationError
from contextsage.sources.logs import claude_code, codex, pi
from contextsage.sources.logs.files import (
    FILE_START,
    READ_ERRORS,
    Reading,
    Record,
    list_files,
    open_text,
    parse_line,
    read_records,
)
from contextsage.sources.logs.history import Header, Window

LogPaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_NOT_A_LOG = "not a log of Claude Code, Codex or pi"
_NOTHING_SAID = "it has no messages"

# Closing a SQLite file would drop the locks that this process holds on it as a database.
_DATABASE = re.compile(r"\.(?:db|sqlite3?)(?:-wal|-shm|-journal|\.key)?\Z")
_MOST_OPENING_LINES = 10_000
_MOST_FOREIGN_LINES = 20
_LONGEST_OPENING_LINE = 64_000_000
_PROBED_CHARACTERS = 200


class LogFormat(Protocol):
    """Reads one agent's logs. A module can implement it."""

    NAME: str
    JOINS_FILES: bool
    """Says whether it passes over repeated records, so that a session's files can be joined."""

    def read_header(self, record: Record, stem: str) -> Header | None:
        """Recognizes a log by one of its first records and its file's name without suffixes."""

    def read_windows(
        self, read: Callable[[], Iterable[Record]], thread_id: str
    ) -> Iterator[Window]:
        """Yields the window before each compaction, and then the last one."""


FORMATS: Sequence[LogFormat] = [claude_code, codex, pi]


class Stamp(NamedTuple):
    """Changes whenever a file does."""

    size: int
    modified: int
    changed: int


class LogFile(NamedTuple):
    """Describes a file that was recognized as a log."""

    path: Path
    format: LogFormat
    header: Header


class Session(NamedTuple):
    """Holds the files of one thread, the earliest and longest first. Most have one."""

    thread_id: str
    files: Sequence[LogFile]

    def read(self, reading: Reading | None = None) -> Iterator[Window]:
        """Yields the window before each compaction, once, and then the last one."""
        log_format, paths = self.files[0].format, [file.path for file in self.files]
        seen, head = set(), None
        for group in [paths] if log_format.JOINS_FILES else [[path] for path in paths]:
            # A format may read twice, and nothing must be counted twice.
            readings = iter([reading])
            read = partial(_read_group, group, readings)
            for window in log_format.read_windows(read, self.thread_id):
                if window.snapshot.summary is None:
                    head = head or window
                elif window.snapshot.pointer not in seen:
                    seen.add(window.snapshot.pointer)
                    yield window
        if head:
            yield head


class Listing(NamedTuple):
    """Holds what some paths had at one moment."""

    sessions: dict[str, Session]
    """An original comes before its forks and copies."""
    skipped: dict[Path, str]
    """Gives the reason for each file that is not read."""
    stamps: dict[Path, Stamp]


class Catalog:
    """Lists the logs under some paths. It opens a file again only if that has changed."""

    def __init__(self, given: LogPaths) -> None:
        self._paths = _read_paths(given)
        self._known: dict[tuple[Path, Stamp], LogFile | str] = {}

    def scan(self) -> Listing:
        """Looks at the paths as they are now."""
        known, stamps, skipped = {}, {}, {}
        by_thread: dict[str, list[LogFile]] = defaultdict(list)
        for path in list_files(self._paths):
            try:
                key = path, read_stamp(path)
                stamps[path] = key[1]
                found = known[key] = self._known.get(key) or recognize(path)
            except READ_ERRORS as error:
                found = describe_error(error)
            if not isinstance(found, str):
                by_thread[found.header.thread_id].append(found)
            elif found != _NOTHING_SAID or path in self._paths:  # a folder has many of those
                skipped[path] = found
        self._known = known
        for files in by_thread.values():
            files.sort(key=lambda file: (file.header.started_at, -stamps[file.path].size))

        def rank(name: str) -> tuple[object, ...]:
            # Of two logs that begin alike, the longer is more likely the one that was resumed.
            path, _, header = by_thread[name][0]
            return header.is_offshoot, header.started_at, stamps[path].size, name

        sessions = {name: Session(name, by_thread[name]) for name in sorted(by_thread, key=rank)}
        return Listing(sessions, skipped, stamps)


def recognize(path: Path) -> LogFile | str:
    """Returns a file as a log, or else the reason why it is none."""
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        return "the folder cannot be read"
    if not stat.S_ISREG(mode):
        return "not a regular file, so it could not be read again"
    if _DATABASE.search(path.name):
        return _NOT_A_LOG
    stem, foreign, is_claudes = path.name.partition(".")[0], 0, False
    with open_text(path) as (text, _):
        start = text.read(_PROBED_CHARACTERS)
        if "\0" in start:
            is_wide = start.replace("\0", "").lstrip("\ufffd").startswith('{"')
            return "not UTF-8; save it as UTF-8" if is_wide else _NOT_A_LOG
        text.seek(0)
        lines = iter(partial(text.readline, _LONGEST_OPENING_LINE), "")
        for line in islice(filter(str.strip, lines), _MOST_OPENING_LINES):
            records, _ = parse_line(line)
            for record in records:
                for log_format in FORMATS:
                    if header := log_format.read_header(record, stem):
                        return LogFile(path, log_format, header)
                is_claudes |= record.get("type") in claude_code.BOOKKEEPING
            foreign += not any("type" in record for record in records)
            if foreign >= _MOST_FOREIGN_LINES:
                break
    return _NOTHING_SAID if is_claudes or not start.strip() else _NOT_A_LOG


def read_stamp(path: Path) -> Stamp:
    """Returns the present stamp of a file."""
    status = path.stat()
    return Stamp(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def describe_error(error: Exception) -> str:
    """Says why a file could not be read, without its path."""
    return getattr(error, "strerror", None) or "its compression is damaged"


def _read_group(paths: Sequence[Path], readings: Iterator[Reading | None]) -> Iterator[Record]:
    reading = next(readings, None)
    for number, path in enumerate(paths):
        if number:
            yield FILE_START
        yield from read_records(path, reading)


def _read_paths(given: object) -> list[Path]:
    named = [given] if isinstance(given, str | os.PathLike) else given
    listed: list[Any] = list(named) if isinstance(named, Iterable) else [named]
    if not listed or not all(isinstance(one, str | os.PathLike) and one for one in listed):
        raise ConfigurationError("logs must be the path of a file or a folder, or a list of such")
    paths = [Path(one).expanduser() for one in listed]
    for path in paths:
        if not path.exists():
            raise ConfigurationError(f"there is no file or folder {path}")
    return paths
