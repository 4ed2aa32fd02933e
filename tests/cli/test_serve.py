"""`serve` as a process of its own, and the options that it shares with `report`."""

import json
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.cli.conftest import COMMAND, STORE, THREAD
from tests.store.builders import edit
from tests.web.serving import Reader

pytestmark = pytest.mark.usefixtures("demo")


@contextmanager
def serving(*options):
    """Yields the printed link, and a list that gains all else that was printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "serve", *options], **pipes) as process:
        printed = []
        try:
            yield next(line for line in process.stdout if "http://" in line).strip(), printed
        finally:
            process.send_signal(signal.SIGINT)
            printed += [process.stdout.read(), process.stderr.read()]
    assert process.returncode == 0


@pytest.mark.slow
def test_after_the_demo_it_needs_no_option_is_closed_and_logs_no_request():
    with serving() as (link, printed), Reader(link.partition("?")[0]) as client:
        assert link.startswith("http://127.0.0.1:")
        assert client.get("/").status_code == 403
        assert client.get(link, headers={"host": "evil.example"}).status_code == 421
        assert client.get(link).status_code == 200
        assert "made-up value CHG-7702" in client.read("/")
    assert printed == ["Press Ctrl+C to stop.\n", ""]


@pytest.mark.slow
def test_it_takes_heads_and_works_without_content(cli):
    cli("heads", "-o", "heads.jsonl")
    Path(".contextsage/demo-checkpoints.db").unlink()
    with serving("--heads", "heads.jsonl", "--port", "0", "--json") as (line, printed):
        link = json.loads(f"{{{line.rstrip(',')}}}")["url"]
        with Reader(link.partition("?")[0]) as client:
            client.get(link)
            assert "None deleted" in client.read("/")
    assert '"holds_content": false' in printed[0]


def test_another_address_than_loopback_gets_a_warning(cli, monkeypatch):
    # The socket is bound but never listens, so nothing outside can connect.
    monkeypatch.setattr(socket.socket, "listen", lambda *_: None)
    monkeypatch.setattr("uvicorn.Server.run", lambda *_: None)
    assert cli("serve", "--port", "0").err == ""
    assert "other machines can connect" in cli("serve", "--host", "0.0.0.0", "--port", "0").err


def test_a_taken_port_or_an_empty_host_is_an_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen on" in cli("serve", "--port", taken.getsockname()[1]).error
    assert "--host is empty" in cli("serve", "--host", "").error
    assert "no store at" in cli("serve", "--db", "nowhere.db").error


def test_a_report_takes_heads(cli):
    cli("heads", "-o", "heads.jsonl")
    assert "None deleted" in cli("report", "--heads", "heads.jsonl", "-o", "-").out
    edit(f"sqlite:///{STORE}", "DELETE FROM contextsage_compactions WHERE sequence = 2")
    assert "Records are missing" in cli("report", THREAD, "--heads", "heads.jsonl", "-o", "-").out
