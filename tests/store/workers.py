"""What the other threads and processes of the tests do."""

import itertools
import multiprocessing
from contextlib import contextmanager

from contextsage import ProvenanceStore
from contextsage.store.internal import RecordLog
from tests.store.builders import entry, fact, source

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["contextsage.store.internal", "alembic.command", "psycopg", "pytest"]
)
PATIENCE_SECONDS = 120
RECORDS_EACH = 5
ROWS = 300


@contextmanager
def running(target, *argument_lists):
    """A process for each list of arguments. Any that is left at the end is killed."""
    processes = [PROCESSES.Process(target=target, args=one) for one in argument_lists]
    for process in processes:
        process.start()
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.join()


def write_some(store, name, barrier):
    journal = RecordLog(store)
    barrier.wait(PATIENCE_SECONDS)
    for number in range(RECORDS_EACH):
        key_id = journal.fingerprinter(create=True).key_id
        journal.append([entry(f"{name}-{number}", key_id=key_id)])


def open_and_write_some(url, key, name, barrier):
    with ProvenanceStore(url, key=key) as store:
        write_some(store, name, barrier)


def write_until_killed(url, key, name, reports):
    """Reports None as it starts, and then each pair of records once it is committed."""
    journal = RecordLog(ProvenanceStore(url, key=key))
    sources = [source(number, f"m{number}") for number in range(ROWS)]
    facts = [fact(f"TX-{number}", number) for number in range(ROWS)]
    reports.send(None)
    key_id = journal.fingerprinter(create=True).key_id
    for number in itertools.count():
        pair = [f"{name}-{number}-{half}" for half in "ab"]
        journal.append([entry(one, sources=sources, facts=facts, key_id=key_id) for one in pair])
        reports.send(pair)
