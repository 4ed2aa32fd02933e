"""Reads the commands' input files and writes their output files."""

import io
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from contextsage.cli.output.terminal import escape_if_terminal
from contextsage.errors import ConfigurationError

STANDARD_STREAM = Path("-")

# Files that were joined with `cat` have byte-order marks between their values.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_SQLITE_HEADER = b"SQLite format 3\0"


def read_json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """Yields each value of a JSON or JSON Lines file after its place, such as "a.json, line 3"."""
    text = _read_text(path)
    decoder = json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (start := _skip_to_value(text, end)) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        place = f"{path}, line {line}"
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at line {error.lineno}, column {error.colno}"
            raise ConfigurationError(f"{place}: not valid JSON: {cause}") from None
        except (RecursionError, ValueError):
            raise ConfigurationError(f"{place}: nested too deeply, or a number too long") from None
        yield place, value


def is_file(path: Path | None) -> bool:
    """Tells whether `--output` names a file, which leaves standard output free for a receipt."""
    return path not in (None, STANDARD_STREAM)


@contextmanager
def open_output(path: Path | None) -> Iterator[TextIO]:
    """Opens a file or standard output as UTF-8, to be written one line at a time.

    A file replaces an old one only once complete. A terminal gets control characters escaped.
    """
    if path is None or not is_file(path):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        yield escape_if_terminal(sys.stdout)
    elif path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        with _open_for_writing(path) as file:
            yield escape_if_terminal(file)
    else:
        with _open_replacement(path.resolve()) as file:
            yield file


@contextmanager
def _open_replacement(path: Path) -> Iterator[TextIO]:
    if path.exists() and _is_database_or_key(path):
        raise ConfigurationError(f"{path} is a database or its key, and will not be overwritten")
    draft = path.with_name(f".contextsage-{os.getpid()}.part")
    try:
        file = _open_for_writing(draft)
    except OSError as error:
        raise ConfigurationError(f"cannot write {path}: {error.strerror}") from None
    try:
        with file:
            if path.exists():
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _open_for_writing(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _is_database_or_key(path: Path) -> bool:
    database = Path(re.sub(r"(?:\.key|-wal|-shm)$", "", str(path)))
    if not database.is_file():
        return False
    with database.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _read_text(path: Path) -> str:
    data = sys.stdin.buffer.read() if path == STANDARD_STREAM else path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigurationError(f"{path}, line {line}: not UTF-8; save it as UTF-8") from None


def _skip_to_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position
