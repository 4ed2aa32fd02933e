"""The commands for tenants, statistics, storage and keys."""

from contextlib import ExitStack
from pathlib import Path

import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from contextsage import ProvenanceStore
from tests.cli.test_manual import commands, options_of
from tests.middleware.test_labels import Named, using
from tests.recovery.test_storage import PAGES, Service

ACME = ("--label", "tenant=acme")


@pytest.fixture
def service(database_url, monkeypatch):
    """Two threads of user 1 and one of user 2, with their content where the variables say."""
    on_sqlite = database_url.startswith("sqlite")
    kinds = (SqliteSaver, SqliteStore) if on_sqlite else (PostgresSaver, PostgresStore)
    addresses = ("checkpoints.db", "storage.db") if on_sqlite else (database_url,) * 2
    settings = zip(
        ["CHECKPOINTS", "STORAGE", "DATABASE_URL", "KEY"],
        [*addresses, database_url, "first"],
        strict=True,
    )
    for name, value in settings:
        monkeypatch.setenv(f"CONTEXTSAGE_{name}", value)
    with ExitStack() as stack:
        saver, storage = (
            stack.enter_context(kind.from_conn_string(address))
            for kind, address in zip(kinds, addresses, strict=True)
        )
        saver.setup()
        storage.setup()
        writer = Named(model_name="writer", replies=[using(1000, "Read. Voucher VCH-7788.")])
        store = stack.enter_context(ProvenanceStore())
        service = Service(store, storage, saver, writer, labels=("tenant", "user"))
        service.run("a", tenant="acme", user=1)
        service.run("short", tenant="acme", user=1, pages=0)
        service.run("g", tenant="globex", user=2)
        yield service


def test_every_command_that_reads_threads_takes_a_label():
    lacking = {name for name, command in commands() if "--label" not in options_of(command)}
    assert lacking == {"demo", "db upgrade", "key rotate"}


def test_a_label_narrows_every_command(cli, service):
    other = service.store.history("g")[0].summary_id
    for line in ("threads", "history", "trace ORD-1001", "findings", "heads", "export", "recover"):
        result = cli(*line.split(), *ACME, "--json")
        assert result.code == 0 and "globex" not in result.out and '"g"' not in result.out, line
    for line in (f"show {other}", "recover -t g", "search ORD -t g", "actions g", "report g"):
        assert cli(*line.split(), *ACME).code == 1, line
    assert cli("forget", "g", "-y", *ACME).code == 1 and service.recovery.transcript("g")
    assert cli("verify", *ACME, "--json").json["threads"] == 1
    assert cli("backfill", "--all", *ACME, "--json").json["threads"] == 1
    assert cli("prune", "--older-than", "0s", "--dry-run", *ACME, "--json").json["thread_ids"] == [
        "a"
    ]
    assert "tenant=globex" in cli("show", other).out
    assert "is not NAME=VALUE" in cli("threads", "--label", "tenant").error
    assert "twice" in cli("threads", *ACME, "--label", "tenant=globex").error


def test_stats_has_a_row_for_each_group(cli, service):
    count = len(service.store.history("a"))

    header, row = cli("stats").out.splitlines()
    tenants = cli("stats", "--by", "tenant", "--since", "7d", "--json").json["stats"]

    assert header.split()[:3] == ["Model", "Threads", "Summaries"]
    assert row.split()[:3] == ["writer", "2", str(2 * count)] and f"{2000 * count:,}" in row
    assert [(one["group"], one["summaries"]) for one in tenants] == [
        ("acme", count),
        ("globex", count),
    ]
    assert "has a value for modle" in cli("stats", "--by", "modle").err
    assert cli("stats", "--until", "2001-01-01").code == 1


def test_the_storage_stands_in_for_the_checkpoints(cli, service, monkeypatch):
    assert len(cli("recover", "-t", "a", "--json").json["messages"]) == 2 * PAGES + 2
    assert "checked against the checkpoints and the storage" in cli("verify", "--strict").out
    monkeypatch.delenv("CONTEXTSAGE_CHECKPOINTS")

    assert "Page P-0" in cli("recover", "JOB-50030", "-t", "a").out
    assert cli("verify", "--strict").code == 0
    assert "Page P-0" not in cli("report", "a", "-o", "-").out
    assert "no storage database" in cli("verify", "--storage", "mistyped.db").error
    assert not Path("mistyped.db").exists()


def test_forget_by_label_has_a_dry_run_a_question_and_one_receipt(cli, service):
    line = ("forget", "--label", "user=1")
    plan, declined = cli(*line, "--dry-run"), cli(*line, typed="n\n")
    assert plan.out.splitlines()[:2] == ["a", "short"] and "of 2 threads" in plan.out
    assert "which CONTEXTSAGE_STORAGE names" in declined.err and service.store.history("a")

    receipt = cli(*line, "--json", typed="y\n").json

    assert (
        receipt["thread_ids"] == [one["thread_id"] for one in receipt["erasures"]] == ["a", "short"]
    )
    assert receipt["checkpoints"]["deleted"] and receipt["storage"]["deleted"]
    assert service.recovery.transcript("a") == service.recovery.transcript("short") == []
    assert len(service.items()) == len(service.store.history("g"))
    assert cli(*line, "-y").code == 1
    assert "Deleted their storage" in cli("forget", "--label", "user=2", "-y").out
    assert "name a thread" in cli("forget", "-y").error


def test_prune_expires_the_storage(cli, service):
    result = cli("prune", "--older-than", "0s", "--yes")

    assert "their storage in" in result.out and service.items() == []
    assert service.recovery.transcript("short")


def test_key_rotate_takes_both_keys_from_the_environment(cli, service, monkeypatch):
    assert "Nothing changed" in cli("key", "rotate").out
    monkeypatch.setenv("CONTEXTSAGE_KEY", "second")
    assert "wrong key" in cli("key", "rotate").error
    monkeypatch.setenv("CONTEXTSAGE_OLD_KEYS", "first")
    assert "contextsage key rotate" in cli("verify").out

    assert "Sealed 2 chains and 0 tombstones" in cli("key", "rotate").out

    assert cli("verify", "--strict").code == 0
    assert "ORD-1001" in cli("trace", "Is it ORD-1001?").out
