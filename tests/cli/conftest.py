import io
import json
import shutil
import subprocess
import sys
from contextlib import chdir
from typing import NamedTuple

import pytest

from contextsage.cli import main

CHECKPOINTS = ".contextsage/demo-checkpoints.db"
STORE = ".contextsage/provenance.db"
THREAD = "demo-incident"
COMMAND = [sys.executable, "-m", "contextsage"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The message of a command that failed the way all must: code 2, one line, no result."""
        assert (self.code, self.out) == (2, "")
        [line] = self.err.splitlines()
        assert line.startswith("error: ")
        assert "unexpected" not in line.split()[1]
        return line


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command line in this process."""
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, typed=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        for name in ("DATABASE_URL", "CHECKPOINTS", "KEY"):
            patch.delenv(f"CONTEXTSAGE_{name}", raising=False)
        assert main(["demo"]) == 0
    return folder / ".contextsage"


@pytest.fixture
def demo(demo_folder, tmp_path):
    """The working folder as `contextsage demo` leaves it."""
    shutil.copytree(demo_folder, tmp_path / ".contextsage")


def in_new_process(*arguments, **options):
    done = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def chat(turns=4, first=0):
    """A conversation in OpenAI chat format, in which only the tool names the tracking codes."""
    messages = [{"role": "system", "content": "You help with orders."}]
    for number in range(first, first + turns):
        order = {"order_id": f"ORD-{1000 + number}"}
        function = {"name": "lookup", "arguments": json.dumps(order)}
        call = {"id": f"call-{number}", "type": "function", "function": function}
        result = json.dumps({**order, "tracking": f"TRK{700000 + number}"})
        messages += [
            {"role": "user", "content": f"Where is order {order['order_id']}, the café table?"},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": result},
            {"role": "assistant", "content": "It has shipped."},
        ]
    return messages


@pytest.fixture
def replay(cli, tmp_path):
    """Puts conversations, given by thread ID, through `demo FILE`."""

    def run(conversations, *flags):
        lines = (json.dumps({"id": name, "messages": one}) for name, one in conversations.items())
        (tmp_path / "chats.jsonl").write_text("\n".join(lines))
        result = cli("demo", "chats.jsonl", *flags)
        assert (result.code, result.err) == (0, "")
        return result

    return run


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
