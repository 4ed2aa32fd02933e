"""Errors and warnings as single lines that hold no credentials."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import typer

from contextsage.cli import terminal
from contextsage.cli.status import Status
from contextsage.errors import ContextSageError

Command = Callable[..., Status]

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*(?=@)|(password\s*=\s*)(?:'[^']*'|[^\s&]+)", re.I)
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 8  # hiding a shorter value would blank out ordinary words


def report(error: Exception) -> None:
    """Says what went wrong."""
    terminal.note(f"error: {_line(_describe(error))}")


def without_credentials(text: str) -> str:
    """A usage error repeats a misplaced URL, and a provider's error can repeat its key."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret := value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _PASSWORD.sub(r"\1\2***", text)


def ending_with_its_pipe(command: Command) -> Command:
    """Left to Typer, a closed pipe would have the exit code of "nothing found"."""

    @wraps(command)
    def guarded(**arguments: Any) -> Status:
        try:
            status = command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return Status.PIPE_CLOSED
        return status

    return guarded


@contextmanager
def warnings_as_lines() -> Iterator[None]:
    """Shows what any library logs, without tracebacks."""
    handler = _WarningLines(logging.WARNING)
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


class _WarningLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[1] if record.exc_info else None
        while cause is not None and cause.__cause__ is not None:
            cause = cause.__cause__
        detail = f" ({type(cause).__name__}: {cause})" if cause else ""
        terminal.note(f"warning: {_line(record.getMessage() + detail)}")


def _describe(error: Exception) -> str:
    if isinstance(error, ContextSageError):
        return str(error)
    if isinstance(error, typer.TyperException):
        context = getattr(error, "ctx", None)
        hint = f" See `{context.command_path} --help`." if context else ""
        return f"{error.format_message().rstrip('.')}.{hint}".replace("?.", "?")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    first_line = str(error).strip().partition("\n")[0]
    return f"unexpected {type(error).__name__}: {first_line}"


def _line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", without_credentials(text).strip())
