import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langgraph.checkpoint.sqlite import SqliteSaver

from tests.cli.conftest import CHECKPOINTS, STORE, THREAD, chat, files_in
from tests.support import order_turns, scripted, thread

READING_COMMANDS = [
    ["threads"],
    ["history"],
    ["trace", "TX-991"],
    ["recover"],
    ["recover", "TX-991"],
    ["search", "pool"],
    ["explain"],
    ["findings"],
    ["findings", "--checkpoints", CHECKPOINTS],
    ["verify"],
    ["verify", "--checkpoints", CHECKPOINTS],
    ["heads"],
    ["export"],
    ["report", "-o", "-", "--checkpoints", CHECKPOINTS],
    ["prune", "--older-than", "0s", "--dry-run"],
]


def summary_ids(cli, *arguments):
    return [one["summary_id"] for one in cli("history", *arguments, "--json").json["compactions"]]


def change(database, statement):
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute(statement)


@pytest.mark.parametrize("command", [*READING_COMMANDS, ["show", "s"]], ids=" ".join)
def test_a_reading_command_creates_no_store(cli, command, tmp_path):
    assert f"there is no store at {tmp_path / STORE}" in cli(*command).error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_reading_commands_leave_every_file_as_it_was(cli, demo, tmp_path, journal):
    change(CHECKPOINTS, f"PRAGMA journal_mode = {journal}")
    before = files_in(tmp_path)
    commands = [*READING_COMMANDS, ["show", summary_ids(cli)[0]]]
    assert [command for command in commands if cli(*command).code] == []
    assert files_in(tmp_path) == before


def test_checkpoints_are_read_while_an_agent_has_them_open(cli, demo):
    with SqliteSaver.from_conn_string(CHECKPOINTS) as saver:
        create_agent(scripted(), checkpointer=saver).invoke({"messages": "zebra"}, thread(THREAD))
        assert "zebra" in cli("search", "zebra").out


def test_wrong_checkpoints_are_named_and_not_created(cli, demo):
    Path("notes.txt").write_text("not a database, " * 20)
    assert "no checkpoint database at" in cli("recover", "--checkpoints", "typo.db").error
    assert "no LangGraph checkpoint tables" in cli("recover", "--checkpoints", STORE).error
    assert "not a database" in cli("recover", "--checkpoints", "notes.txt").error
    assert not Path("typo.db").exists()
    Path(CHECKPOINTS).unlink()
    assert "--checkpoints or CONTEXTSAGE_CHECKPOINTS" in cli("recover").error


def test_the_environment_names_the_databases_and_a_flag_overrules_it(cli, demo, monkeypatch):
    Path(".contextsage").rename("moved")
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", "sqlite:///moved/provenance.db")
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", "sqlite:///moved/demo-checkpoints.db")
    assert "after 30000 ms" in cli("recover", "TX-991").out
    assert "other.db" in cli("recover", "--db", "other.db").error
    assert "other.db" in cli("recover", "--checkpoints", "other.db").error


def test_only_the_commands_that_hash_need_the_key(cli, demo, monkeypatch):
    key = Path(f"{STORE}.key").rename("elsewhere").read_text()
    assert cli("history").code == 0
    assert "no key for the store" in cli("trace", "TX-991").error
    monkeypatch.setenv("CONTEXTSAGE_KEY", key)
    assert cli("trace", "TX-991").code == 0


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["threads", "--since", "2999-01-01"], "threads"),
        (["history", "nobody"], "compactions"),
        (["trace", "TX-000"], "traces"),
        (["recover", "TX-000"], "excerpts"),
        (["recover", "--thread", "nobody"], "messages"),
        (["search", "zebra"], "excerpts"),
    ],
)
def test_finding_nothing_is_code_1_with_a_remark_and_an_empty_list(cli, demo, command, name):
    result = cli(*command)
    assert (result.code, result.out, len(result.err.splitlines())) == (1, "", 1)
    in_json = cli(*command, "--json")
    assert (in_json.code, in_json.json[name]) == (1, [])


