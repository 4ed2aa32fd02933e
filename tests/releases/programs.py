"""Runs a user's scripts, snippets and command lines, as `python` and the shell would."""

import runpy
import sys
from pathlib import Path
from unittest import mock


def run_script(path):
    """Runs a file that may import the files beside it."""
    with (
        mock.patch.object(sys, "path", [str(Path(path).parent), *sys.path]),
        mock.patch.object(sys, "argv", [path]),
    ):
        runpy.run_path(path, run_name="__main__")


def run_blocks(page, blocks):
    """Runs the code blocks of one page, each of which may use the names of those before it."""
    names = {"__name__": "__main__"}
    for block in blocks:
        exec(compile(block, page, "exec", dont_inherit=True), names)


def run_command(*arguments):
    """Runs `python -m contextsage` and returns its exit code."""
    with mock.patch.object(sys, "argv", ["contextsage", *arguments]):
        try:
            runpy.run_module("contextsage", run_name="__main__")
        except SystemExit as ending:
            return ending.code or 0
    return 0
