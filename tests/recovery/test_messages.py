"""Replaced messages come back exactly."""

import json
import subprocess
import sys
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.redis.base import BaseRedisSaver
from langgraph.checkpoint.sqlite import SqliteSaver

from contextsage import CheckpointError, ConfigurationError, NotFoundError, Recovery
from contextsage.formats.messages import render
from tests.recovery.rig import Driver, Rig, messages_of, statuses_of
from tests.support import call, order_turns, prose, thread, tool_loop


def test_every_saver_gives_back_sources_summaries_facts_and_the_transcript(rig, saver):
    agent = rig(saver)
    said = agent.talk(4)
    first, second, last = agent.records
    summary = agent.agent.get_state(thread()).values["messages"][0]

    assert messages_of(agent.recovery.messages(first.summary_id)) == said[:5]
    earlier, *rest = agent.recovery.messages(second.summary_id)
    assert (earlier.source.derived, earlier.message.id) == (True, first.summary_id)
    assert messages_of(rest) == said[5:9]
    assert messages_of(agent.recovery.messages(last.summary_id, lineage=True)) == said[:13]
    assert agent.recovery.summary(first.summary_id).message == earlier.message
    assert agent.recovery.summary(last.summary_id).message == summary
    assert [one.text for one in agent.recovery.fact("TRK700000", "t")] == [said[2].text]
    assert agent.transcript() == said


def test_a_transcript_says_which_compaction_replaced_each_message(rig):
    agent = rig()
    agent.talk(2)

    sources = [one.source for one in agent.recovery.transcript("t")]

    assert [source.summary_id for source in sources] == [agent.records[0].summary_id] * 5 + [
        None
    ] * 3
    assert [source.ordinal for source in sources] == list(range(8))


def test_a_new_process_recovers_from_the_files_alone(store, tmp_path):
    path = str(tmp_path / "checkpoints.db")
    with SqliteSaver.from_conn_string(path) as saver:
        said = Rig(Driver(), store, saver).talk(3)
    script = """
import json, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from contextsage import ProvenanceStore, Recovery
with SqliteSaver.from_conn_string(sys.argv[2]) as saver:
    found = Recovery(ProvenanceStore(sys.argv[1]), saver).transcript("t")
print(json.dumps([one.model_dump(mode="json")["message"] for one in found]))
"""

    output = subprocess.check_output([sys.executable, "-c", script, store.location, path])

    assert json.loads(output) == [message.model_dump(mode="json") for message in said]


