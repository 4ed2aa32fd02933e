"""The second promise: what a release stored opens whole, and its threads can go on."""

import os
from itertools import pairwise
from pathlib import Path

import pytest

from tests.releases import application as app
from tests.releases.conftest import RELEASES
from tests.releases.losses import find_losses
from tests.releases.programs import run_command

SECOND_INSTRUCTION = "From now on, answer in French."


@pytest.fixture(autouse=True)
def settings(isolated, database_url, monkeypatch):
    """Names the databases in the environment. SQLite is left to make its own key file."""
    on_server = database_url.startswith("postgresql:")
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", database_url)
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", database_url if on_server else "checkpoints.db")
    if on_server:
        monkeypatch.setenv("CONTEXTSAGE_KEY", "a key that every worker of these tests is given")


def get_records(stored, thread_id):
    return [one["record"] for one in stored["records"][thread_id]]


def assert_in_view(views, *texts):
    lost = {name: [text for text in texts if text not in view] for name, view in views.items()}
    assert lost == {name: [] for name in app.CONVERSATIONS}


def assert_continued(before, after):
    """Checks that each conversation has new summaries, each built on the one before it."""
    for name in app.CONVERSATIONS:
        old, new = get_records(before, name), get_records(after, name)
        assert find_losses(old, new[: len(old)]) == []
        assert any(record["kind"] == "summary" for record in new[len(old) :])
        summaries = [record for record in new if record["kind"] == "summary"]
        assert [one["generation"] for one in summaries] == list(range(1, len(summaries) + 1))
        for parent, child in pairwise(summaries):
            assert parent["summary_id"] in child["parent_ids"]
    for name, transcript in after["transcripts"].items():
        old = [one["message"] for one in before["transcripts"][name]]
        assert find_losses(old, [one["message"] for one in transcript[: len(old)]]) == []
        assert {one["status"] for one in transcript} == {"recovered"}


def assert_every_kind_is_stored(stored):
    """Guards against a comparison that passes because the application wrote too little."""
    records = [one for thread_id in stored["threads"] for one in get_records(stored, thread_id)]
    facts = [fact for record in records for fact in record["facts"]]
    assert set(stored["threads"]) == {*app.CONVERSATIONS, "form"}
    assert {"summary", "fold", "extraction"} <= {record["kind"] for record in records}
    assert {"checkpoint", "storage", "nowhere"} <= {record["location"] for record in records}
    assert {"value", "instruction", "correction"} <= {fact["kind"] for fact in facts}
    assert {"summarized", "restated", "unsourced"} <= {fact["disposition"] for fact in facts}
    assert all(get_records(stored, name)[-1]["generation"] >= 3 for name in app.CONVERSATIONS)
    assert all(stored["traces"].values())
    assert '"erased"' in Path(app.HEADS).read_text()
    assert Path("provenance.db.key").exists() or "CONTEXTSAGE_KEY" in os.environ


def test_what_a_release_stored_reads_the_same_before_and_after_an_upgrade(release, today):
    release(app.write)
    stored = release(app.read)
    assert_every_kind_is_stored(stored)

    assert find_losses(stored, today(app.read)) == []
    assert today(run_command, "verify", "--heads", app.HEADS) == 0

    assert today(run_command, "db", "upgrade") == 0
    assert find_losses(stored, today(app.read)) == []
    assert today(run_command, "verify", "--heads", app.HEADS) == 0


@pytest.mark.core  # so that the lowest versions of the PostgreSQL packages are run too
def test_the_threads_of_a_release_can_be_continued(release, today):
    release(app.write)
    before = release(app.read)
    assert today(run_command, "db", "upgrade") == 0

    today(app.say, "My ticket is TKT-6001.")
    views = today(app.say, "Thank you.", f"They still hold voucher {app.INVENTION}.")

    assert_in_view(views, app.INSTRUCTION, app.ORDER, app.PARCEL, app.REFUND, "TKT-6001")
    assert app.FAILED_JOB in views["incident"]
    after = today(app.read)
    assert_continued(before, after)
    for trace in after["traces"][app.INVENTION]:
        assert trace["origin"] is None
        assert {fate["disposition"] for fate in trace["fates"]} == {"unsourced"}
    assert today(run_command, "verify", "--heads", app.HEADS) == 0


def test_a_worker_of_the_last_release_can_take_turns_with_todays(commit, release, today):
    if commit != RELEASES[-1]:
        pytest.skip("only workers of the last release must work beside today's")
    today(app.write)
    first = today(app.read)

    views = release(app.say, f"My ticket is TKT-6001. {SECOND_INSTRUCTION}")
    assert_in_view(views, app.INSTRUCTION, SECOND_INSTRUCTION)
    second = today(app.read)
    assert_continued(first, second)

    views = today(app.say, "Thank you.")
    assert_in_view(views, app.INSTRUCTION, SECOND_INSTRUCTION, "TKT-6001")
    assert_continued(second, today(app.read))
    assert today(run_command, "verify", "--heads", app.HEADS) == 0
