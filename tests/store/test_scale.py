"""Paging, query counts, query plans and memory. Times belong to the benchmark."""

import os
import subprocess
import sys
import tracemalloc
from contextlib import contextmanager

import pytest
from sqlalchemy import Engine, event

from contextsage import ConfigurationError
from contextsage.store.internal import RecordLog
from contextsage.store.queries import reading
from tests.store.builders import (
    READS,
    START,
    all_pages,
    editing,
    entry,
    everything_read,
    fact,
    generations,
    record,
    source,
    thread_ids,
)


@contextmanager
def statements():
    seen = []

    def note(_connection, _cursor, statement, parameters, *_):
        seen.append((statement, parameters))

    event.listen(Engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        event.remove(Engine, "before_cursor_execute", note)


def wide(summary_id, thread_id, count, **fields):
    sources = [source(number, f"{summary_id}-{number}") for number in range(count)]
    facts = [fact(f"TX-{990 + number}", number, must_keep=True) for number in range(count)]
    return entry(summary_id, thread_id, sources=sources, facts=facts, **fields)


def test_pages_of_any_length_add_up_to_the_whole_list(filled):
    same_start = "x" * 80  # longer than the sort key
    record(filled, *(entry("s", f"{same_start}{number}") for number in range(3)))
    record(filled, entry("same moment", generation=2))
    lists = [
        (filled.threads,),
        (filled.heads,),
        (filled.history, "t"),
        (filled.facts, "t-s2"),
        (filled.lineage, "t-s3"),
        (filled.findings,),
        (filled.findings, "t"),
        (filled.trace, "ORD-1, TX-991, TX-404 and TX-992"),
        (filled.trace, "ORD-1, TX-991, TX-404 and TX-992", "t"),
    ]
    for method, *arguments in lists:
        whole = method(*arguments)
        assert len(whole) >= 3
        assert whole.next_cursor is None
        for limit in (1, 2, len(whole), 10**30):
            assert all_pages(method, *arguments, limit=limit) == whole


def test_a_cursor_keeps_its_place_while_threads_come_and_go(filled):
    first = filled.threads(limit=1)
    filled.forget("t")
    record(filled, entry("s", "a"), entry("s", "b"), entry("s", "z"))

    assert thread_ids(filled.threads(cursor=first.next_cursor)) == ["u", "z"]


def test_only_lists_across_threads_have_a_default_limit(store):
    key_id = RecordLog(store).fingerprinter(create=True).key_id
    record(store, *(entry("s", f"thread-{number}", key_id=key_id) for number in range(51)))
    RecordLog(store).append([entry(f"s{number}", key_id=key_id) for number in range(51)])

    for page in (store.threads(), store.heads(), store.trace(fact("ORD-1").fact_id.hex())):
        assert len(page) == 50
        assert page.next_cursor
    assert (len(store.history("t")), len(store.threads(limit=None))) == (51, 52)


def test_a_cursor_of_another_list_or_of_none_is_refused(filled):
    nested = "W1tb" * 40_000  # opening brackets
    for cursor in (filled.heads(limit=1).next_cursor, "", "not a cursor", "é", "MQ", 3, nested):
        with pytest.raises(ConfigurationError, match="cursor"):
            filled.threads(cursor=cursor)


def test_no_query_count_grows_with_the_sources_or_the_generations(empty):
    record(empty, entry("sets the store up", "other"))
    counts = []
    for size, depth in ((3, 3), (300, 12)):
        *earlier, _ = generations("t", depth)
        record(empty, earlier[0], wide("t-s2", "t", size, generation=2), *earlier[2:])
        with statements() as seen:
            record(empty, wide("t-last", "t", size))
        record(empty, *generations("t", 3))
        with statements() as read:
            everything_read(empty)
            empty.lineage(earlier[-1].compaction.summary_id)
            empty.forget("t")
        counts.append((len(seen), len(read)))

    assert counts[0] == counts[1]


def test_verify_asks_no_more_when_there_are_more_threads_and_tombstones(filled):
    with statements() as before:
        filled.verify()
    record(filled, *(entry("s", f"thread-{number}") for number in range(5)))
    filled.forget("t")
    with statements() as after:
        assert filled.verify().threads == 6

    assert len(after) == len(before)


def test_rows_go_to_sqlite_many_to_a_statement(store):
    key_id = RecordLog(store).fingerprinter(create=True).key_id
    executed = []
    with store._database.backend.engine.connect() as connection:
        connection.connection.driver_connection.set_trace_callback(executed.append)
    record(store, wide("s", "t", 1000, key_id=key_id))

    assert 0 < sum(statement.startswith("INSERT") for statement in executed) < 100


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_questions_about_one_thread_or_value_use_indexes_alone(filled, database_url):
    across_threads = {"threads", "verify", "heads", "dry run", "export", "stats"}
    with statements() as seen:
        for name in READS.keys() - across_threads:
            READS[name](filled)
    with editing(database_url) as connection:
        steps = {
            row.detail
            for statement, parameters in seen
            for row in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", parameters)
        }

    assert {step for step in steps if step.startswith("SCAN") or "AUTOMATIC" in step} == {
        "SCAN contextsage_version",
        "SCAN contextsage_keys",
    }


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_first_page_takes_no_more_work_when_more_threads_hold_the_value(empty):
    def work():
        ticks = []
        with empty._database.backend.engine.connect() as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: ticks.append(1), 1)
        for page in (empty.trace("ORD-1", limit=3), empty.threads(limit=3), empty.heads(limit=3)):
            assert len(page) == 3
        return len(ticks)

    record(empty, *(entry("s", f"first-{number}") for number in range(5)))
    few = work()
    record(empty, *(entry("s", f"later-{number}") for number in range(100)))

    assert 0 < work() < few * 1.2


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_page_of_findings_takes_no_more_work_in_a_larger_store(empty):
    def work():
        cursor = empty.findings(limit=len(empty.findings(limit=1000)) - 4).next_cursor
        ticks = []
        with empty._database.backend.engine.connect() as connection:
            connection.connection.driver_connection.set_progress_handler(lambda: ticks.append(1), 1)
        assert len(empty.findings(limit=3)) == len(empty.findings(limit=3, cursor=cursor)) == 3
        assert len(empty.findings("t", since=START)) == 6
        return len(ticks)

    record(empty, *generations("t"), *generations("u"), *generations("v"))
    few = work()
    record(empty, *(entry("s", f"clean-{number}", created_at=START) for number in range(100)))
    record(empty, *(one for number in range(30) for one in generations(f"flagged-{number}")))

    assert 0 < work() < few * 1.2


