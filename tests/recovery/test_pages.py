"""A transcript's pages add up to the whole of it, and each reads little."""

import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from contextsage import ConfigurationError, ProvenanceStore, Recovery
from contextsage.compaction import SlidingWindow
from contextsage.store.queries import reading
from tests.ingest import producers
from tests.logs.conftest import WRITERS
from tests.logs.writers import work
from tests.recovery.rig import Driver, Rig, count_reads, drop_checkpoints, messages_of, tamper
from tests.recovery.test_graphs import parent_of
from tests.support import call, order_turns, prose, scripted, thread

PRODUCERS = {**producers.SUMMARIZERS, **{one.__name__: one for one in producers.TRIMMERS}}


def scroll(open_recovery, limit, thread_id="t", cursor=None, **options):
    """Joins the pages, from the newest back."""
    joined = []
    while True:
        page = open_recovery().transcript(thread_id, limit=limit, cursor=cursor, **options)
        joined[:0] = page
        if (cursor := page.next_cursor) is None:
            assert len(page) <= limit
            return joined
        assert len(page) == limit


def assert_pages_add_up(open_recovery, thread_id="t", **options):
    whole, warm = open_recovery().transcript(thread_id, **options), open_recovery()
    assert whole
    assert whole.next_cursor is None
    assert scroll(open_recovery, 5, thread_id, **options) == whole
    for limit in (2, len(whole)):
        assert scroll(lambda: warm, limit, thread_id, **options) == whole
    return whole


def test_the_first_page_has_the_newest_messages_in_the_order_said(rig, saver):
    agent = rig(saver)
    said = agent.talk(4)

    first = agent.recovery.transcript("t", limit=6)
    second = agent.recovery.transcript("t", limit=6, cursor=first.next_cursor)
    rest = agent.recovery.transcript("t", cursor=second.next_cursor)

    assert list(map(messages_of, (rest, second, first))) == [said[:4], said[4:10], said[10:]]
    assert rest.next_cursor is None


def test_pages_add_up_on_each_database(database_url):
    with ProvenanceStore(database_url, key="k" * 32) as store:
        agent = Rig(Driver(), store, InMemorySaver())
        agent.talk(4)
        assert_pages_add_up(lambda: Recovery(store, agent.saver))


@pytest.mark.parametrize("producer", PRODUCERS)
def test_pages_add_up_for_other_producers_before_and_after_backfill(store, producer):
    saver = InMemorySaver()
    producers.talk(PRODUCERS[producer](saver, producers.make_writer()), 4)
    assert_pages_add_up(lambda: Recovery(store, saver))
    Recovery(store, saver).backfill()
    assert_pages_add_up(lambda: Recovery(store, saver))


@pytest.mark.parametrize("writer", WRITERS)
def test_pages_add_up_for_logs_before_and_after_import(store, writer, tmp_path):
    (tmp_path / "logs").mkdir()
    (log := work(WRITERS[writer]())).save()
    assert_pages_add_up(lambda: Recovery(store, logs="logs"), log.id)
    Recovery(store, logs="logs").import_logs()
    assert_pages_add_up(lambda: Recovery(store, logs="logs"), log.id)


def test_pages_add_up_for_a_window_of_equal_messages_without_ids(store):
    storage = InMemoryStore()
    options = {"storage": storage, "provenance_store": store, "thread_id": "t"}
    window = SlidingWindow(4, scripted("They greeted."), **options)
    for message in [SystemMessage("Be brief."), *[HumanMessage("Hi."), AIMessage("Hi.")] * 8]:
        window.push(message.model_copy())
    assert len(assert_pages_add_up(lambda: Recovery(store, storage=storage))) == 17


@pytest.mark.parametrize("has_checkpointer", [True, False])
def test_pages_add_up_from_the_storage_when_the_checkpoints_are_gone(store, has_checkpointer):
    storage = InMemoryStore()
    agent = Rig(Driver(), store, InMemorySaver(), storage=storage)
    agent.talk(5)
    drop_checkpoints(agent.saver, agent.head["configurable"]["checkpoint_id"].__eq__)
    saver = agent.saver if has_checkpointer else None
    assert all(messages_of(assert_pages_add_up(lambda: Recovery(store, saver, storage=storage))))


def test_pages_add_up_for_a_subgraph_and_for_the_parent_that_keeps_its_messages(store):
    saver, inner = InMemorySaver(), Rig(Driver(), store, None)
    parent = parent_of(inner, saver)
    for start in (0, 3):
        parent.invoke({"messages": order_turns(3, start)}, thread())
        assert_pages_add_up(lambda: Recovery(store, saver))
    assert_pages_add_up(
        lambda: Recovery(store, saver), checkpoint_ns=inner.records[0].checkpoint_ns
    )


