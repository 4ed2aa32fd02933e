import os
import re
import signal
import subprocess
import sys
import unicodedata
from importlib.metadata import version

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contextsage.cli.output import terminal
from tests.cli.conftest import COMMAND, THREAD, chat, in_new_process
from tests.cli.test_manual import commands

AWKWARD = "[bold]x[/nope] :smile: \x1b]0;title\x07\x9b2J\r\u202e"
SPELLED = r"[bold]x[/nope] :smile: \x1b]0;title\x07\x9b2J\r\u202e"


def test_the_version_and_the_help_are_shown(cli):
    assert cli("--version") == (0, f"contextsage {version('contextsage')}\n", "")
    assert cli() == cli("--help")
    assert "backfill" in cli().out


def test_no_help_gives_a_flag_a_value(cli):
    for words in [[], ["db"], *(name.split() for name, _ in commands())]:
        result = cli(*words, "-h")
        assert result.code == 0
        assert re.search(r"--help +-h +Show this message", result.out)
        assert "<bool>" not in result.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trce"], "Did you mean 'trace'?"),
        (["trace"], "Missing argument 'TEXT'. See `contextsage trace --help`."),
        (["threads", "--limit", "0"], "--limit"),
        (["threads", "--cursor", "nonsense"], "cursor"),
        (["export", "--format", "xml"], "'jsonl', 'csv', 'prov'"),
        (["db"], "Missing command"),
    ],
)
def test_a_mistake_in_the_command_line_is_one_line(cli, demo, arguments, cause):
    assert cause in cli(*arguments).error


def test_control_characters_and_markup_in_text_and_ids_stay_text(cli, replay):
    messages = chat()
    messages[1].update(id=AWKWARD, content=f"Order ORD-1000 {AWKWARD}\nuser message forged")
    outputs = [replay({AWKWARD: messages}).out]
    summary_id = cli("history", "--json").json["compactions"][0]["summary_id"]
    for command in (
        ["threads"],
        ["show", summary_id],
        ["trace", "ORD-1000"],
        ["recover"],
        ["recover", "ORD-1000"],
        ["search", "forged"],
        ["history", f"{AWKWARD}?"],
        ["forget", AWKWARD],
    ):
        outputs.append("".join(cli(*command, typed="n\n")[1:]))
    assert [output for output in outputs if SPELLED not in output] == []
    assert not re.search("[\x1b\x07\x9b\r\u202e]|^user message forged", "".join(outputs), re.M)

    exact = cli("recover", "--json")
    assert exact.out.isascii()
    assert exact.json["messages"][1]["message"]["content"] == messages[1]["content"]


@given(st.text(st.characters(exclude_categories=())))
def test_no_text_keeps_a_control_character_or_a_line_break(text):
    shown = terminal.escape(text)
    assert not {unicodedata.category(character) for character in shown} & {"Cc", "Cs", "Zl", "Zp"}
    assert shown == text or not text.isprintable()


def test_ids_stay_whole_on_a_narrow_terminal(cli, replay, monkeypatch):
    name = "顧客-" + "long-" * 60
    replay({name: chat()})
    summary_id = cli("history", "--json").json["compactions"][0]["summary_id"]
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert name in cli("threads").out
    assert summary_id in cli("history").out


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_result(cli, demo, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    result = cli("backfill", "--all", "--json")
    assert "1/1" in result.err
    assert result.json["threads"] == 1


@pytest.mark.parametrize("flag", ["--db", "--checkpoints", "--"])
@pytest.mark.parametrize(
    "address",
    [
        "postgresql://ann:hunter2@{server}/missing",
        "postgresql://ann@{server}/missing?password=hunter2",
        "postgresql://ann:one@hunter2@{server}/missing",
        "postgresql://ann:hunter2%zz@{server}/missing",
        "postgresql:/ann:hunter2@{server}/missing",
        "mysql://ann:hunter2@{server}/missing",
        "dbname=missing password=hunter2",
    ],
)
def test_no_error_shows_a_password(cli, demo, postgres_server, flag, address):
    server = postgres_server.url().partition("@")[2].partition("/")[0]
    assert "hunter2" not in cli("verify", THREAD, flag, address.format(server=server)).error


def test_commands_on_the_store_alone_import_no_agent_framework(demo):
    program = (
        "import sys\n"
        "from contextsage.cli import main\n"
        "lines = 'threads;history;trace TX-991;verify;heads;export;db upgrade;"
        f"prune --older-than 0s --dry-run;forget {THREAD} -y'\n"
        "assert not any(main(line.split()) for line in lines.split(';'))\n"
        "sys.exit(' '.join({'langgraph', 'langchain'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_terminal_that_lacks_a_character_gets_an_escape(replay):
    replay({"顧客": chat()})
    result = in_new_process("threads", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (result.code, result.out.split()[4]) == (0, r"\u9867\u5ba2")


@pytest.mark.parametrize("command", ["threads", "export"])
def test_a_closed_pipe_ends_the_command_quietly(demo, command):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, command], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_ctrl_c_ends_the_command_quietly(cli, demo):
    with subprocess.Popen(
        [*COMMAND, "forget", THREAD],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background ignores the signal, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.read1().startswith(b"Erase thread")
        process.send_signal(signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert cli("history").code == 0
