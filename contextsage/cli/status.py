"""The exit codes."""

from enum import IntEnum


class Status(IntEnum):
    """How a command ended. The last two are what a shell reports for SIGINT and SIGPIPE."""

    OK = 0
    NOTHING = 1
    PROBLEMS = 1
    ERROR = 2
    INTERRUPTED = 130
    PIPE_CLOSED = 141