EVENTS = ["talk", "talk", "stock", "exit", "fold", "remove", "fork", "prune", "expire", "tamper"]


@settings(max_examples=25)
@given(st.lists(st.sampled_from(EVENTS), min_size=2, max_size=5), st.randoms(use_true_random=False))
def test_pages_add_up_whatever_happened_to_the_thread(tmp_path_factory, events, rng):
    with ProvenanceStore(tmp_path_factory.mktemp("pages") / "store.db") as store:
        saver = InMemorySaver()
        ours = Rig(Driver(), store, saver, trigger=[("messages", 7), ("tokens", 1500)])
        stock = Rig(Driver(), store, saver, stock=True)
        said = ours.talk(3)
        for number, event in enumerate(events, 1):
            config, ids = None, sorted(saver.storage["t"][""])
            if event == "fold":
                result = ToolMessage(prose(3000), tool_call_id=f"big-{number}")
                ours.send([HumanMessage("Read it."), call(f"big-{number}"), result])
            elif event == "remove":
                last = ours.graph.get_state(thread()).values["messages"][-1:]
                ours.graph.update_state(thread(), {"messages": producers.delete(last)})
            elif event == "fork":
                config = {"configurable": {"thread_id": "t", "checkpoint_id": rng.choice(ids)}}
            elif event == "prune":
                drop_checkpoints(saver, rng.choice(ids).__le__)
            elif event == "expire":
                saver.delete_thread("t")
            elif event == "tamper":
                tamper(saver, rng.choice(said).id)
            options = {"durability": "exit"} if event == "exit" else {}
            said += (stock if event == "stock" else ours).talk(2, 10 * number, config, **options)
        if rng.random() < 0.5:
            Recovery(store, saver).backfill()
        assert_pages_add_up(lambda: Recovery(store, saver))


def test_a_message_that_was_removed_long_ago_is_a_gap_in_its_page(store):
    agent = Rig(Driver(), store, InMemorySaver())
    said = agent.talk(3)
    agent.graph.update_state(thread(), {"messages": producers.delete(said[-1:])})
    said += agent.talk(4, start=3)
    whole = assert_pages_add_up(lambda: Recovery(store, agent.saver))
    assert messages_of(whole) == [*said[:11], None, *said[12:]]


def test_pages_add_up_when_a_record_in_the_middle_was_backfilled(store, broken_store):
    saver = InMemorySaver()
    for start, its_store in ((0, store), (4, broken_store), (8, store)):
        Rig(Driver(), its_store, saver).talk(4, start)
    assert_pages_add_up(lambda: Recovery(store, saver))
    assert Recovery(store, saver).backfill().records
    assert len(assert_pages_add_up(lambda: Recovery(store, saver))) == 48


def test_an_earlier_checkpoint_has_pages_of_its_own(store):
    agent = Rig(Driver(), store, InMemorySaver())
    said, earlier = agent.talk(3), agent.head["configurable"]["checkpoint_id"]
    agent.talk(2, start=3)
    agent.recovery.search("t", "order")
    whole = assert_pages_add_up(lambda: agent.recovery, checkpoint_id=earlier)
    assert messages_of(whole) == said


def test_a_cold_page_reads_few_checkpoints_and_few_rows(store, monkeypatch):
    monkeypatch.setattr("contextsage.recovery.transcript.LOOK_BACK", 50)
    agent = Rig(Driver(), store, InMemorySaver(), trigger=("messages", 15))
    reads, sources, source_of = count_reads(agent.saver), [], reading.source_of
    monkeypatch.setattr(reading, "source_of", lambda *row: sources.append(1) or source_of(*row))

    def measure(cursor=None):
        del reads[:], sources[:]
        page = Recovery(store, agent.saver).transcript("t", limit=10, cursor=cursor)
        assert all(messages_of(page))
        assert len(reads) <= 8
        # Each record on the way to the page names the summary before it.
        assert len(sources) <= 11 + (len(agent.records) if cursor else 2)
        return page.next_cursor

    agent.talk(40)
    cursor = measure()
    while cursor:
        cursor = measure(cursor)
    assert len(agent.records) > 8


@pytest.mark.parametrize("kind", ["ours", "stock", "trimming", "deepagents"])
def test_a_cursor_stays_valid_while_the_thread_grows_and_is_compacted(store, kind):
    saver = InMemorySaver()
    if kind in PRODUCERS:
        graph = PRODUCERS[kind](saver, producers.make_writer())
    else:
        graph = Rig(Driver(), store, saver, stock=kind == "stock").graph
    recovery = Recovery(store, saver)
    said = producers.talk(graph, 3)
    recovery.backfill()
    cursor = recovery.transcript("t", limit=2).next_cursor

    producers.talk(graph, 4, start=3)
    recovery.backfill()

    assert producers.texts_of(scroll(lambda: recovery, 3, cursor=cursor)) == said[:-2]


