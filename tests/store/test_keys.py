"""Where the key comes from, and what a wrong or missing one does."""

import os
import stat
import traceback
from pathlib import Path

import pytest

from contextsage import ConfigurationError, ProvenanceStore, StoreKeyError
from contextsage.store.internal import RecordLog
from tests.store.builders import KEY, READS, all_rows, entry, generations, record

NEED_THE_KEY = {"trace in a scope", "sourced", "trace", "trace in a thread", "verify"}
OTHER_KEY = "another secret"


def write(store, summary_id="s"):
    """Records as the pipeline does: with whatever key the store has, or makes."""
    record(store, entry(summary_id, key_id=RecordLog(store).fingerprinter(create=True).key_id))


def key_file(store):
    return Path(f"{store.location}.key")


def test_a_new_sqlite_store_makes_one_key_that_only_its_owner_can_read(store):
    before = os.umask(0)
    try:
        write(store)
    finally:
        os.umask(before)
    secret = key_file(store).read_text()
    with ProvenanceStore(store.location) as later:
        write(later, "next")
        assert later.verify().records == 2

    assert stat.S_IMODE(key_file(store).stat().st_mode) == 0o600
    assert (key_file(store).read_text(), len(bytes.fromhex(secret))) == (secret, 32)
    store.close()
    assert secret.strip().encode() not in Path(store.location).read_bytes()


def test_two_stores_get_different_keys():
    with ProvenanceStore("one.db") as one, ProvenanceStore("other.db") as other:
        write(one)
        write(other)
    assert key_file(one).read_text() != key_file(other).read_text()


@pytest.mark.parametrize("given", [None, OTHER_KEY], ids=["missing", "wrong"])
def test_without_its_key_a_store_refuses_what_needs_it_and_makes_no_other(
    filled, database_url, tmp_path, given
):
    before, complaint = all_rows(database_url), "wrong key" if given else "no key"
    with ProvenanceStore(database_url, key=given) as store:
        for call in (write, lambda s: s.forget("t"), *(READS[name] for name in NEED_THE_KEY)):
            with pytest.raises(StoreKeyError, match=complaint) as raised:
                call(store)
            shown = "".join(traceback.format_exception(raised.value)) + repr(store)
            assert KEY not in shown
            assert OTHER_KEY not in shown
        for name in READS.keys() - NEED_THE_KEY:
            assert READS[name](store) == READS[name](filled)

    assert all_rows(database_url) == before
    assert list(tmp_path.glob("*.key")) == []


def test_a_lost_key_is_not_replaced_even_when_every_thread_was_erased(store):
    write(store)
    store.forget("t")
    key_file(store).unlink()

    with ProvenanceStore(store.location) as later, pytest.raises(StoreKeyError, match="restore"):
        write(later)
    assert not key_file(store).exists()


@pytest.mark.parametrize("content", [b"", b"\n", b"\xff\xfe"])
def test_a_damaged_key_file_is_named_and_left_alone(store, content):
    key_file(store).write_bytes(content)

    with pytest.raises(StoreKeyError, match="cannot read the key file"):
        write(store)
    assert key_file(store).read_bytes() == content


def test_a_key_file_saved_by_an_editor_is_the_same_key(store):
    key_file(store).write_bytes(f"\ufeff{KEY}\r\n".encode())
    record(store, *generations("t"))

    assert store.trace("ORD-1")


def test_the_argument_overrules_the_environment_which_overrules_the_file(store, monkeypatch):
    key_file(store).write_text(OTHER_KEY)
    monkeypatch.setenv("CONTEXTSAGE_KEY", f"{KEY}\n")
    with ProvenanceStore(store.location) as from_environment:
        record(from_environment, *generations("t"))

    monkeypatch.setenv("CONTEXTSAGE_KEY", OTHER_KEY)
    with ProvenanceStore(store.location, key=KEY.encode()) as from_argument:
        assert from_argument.trace("ORD-1")


def test_a_server_makes_no_key_and_is_not_set_up_without_one(postgres_url, tmp_path):
    with ProvenanceStore(postgres_url) as store:
        with pytest.raises(StoreKeyError, match="CONTEXTSAGE_KEY"):
            write(store)
        assert not store.exists()
    assert list(tmp_path.iterdir()) == []


def test_a_file_swapped_for_one_of_another_key_is_an_error_and_not_an_empty_answer():
    with ProvenanceStore("ours.db", key=KEY) as ours, ProvenanceStore("theirs.db") as theirs:
        write(ours)
        RecordLog(theirs).fingerprinter(create=True)
        assert ours.trace("ORD-1")
    Path("theirs.db").replace("ours.db")

    with ours, pytest.raises(StoreKeyError, match="wrong key"):
        ours.trace("ORD-1")


def test_no_repr_shows_the_key(filled):
    fingerprinter = RecordLog(filled).fingerprinter()
    assert KEY not in f"{filled!r} {vars(filled)} {fingerprinter!r} {filled.history('t')}"


@pytest.mark.parametrize("key", ["", " ", b"", 7])
def test_an_unusable_key_is_refused_at_construction(key):
    with pytest.raises(ConfigurationError, match="key"):
        ProvenanceStore(key=key)
