"""Stores written by earlier releases. If a test here fails, change the code and never the files."""

import shutil

import pytest

from contextsage import ProvenanceStore
from contextsage.records import Compaction, Head
from contextsage.store import schema
from contextsage.store.journal import Journal
from tests.store.builders import all_rows, entry, exported, record, summary_ids
from tests.store.freeze import FROZEN


@pytest.fixture(params=sorted(FROZEN.iterdir()), ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def frozen(folder):
    shutil.copy(folder / "store.sqlite3", "store.db")
    shutil.copy(folder / "key.txt", "store.db.key")
    with ProvenanceStore("store.db") as store:
        assert store.upgrade().before == folder.name
        yield store


def values(kind, lines):
    return [kind.model_validate_json(line) for line in lines.splitlines()]


def test_the_current_schema_is_frozen_with_rows_in_every_table():
    shutil.copy(FROZEN / schema.REVISION / "store.sqlite3", "store.db")
    assert all(all_rows("sqlite:///store.db").values())


def test_it_verifies_against_its_heads_also_after_it_grew(frozen, folder):
    heads = values(Head, (folder / "heads.jsonl").read_text())
    checked = frozen.verify(heads=heads)
    assert (checked.problems, checked.threads, checked.records, len(heads)) == ((), 2, 11, 3)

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
    assert Journal(frozen).erased_at("erased")
