"""A key is rotated in place, and whoever holds the old one can then change nothing unnoticed."""

import json
import threading
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from pydantic import SecretBytes, SecretStr

from contextsage import ConfigurationError, ProvenanceStore, StoreError, StoreKeyError
from contextsage.formats.fingerprints import Fingerprinter, KeySet, normalize
from contextsage.store import append, rotate
from contextsage.store.db import tables
from contextsage.store.db.database import Database
from contextsage.store.internal import RecordLog
from tests.store import reference_verifier as reference
from tests.store.builders import (
    KEY,
    SIGNER,
    all_pages,
    all_rows,
    as_format_1,
    edit,
    editing,
    entry,
    fact,
    generations,
    record,
    rows_of,
    source,
    thread_ids,
)
from tests.store.test_tampering import each, other_values, remove_record, replaced

NEW, NEWER = "the second key", "the third key"


@pytest.fixture
def with_keys(database_url):
    with ExitStack() as stack:
        yield lambda key, *old: stack.enter_context(
            ProvenanceStore(database_url, key=key, old_keys=old)
        )


@pytest.fixture
def old(filled):
    """It has a chain of each format, and a tombstone."""
    with as_format_1():
        record(filled, *generations("first format"))
    record(filled, *generations("erased"))
    filled.earlier_heads = filled.heads()
    filled.forget("erased")
    return filled


@pytest.fixture
def rotated(old, with_keys):
    store = with_keys(NEW, KEY)
    store.rotate_key()
    return store


def under(key, summary_id, thread_id="t", *values, **fields):
    signer = Fingerprinter(key)
    facts = [fact(one, 0)._replace(fact_id=signer.fact(normalize(one))) for one in values]
    sources = [source(0, f"in {summary_id}", ordinal=50)]
    return entry(
        summary_id, thread_id, key_id=signer.key_id, facts=facts, sources=sources, **fields
    )


def as_holder_of_the_old_key():
    """The thief runs our own code with its check of the key taken out."""
    return mock.patch.object(Database, "keys", lambda *_: KeySet(SIGNER))


def kinds(verification):
    return {(problem.kind.value, problem.thread_id) for problem in verification.problems}


def failed_checks(url, heads=(), keys=(NEW, KEY)):
    rows = {name.removeprefix(tables.PREFIX): found for name, found in all_rows(url).items()}
    return reference.failed_checks(keys[0], rows, [one.model_dump() for one in heads], keys[1:])


def test_a_rotation_rewrites_nothing_and_keeps_heads_and_tombstones(old, with_keys, database_url):
    before, traces, store = all_rows(database_url), old.trace("ORD-1"), with_keys(NEW, KEY)

    result = store.rotate_key()

    assert (result.rotated, result.chains, result.tombstones, result.refused) == (True, 3, 1, 0)
    assert (result.key_id, *result.old_key_ids) == (Fingerprinter(NEW).key_id, SIGNER.key_id)
    changed = {name for name, rows in all_rows(database_url).items() if rows != before[name]}
    assert changed == {tables.keys.name, tables.rotations.name, tables.seals.name}
    assert store.trace("ORD-1") == traces
    assert store.verify(heads=old.earlier_heads).ok
    assert failed_checks(database_url, old.earlier_heads) == []
    assert not store.rotate_key().rotated


def test_a_value_from_both_sides_of_a_rotation_has_one_trace(rotated):
    record(rotated, under(NEW, "after", "t", "ORD-1", generation=4))
    record(rotated, *(under(NEW, "s", f"new {number}", "ORD-1") for number in range(3)))

    [trace] = rotated.trace("ORD-1", "t")

    assert trace.origin.message_id == "t-m2"
    assert [fate.summary_id for fate in trace.fates] == ["t-s1", "t-s2", "t-s3", "after"]
    assert rotated.trace(trace.fact_id, "t")[0].fates == trace.fates[-1:]
    paged = all_pages(rotated.trace, "ORD-1", limit=2)
    assert paged == rotated.trace("ORD-1") and len(set(thread_ids(paged))) == len(paged) == 6
    assert RecordLog(rotated).sourced("u", ["ord-1", "ord-2"]) == {"ord-1"}
    assert rotated.verify().ok


def test_an_erased_thread_stays_erased(rotated):
    with pytest.raises(append.ErasedError):
        record(rotated, under(NEW, "late", "erased")._replace(epoch=0))


