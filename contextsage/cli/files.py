"""The files that commands read and write."""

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

from contextsage.errors import ConfigurationError

STANDARD_STREAM = Path("-")

# Files that were joined with `cat` have byte-order marks between their values.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_SQLITE_HEADER = b"SQLite format 3\0"


def json_values(path: Path) -> Iterator[tuple[str, Any]]:
    """The values of a JSON or JSON Lines file, each after its place, such as "a.json, line 3"."""
    text = _text_of(path)
    decoder = json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (start := _next_value(text, end)) < len(text):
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
    """Whether an `--output` names a file, so that standard output is free for a receipt."""
    return path not in (None, STANDARD_STREAM)


@contextmanager
def writing(path: Path | None) -> Iterator[TextIO]:
    """UTF-8 output. A file takes the place of an earlier one only once it is whole."""
    if path is None or not is_file(path):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        yield sys.stdout
    elif path.exists() and not path.is_file():  # a device or a pipe cannot be replaced
        with _opened(path) as file:
            yield file
    else:
        with _replacing(path.resolve()) as file:
            yield file


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    if path.exists() and _is_database_or_key(path):
        raise ConfigurationError(f"{path} is a database or its key, and will not be overwritten")
    draft = path.with_name(f".contextsage-{os.getpid()}.part")
    try:
        file = _opened(draft)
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


def _opened(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _is_database_or_key(path: Path) -> bool:
    database = Path(re.sub(r"(?:\.key|-wal|-shm)$", "", str(path)))
    if not database.is_file():
        return False
    with database.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _text_of(path: Path) -> str:
    data = sys.stdin.buffer.read() if path == STANDARD_STREAM else path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigurationError(f"{path}, line {line}: not UTF-8; save it as UTF-8") from None


def _next_value(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position
