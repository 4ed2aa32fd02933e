"""What is read again comes from memory, and is what a new `Recovery` would have read."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.memory import InMemoryStore

from contextsage import ProvenanceStore, Recovery
from contextsage._util import bounded_cache
from contextsage.recovery.internal import cache_of, with_store
from contextsage.search import index
from tests.ingest import producers
from tests.logs.conftest import WRITERS
from tests.logs.writers import work
from tests.recovery.agents import Chat
from tests.recovery.rig import (
    Driver,
    Rig,
    count_reads,
    drop_checkpoints,
    kinds_of,
    messages_of,
    tamper,
)
from tests.support import order_turns, thread

FIRST_CODE = "TRK700000"


@pytest.fixture
def agent(store):
    agent = Rig(Driver(), store, InMemorySaver())
    agent.said = agent.talk(8)
    assert finds_first_result(agent, "t")
    return agent


@pytest.fixture
def indexed(monkeypatch):
    """Lists each text that is cut into words from now on."""
    texts, split = [], index.split_words
    monkeypatch.setattr(index, "split_words", lambda text: texts.append(text) or split(text))
    return texts


def finds_first_result(agent, thread_id):
    """The summary, which may still be in the checkpoints, has its code too."""
    found = agent.recovery.search(thread_id, FIRST_CODE)
    return agent.said[2].id in [one.message_id for one in found]


def test_a_second_search_reads_only_the_head_and_the_oldest_checkpoint(agent, indexed):
    reads = count_reads(agent.saver)
    [found] = agent.recovery.search("t", "TRK700001")
    assert len(reads) == 2
    assert indexed == [found.text]


def test_a_thread_that_grew_is_read_and_indexed_only_where_it_is_new(agent, indexed):
    old, records = set(agent.saver.storage["t"][""]), len(agent.records)
    new = agent.talk(2, start=8)
    reads = count_reads(agent.saver)
    del indexed[:]

    [found] = agent.recovery.search("t", "TRK700009")

    assert len(agent.records) > records
    assert found.message_id == new[-2].id
    assert len(old.intersection(reads)) == 2  # the oldest, and the head of the last time
    assert len(indexed) == len(new) + 1


def test_the_recall_tool_reads_and_indexes_only_what_is_new(store, indexed):
    chat = Chat(store)
    chat.tell(*order_turns(5))
    assert FIRST_CODE in chat.recall(query="ORD-1000 tracking").text
    reads = count_reads(chat.saver)
    chat.tell("Something else.")
    del indexed[:]

    assert "TRK700001" in chat.recall(query="TRK700001").text

    first = store.history("t")[0].checkpoint_id
    assert reads.count(first) == 1  # to see that it is still there
    assert not [text for text in indexed if FIRST_CODE in text]


@settings(max_examples=15)
@given(st.lists(st.sampled_from(["talk", "edit", "remove", "fork", "backfill"]), max_size=6))
def test_a_kept_recovery_answers_as_a_new_one_does(tmp_path_factory, events):
    with ProvenanceStore(tmp_path_factory.mktemp("memory") / "store.db") as store:
        agent = Rig(Driver(), store, InMemorySaver())
        agent.talk(2)
        start = agent.head
        for number, event in enumerate(["talk", *events], 2):
            last = agent.graph.get_state(thread()).values["messages"][-1]
            if event == "edit":
                edited = HumanMessage("The order was lost.", id=last.id)
                agent.graph.update_state(thread(), {"messages": [edited]})
            elif event == "remove":
                agent.graph.update_state(thread(), {"messages": producers.delete([last])})
            elif event == "backfill":
                agent.recovery.backfill()
            else:
                agent.talk(1, number, start if event == "fork" else None)
            new = Recovery(store, agent.saver)
            assert agent.recovery.transcript("t", limit=400) == new.transcript("t")
            for query in ("order shipped lost", "which tracking code has ORD-1002?"):
                assert agent.recovery.search("t", query, limit=99) == new.search(
                    "t", query, limit=99
                )


def test_changing_a_returned_message_changes_no_later_answer(agent):
    for found in (*agent.recovery.transcript("t", limit=99), *agent.recovery.transcript("t")):
        found.message.content = "Changed."
        for call in getattr(found.message, "tool_calls", ()):
            call["args"].clear()
    agent.said += agent.talk(1, start=8)

    assert messages_of(agent.recovery.transcript("t", limit=99)) == agent.said
    assert agent.recovery.search("t", "changed") == []


@pytest.mark.parametrize("writer", WRITERS)
def test_changing_a_message_of_a_log_changes_no_later_answer(store, writer, tmp_path):
    (tmp_path / "logs").mkdir()
    (log := work(WRITERS[writer]())).save()
    recovery = Recovery(store, logs="logs")
    recovery.import_logs()
    whole, last = Recovery(store, logs="logs").transcript(log.id), store.history(log.id)[-1]
    reply = next(one.message.id for one in reversed(whole) if one.source.role == "assistant")
    assert recovery.transcript(log.id, limit=999) == whole

    for found in (
        *recovery.transcript(log.id),
        *recovery.messages(last.summary_id),
        *recovery.messages(last.summary_id, lineage=True),
        *recovery.context_at(log.id, reply),
        recovery.summary(last.summary_id),
    ):
        found.message.content = "Changed."

    assert recovery.transcript(log.id, limit=999) == recovery.transcript(log.id) == whole
    assert recovery.verify(log.id).ok


def test_pruning_a_thread_that_has_no_records_frees_its_messages(store, broken_store):
    storage = InMemoryStore()
    agent = Rig(Driver(), broken_store, InMemorySaver(), storage=storage)
    agent.talk(3)
    recovery = Recovery(store, agent.saver, storage=storage)
    assert recovery.search("t", "order")
    assert recovery.prune(timedelta(0), dry_run=True).unrecorded_threads == 1
    assert len(cache_of(recovery)) == 1

    assert recovery.prune(timedelta(0)).unrecorded_threads == 1

    assert len(cache_of(recovery)) == 0


def test_verify_and_the_whole_transcript_never_come_from_memory(agent):
    tamper(agent.saver, agent.said[2].id)
    assert set(kinds_of(agent.recovery.verify("t"))) == {"altered"}
    assert agent.recovery.transcript("t")[2].status == "altered"


def test_what_was_pruned_is_not_served(agent):
    drop_checkpoints(agent.saver, agent.records[2].checkpoint_id.__le__)
    assert agent.recovery.search("t", FIRST_CODE) == []


def test_a_message_whose_checkpoint_came_late_is_found_at_the_next_head(store):
    agent = Rig(Driver(), store, InMemorySaver())
    agent.talk(4)
    checkpoints = agent.saver.storage["t"][""]
    written = dict(checkpoints)
    drop_checkpoints(agent.saver, max(written).__eq__)
    assert agent.recovery.search("t", FIRST_CODE) == []

    checkpoints.update(written)
    agent.talk(1, start=4)

    assert agent.recovery.search("t", FIRST_CODE)


@pytest.mark.parametrize("through", ["store", "recovery"])
def test_an_erasure_frees_the_messages_at_once(agent, through):
    [memory] = cache_of(agent.recovery)._entries.values()
    held = weakref.ref(next(iter(memory.found.values())).message)
    del memory
    gc.disable()
    try:
        getattr(agent, through).forget("t")
        assert held() is None
    finally:
        gc.enable()
    assert not finds_first_result(agent, "t")


@pytest.mark.parametrize("asked", ["t", "other"])
def test_an_erasure_by_another_process_empties_the_cache_at_its_next_use(agent, tmp_path, asked):
    code = "import contextsage as c, sys; c.ProvenanceStore(sys.argv[1]).forget('t')"
    subprocess.run([sys.executable, "-c", code, tmp_path / "provenance.db"], check=True)

    assert not finds_first_result(agent, asked)
    assert not any(one.found for one in cache_of(agent.recovery)._entries.values())


def test_a_scope_gets_nothing_that_another_has_read(store):
    agent = Rig(Driver(), store, InMemorySaver(), labels=("tenant",))
    for start in (0, 2):
        config = {"configurable": {"thread_id": "t", "tenant": "acme"}}
        agent.send(order_turns(2, start), config)
    acme, other = (with_store(agent.recovery, store.scoped(tenant=one)) for one in ("acme", "x"))
    assert agent.recovery.search("t", FIRST_CODE)
    assert acme.search("t", FIRST_CODE)

    assert other.search("t", FIRST_CODE) == other.transcript("t", limit=5) == []

    agent.send(["Hello."], {"configurable": {"thread_id": "t", "tenant": "x"}})
    assert acme.search("t", FIRST_CODE) == []


@pytest.mark.parametrize(
    ("bound", "value", "kept"),
    [("MOST_ENTRIES", 2, ["a", "t"]), ("MOST_BYTES", 1, ["t"]), ("LONGEST_LIFE_SECONDS", 0, [])],
)
def test_the_least_recently_used_threads_go(agent, monkeypatch, bound, value, kept):
    monkeypatch.setattr(bounded_cache, bound, value)
    for name in "ba":
        agent.talk(1, config=thread(name))
    for name in "tbat":
        assert agent.recovery.search(name, FIRST_CODE)
    assert [key.thread_id for key in cache_of(agent.recovery)._entries] == kept


def test_threads_search_and_page_while_the_conversation_goes_on(store, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.db")) as saver:
        agent = Rig(Driver(), store, saver)
        said = agent.talk(4)
        cursor = agent.recovery.transcript("t", limit=4).next_cursor

        def read(number):
            [found] = agent.recovery.search("t", f"TRK70000{number % 4}")
            assert found.message_id == said[number % 4 * 4 + 2].id
            assert messages_of(agent.recovery.transcript("t", limit=6, cursor=cursor)) == said[6:12]

        with ThreadPoolExecutor(5) as pool:
            talking = pool.submit(agent.talk, 5, 4, durability="sync")
            list(pool.map(read, range(40)))
        assert messages_of(agent.recovery.transcript("t", limit=99)) == said + talking.result()