def test_erasing_a_sealed_thread_takes_its_seal_along(rotated, old, database_url):
    seals = len(rows_of(database_url, tables.seals))

    rotated.forget("t")

    assert len(rows_of(database_url, tables.seals)) == seals - 1
    assert rotated.verify(heads=old.earlier_heads).ok


def test_until_the_rotation_workers_with_both_keys_write_with_the_old_one(old, with_keys):
    store = with_keys(NEW, KEY)
    assert RecordLog(store).fingerprinter().key_id == SIGNER.key_id
    record(store, entry("meanwhile"))

    assert old.verify().ok
    assert kinds(store.verify()) == {("unsealed", None)}


@pytest.mark.parametrize(
    "call",
    [
        lambda store: record(store, entry("late")),
        lambda store: store.trace("ORD-1"),
        lambda store: store.verify(),
        lambda store: store.forget("t"),
    ],
)
def test_a_store_that_lacks_a_key_is_refused_and_told_which(rotated, old, with_keys, call):
    with pytest.raises(StoreKeyError, match=r"was rotated to key ID .* this one as an old key"):
        call(old)
    with pytest.raises(StoreKeyError, match=f"old key with the ID {SIGNER.key_id}"):
        call(with_keys(NEW))


def rewrite_the_tail(store, url):
    remove_record(url, 3)
    record(store, entry("t-s3", generation=3))


def remove_a_thread(store, _):
    store.forget("t")


FORGERIES = {
    "append": (lambda store, _: record(store, entry("forged")), "t"),
    "new thread": (lambda store, _: record(store, entry("forged", "v")), "v"),
    "rewrite": (rewrite_the_tail, "t"),
    "truncate": (lambda _, url: remove_record(url, 3), "t"),
    "tombstone": (remove_a_thread, None),
}


@pytest.mark.parametrize(("forge", "thread_id"), FORGERIES.values(), ids=FORGERIES)
def test_a_forgery_with_the_old_key_is_found_and_no_later_step_makes_it_pass(
    rotated, old, with_keys, database_url, forge, thread_id
):
    with as_holder_of_the_old_key():
        forge(old, database_url)

    assert kinds(rotated.verify()) == {("unsealed", thread_id)}
    assert failed_checks(database_url) in ([5], [8])
    record(rotated, under(NEW, "honest", thread_id or "u"))
    assert not rotated.rotate_key().rotated
    assert kinds(rotated.verify()) == {("unsealed", thread_id)}
    third = with_keys(NEWER, NEW, KEY)
    assert third.rotate_key().refused == 1
    assert kinds(third.verify()) == {("unsealed", thread_id)}


def test_a_record_of_the_old_key_behind_one_of_the_new_is_found(rotated, old):
    record(rotated, under(NEW, "honest"))
    with as_holder_of_the_old_key():
        record(old, entry("forged"))

    assert kinds(rotated.verify("t")) == {("unsealed", "t")}


def test_undoing_the_whole_rotation_is_found(rotated, old, with_keys, database_url):
    edit(
        database_url,
        *(f"DELETE FROM {table.name}" for table in (tables.seals, tables.rotations)),
        f"UPDATE {tables.keys.name} SET key_id = '{SIGNER.key_id}'",
    )
    record(old, entry("forged"))

    assert kinds(rotated.verify("t")) == kinds(with_keys(NEW, KEY).verify()) == {("unsealed", None)}


@each([tables.rotations, tables.seals])
def test_a_change_to_any_column_or_row_is_found(rotated, with_keys, database_url, table):
    for row in rows_of(database_url, table):
        edits = [
            {**row, column.name: value}
            for column in table.columns
            for value in other_values(column, row[column.name])
        ]
        for changed in (None, *edits):
            with replaced(database_url, table, row, changed):
                assert not rotated.verify().ok, changed
                assert not with_keys(NEW, KEY).verify().ok, changed
                assert failed_checks(database_url) or changed is None
    assert rotated.verify().ok


@pytest.mark.parametrize("next_keys", [(NEW, KEY), (NEWER, NEW, KEY)])
def test_a_rotation_that_was_stopped_is_finished_by_the_next(
    old, with_keys, monkeypatch, database_url, next_keys
):
    monkeypatch.setattr(rotate, "BATCH", 1)
    store = with_keys(NEW, KEY)
    with pytest.raises(KeyboardInterrupt):
        store.rotate_key(progress=mock.Mock(side_effect=KeyboardInterrupt))
    record(store, under(NEW, "meanwhile", "u"))
    assert kinds(store.verify()) == {("unsealed", None)}

    later = with_keys(*next_keys)
    result = later.rotate_key()

    assert (result.rotated, result.refused) == (True, 0)
    assert result.chains == {2: 2, 3: 5}[len(next_keys)]
    assert later.verify(heads=old.earlier_heads).ok
    assert failed_checks(database_url, old.earlier_heads, next_keys) == []


