"""Forgetting and pruning."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from contextsage import Head, NotFoundError, ProvenanceStore, StoreError, StoreKeyError
from contextsage.store import append, erase
from contextsage.store.append import ErasedError
from contextsage.store.db import codes, tables
from contextsage.store.integrity import chain
from contextsage.store.internal import RecordLog
from tests.store.builders import (
    KEY,
    all_rows,
    edit,
    entry,
    fact,
    generations,
    record,
    source,
    thread_ids,
)

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
QUARTER = timedelta(days=90)


def bytes_in(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def test_forget_removes_one_threads_rows_and_gives_a_receipt(empty, database_url):
    record(empty, *generations("stays"))
    before = all_rows(database_url)
    record(empty, *generations("leaves"))
    heads = empty.heads()

    receipt = empty.forget("leaves")

    assert (receipt.records, receipt.sources, receipt.facts, receipt.mentions) == (3, 8, 9, 7)
    assert receipt.head == heads[0]
    assert receipt.purged == database_url.startswith("sqlite")
    after = all_rows(database_url)
    [tombstone] = after[tables.erasures.name]
    assert {**after, tables.erasures.name: []} == before
    assert tombstone["signature"].hex() == receipt.signature
    assert "leaves" not in str(tombstone)
    assert codes.id_key("leaves") not in tombstone.values()
    assert thread_ids(empty.trace("ORD-1")) == ["stays"]
    with pytest.raises(NotFoundError):
        empty.compaction("leaves-s1")
    assert empty.verify(heads=heads).ok
    assert RecordLog(empty).keys_and_epoch("leaves")[1] == (1, receipt.erased_at)
    assert RecordLog(empty).keys_and_epoch("stays")[1] == (0, None)


def test_forgetting_an_unknown_thread_leaves_a_tombstone_that_vouches_for_no_head(
    filled, database_url
):
    before, receipt = all_rows(database_url), filled.forget("unknown")

    assert (receipt.records, receipt.head, receipt.signature) == (0, None, None)
    after = all_rows(database_url)
    assert {**after, tables.erasures.name: []} == before
    [tombstone] = after[tables.erasures.name]
    assert filled.verify().ok
    for sequence in (0, 1):
        zeros = {"chain_id": tombstone["chain_id"].hex(), "hash": tombstone["head_hash"].hex()}
        assert not filled.verify(heads=[Head(thread_id="unknown", sequence=sequence, **zeros)]).ok


def test_each_erasure_begins_an_epoch_whatever_the_clock_says(filled, monkeypatch):
    class Stopped(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2001, 1, 1, tzinfo=tz)

    monkeypatch.setattr(erase, "datetime", Stopped)
    for epoch in range(3):
        record(filled, entry(f"in {epoch}")._replace(epoch=epoch))
        filled.forget("t")
        with pytest.raises(ErasedError):
            record(filled, entry("late")._replace(epoch=epoch))

    assert thread_ids(filled.threads()) == ["u"]
    assert filled.verify().ok


def test_a_record_that_waited_for_an_erasures_lock_is_refused(filled, monkeypatch):
    leave_tombstone, make_row, ready = (
        erase._leave_tombstone,
        append.compaction_row,
        threading.Event(),
    )
    monkeypatch.setattr(append, "compaction_row", lambda one: ready.set() or make_row(one))
    writes = []

    def start_a_write_first(*arguments):
        writes.append(pool.submit(record, filled, entry("late")._replace(epoch=0)))
        ready.wait()
        return leave_tombstone(*arguments)

    monkeypatch.setattr(erase, "_leave_tombstone", start_a_write_first)
    with ThreadPoolExecutor(1) as pool:
        filled.forget("t")

    assert isinstance(writes[0].exception(), ErasedError)
    assert filled.history("t") == []


def test_an_id_used_again_starts_a_new_chain_and_old_heads_stay_accounted_for(filled):
    heads = filled.heads()
    record(filled, entry("after the export"))
    filled.forget("t")
    record(filled, entry("t-s1"))

    [head] = filled.heads(thread_id="t")
    assert (head.sequence, head.chain_id != heads[0].chain_id) == (1, True)
    assert filled.verify(heads=[*heads, head]).ok
    filled.forget("t")
    assert filled.verify(heads=[*heads, head]).ok


def test_an_erasure_that_fails_removes_nothing(filled, database_url, monkeypatch):
    before = all_rows(database_url)
    monkeypatch.setattr(chain, "sign_tombstone", lambda *_: None)  # the last row is refused

    with pytest.raises(StoreError):
        filled.forget("t")
    assert all_rows(database_url) == before


def test_erasing_needs_the_key(filled, database_url):
    with ProvenanceStore(database_url, key="another") as other:
        for erasing in (lambda: other.forget("t"), lambda: other.prune(QUARTER)):
            with pytest.raises(StoreKeyError):
                erasing()
    assert len(filled.threads()) == 2


def test_a_damaged_thread_can_still_be_erased(filled, database_url):
    edit(database_url, f"DELETE FROM {tables.threads.name} WHERE thread_id = 't'")

    assert filled.forget("t").records == 3
    assert filled.verify().ok


@on_sqlite
@pytest.mark.parametrize("erase", [lambda s: s.forget("leaves"), lambda s: s.prune(QUARTER)])
def test_the_bytes_leave_the_file_and_its_log(empty, database_url, tmp_path, erase):
    traces = {b"leaves", codes.id_key("leaves").to_bytes(8, signed=True)}
    for number in range(8):  # in turn, so that the two threads share pages, which then split
        for name, moment in (("leaves", {}), ("stays", {"created_at": datetime.now(UTC)})):
            sources = [source(n, f"{name}-{number}-{n}") for n in range(30)]
            facts = [fact(f"{name}-{number}-{n}", n) for n in range(30)]
            record(empty, entry(f"{name}-{number}", name, sources=sources, facts=facts, **moment))
            if name == "leaves":
                traces |= {*(one.digest for one in sources), *(one.fact_id for one in facts)}
    with ProvenanceStore(database_url, key=KEY) as worker:  # keeps the log in being
        assert worker.exists()
        before = bytes_in(tmp_path)
        assert erase(empty).purged
        after = bytes_in(tmp_path)

    assert all(trace in before for trace in traces)
    assert not any(trace in after for trace in traces)
    assert empty.verify().records == 8


@on_sqlite
def test_the_receipt_says_when_a_reader_held_the_bytes_back(empty, tmp_path, short_wait):
    record(empty, *generations("leaves"))
    with closing(sqlite3.connect(empty.location)) as reader:
        reader.execute("BEGIN")
        reader.execute(f"SELECT * FROM {tables.threads.name}").fetchall()
        receipt = empty.forget("leaves")

    assert (receipt.records, receipt.purged) == (3, False)
    assert empty.forget("leaves").purged
    assert b"leaves" not in bytes_in(tmp_path)


def test_prune_forgets_idle_threads_after_a_dry_run_that_counts_the_same(filled, monkeypatch):
    monkeypatch.setattr(erase, "_THREADS_PER_QUERY", 1)
    record(filled, entry("old", "active"), entry("new", "active", created_at=datetime.now(UTC)))
    heads = filled.heads()

    for dry_run, left in ((True, ["active", "t", "u"]), (False, ["active"])):
        calls = []
        result = filled.prune(QUARTER, dry_run=dry_run, progress=lambda *a, c=calls: c.append(a))

        assert (result.threads, result.records, result.dry_run) == (2, 6, dry_run)
        assert [(one.thread_id, *counts) for one, *counts in calls] == [("t", 1, 2), ("u", 2, 2)]
        assert thread_ids(filled.threads()) == left
    assert filled.verify(heads=heads).ok
    assert filled.prune(timedelta.max).threads == 0


def test_prune_spares_a_thread_that_wakes_meanwhile(filled):
    def wake(*_):
        record(filled, entry("new", "u", created_at=datetime.now(UTC)))

    assert filled.prune(QUARTER, progress=wake).threads == 1
    assert len(filled.history("u")) == 4
