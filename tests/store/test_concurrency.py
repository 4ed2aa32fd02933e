"""Many writers at once, and writers that die."""

import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat

import pytest

from contextsage import ProvenanceStore
from tests.store import workers
from tests.store.builders import KEY, entry, fact_id, record, summary_ids
from tests.store.workers import PATIENCE_SECONDS, PROCESSES, RECORDS_EACH, ROWS

NAMES = [f"writer{number}" for number in range(8)]


@pytest.fixture
def key(database_url):
    """The writers of a file must agree on a key that none of them has yet."""
    return None if database_url.startswith("sqlite") else KEY


def assert_one_whole_chain(url, key, folder):
    with ProvenanceStore(url, key=key) as store:
        checked, records = store.verify(), store.history("t")
    expected = [f"{name}-{number}" for name in NAMES for number in range(RECORDS_EACH)]

    assert (checked.ok, checked.threads) == (True, 1)
    assert sorted(summary_ids(records)) == expected
    assert sorted(one.sequence for one in records) == list(range(1, len(expected) + 1))
    assert len(list(folder.glob("*.key"))) == (key is None)


def test_eight_processes_start_on_an_empty_database_and_write_one_thread(
    database_url, key, tmp_path
):
    barrier = PROCESSES.Barrier(len(NAMES))
    jobs = [(database_url, key, name, barrier) for name in NAMES]
    with workers.running(workers.open_and_write_some, *jobs) as processes:
        for process in processes:
            process.join(PATIENCE_SECONDS)
            assert process.exitcode == 0

    assert_one_whole_chain(database_url, key, tmp_path)


@pytest.mark.parametrize("shared", [True, False], ids=["one store", "a store each"])
def test_eight_threads_start_on_an_empty_database_and_write_one_thread(
    database_url, key, tmp_path, shared
):
    barrier = threading.Barrier(len(NAMES))
    with ProvenanceStore(database_url, key=key) as store, ThreadPoolExecutor(len(NAMES)) as pool:
        job = (
            (workers.write_some, store)
            if shared
            else (workers.open_and_write_some, database_url, key)
        )
        for future in [pool.submit(*job, name, barrier) for name in NAMES]:
            future.result()

    assert_one_whole_chain(database_url, key, tmp_path)


def test_threads_that_race_to_make_the_file_leave_no_connection_open(tmp_path):
    barrier = threading.Barrier(len(NAMES))
    with ThreadPoolExecutor(len(NAMES)) as pool:
        for attempt in range(20):
            with ProvenanceStore(tmp_path / f"{attempt}.db", key=KEY) as store:
                list(pool.map(workers.write_some, repeat(store), NAMES, repeat(barrier)))
            assert not list(tmp_path.glob("*-wal"))  # the last connection to close removes it


def test_threads_set_up_different_databases_at_once():
    def set_up(name):
        with ProvenanceStore(f"{name}.db", key=KEY) as store:
            record(store, entry(name))
            return summary_ids(store.history("t"))

    with ThreadPoolExecutor(len(NAMES)) as pool:
        assert list(pool.map(set_up, NAMES)) == [[name] for name in NAMES]


def test_a_thread_that_is_erased_while_it_is_written_always_verifies(filled):
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(record, filled, *(entry(f"s{number}") for number in range(20)))
        erased = 0
        for _ in range(4):
            erased += filled.forget("t").records
            assert filled.verify().ok
        writing.result()

    assert erased + len(filled.history("t")) == 3 + 20


def test_a_kill_at_any_moment_leaves_whole_transactions_or_none(database_url, key):
    pause, committed = random.Random(0).uniform, set()
    # The first writers die while they set the database up, and the rest after a commit.
    for attempt, reports_awaited in enumerate([1, 1, 1, 2, 2, 2, 2, 2]):
        reports, sender = PROCESSES.Pipe(duplex=False)
        job = (database_url, key, f"attempt{attempt}", sender)
        with reports:
            with workers.running(workers.write_until_killed, job) as [process]:
                sender.close()
                for _ in range(reports_awaited):
                    committed.update(reports.recv() or ())
                time.sleep(pause(0, 0.08))
            with suppress(EOFError):
                while True:
                    committed.update(reports.recv())
        assert process.exitcode == -signal.SIGKILL

    with ProvenanceStore(database_url, key=key) as store:
        found = set(summary_ids(store.history("t")))
        assert store.verify().ok
        assert found >= committed
        assert found == {name[:-1] + half for name in found for half in "ab"}
        assert len(store.trace(fact_id(f"TX-{ROWS - 1}").hex(), "t")[0].mentions) == len(found)
