"""Every `MessageSource` must pass these. A new source joins by a line in `BACKENDS`."""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.mongodb import MongoDBSaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.redis import AsyncRedisSaver, RedisSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore
from langgraph.store.sqlite.aio import AsyncSqliteStore

from contextsage import CheckpointError
from contextsage._util.workers import run_in_worker
from contextsage.compaction import SlidingWindow
from contextsage.ingest.survey import Survey
from contextsage.records import Location
from contextsage.sources.base import MessageSource, Pointer
from contextsage.sources.checkpoints import CheckpointSource
from contextsage.sources.window_storage import WindowStorage
from contextsage.store.internal import Epoch
from tests.recovery.rig import Driver, Rig
from tests.savers import open_backend
from tests.sources.backends import AsyncOnlySaver, AsyncOnlyStore
from tests.support import order_turns, scripted, thread

CURRENT = Pointer("", None)
THREAD, OTHER = "user.1", "user.10"


def fill_checkpoints(driver, store, saver, thread_id):
    return Rig(driver, store, saver).talk(3, config=thread(thread_id))


def fill_window(driver, store, storage, thread_id):
    options = {"storage": storage, "provenance_store": store, "thread_id": thread_id}
    window, said = driver(SlidingWindow(4, scripted("Looked up."), **options)), order_turns(2)
    for message in said:
        message.id = str(uuid.uuid4())
        window.push(message)
    return said


CHECKPOINTS, WINDOW = (CheckpointSource, fill_checkpoints), (WindowStorage, fill_window)
BACKENDS = [
    ("sync", InMemorySaver, *CHECKPOINTS),
    ("async", InMemorySaver, *CHECKPOINTS),
    ("sync", SqliteSaver, *CHECKPOINTS),
    ("async", AsyncSqliteSaver, *CHECKPOINTS),
    ("sync", PostgresSaver, *CHECKPOINTS),
    ("async", AsyncPostgresSaver, *CHECKPOINTS),
    ("sync", MongoDBSaver, *CHECKPOINTS),
    ("async", MongoDBSaver, *CHECKPOINTS),
    ("sync", RedisSaver, *CHECKPOINTS),
    ("async", AsyncRedisSaver, *CHECKPOINTS),
    ("async", AsyncOnlySaver, *CHECKPOINTS),
    ("sync", InMemoryStore, *WINDOW),
    ("async", SqliteStore, *WINDOW),
    ("async", AsyncSqliteStore, *WINDOW),
    ("sync", PostgresStore, *WINDOW),
    ("async", AsyncOnlyStore, *WINDOW),
]


class Filled(NamedTuple):
    """Holds a source in which THREAD was compacted several times."""

    source: MessageSource
    backend: object
    said: list
    records: list
    add_thread: Callable
    run: Callable
    """Runs a function as recovery would: in place, or in a worker."""

    def scan(self, thread_id=THREAD):
        return self.run(lambda: list(self.source.scan(thread_id)))

    def load(self, pointer, thread_id=THREAD):
        return self.run(lambda: self.source.load(thread_id, pointer))

    def erase(self):
        return self.run(lambda: self.source.erase(THREAD))


@pytest.fixture(params=BACKENDS, ids=lambda one: f"{one[0]}-{one[1].__name__}")
def filled(request, store, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 4)
    monkeypatch.setattr("contextsage.sources.storage_items.BATCH", 2)
    mode, kind, make_source, fill = request.param
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner()) if mode == "async" else None
        backend = open_backend(kind, request, runner, stack)

        def add_thread(thread_id):
            return fill(Driver(runner), store, backend, thread_id)

        def run(work):
            return runner.run(run_in_worker(work)) if runner else work()

        said = add_thread(THREAD)
        records = [store.compaction(one.summary_id) for one in store.history(THREAD)]
        assert len(records) > 1
        yield Filled(make_source(backend), backend, said, records, add_thread, run)