@pytest.mark.parametrize("command", ["show", "explain", "report", "verify", "heads"])
def test_an_unknown_id_is_code_1(cli, demo, command):
    result = cli(command, "nonesuch")
    assert (result.code, result.out, len(result.err.splitlines())) == (1, "", 1)


def test_filters_narrow_history_threads_and_export(cli, demo):
    first, second = summary_ids(cli)
    assert summary_ids(cli, "--unsourced") == summary_ids(cli, "--flagged") == [second]
    assert (
        summary_ids(cli, "--failed", "--since", "1h", "--until", "2999-01-01T00:00+02:00")[0]
        == first
    )
    assert cli("export", "--unsourced").json["summary_id"] == second
    for command in ("history", "threads", "export"):
        assert cli(command, "--until", "1w").code == 1
    assert "is not a time" in cli("threads", "--since", "01/02/2025").error


def test_a_list_says_how_to_get_its_next_page(cli, replay):
    replay({name: chat() for name in ("ann", "bob", "cy")})
    first = cli("threads", "--limit", 2)
    rest = cli("threads", *first.err.split()[-2:])
    rows = [*first.out.splitlines()[1:], *rest.out.splitlines()[1:]]
    assert (sorted(row.split()[0] for row in rows), rest.err) == (["ann", "bob", "cy"], "")


def test_with_several_threads_one_must_be_named_unless_only_one_holds_the_value(cli, replay):
    replay({"ann": chat(), "bob": chat(first=1)})
    for command in (["history"], ["search", "order"], ["recover"], ["recover", "TRK700001"]):
        assert "name a thread" in cli(*command).error
    assert "TRK700000" in cli("recover", "TRK700000").out
    assert "TRK700001" in cli("recover", "TRK700001", "--thread", "bob").out


def test_show_lists_sources_and_facts_that_trace_takes(cli, demo):
    first, second = summary_ids(cli)
    shown = cli("show", second)
    [invented] = [
        line.split()[0]
        for line in shown.out.splitlines()
        if " value " in line and "unsourced" in line
    ]
    assert "Origin    none" in cli("trace", invented).out
    assert first in shown.out and "result-1" not in shown.out
    assert "result-1" in cli("show", second, "--lineage").out
    facts = [
        len(cli("show", first, "--json", *more).json["facts"]) for more in ([], ["--all-facts"])
    ]
    assert facts[0] < facts[1]


def test_the_traces_of_a_sentence_say_which_value_each_is_about(cli, demo):
    paragraphs = cli("trace", "Was TX-991 part of chg-7702, or of XY-1?").out.split("\n\n")
    assert [(one.split()[1], "Origin    none" in one) for one in paragraphs] == [
        ("TX-991", False),
        ("chg-7702", True),
    ]


def test_recover_takes_a_summary_id(cli, demo):
    messages = cli("recover", summary_ids(cli)[0], "--json").json["messages"]
    assert [one["message"]["id"] for one in messages] == [
        "request-1",
        "call-1",
        "result-1",
        "answer-1",
    ]
    assert 'calls read_logs {"service": "checkout"}' in cli("recover", summary_ids(cli)[0]).out


def test_a_message_that_is_gone_is_reported_and_the_code_is_1(cli, demo):
    change(CHECKPOINTS, "DELETE FROM checkpoints")
    change(CHECKPOINTS, "DELETE FROM writes")
    for target in ("TX-991", summary_ids(cli)[0]):
        result = cli("recover", target)
        assert result.code == 1
        assert "tool message result-1 is UNAVAILABLE" in result.out


def test_explain_marks_the_invented_sentence_and_states_its_limit(cli, demo):
    out = cli("explain").out
    assert "[FLAGGED] The rollback was approved under CHG-7702.\nNo source has CHG-7702." in out
    assert "[supported] Deploy DEP-4417" in out
    assert "Not checked: claim, consent." in out
    assert "word overlap, not proof" in out


