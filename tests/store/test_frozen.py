"""Stores written by earlier releases. If a test here fails, change the code and never the files."""

import shutil
from pathlib import Path

import pytest

from contextsage import ProvenanceStore
from contextsage.records import Compaction, Head
from contextsage.store.db import migrate
from contextsage.store.internal import RecordLog
from tests.store.builders import KEY, all_rows, entry, exported, record, summary_ids
from tests.store.freeze import FROZEN, OLD_KEY


@pytest.fixture(params=sorted(FROZEN.iterdir()), ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def frozen(folder):
    shutil.copy(folder / "store.sqlite3", "store.db")
    shutil.copy(folder / "key.txt", "store.db.key")
    if (folder / "old-keys.txt").exists():
        shutil.copy(folder / "old-keys.txt", "store.db.old.key")
    with ProvenanceStore("store.db") as store:
        assert store.upgrade().before == folder.name
        yield store


def values(kind, lines):
    return [kind.model_validate_json(line) for line in lines.splitlines()]


def test_the_current_schema_is_frozen_with_rows_in_every_table(tmp_path):
    path = shutil.copy(FROZEN / migrate.REVISION / "store.sqlite3", tmp_path)
    assert all(all_rows(f"sqlite:///{path}").values())


def test_it_is_read_whole_without_an_upgrade(folder):
    shutil.copy(folder / "store.sqlite3", "store.db")
    expected = values(Compaction, (folder / "records.jsonl").read_text())
    with ProvenanceStore("sqlite:///store.db?mode=ro", key=KEY, old_keys=[OLD_KEY]) as store:
        assert values(Compaction, exported(store)) == expected
        assert set(store.findings()) == {found for one in expected for found in one.findings}
        assert summary_ids(store.history("t", flagged=True)) == [
            one.summary_id for one in expected if one.findings and one.thread_id == "t"
        ]
        assert store.verify().ok

    assert Path("store.db").read_bytes() == (folder / "store.sqlite3").read_bytes()


def test_it_verifies_against_its_heads_also_after_it_grew(frozen, folder):
    heads = values(Head, (folder / "heads.jsonl").read_text())
    checked = frozen.verify(heads=heads)
    threads, records = {"0001": (2, 11), "0002": (3, 17)}[folder.name]
    assert (checked.problems, checked.threads, checked.records) == ((), threads, records)
    assert len(heads) == threads + 1

    record(frozen, entry("today"))
    assert frozen.verify(heads=heads).ok


def test_every_row_means_what_it_meant(frozen, folder):
    expected = values(Compaction, (folder / "records.jsonl").read_text())
    assert values(Compaction, exported(frozen)) == expected


def test_it_answers_questions(frozen):
    assert summary_ids(frozen.history("t")) == ["t-s1", "t-s2", "fold", "retry"]
    assert [one.message_id for one in frozen.lineage("retry")][-3:] == ["t-m5", None, "big"]
    assert frozen.trace("job-5001")[0].origin.message_id == "big"
    assert frozen.trace("1819.92")[0].fates[0].summary_id == "retry"
    assert frozen.trace("TX-404") == frozen.history("erased") == []
    assert RecordLog(frozen).keys_and_epoch("erased")[1].number == 1
