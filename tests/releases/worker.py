"""A subprocess that calls functions of these tests with a chosen copy of ContextSage.

Importing the agent framework takes seconds, so one process serves many calls. Arguments and results
travel as lines of JSON.
"""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]


class WorkerError(Exception):
    """A call failed in the subprocess. The message holds its traceback."""


class Worker:
    """Calls functions in a process that imports `contextsage` from the folder `tree`."""

    def __init__(self, tree):
        self.tree = tree.resolve()
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()

    def __call__(self, function, *arguments):
        """Calls the function in the test's current folder, with its `CONTEXTSAGE_` variables."""
        settings = {k: v for k, v in os.environ.items() if k.startswith("CONTEXTSAGE_")}
        request = [function.__module__, function.__name__, arguments, Path.cwd(), settings]
        self._process = self._process or self._start()
        try:
            print(json.dumps(request, default=os.fspath), file=self._process.stdin, flush=True)
            reply = json.loads(self._process.stdout.readline() or '{"error": "the process died"}')
        except BaseException:
            # After a timeout, the late reply would pass for that of the next call.
            self._stop()
            raise
        if "error" in reply:
            raise WorkerError(f"with the code in {self.tree}:\n{reply['error']}")
        assert reply["imported"] == [str(self.tree / "contextsage")]
        return reply["result"]

    def _start(self):
        private = ("CONTEXTSAGE_", "LANGSMITH_", "LANGCHAIN_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(private)}
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env=environment | {"PYTHONPATH": os.pathsep.join([str(self.tree), str(ROOT)])},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None


def find_imported_copies():
    """Lists the package folders that the loaded modules of ContextSage came from."""
    folders = set()
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "contextsage" and module.__file__:
            depth = name.count(".") - (not hasattr(module, "__path__"))
            folders.add(str(Path(module.__file__).resolve().parents[depth]))
    return sorted(folders)


def serve():
    """Answers requests until standard input ends."""
    requests, replies = sys.stdin, os.fdopen(os.dup(1), "w")
    # What the called code prints or reads must not touch the two pipes.
    os.dup2(2, 1)
    with Path(os.devnull).open() as sys.stdin:
        for line in requests:
            module, name, arguments, folder, settings = json.loads(line)
            try:
                with contextlib.chdir(folder), mock.patch.dict(os.environ, settings):
                    result = getattr(importlib.import_module(module), name)(*arguments)
                reply = json.dumps({"result": result, "imported": find_imported_copies()})
            except (Exception, SystemExit):
                reply = json.dumps({"error": traceback.format_exc()})
            print(reply, file=replies, flush=True)


if __name__ == "__main__":
    serve()
