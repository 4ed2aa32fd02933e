"""Turns failures into exit codes and one-line messages that hold no credentials."""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from functools import wraps
from typing import Any

import typer

from contextsage.cli.output import terminal
from contextsage.errors import ContextSageError


class ExitCode(IntEnum):
    """Says how a command ended. The last two are what a shell reports for SIGINT and SIGPIPE."""

    OK = 0
    NOTHING = 1
    PROBLEMS = 1
    ERROR = 2
    INTERRUPTED = 130
    PIPE_CLOSED = 141


Command = Callable[..., ExitCode]

_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*(?=@)|(password\s*=\s*)(?:'[^']*'|[^\s&]+)", re.I)
_SECRET_VARIABLE = re.compile(r"(?:KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST_SECRET = 8  # hiding a shorter value would blank out ordinary words


def print_error(error: Exception) -> None:
    """Prints an error as one line on standard error."""
    terminal.note(f"error: {_format_line(_describe_error(error))}")


def mask_credentials(text: str) -> str:
    """Hides the passwords in addresses, and the values of secret environment variables.

    A usage error repeats a misplaced URL, and a provider's error can repeat its key.
    """
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret := value.strip()) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return _PASSWORD.sub(r"\1\2***", text)


def handle_closed_pipe(command: Command) -> Command:
    """Wraps a command so that a closed pipe ends it with `PIPE_CLOSED`.

    Left to Typer, a closed pipe would have the exit code of "nothing found".
    """

    @wraps(command)
    def run_command(**arguments: Any) -> ExitCode:
        try:
            status = command(**arguments)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes once more as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return ExitCode.PIPE_CLOSED
        return status

    return run_command


@contextmanager
def print_warnings_as_lines() -> Iterator[None]:
    """Prints each warning that any library logs or issues as one line, without a traceback."""
    handler = _WarningHandler(logging.WARNING)
    logging.root.addHandler(handler)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        logging.root.removeHandler(handler)


class _WarningHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[1] if record.exc_info else None
        while cause is not None and cause.__cause__ is not None:
            cause = cause.__cause__
        detail = f" ({type(cause).__name__}: {cause})" if cause else ""
        terminal.note(f"warning: {_format_line(record.getMessage() + detail)}")


def _describe_error(error: Exception) -> str:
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


def _format_line(text: str) -> str:
    return re.sub(r"\s*\n\s*", " ", mask_credentials(text).strip())
