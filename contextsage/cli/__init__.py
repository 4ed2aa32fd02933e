"""Implements the `contextsage` command.

Its modules import the store and the agent framework only inside the commands that use them, so
that the others start quickly.
"""

from collections.abc import Sequence

from contextsage.cli.errors import ExitCode


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's own, and returns the exit code."""
    try:
        from contextsage.cli.app import run

        return int(run(arguments))
    except KeyboardInterrupt:
        return int(ExitCode.INTERRUPTED)