def test_a_record_leads_to_its_sources_at_their_positions_and_to_its_summary(filled):
    source, last = filled.source, filled.records[-1]

    for record in filled.records:
        held = filled.load(source.locate(record)).held
        assert record.location is source.location
        assert [held[one.position].id for one in record.sources] == [
            one.message_id for one in record.sources
        ]
    assert last.summary_id in [
        one.id for one in filled.load(source.locate(last, summary=True)).held
    ]
    assert source.locate(last.model_copy(update={"location": Location.NOWHERE})) is None


def test_the_current_history_is_the_last_summary_and_what_followed(filled):
    current = filled.load(CURRENT)
    summary, *live = current.messages

    assert summary.id == filled.records[-1].summary_id
    assert live == filled.said[-len(live) :]
    assert not filled.run(lambda: filled.source.is_truncated(THREAD, current))


def test_a_scan_gives_each_snapshot_once_and_lets_the_caller_load_meanwhile(filled):
    source = filled.source

    pairs = filled.run(
        lambda: [(one, source.load(THREAD, one.pointer)) for one in source.scan(THREAD)]
    )

    pointers = [scanned.pointer for scanned, _ in pairs]
    assert len(set(pointers)) == len(pointers)
    assert {source.locate(record) for record in filled.records} <= set(pointers)
    assert all(scanned == loaded for scanned, loaded in pairs)
    assert all(scanned.created_at.tzinfo for scanned, _ in pairs)


def test_a_survey_of_the_snapshots_sees_the_compactions_that_were_recorded(filled):
    survey = Survey(filled.source, THREAD)
    for snapshot in filled.scan():
        survey.add(snapshot)

    appearances = survey.list_appearances(Epoch())
    observed = filled.run(lambda: [survey.observe(*one) for one in appearances])

    assert [(one.made.id, list(one.positions), one.location[1:4]) for one in observed] == [
        (
            record.summary_id,
            [one.position for one in record.sources],
            (record.location, record.checkpoint_ns, record.checkpoint_id),
        )
        for record in filled.records
    ]


def test_what_is_not_there_is_absent_and_no_error(filled):
    source, record = filled.source, filled.records[0]
    pointer = source.locate(record)

    assert filled.load(CURRENT, OTHER) is None
    assert filled.load(pointer, OTHER) is None
    assert filled.load(pointer._replace(checkpoint_id=str(uuid.uuid4()))) is None
    assert filled.load(Pointer("elsewhere", None)) is None
    assert filled.scan(OTHER) == []
    assert filled.run(source.list_threads) <= {THREAD}
    assert "deleted" in source.explain_loss(record, set(), summary=False)


def test_erasure_removes_one_thread_whole_and_says_whether_it_was_there(filled):
    filled.add_thread(OTHER)
    pointers, other = [one.pointer for one in filled.scan()], filled.scan(OTHER)

    assert filled.erase() is True

    assert filled.scan() == []
    assert [one for one in (CURRENT, *pointers) if filled.load(one)] == []
    assert THREAD not in filled.run(filled.source.list_threads)
    assert filled.scan(OTHER) == other != []
    assert filled.erase() is False


def test_a_failing_backend_raises_an_error_that_does_not_quote_it(filled, monkeypatch):
    def fail(*args, **options):
        raise OSError("password=hunter2")

    with monkeypatch.context() as patch:
        for name in ("get_tuple", "list", "delete_thread", "get", "search"):
            for form in (name, f"a{name}"):
                patch.setattr(type(filled.backend), form, fail, raising=False)
        for action in (lambda: filled.load(CURRENT), filled.scan, filled.erase):
            with pytest.raises(CheckpointError, match=r"builtins\.OSError$") as caught:
                action()
            assert "hunter2" not in str(caught.value)

    assert filled.erase() is True


def test_the_stamp_changes_with_the_current_history_alone(filled):
    def stamp(thread_id=THREAD):
        return filled.run(lambda: filled.source.stamp(thread_id, CURRENT))

    before = stamp()
    assert before is not None
    assert stamp(OTHER) is None
    filled.add_thread(OTHER)
    assert stamp() == before
    filled.add_thread(THREAD)
    assert stamp() not in (before, None)
    filled.erase()
    assert stamp() is None
