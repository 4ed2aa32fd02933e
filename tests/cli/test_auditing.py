import csv
import io
import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from contextsage.cli import main
from tests.cli.conftest import CHECKPOINTS, STORE, THREAD, chat, files_in
from tests.store.builders import edit


def edit_store(statement):
    edit(f"sqlite:///{Path(STORE).absolute()}", statement)


def thread_ids(cli):
    return {one["thread_id"] for one in cli("threads", "--json").json["threads"]}


def test_verify_names_the_thread_and_the_record_that_was_changed(cli, demo):
    assert cli("verify") == (0, "OK: 2 records of 1 thread.\n", "")
    edit_store("UPDATE contextsage_compactions SET unsourced_facts = 0")
    second = cli("history", "--json").json["compactions"][1]["summary_id"]
    result = cli("verify")
    assert result.code == 1
    assert result.out.splitlines()[1].split()[:3] == ["changed", THREAD, second]
    assert cli("verify", "--json").json["ok"] is False


def test_verify_says_how_many_messages_it_could_not_check_and_strict_fails_on_them(cli, demo):
    verify = ("verify", "--checkpoints", CHECKPOINTS)
    assert (
        cli(*verify, "--strict").out
        == "OK: 2 records of 1 thread, checked against the checkpoints.\n"
    )
    total = cli(*verify, "--json").json["checked_messages"]
    with closing(sqlite3.connect(CHECKPOINTS)) as database, database:
        database.execute("DELETE FROM checkpoints")

    lenient, strict = cli(*verify), cli(*verify, "--strict")

    assert (lenient.code, strict.code) == (0, 1)
    for result in (lenient, strict):
        assert f"{total} of {total} messages could not be checked" in result.out.splitlines()[-1]
        assert "thread, checked against" not in result.out
    assert cli(*verify, "--json").json["unchecked_messages"] == total > 0
    assert "--strict needs --checkpoints" in cli("verify", "--strict").error


def test_heads_reveal_a_store_that_was_rolled_back(cli, demo, replay, monkeypatch):
    monkeypatch.setattr("contextsage.cli.commands.audit._HEADS_PER_QUERY", 1)
    backup = Path(STORE).read_bytes()
    replay({"later": chat()})
    assert cli("heads", "-o", "heads.jsonl", "--json").json == {"file": "heads.jsonl", "heads": 2}
    assert "against 2 heads" in cli("verify", "--heads", "heads.jsonl").out
    Path(STORE).write_bytes(backup)

    assert cli("verify").code == cli("verify", THREAD, "--heads", "heads.jsonl").code == 0
    for flags in ([], ["--checkpoints", CHECKPOINTS]):
        result = cli("verify", "--heads", "heads.jsonl", "--json", *flags)
        found = {(one["kind"], one["thread_id"]) for one in result.json["problems"]}
        assert result.code == 1
        assert ("head_mismatch", "later") in found
        assert (("unrecorded", "later") in found) == bool(flags)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_heads_are_read_as_a_shell_or_jq_saves_them(cli, demo, encoding):
    line = cli("heads").out
    for text in (f"\r\n{line}\r\n", json.dumps([json.loads(line)], indent=2)):
        Path("heads").write_text(text, encoding=encoding)
        assert cli("verify", "--heads", "heads").out.endswith("against 1 head.\n")


def test_a_damaged_or_empty_file_of_heads_is_an_error_and_never_a_pass(cli, demo):
    line = cli("heads").out
    assert "holds no heads" in cli("verify", "--heads", "-").error
    assert "line 2: not valid JSON" in cli("verify", "--heads", "-", typed=line + line[:40]).error
    renamed = line.replace('"hash"', '"digest"')
    assert "line 1: not a head" in cli("verify", "--heads", "-", typed=renamed).error


def test_export_writes_each_format(cli, demo):
    ids = [one["summary_id"] for one in cli("history", "--json").json["compactions"]]
    assert [json.loads(line)["summary_id"] for line in cli("export").out.splitlines()] == ids
    assert cli("export", "-o", "all.csv").out == "Wrote 2 records to all.csv\n"
    rows = csv.DictReader(Path("all.csv").read_text().splitlines())
    assert [row["summary_id"] for row in rows] == ids
    assert len(cli("export", "--format", "prov").json["activity"]) == 2
    assert "--json needs --output" in cli("export", "--format", "csv", "--json").error


def test_a_failed_export_leaves_the_earlier_file(cli, demo, tmp_path):
    Path("all.jsonl").write_text("earlier")
    edit_store("UPDATE contextsage_compactions SET kind = 'x' WHERE sequence = 2")
    before = files_in(tmp_path)
    assert "contextsage verify" in cli("export", "-o", "all.jsonl").error
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("target", [STORE, f"{STORE}.key", CHECKPOINTS])
def test_an_output_never_overwrites_a_database_or_its_key(cli, demo, tmp_path, target):
    before = files_in(tmp_path)
    assert "will not be overwritten" in cli("export", "-o", target).error
    assert files_in(tmp_path) == before


