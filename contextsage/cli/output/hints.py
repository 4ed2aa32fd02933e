"""Prints the commands to try next, with the flags that they need."""

import os
import shlex
from collections.abc import Iterable, Sequence

from contextsage.cli.errors import mask_credentials
from contextsage.cli.output import terminal


def draw_hints(commands: Iterable[tuple[Sequence[str], str]]) -> None:
    """Prints each command's words as a line for a shell, with its purpose."""
    terminal.draw_heading("Try next")
    terminal.draw_fields(
        (f"  {shlex.join(['contextsage', *words])}", f"# {purpose}") for words, purpose in commands
    )


def format_flag(flag: str, address: str | None, variable: str) -> list[str]:
    """Gives the words of an option, or none if the environment already has its value."""
    if address is None or address == os.environ.get(variable):
        return []
    return [flag, mask_credentials(address)]
