"""Reading with shared messages gives the answers that reading each checkpoint anew gives."""

import random
import re
from contextlib import contextmanager

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from contextsage import ContextSageError, ProvenanceStore, Recovery
from contextsage.recovery.reading import Reading
from contextsage.report import render_report
from contextsage.report.concerns import list_concerns
from contextsage.report.conversation import read_conversation
from contextsage.report.values import Values
from contextsage.search import index
from contextsage.sources import decoding
from tests.ingest import producers
from tests.recovery.rig import Driver, Rig, drop_checkpoints, kinds_of, tamper
from tests.support import order_turn, scripted, thread

KEY = "a key for two stores"
NARRATIVES = ["Orders were looked up.", "Ticket TX-77123 is open. It has shipped."]


@contextmanager
def plain_reading():
    """Decodes every checkpoint by itself, and keeps nothing from one read to the next."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decoding, "_SAVERS", ())
        patch.setattr("contextsage.report.page.with_reader", lambda recovery, _: recovery)
        patch.setattr(Reading, "of", lambda reader: reader)
        yield


def build_agent(chance, driver, store, saver):
    kind = chance.choice(["own", "own", "stock", "deltas", "subgraph", "other"])
    if kind == "other":
        build = chance.choice([*producers.SUMMARIZERS.values(), *producers.TRIMMERS])
        return driver(build(saver, producers.make_writer()))
    options = {"deltas": {"build": create_deep_agent}, "stock": {"stock": True}}.get(kind, {})
    writer = scripted(*chance.choices(NARRATIVES, k=5))
    rig = Rig(driver, store, None if kind == "subgraph" else saver, writer=writer, **options)
    if kind != "subgraph":
        return rig.agent
    graph = StateGraph(MessagesState).add_node("inner", rig.graph).add_edge(START, "inner")
    return driver(graph.compile(checkpointer=saver))


def live_at_random(chance, agent):
    """Talks, forks, edits and removes. Returns the IDs of the replies."""
    heads, replies = [], []
    for number in range(chance.randrange(5, 9)):
        config = chance.choice(heads) if heads and chance.random() < 0.2 else thread()
        given = order_turn(number)[:-1]
        if chance.random() < 0.3:
            given += [AIMessage("Hm."), HumanMessage("Close TX-77123.")] * 2
        history = agent.get_state(config).values.get("messages")
        if history and (old := chance.choice(history)).id and chance.random() < 0.3:
            edited = old.model_copy(update={"content": "Edited."})
            given.insert(0, chance.choice([edited, edited, RemoveMessage(old.id)]))
        replies.append(agent.invoke({"messages": given}, config)["messages"][-1].id)
        heads.append(agent.get_state(thread()).config)
    return replies


def damage_at_random(chance, saver):
    saved = [one for one in saver.list(thread()) if not one.config["configurable"]["checkpoint_ns"]]
    for one in chance.sample(saved, chance.randrange(4)):
        if isinstance(history := one.checkpoint["channel_values"].get("messages"), list):
            tamper_with(saver, one, chance.randrange(len(history)))
    lost = {one.checkpoint["id"] for one in chance.sample(saved, chance.choice([0, 0, 3]))}
    drop_checkpoints(saver, lambda checkpoint_id: checkpoint_id not in lost)


def tamper_with(saver, saved, position):
    history = saved.checkpoint["channel_values"]["messages"]
    history[position].content = "Forged."
    version = saved.checkpoint["channel_versions"]["messages"]
    saver.blobs["t", "", "messages", version] = saver.serde.dumps_typed(history)


def attempt(read, *arguments):
    try:
        found = read(*arguments)
    except ContextSageError as error:
        return repr(error)
    return found, getattr(found, "gaps", None)


def audit(driver, store, saver, replies):
    recovery = driver(Recovery(store, saver))
    return [
        *(attempt(getattr(recovery, name), "t") for name in ("verify", "actions", "uses")),
        *(attempt(recovery.context_at, "t", one) for one in replies[::2]),
    ]


def report(store, saver):
    def render():
        return re.sub("report, made .*", "", render_report(store, "t", Recovery(store, saver)))

    return attempt(render)


def backfill(driver, path, saver):
    with ProvenanceStore(path, key=KEY) as store:
        outcome = driver(Recovery(store, saver)).backfill("t")
        records = [store.compaction(one.summary_id) for one in store.history("t")]
        return outcome, [one.model_dump(exclude={"latency_ms"}) for one in records]


def assert_readings_agree(driver, store, saver, replies, folder):
    def read(name):
        found = [*audit(driver, store, saver, replies), backfill(driver, folder / name, saver)]
        return found if driver.runner else [*found, report(store, saver)]

    fast = read("fast.db")
    with plain_reading():
        assert fast == read("plain.db")


@pytest.mark.parametrize("seed", range(24))
def test_fast_and_plain_reading_agree_on_damaged_threads(seed, store, tmp_path, monkeypatch):
    chance, saver = random.Random(seed), InMemorySaver()
    replies = live_at_random(chance, build_agent(chance, Driver(), store, saver))
    if chance.random() < 0.7:
        Recovery(store, saver).backfill("t")
    damage_at_random(chance, saver)
    monkeypatch.setattr(decoding, "GENERATION_BYTES", chance.choice([5_000, 10**7]))

    assert_readings_agree(Driver(), store, saver, replies, tmp_path)


def test_fast_and_plain_reading_agree_on_every_saver(driver, store, saver, tmp_path):
    rig = Rig(driver, store, saver, writer=scripted(*NARRATIVES))
    replies = live_at_random(random.Random(1), rig.agent)

    assert_readings_agree(driver, store, saver, replies, tmp_path)


@pytest.mark.parametrize("position", range(5))
def test_a_message_changed_in_one_checkpoint_is_seen_among_its_true_copies(store, position):
    rig = Rig(Driver(), store, saver := InMemorySaver())
    said = rig.talk(4)
    tamper(saver, said[position].id, rig.records[0].checkpoint_id)

    assert kinds_of(rig.recovery.verify("t")) == ["altered"]
    assert "Changed since they were recorded" in render_report(store, "t", rig.recovery)


def test_the_losses_are_the_same_once_all_the_facts_were_read(store, monkeypatch):
    rig = Rig(Driver(), store, InMemorySaver(), fact_budget=100)
    for number in range(10):
        rig.send(
            [HumanMessage(f"Never ship order ORD-{number}771 by air."), *order_turn(number)[:-1]]
        )
    plain, prepared = (read_conversation(store, "t", rig.recovery) for _ in range(2))
    expected = list_concerns(plain)
    Values(prepared)

    with monkeypatch.context() as patch:
        for name in ("compaction", "trace"):
            patch.delattr(ProvenanceStore, name)
        assert list_concerns(prepared) == expected

    carried = (one for step in plain.steps.values() for one in plain.read_notable_facts(step))
    words = {one.fact_id: one.words for loss in expected.losses for one in loss.lost}
    assert any(words.get(one.fact_id) for one in carried if not one.mentions)


def test_a_reading_sees_the_records_that_were_made_since_it_began(store):
    rig = Rig(Driver(), store, InMemorySaver())
    rig.talk(2)
    reading = Reading(rig.recovery._reader)
    first = reading.load_records("t")
    assert reading.load_records("t") is first

    rig.talk(2, start=2)

    assert len(reading.load_records("t")) == len(rig.records) > len(first)


def test_a_report_indexes_a_message_once_for_all_the_summaries_that_it_explains(store, monkeypatch):
    rig = Rig(Driver(), store, InMemorySaver())
    result = rig.talk(8)[2].text
    indexed, split = [], index.split_words
    monkeypatch.setattr(index, "split_words", lambda text: indexed.append(text) or split(text))
    monkeypatch.setattr(index.SearchIndex, "rank", lambda *_: [])  # quoting cuts words too

    render_report(store, "t", rig.recovery)

    assert len(rig.records) > 2
    assert indexed.count(result) == 1