def test_an_output_that_cannot_be_written_is_named(cli, demo):
    assert "nowhere/heads: No such file" in cli("heads", "-o", "nowhere/heads").error
    assert "Is a directory" in cli("heads", "-o", ".").error


def test_only_the_flag_puts_content_into_a_report(cli, demo, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", CHECKPOINTS)
    assert cli("report").out == "Wrote contextsage-report.html. It holds no conversation content.\n"
    assert "INC-9931" not in Path("contextsage-report.html").read_text(encoding="utf-8")
    receipt = cli("report", THREAD, "-o", "full.html", "--checkpoints", CHECKPOINTS, "--json").json
    assert receipt == {"file": "full.html", "thread_id": THREAD, "holds_content": True}
    assert "INC-9931" in Path("full.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("typed", "code"), [("n\n", 1), ("\n", 1), ("", 2), ("Yes\n", 0)])
def test_forget_erases_only_after_a_yes(cli, demo, typed, code):
    result = cli("forget", THREAD, typed=typed)
    assert result.err.startswith(f"Erase thread {THREAD} for good: 2 records? [y/N]")
    assert (result.code, thread_ids(cli)) == (code, {THREAD} if code else set())


def test_forget_says_that_the_checkpoints_remain_and_can_delete_them_later(cli, demo):
    heads = cli("heads").out
    assert "which hold the messages, remain" in cli("forget", THREAD, "--yes").out
    assert b"TX-991" in Path(CHECKPOINTS).read_bytes()
    assert cli("verify", "--heads", "-", typed=heads).code == 0

    later = cli("forget", THREAD, "--yes", "--checkpoints", CHECKPOINTS, "--json")
    assert (later.code, later.json["records"], later.json["checkpoints"]["deleted"]) == (0, 0, True)
    assert cli("forget", THREAD, "--yes", "--checkpoints", CHECKPOINTS).code == 1


def test_forgotten_messages_leave_the_checkpoint_file_and_its_log(cli, demo, replay, tmp_path):
    # An agent's open connection keeps SQLite from removing the log.
    with closing(sqlite3.connect(CHECKPOINTS)) as agent:
        agent.execute("SELECT count(*) FROM checkpoints").fetchall()
        replay({"private-thread": chat()})
        assert b"TRK700000" in Path(f"{CHECKPOINTS}-wal").read_bytes()
        result = cli("forget", "private-thread", "-y", "--checkpoints", CHECKPOINTS, "--json")
        left = b"".join(files_in(tmp_path / ".contextsage").values())
    assert result.json["checkpoints"]["purged"]
    assert b"TRK700000" not in left and b"private-thread" not in left
    assert cli("recover", "TX-991").code == cli("verify", "--checkpoints", CHECKPOINTS).code == 0


def test_forget_says_when_a_reader_keeps_the_bytes_in_the_log(cli, demo, monkeypatch):
    monkeypatch.setattr("contextsage.sources.connect._WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(CHECKPOINTS)) as reader:
        reader.execute("BEGIN").execute("SELECT count(*) FROM checkpoints").fetchall()
        result = cli("forget", THREAD, "--yes", "--checkpoints", CHECKPOINTS)
    assert "demo-checkpoints.db until `forget` runs while it is not in use" in result.out


def test_forget_with_wrong_checkpoints_erases_nothing(cli, demo):
    assert "typo.db" in cli("forget", THREAD, "--yes", "--checkpoints", "typo.db").error
    assert thread_ids(cli) == {THREAD}


def test_prune_lists_in_a_dry_run_and_then_erases_only_idle_threads(cli, demo, replay):
    edit_store("UPDATE contextsage_compactions SET created_at = 0")
    replay({"busy": chat()})
    dry = cli("prune", "--older-than", "90d", "--dry-run").out
    assert THREAD in dry and dry.endswith("Would erase 2 records of 1 thread.\n")
    assert thread_ids(cli) == {THREAD, "busy"}
    assert cli("prune", "--older-than", "90d", "--json").json["thread_ids"] == [THREAD]
    assert thread_ids(cli) == {"busy"}
    assert cli("prune", "--older-than", "90d").code == 1


@pytest.mark.parametrize("age", ["90", "3M", "-1d", "1y", "9" * 30 + "d"])
def test_prune_guesses_no_age(cli, demo, age):
    assert "is not an age" in cli("prune", f"--older-than={age}").error


def test_prune_asks_first_on_a_terminal(cli, demo, monkeypatch):
    class Keyboard(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stdin", Keyboard("n\n"))
    assert main(["prune", "--older-than", "0s"]) == 1
    assert thread_ids(cli) == {THREAD}
