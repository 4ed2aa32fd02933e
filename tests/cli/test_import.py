import os
import shlex
from pathlib import Path

import pytest

from tests.cli.conftest import STORE
from tests.cli.test_manual import ROOT, SESSION, VARYING
from tests.logs.writers import RULE, Claude, Codex, Pi, work


@pytest.fixture
def log():
    log = work(Claude())
    log.save()
    return log


def test_the_report_says_what_was_lost_and_its_commands_work(cli, log):
    Path("logs/notes.txt").write_text("Not a log.")

    result = cli("import", "logs", "--db", "my store.db")

    summary_id = log.records[9]["uuid"]
    place = f"  2025-03-01, session {log.id}, summary {summary_id}"
    report, hints = result.out.split("\nTry next\n")
    assert (result.code, report.splitlines()) == (
        0,
        [
            "Read 1 log and found 1 compaction in 1 session: 1 by claude-code.",
            "Added 1 record.",
            "",
            "Your instructions that a summary dropped or reworded: 1, in 1 of 1 summary",
            place,
            f"  | {RULE}",
            "",
            "Edited files that a summary dropped: 1, in 1 of 1 summary",
            place,
            "  | src/basket.py",
            "",
            "Findings: 1, in 1 of 1 summary",
            place,
            "  | identifier: TKT-90412",
        ],
    )
    assert (
        result.err == f"Skipped {Path('logs/notes.txt')}: not a log of Claude Code, Codex or pi.\n"
    )
    commands = [shlex.split(line, comments=True)[1:] for line in hints.splitlines()]
    assert [cli(*words).code for words in commands if words[0] != "serve"] == [0, 0, 0]


def test_the_lists_are_cut_and_json_has_them_whole(cli):
    for number in range(1, 4):
        work(Pi(number)).save()

    shown = cli("import", "logs", "-n", "2").out
    whole = cli("import", "logs", "-n", "2", "--json").json

    assert shown.count(RULE) == 2 and "and 1 more, which --limit 3 shows" in shown
    assert [one["dropped_instructions"] for one in whole["compactions"]] == [[RULE]] * 3
    assert (whole["logs"], whole["records"]) == (3, 0)


def test_what_could_not_be_checked_is_not_called_clean(cli):
    sealed = Codex()
    sealed.user(RULE)
    sealed.compact_remotely()
    sealed.save()

    report = cli("import", "logs").out

    assert "Not checked: 1 summary, encrypted" in report
    assert "Findings" not in report and "dropped" not in report
    assert "not checked: summary unreadable, imported, by codex" in cli("history").out
    assert "It cannot be read" in cli("explain", "--logs", "logs").out
    summary_id = cli("history", "--json").json["compactions"][0]["summary_id"]
    assert "their fate is unknown" in cli("show", summary_id).out


def test_a_slice_is_said_to_be_unchecked(cli):
    log = work(Claude())
    del log.records[:3]
    log.save()

    report = cli("import", "logs").out

    assert "Not checked for findings: 1 summary whose log starts in mid-history.\n" in report
    assert "Findings" not in report
    assert "messages that nothing kept" in cli("explain", "--logs", "logs").out


def test_the_manuals_example_is_what_the_command_prints(cli, log):
    page = (ROOT / "docs" / "logs.md").read_text(encoding="utf-8")
    [(_, shown)] = SESSION.findall(page)

    assert VARYING.sub("*", cli("import", "logs").out).startswith(VARYING.sub("*", shown))


def test_a_trim_reads_as_one(cli):
    log = Claude()
    trim_id = log.clear(log.call("Read", {"file_path": "a.py"}, "QTA-40917"))
    reply_id = log.reply("Done.")
    log.save()

    assert "cleared without a summary in 1 of them" in cli("import", "logs").out
    assert "trim without a summary" in cli("history").out
    shown = cli("show", trim_id).out
    assert shown.startswith("Trim") and "summarized" not in shown and "Shown" not in shown
    context = cli("context", log.id, reply_id, "--logs", "logs").out
    assert "cleared from the model's view, with no summary.\n  | QTA-40917" in context


def test_nothing_to_import_makes_no_store(cli):
    quiet = Pi()
    quiet.user("Hello.")
    Path("notes.txt").write_text("Not a log.")

    results = [cli("import", quiet.save()), cli("import", "notes.txt")]

    assert [(one.code, one.out) for one in results] == [(1, "")] * 2
    assert results[0].err == "Read 1 log and found no compaction.\n"
    Path("empty.jsonl").touch()
    assert "Skipped empty.jsonl: it has no messages." in cli("import", "empty.jsonl").err
    assert "no file or folder nowhere" in cli("import", "logs", "nowhere").error
    assert not Path(STORE).exists()


def test_every_command_that_reads_content_takes_logs(cli, log):
    cli("import", "logs", "--label", "team=shop")
    expected = {
        ("recover",): RULE,
        ("search", "tromsø"): "1250 g",
        ("explain",): "No source has TKT-90412.",
        ("uses",): "close_ticket",
        ("actions",): "get_order",
        ("context", log.id, log.last): "Close the ticket.",
        ("findings",): "TKT-90412",
        ("verify", "--strict"): "checked against the logs.",
        ("backfill", "--all"): "added 0 records",
        ("report", "-o", "-"): "1250 g",
    }

    for words, text in expected.items():
        result = cli(*words, "--logs", "logs", "--label", "team=shop")
        assert (result.code, text in result.out) == (0, True), words


def test_the_variable_names_several_paths_but_puts_no_content_into_findings(cli, log, monkeypatch):
    other = work(Pi(2))
    paths = ["logs", str(other.save(folder="more logs"))]
    cli("import", *paths)
    monkeypatch.setenv("CONTEXTSAGE_LOGS", os.pathsep.join(paths))

    assert [cli("recover", "-t", one.id).code for one in (log, other)] == [0, 0]
    assert "TKT-90412" not in cli("findings").out


def test_forget_says_that_the_log_remains(cli, log):
    cli("import", "logs")

    receipt = cli("forget", log.id, "--yes").out

    assert "No log was changed" in receipt and "checkpoints" not in receipt
    assert "Left out 1 of threads that were erased." in cli("import", "logs").out


@pytest.mark.parametrize("writer", [Claude, Codex, Pi])
def test_the_demo_points_to_import(cli, writer):
    work(writer()).save("my log.jsonl", ".")

    assert "`contextsage import 'my log.jsonl'`" in cli("demo", "my log.jsonl").error
    assert not Path(STORE).exists()


def test_the_help_names_the_usual_folders(cli):
    text = cli("import", "--help").out
    assert all(one in text for one in ("~/.claude/projects", "~/.codex/sessions", "~/.pi/agent"))
