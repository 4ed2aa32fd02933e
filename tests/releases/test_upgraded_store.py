"""A release's own code, at work on a store that has what later revisions added."""

import csv
import io
from pathlib import Path

import pytest

from contextsage import ProvenanceStore
from contextsage.store.db import tables
from tests.releases import application as app
from tests.releases.conftest import RELEASES
from tests.releases.programs import run_command
from tests.store.builders import KEY, all_rows, exported, generations, record, rows_of


@pytest.fixture
def shared(isolated, database_url, monkeypatch):
    """Today's view of the store that the environment names."""
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", database_url)
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", "checkpoints.db")
    monkeypatch.setenv("CONTEXTSAGE_KEY", KEY)
    with ProvenanceStore() as store:
        yield store


@pytest.fixture
def last_release(commit, release):
    if commit != RELEASES[-1]:
        pytest.skip("only workers of the last release must work beside today's")
    return release


def test_a_store_that_was_not_upgraded_has_no_findings_and_stays_as_it_is(release, shared):
    release(app.say, "Hello.", f"They hold voucher {app.INVENTION}.")

    assert shared.findings() == shared.findings("support") == shared.threads(flagged=True) == []
    [summary] = shared.history("support")
    whole = shared.compaction(summary.summary_id)
    assert (whole.finding_count, whole.findings, whole.labels) == (None, (), {})
    assert shared.verify().ok
    assert shared.upgrade().before == "0001"


def test_a_chain_that_both_wrote_to_verifies(last_release, shared, database_url):
    last_release(app.say, "Hello.")
    heads = shared.heads()
    shared.upgrade()
    record(shared, *generations("support", 1))
    last_release(app.say, "Hello again.")
    record(shared, *generations("support", 2))

    [head] = shared.heads(thread_id="support")
    by_hash = {row["hash"].hex(): row for row in rows_of(database_url, tables.compactions)}
    last = by_hash[head.hash]
    before = by_hash[last["previous_hash"].hex()]
    assert (head.sequence, before["chain_version"], last["chain_version"]) == (4, 1, 2)
    assert shared.verify(heads=heads).problems == ()


def test_its_records_survive_a_rotation_and_its_worker_is_then_refused(last_release, shared):
    last_release(app.say, "Refund order ORD-58213.", "Noted.")
    heads, traces = shared.heads(), shared.trace("ORD-58213")
    shared.upgrade()

    with ProvenanceStore(key="a new key", old_keys=[KEY]) as store:
        assert store.rotate_key().chains == len(heads)
        with pytest.raises(BaseException, match="wrong key for the store"):
            last_release(app.say, "Hello again.")

        assert store.heads() == heads and store.verify(heads=heads).ok
        assert store.trace("ORD-58213") == traces != []


@pytest.mark.parametrize(
    "command", [("forget", "support", "--yes"), ("prune", "--older-than", "1d", "--yes")], ids=str
)
def test_its_erasure_removes_the_rows_of_tables_that_it_does_not_know(
    last_release, shared, database_url, command
):
    record(shared, *generations("support"))
    heads = shared.heads()
    with app.open_databases():  # `forget` expects the checkpoints that the environment names
        pass
    assert last_release(run_command, *command) == 0

    left = {name for name, rows in all_rows(database_url).items() if rows}
    assert left == {tables.revisions.name, tables.keys.name, tables.erasures.name}
    last_release(app.say, "Hello.")
    record(shared, *generations("support"))
    assert shared.verify(heads=heads).problems == ()


def test_the_agents_repeat_that_it_recorded_is_no_origin_of_an_invention(release, shared):
    release(app.repeat_an_invention)
    [trace] = shared.trace(app.INVENTION, "support")

    assert [one.role for one in trace.mentions] == ["assistant"]
    assert (trace.origin, trace.invented_by) == (None, shared.history("support")[0].summary_id)


def test_its_columns_come_first_in_a_csv_export(release, shared):
    release(app.say, "Hello.")
    assert release(run_command, "export", "--format", "csv", "--output", "old.csv") == 0
    old = list(csv.reader(io.StringIO(Path("old.csv").read_text("utf-8-sig"))))
    new = list(csv.reader(io.StringIO(exported(shared, "csv"))))

    assert len(old) > 1
    assert [row[: len(old[0])] for row in new] == old
