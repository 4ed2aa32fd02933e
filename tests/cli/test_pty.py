"""No command lets a control character through to a real terminal."""

import csv
import json
import logging
import os
import re
import sys
import unicodedata
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from contextsage import ProvenanceStore
from contextsage.cli import main
from tests.cli.conftest import CHECKPOINTS, chat
from tests.cli.test_manual import commands
from tests.logs.writers import Claude

tty = pytest.importorskip("tty")

BIDI = "\u061c\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
HOSTILE = f"id\x1b]0;title\x07\x08\x0b\x0c\x1c\x7f\x85\x9b2J\rover{BIDI}"
THREAD = f"{HOSTILE}\nforged\tline"
# Rich's own colours, and what redraws its progress bar.
OURS = re.compile(r"\x1b\[(?:[\d;]*m|\?25[hl]|1A|2K)|\r(?!over)")


@contextmanager
def open_terminal(shown):
    """Yields a pseudo-terminal, and then appends all that it was sent to `shown`."""
    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def read_all():
        chunks = []
        with suppress(OSError):  # Linux's way of saying that the other end is closed
            while chunk := os.read(ours, 65536):
                chunks.append(chunk)
        os.close(ours)
        return b"".join(chunks).decode()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_all)
        with os.fdopen(theirs, "w", encoding="utf-8") as screen:
            yield screen
        shown.append(reading.result())


@pytest.fixture
def on_terminal(cli, monkeypatch):
    """Runs a command line whose two outputs are a terminal, and checks what that shows."""
    monkeypatch.setenv("TERM", "xterm")
    Path("answer").write_text("n\n")

    def run(*arguments):
        shown = []
        with (
            open_terminal(shown) as screen,
            Path("answer").open() as keyboard,
            monkeypatch.context() as patch,
        ):
            for name, stream in {"stdout": screen, "stderr": screen, "stdin": keyboard}.items():
                patch.setattr(sys, name, stream)
            main([os.ttyname(screen.fileno()) if one == "TTY" else one for one in arguments])
        text = OURS.sub("", shown[0])
        raw = {one for one in text if unicodedata.category(one) == "Cc" or one in BIDI}
        assert raw <= {"\n"}, arguments
        assert "unexpected" not in text.partition("\n")[0], text
        return text

    return run


@pytest.fixture
def hostile(replay):
    messages = chat()
    for number, message in enumerate(messages):
        message["id"] = f"{HOSTILE}{number}"
    messages[1]["content"] += HOSTILE
    messages[2]["tool_calls"][0]["function"].update(
        name=HOSTILE, arguments=json.dumps({HOSTILE: HOSTILE})
    )
    replay({THREAD: messages})


def test_no_output_of_any_command_holds_a_control_character(cli, hostile, on_terminal):
    summary = cli("history", "--json").json["compactions"][0]["summary_id"]
    saved = ["--checkpoints", CHECKPOINTS]
    log = Claude(sessionId=HOSTILE)
    log.edit(HOSTILE)
    log.compact("Done.")
    showing = [
        ["threads"],
        ["history", f"{THREAD}?"],
        ["show", summary, "--all-facts", "--lineage"],
        ["trace", "ORD-1000"],
        ["recover"],
        ["recover", "ORD-1000"],
        ["search", "café"],
        ["explain", HOSTILE],
        ["uses", THREAD],
        ["actions"],
        ["context", THREAD, f"{HOSTILE}4"],
        ["findings", THREAD, *saved],
        ["verify", f"{THREAD}?", *saved],
        ["verify", "--heads", HOSTILE],
        ["serve", "--heads", HOSTILE],
        ["heads"],
        ["stats", "--by", HOSTILE],
        ["key", "rotate", "--db", HOSTILE],
        ["heads", "-o", f"{HOSTILE}.jsonl"],
        *(["report", "-o", to, *saved] for to in ("-", "TTY")),
        *(["export", "-f", form, "-o", to] for form in ("csv", "jsonl") for to in ("-", "TTY")),
        ["export", "-f", "prov"],
        ["backfill", THREAD, "--checkpoints", HOSTILE],
        ["prune", "--older-than", "0s", "--dry-run"],
        ["forget", THREAD],
        ["db", "upgrade", "--db", f"{HOSTILE}.db"],
        ["threads", f"--{HOSTILE}"],
        [HOSTILE],
        ["import", str(log.save(f"{HOSTILE}.jsonl")), "--db", "logs.db"],
        ["demo", "chats.jsonl"],
    ]
    assert {line[0] for line in showing} >= {name.split()[0] for name, _ in commands()}

    silent = [line for line in showing if "title" not in on_terminal(*line)]

    assert silent == []
    for line in [*showing[:-1], ["backfill", "--all"], ["explain", summary]]:
        on_terminal(*line, "--json")
    on_terminal("explain", summary)
    on_terminal("forget", THREAD, "--yes", *saved)


def test_a_row_of_csv_stays_one_line_on_a_terminal_and_exact_elsewhere(cli, hostile, on_terminal):
    shown = on_terminal("export", "-f", "csv")
    piped = cli("export", "-f", "csv").out
    cli("export", "-o", "records.csv")

    with Path("records.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["thread_id"] for row in rows} == {THREAD}
    assert piped.encode() == Path("records.csv").read_bytes()
    assert len(shown.splitlines()) == 1 + len(rows)
    assert r"id\x1b]0;title\x07" in shown
    assert THREAD in cli("report", "-o", "-").out


@pytest.mark.filterwarnings("default")
def test_a_librarys_warning_is_escaped_too(demo, on_terminal, monkeypatch):
    threads = ProvenanceStore.threads

    def warn_and_list(*args, **options):
        warnings.warn(f"issued {HOSTILE}", stacklevel=1)
        logging.getLogger("library").warning("logged %s", HOSTILE, exc_info=OSError(HOSTILE))
        return threads(*args, **options)

    monkeypatch.setattr(ProvenanceStore, "threads", warn_and_list)

    shown = on_terminal("threads")

    assert r"issued id\x1b" in shown and r"logged id\x1b" in shown
