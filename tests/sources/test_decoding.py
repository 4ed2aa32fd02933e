"""A reading decodes each message once, and leaves the saver and its serializer as they were."""

import pickle
from dataclasses import dataclass

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph

from contextsage import Recovery
from contextsage.report import render_report
from contextsage.sources import decoding, kept_scan
from contextsage.sources.checkpoints import CheckpointSource
from contextsage.sources.decoding import share_decoding
from contextsage.sources.encryption import DecryptingSerializer
from tests.recovery.conftest import rig, saver
from tests.recovery.rig import Driver, Rig
from tests.support import thread

__all__ = ["rig", "saver"]

LONG = {"trigger": ("messages", 40), "keep": ("messages", 2)}


@dataclass
class Note:
    text: str


class Pickler:
    def dumps_typed(self, value):
        return "pickle", pickle.dumps(value)

    def loads_typed(self, data):
        return pickle.loads(data[1])


class Redacting(InMemorySaver):
    """Changes each message that it lists, which must happen to a message only once."""

    def list(self, config, **options):
        for saved in super().list(config, **options):
            for message in saved.checkpoint["channel_values"].get("messages", ()):
                message.content += " (seen)"
            yield saved


def encrypted():
    return EncryptedSerializer.from_pycryptodome_aes(key=b"0123456789abcdef")


@pytest.fixture
def built(monkeypatch):
    """Lists the messages that are constructed from now on."""
    messages, construct = [], BaseMessage.__init__

    def note(self, *args, **fields):
        construct(self, *args, **fields)
        messages.append(self.id)

    monkeypatch.setattr(BaseMessage, "__init__", note)
    return messages


def count_listed(saver, monkeypatch):
    listed, list_saved = [], type(saver).list

    def note(self, config, **options):
        for saved in list_saved(self, config, **options):
            listed.append(saved.checkpoint["id"])
            yield saved

    monkeypatch.setattr(type(saver), "list", note)
    return listed


@pytest.mark.parametrize("saver", ["memory", "sqlite", "postgres", "mongodb"], indirect=True)
@pytest.mark.parametrize("method", ["verify", "backfill", "actions"])
def test_a_message_is_decoded_once_for_all_its_checkpoints(rig, saver, built, method):
    agent = rig(saver, **LONG)
    said = agent.talk(12)
    built.clear()

    getattr(agent.recovery, method)("t")

    assert built.count(said[0].id) == 1


@pytest.mark.parametrize("make_serde", [JsonPlusSerializer, DecryptingSerializer, encrypted])
@pytest.mark.parametrize("options", [{}, {"build": create_deep_agent}], ids=["whole", "deltas"])
def test_known_serializers_are_shared_and_left_unchanged(store, built, make_serde, options):
    saver = InMemorySaver(serde=make_serde())
    agent = Rig(Driver(), store, saver, **LONG, **options)
    said = agent.talk(6)
    serdes = saver.serde, getattr(saver.serde, "serde", saver.serde)
    before = [dict(vars(one)) for one in (saver, *serdes)]
    built.clear()

    agent.recovery.actions("t")

    assert built.count(said[3].id) == 1
    assert [vars(one) for one in (saver, *serdes)] == before
    first, second = (agent.graph.get_state(thread()).values["messages"] for _ in range(2))
    assert first == second
    assert first[0] is not second[0]


def test_other_savers_and_serializers_are_used_as_they_are(store):
    class Own(JsonPlusSerializer):
        pass

    hooked = JsonPlusSerializer(__unpack_ext_hook__=lambda code, data: data)
    wrapped = EncryptedSerializer(encrypted().cipher, Pickler())
    for serde in (Pickler(), Own(), hooked, wrapped):
        assert share_decoding(saver := InMemorySaver(serde=serde)) is saver

    Rig(Driver(), store, saver := Redacting(), **LONG).talk(3)
    scanned = [one.text for its in CheckpointSource(saver).scan("t") for one in its.messages]
    assert {text.count("(seen)") for text in scanned} == {1}


def test_the_serializers_allowlist_still_holds():
    packed = JsonPlusSerializer().dumps_typed([Note("a"), Note("a")])
    for allowed, expected in (([Note], Note("a")), (None, {"text": "a"})):
        saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=allowed))
        first, second = share_decoding(saver).serde.loads_typed(packed)
        assert first == expected
        assert first is second


def test_a_change_to_any_field_makes_another_message():
    changes = [{}, {"content": "b"}, {"name": "n"}, {"response_metadata": {"x": 1}}]
    changes += [{"response_metadata": {"x": True}}]
    messages = [AIMessage("a", id="1").model_copy(update=one) for one in changes]
    serde = share_decoding(InMemorySaver()).serde

    decoded = [serde.loads_typed(serde.dumps_typed(one)) for one in messages]

    assert list(map(repr, decoded)) == list(map(repr, messages))


def test_only_what_was_used_lately_is_kept(monkeypatch):
    monkeypatch.setattr(decoding, "GENERATION_BYTES", 20_000)
    serde = share_decoding(InMemorySaver()).serde

    def read(text):
        return serde.loads_typed(serde.dumps_typed(HumanMessage(text, id=None)))

    once, often = read("once"), read("often")
    for number in range(100):
        read(str(number))
        assert read("often") is often

    assert read("once") is not once


def test_a_message_that_was_said_twice_without_an_id_is_two_objects():
    saver = InMemorySaver()
    state = type("State", (), {"__annotations__": {"messages": list}})
    graph = StateGraph(state).add_node("idle", lambda _: None).add_edge(START, "idle")
    graph.compile(saver).invoke({"messages": [HumanMessage("Yes.", id=None)] * 2}, thread())

    first, second = next(CheckpointSource(saver).scan("t")).messages
    first.additional_kwargs["changed"] = True

    assert second == HumanMessage("Yes.", id=None)


def test_changing_an_answer_does_not_change_the_next(store):
    agent = Rig(Driver(), store, InMemorySaver())
    said = agent.talk(4)
    expected = agent.recovery.context_at("t", said[-1].id)
    copies = [one.model_copy(deep=True) for one in expected]

    for found in expected:
        found.message.content = "Changed."

    assert agent.recovery.context_at("t", said[-1].id) == copies
    assert agent.recovery.verify("t").ok


@pytest.mark.parametrize(("most_bytes", "scans"), [(kept_scan.MOST_BYTES, 1), (20_000, 2)])
def test_a_report_scans_once_unless_the_thread_is_too_large(store, monkeypatch, most_bytes, scans):
    Rig(Driver(), store, saver := InMemorySaver()).talk(6)
    monkeypatch.setattr(kept_scan, "MOST_BYTES", most_bytes)
    listed = count_listed(saver, monkeypatch)

    render_report(store, "t", Recovery(store, saver))

    assert {listed.count(one) for one in saver.storage["t"][""]} == {scans}


def test_a_kept_scan_is_not_given_once_the_thread_has_moved_on_or_if_it_was_cut_short(store):
    agent = Rig(Driver(), store, saver := InMemorySaver())
    agent.talk(2)
    source = CheckpointSource(saver).open_reading(keep_scan=True)
    next(source.scan("t"))
    assert len(list(source.scan("t"))) == len(saver.storage["t"][""])

    agent.talk(1, start=2)

    assert len(list(source.scan("t"))) == len(saver.storage["t"][""])
    assert list(source.scan("other")) == []