def test_backfill_records_what_langchains_middleware_summarized(cli):
    stock = SummarizationMiddleware(
        scripted("About ORD-9999."), trigger=("messages", 5), keep=("messages", 1)
    )
    with SqliteSaver.from_conn_string("agent.db") as saver:
        agent = create_agent(scripted(), middleware=[stock], checkpointer=saver)
        agent.invoke({"messages": [*order_turns(2), ("user", "Thanks")]}, thread("old"))
    before, flags = Path("agent.db").read_bytes(), ["--checkpoints", "agent.db"]

    assert "one thread, or pass --all" in cli("backfill", *flags).error
    assert cli("backfill", "--all", *flags).out == "Read 1 thread and added 1 record.\n"
    assert cli("backfill", "old", "--json", *flags).json["records"] == 0
    assert cli("backfill", "nobody", *flags).code == 1
    assert "1 unsourced, backfilled" in cli("history").out
    assert "TRK700001" in cli("recover", "TRK700001", *flags).out
    assert Path("agent.db").read_bytes() == before


def test_upgrade_creates_a_store_and_then_has_nothing_to_do(cli, database_url):
    assert cli("db", "upgrade", "--db", database_url).out.startswith("Created the store")
    again = cli("db", "upgrade", "--db", database_url, "--json").json
    assert again["before"] == again["after"]


@pytest.mark.parametrize("server", ["postgres_url", "pgbouncer_url"])
def test_the_whole_job_runs_on_postgresql(cli, request, server, monkeypatch):
    url = request.getfixturevalue(server)
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", url)
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", url.replace("postgresql:", "postgres:"))
    assert "CONTEXTSAGE_KEY" in cli("demo").error
    monkeypatch.setenv("CONTEXTSAGE_KEY", "a key for tests only")
    assert cli("demo").code == 0
    assert "after 30000 ms" in cli("recover", "TX-991").out
    assert "checked against the checkpoints" in cli("verify").out
    assert "until the server vacuums" in cli("forget", THREAD, "--yes").out
    assert cli("recover", "--thread", THREAD).code == 1
    assert list(Path().iterdir()) == []


def test_reading_sets_up_no_checkpoint_tables_on_a_server(cli, demo, postgres_url):
    for _ in range(2):
        assert (
            "no LangGraph checkpoint tables" in cli("recover", "--checkpoints", postgres_url).error
        )


def test_a_summary_without_a_record_is_shown_with_its_reason(cli, demo):
    cli("forget", THREAD, "--yes")

    assert "It has no record" in cli("recover", "--thread", THREAD).out


def test_recover_pages_the_conversation_from_its_end(cli, demo):
    whole = cli("recover", "--json").json
    newest = cli("recover", "--limit", 3, "--json").json
    rest = cli("recover", "--cursor", newest["next_cursor"], "--json").json

    assert list(whole) == ["messages"]
    assert (rest["messages"], newest["messages"]) == (
        whole["messages"][:-3],
        whole["messages"][-3:],
    )
    assert f"--cursor {newest['next_cursor']}" in cli("recover", "-n", 3).err
    assert "next_cursor" in cli("recover", "--cursor", "nonsense").error
    assert "whole conversation" in cli("recover", "TX-991", "--limit", 3).error


def test_search_takes_a_reranker(cli, demo, monkeypatch):
    model = SimpleNamespace(labels=["score"], classify=lambda _, text: [-len(text)])
    monkeypatch.setattr("contextsage._util.local_models.find_spec", bool)
    monkeypatch.setattr("contextsage.search.rerankers.load_classifier", {"short": model}.get)

    plain, reranked = (
        cli("search", "pool", "--json", *options).json["excerpts"]
        for options in ((), ("--reranker", "local:short"))
    )

    assert reranked != plain
    assert sorted(map(str, reranked)) == sorted(map(str, plain))
    assert "reranker must be" in cli("search", "pool", "--reranker", "best").error