def test_a_cursor_behind_a_summary_with_no_record_asks_for_backfill(store):
    rig = Rig(Driver(), store, InMemorySaver(), stock=True)
    said = rig.talk(1)
    cursor = rig.recovery.transcript("t", limit=2).next_cursor
    rig.talk(2, start=1)
    with pytest.raises(ConfigurationError, match="Run backfill"):
        rig.transcript(cursor=cursor)

    rig.recovery.backfill()

    assert rig.transcript(cursor=cursor) == said[:2]


def test_a_cursor_at_a_gap_outlasts_the_search_for_that_gap(store, monkeypatch):
    monkeypatch.setattr("contextsage.recovery.transcript.LOOK_BACK", 100)
    agent = Rig(Driver(), store, InMemorySaver())
    said = agent.talk(3)
    agent.graph.update_state(thread(), {"messages": producers.delete(said[-1:])})
    page = agent.recovery.transcript("t", limit=1)

    agent.talk(5, start=3)

    assert messages_of(page) == [None]
    assert all(agent.transcript())
    assert agent.transcript(limit=4, cursor=page.next_cursor) == said[7:11]


def test_a_cursor_is_the_same_whatever_was_said(store):
    def cursor_after(text):
        saver = InMemorySaver()
        said = [HumanMessage(text, id="first"), HumanMessage(text, id="second")]
        producers.chain(saver, producers.reply).invoke({"messages": said}, thread())
        return Recovery(store, saver).transcript("t", limit=2).next_cursor

    assert cursor_after("The code is 4471.") == cursor_after("Nothing.") is not None


def test_a_bad_or_foreign_cursor_is_refused(store):
    agent = Rig(Driver(), store, InMemorySaver())
    agent.talk(3)
    agent.talk(3, config=thread("other"))
    cursor = agent.recovery.transcript("t", limit=2).next_cursor
    name, thread_tag, *_ = json.loads(base64.urlsafe_b64decode(cursor + "=="))
    far = json.dumps([name, thread_tag, "00" * 8, -(2**63), 0, 0], separators=(",", ":"))

    for bad in ("", "nonsense", 7, cursor[:-3], store.history("t", limit=1).next_cursor):
        with pytest.raises(ConfigurationError, match="not the `next_cursor` of a page"):
            agent.recovery.transcript("t", limit=2, cursor=bad)
    for name, namespace in (("other", ""), ("t", "inner")):
        with pytest.raises(ConfigurationError, match="another thread or namespace"):
            agent.recovery.transcript(name, checkpoint_ns=namespace, cursor=cursor)
    with pytest.raises(ConfigurationError, match="not in this transcript"):
        agent.recovery.transcript(
            "t", limit=2, cursor=base64.urlsafe_b64encode(far.encode()).decode().rstrip("=")
        )
    agent.recovery.forget("t")
    agent.talk(3)
    with pytest.raises(ConfigurationError, match="not in this transcript"):
        agent.recovery.transcript("t", limit=2, cursor=cursor)


@pytest.mark.parametrize("limit", [0, -1, True, "5"])
def test_a_bad_limit_is_refused(store, limit):
    with pytest.raises(ConfigurationError, match="limit must be a positive integer"):
        Recovery(store, InMemorySaver()).transcript("t", limit=limit)


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("name", ["checkpoint_id", "checkpoint_ns"])
def test_a_checkpoint_is_named_by_text_and_an_empty_name_is_the_default(store, name, limit):
    saver = InMemorySaver()
    producers.talk(PRODUCERS["trimming"](saver, producers.make_writer()), 4)
    (recovery := Recovery(store, saver)).backfill()
    drop_checkpoints(saver, max(saver.storage["t"][""]).__eq__)
    expected = recovery.transcript("t", limit=limit)

    for empty in ("", None):
        page = recovery.transcript("t", limit=limit, **{name: empty})
        assert (page, page.next_cursor) == (expected, expected.next_cursor)
    with pytest.raises(ConfigurationError, match=f"{name} must be a str, not dict"):
        recovery.transcript("t", limit=limit, **{name: thread()})


def test_an_unknown_thread_has_one_empty_page(store):
    page = Recovery(store, InMemorySaver()).transcript("t", limit=5)
    assert (page, page.next_cursor) == ([], None)