def test_verify_and_export_take_no_more_memory_for_a_larger_store(empty, monkeypatch):
    def peak(call, *arguments):
        call(*arguments)  # fills the caches of statements
        tracemalloc.start()
        try:
            call(*arguments)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    def peaks():
        with open(os.devnull, "w") as sink:  # noqa: PTH123
            return [peak(empty.verify), peak(empty.export, sink), peak(empty.export, sink, "csv")]

    monkeypatch.setattr(reading, "_ROWS_PER_FETCH", 10)
    RecordLog(empty).append([wide(f"s{number}", "t", 20) for number in range(12)])
    small = peaks()
    RecordLog(empty).append([wide(f"s{number}", "t", 20) for number in range(12, 120)])

    assert max(after / before for before, after in zip(small, peaks(), strict=True)) < 1.5


def test_using_the_store_imports_no_agent_framework():
    program = """
import sys
from contextsage import ProvenanceStore
from tests.store.builders import KEY, everything_read, generations, record
with ProvenanceStore(":memory:", key=KEY) as store:
    record(store, *generations("t"))
    everything_read(store)
print(*{name.partition(".")[0] for name in sys.modules})
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    loaded = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)

    assert "sqlalchemy" in loaded.split()
    assert not {"langgraph", "langchain"} & set(loaded.split())