def test_a_write_that_is_under_way_is_sealed_too(old, with_keys):
    """It has checked the old key, and its new thread is not yet visible."""
    checked, may_go_on, hash_record = threading.Event(), threading.Event(), append._hash_record

    def hold(*arguments):
        checked.set()
        may_go_on.wait(60)
        return hash_record(*arguments)

    store, writer = (
        with_keys(NEW, KEY),
        threading.Thread(target=record, args=(old, entry("s", "v"))),
    )
    with mock.patch.object(append, "_hash_record", hold):
        writer.start()
        assert checked.wait(60)
        threading.Timer(0.3, may_go_on.set).start()
        result = store.rotate_key()
    writer.join()

    assert result.chains == 4
    assert store.verify().ok


@pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
def test_a_long_reader_makes_a_rotation_fail_without_a_change(
    old, with_keys, database_url, short_wait
):
    with editing(database_url) as connection:
        connection.execute(tables.keys.select())
        with pytest.raises(StoreError, match="lock timeout"):
            with_keys(NEW, KEY).rotate_key()

    assert old.verify().ok


def test_a_thread_that_is_erased_during_a_rotation_is_not_taken_for_a_forgery(rotated, with_keys):
    store, seal = with_keys(NEWER, NEW, KEY), rotate._Sealer._seal

    def erase_first(*arguments):
        store.forget("t")
        seal(*arguments)

    with mock.patch.object(rotate._Sealer, "_seal", erase_first):
        assert store.rotate_key().refused == 0
    assert store.verify().ok


def test_a_retired_key_cannot_come_back(rotated, with_keys):
    with pytest.raises(StoreKeyError, match="was retired"):
        with_keys(KEY, NEW).rotate_key()


def test_a_store_with_a_key_file_makes_its_new_key_and_running_workers_find_it(store):
    def write(summary_id):
        key_id = RecordLog(store).fingerprinter(create=True).key_id
        record(store, entry(summary_id, key_id=key_id))

    write("first")
    for summary_id in ("second", "third"):
        with ProvenanceStore(store.location) as other:
            assert other.rotate_key().chains == 1
        write(summary_id)

    old_file = Path(f"{store.location}.old.key")
    assert len({one.key_id for one in store.history("t")}) == 3
    assert len(old_file.read_text().split()) == 2 and old_file.stat().st_mode & 0o077 == 0
    old_file.write_text("\ufeff" + old_file.read_text().replace("\n", " \r\n\r\n"), "utf-8")
    with ProvenanceStore(store.location) as later:
        assert later.verify().ok


def test_the_keys_can_come_from_the_environment(rotated, database_url, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_KEY", NEW)
    monkeypatch.setenv("CONTEXTSAGE_OLD_KEYS", f"one that it never had, {KEY},\n")

    with ProvenanceStore(database_url) as store:
        assert store.verify().ok


@pytest.mark.parametrize(
    "wrap", [SecretStr, lambda key: SecretBytes(key.encode()), lambda key: lambda: SecretStr(key)]
)
def test_a_key_can_be_a_secret_or_a_function(rotated, with_keys, wrap):
    assert with_keys(wrap(NEW), wrap(KEY)).verify().ok


def test_a_function_is_asked_when_needed_and_again_after_a_rotation(old, with_keys, database_url):
    manager = mock.Mock(return_value=KEY)
    with ProvenanceStore(database_url, key=manager, old_keys=lambda: [KEY]) as worker:
        assert manager.call_count == 0
        assert worker.trace("ORD-1") and worker.trace("ORD-1") and manager.call_count == 1

        manager.return_value = NEW
        with_keys(NEW, KEY).rotate_key()
        record(worker, under(NEW, "after"))


def test_a_function_that_fails_shows_no_secret(old, with_keys):
    with pytest.raises(StoreKeyError, match=r"raised JSONDecodeError$") as raised:
        with_keys(lambda: json.loads(KEY)).trace("ORD-1")

    assert raised.value.__cause__ is None and raised.value.__suppress_context__


def test_mistakes_are_named(store):
    with pytest.raises(ConfigurationError, match="old_keys must be a list of keys, not str"):
        ProvenanceStore(key=NEW, old_keys=KEY)
    with pytest.raises(ConfigurationError, match="no key yet"):
        store.rotate_key()
    assert not store.exists()