def test_every_media_block_comes_back(rig, saver):
    # Redis's saver cannot save a message that holds bytes.
    raw = "00ff" if isinstance(saver, BaseRedisSaver) else b"\x00\xff"
    blocks = [
        {"type": "text", "text": "See the scan of ORD-77."},
        {"type": "image", "base64": "aGVsbG8=" * 500, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}},
        {"type": "audio", "base64": "UklGRg==", "mime_type": "audio/wav"},
        {"type": "file", "base64": "JVBERi0=", "mime_type": "application/pdf"},
        "a bare string",
    ]
    said = [
        HumanMessage(blocks),
        call("scan", page=1),
        ToolMessage(blocks, tool_call_id="scan", artifact={"raw": raw}),
        AIMessage([{"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}, "Seen."]),
    ]
    agent = rig(saver)
    agent.send([*said, *order_turns(1), HumanMessage("Thanks.")])

    assert messages_of(agent.recovery.messages(agent.records[0].summary_id))[:4] == said


def test_what_the_serializer_changes_does_not_count_as_altered(rig):
    agent = rig()
    odd = [HumanMessage("half \ud83d a pair"), call("c", at=(1, 2)), *tool_loop(3)]
    odd.insert(2, ToolMessage("done", tool_call_id="c"))
    agent.send(odd)

    found = agent.recovery.messages(agent.records[0].summary_id)

    assert statuses_of(found) == {"recovered"}
    assert found[1].message.tool_calls[0]["args"] == {"at": [1, 2]}


def test_a_fold_gives_back_the_whole_result_also_once_it_is_summarized(rig):
    agent = rig(maximum_context_tokens=4_000)
    said = [HumanMessage("Read it."), call("big"), ToolMessage(prose(6_000), tool_call_id="big")]
    *_, folded, reply = agent.send(said)
    fold = next(record for record in agent.records if record.kind == "fold")

    assert len(folded.text) < len(said[2].text)
    assert agent.recovery.summary(fold.summary_id).message == folded
    assert agent.transcript() == [*said, reply]

    later = agent.talk(2)

    assert fold.summary_id in {parent for one in agent.records for parent in one.parent_ids}
    assert agent.transcript() == [*said, reply, *later]
    assert agent.recovery.summary(fold.summary_id).message == folded


def test_messages_kept_from_among_the_sources_return_to_their_places(rig):
    thinking = [{"type": "thinking", "thinking": "Plan.", "signature": "c2ln"}]
    opener = AIMessage(thinking, tool_calls=[{"id": "open", "name": "lookup", "args": {}}])
    said = [SystemMessage("Be brief."), HumanMessage("Go."), opener]
    said += [ToolMessage("Begun.", tool_call_id="open"), *tool_loop(4)]
    agent = rig()
    after = agent.send(said)

    assert after[2] == opener
    assert agent.transcript() == [*said, after[-1]]
    later = agent.talk(2)
    assert agent.transcript() == [*said, after[-1], *later]


def test_a_fact_comes_with_its_line_and_its_exact_span(rig):
    lines = [f"note {prose(8, str(number))}" for number in range(40)]
    lines[25] = "the refund went to TX-991 at noon"
    long_line = f"{prose(300)} see TX-991 {prose(300, 'later')}"
    said = [HumanMessage("\n".join(lines)), AIMessage(long_line), call("c", ref="TX-991")]
    agent = rig()
    agent.send([*said, ToolMessage("ok", tool_call_id="c"), *order_turns(1), HumanMessage("So?")])

    excerpts = agent.recovery.fact("what about tx-991?", "t")

    assert [one.message_id for one in excerpts] == [message.id for message in said]
    assert [excerpts[0].text, excerpts[2].text] == [lines[25], "ref: TX-991"]
    assert len(excerpts[1].text) < 400
    for excerpt, message in zip(excerpts, said, strict=True):
        assert [excerpt.text[start:end] for start, end in excerpt.highlights] == ["TX-991"]
        assert render(message).startswith(excerpt.text, excerpt.start)


def test_two_facts_on_one_line_share_an_excerpt(rig):
    agent = rig()
    said = agent.talk(2)

    excerpts = agent.recovery.fact("ORD-1000 and TRK700000", "t")

    assert [one.role for one in excerpts] == ["user", "assistant", "tool"]
    assert (excerpts[2].text, len(excerpts[2].highlights)) == (said[2].text, 2)


def test_unknown_threads_and_values_are_empty_and_an_unknown_summary_raises(rig, tmp_path):
    agent = rig()

    assert agent.transcript() == agent.recovery.fact("ORD-1000", "t") == []
    assert not list(tmp_path.iterdir())
    said = agent.talk(1)
    assert agent.transcript() == said
    agent.talk(1, start=1)
    assert agent.recovery.fact("ORD-9", "t") == agent.recovery.fact("ORD-1000", "other") == []
    for look_up in (agent.recovery.messages, agent.recovery.summary):
        with pytest.raises(NotFoundError):
            look_up("nothing")


@pytest.mark.parametrize("thread_id", [uuid.UUID(int=7), 7, "it's 100% 注文"])
def test_a_thread_is_named_as_the_agent_was_given_it(rig, thread_id):
    agent = rig()
    said = agent.talk(2, config=thread(thread_id))

    assert agent.transcript(thread_id) == said


def test_wrong_arguments_are_named(store):
    with pytest.raises(ConfigurationError, match="store must be a ProvenanceStore"):
        Recovery("audit.db")
    with pytest.raises(ConfigurationError, match="checkpointer must be"):
        Recovery(store, SqliteSaver.from_conn_string(":memory:"))
    with pytest.raises(ConfigurationError, match="storage must be"):
        Recovery(store, storage=InMemorySaver())
    with pytest.raises(ConfigurationError, match="NoneType"):
        Recovery(store).transcript(None)
    for action in (Recovery(store).backfill, Recovery(store).verify):
        with pytest.raises(ConfigurationError, match="needs a checkpointer"):
            action()


def test_a_checkpointer_that_fails_is_an_error_and_not_an_empty_answer(store):
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        agent = Rig(Driver(), store, saver)
        agent.talk(2)

    with pytest.raises(CheckpointError, match=r"read the checkpointer: sqlite3\."):
        agent.recovery.messages(agent.records[0].summary_id)


@settings(max_examples=15)
@given(
    runs=st.lists(st.lists(st.sampled_from(["yes", "no", "ORD-1"]), min_size=1), max_size=6),
    keep=st.integers(1, 4),
    stock=st.booleans(),
)
def test_a_transcript_is_what_was_said_however_much_of_it_repeats(store, runs, keep, stock):
    agent = Rig(Driver(), store, InMemorySaver(), stock=stock, keep=("messages", keep))
    thread_id, said = uuid.uuid4(), []
    for texts in runs:
        messages = [HumanMessage(text) for text in texts]
        said += [*messages, agent.send(messages, thread(thread_id))[-1]]

    assert agent.recovery.backfill(thread_id).problems == ()
    assert agent.transcript(thread_id) == said
    assert agent.recovery.verify(thread_id).ok
