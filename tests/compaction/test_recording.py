"""`record_compaction` records a summary that the caller made."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, SystemMessage, convert_to_openai_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage
from langgraph.types import RetryPolicy

from contextsage import ConfigurationError, Recovery, StoreError
from contextsage.compaction import arecord_compaction, record_compaction, summarize_messages
from tests.compaction.conftest import Twins
from tests.ingest.producers import (
    INVENTED,
    State,
    chain,
    delete,
    make_writer,
    reply,
    talk,
    texts_of,
)
from tests.support import order_turns, scripted, thread


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("convert", [list, convert_to_openai_messages])
def test_a_summary_is_checked_and_recorded_as_it_is(store, convert, is_async):
    summary = f"ORD-1000 has the code TRK700000, and ORD-1001 has {INVENTED}."
    options = {"provenance_store": store, "thread_id": 7, "producer": "crew", "model": "small"}
    arguments = convert(order_turns(2)), summary

    if is_async:
        result = asyncio.run(arecord_compaction(*arguments, **options))
    else:
        result = record_compaction(*arguments, **options)

    record = store.compaction(result.meta.summary_id, 7)
    assert (result.summary, result.meta.recorded, result.meta.findings) == (summary, True, 1)
    assert (record.producer, record.model, record.location) == ("crew", "small", "nowhere")
    assert (record.backfilled, record.restated_facts, record.latency_ms) == (False, 0, None)
    assert summary[slice(*record.findings[0].span)] == INVENTED
    assert store.trace("TRK700001")[0].fates[0].disposition == "dropped"
    assert store.verify().ok


def test_a_value_in_the_kept_messages_is_no_invention(store):
    said, options = order_turns(2), {"provenance_store": store, "thread_id": "t"}

    assert record_compaction(said[:4], "See TRK700001.", **options).meta.findings == 1
    options["thread_id"] = "u"
    assert (
        record_compaction(said[:4], "See TRK700001.", kept=said[4:], **options).meta.findings == 0
    )


@pytest.mark.parametrize("passed", ["replaced", "earlier_summary", "nowhere"])
def test_generations_are_linked_and_an_invention_is_not_laundered(store, passed):
    options = {"provenance_store": store, "thread_id": "t"}
    text = f"The codes are TRK700000 and {INVENTED}."
    first = {"role": "system", "content": text}
    record_compaction(order_turns(1), first, **options)
    earlier = {"earlier_summary": first} if passed == "earlier_summary" else {}

    replaced = [first] * (passed == "replaced") + order_turns(1, start=1)
    record_compaction(replaced, f"{text} There is TRK700001 too.", **earlier, **options)

    one, two = store.history("t")
    assert (two.generation, two.parent_ids, two.unsourced_facts) == (2, (one.summary_id,), 1)
    assert store.trace(INVENTED)[0].invented_by == one.summary_id
    lineage = Recovery(store).messages(two.summary_id, lineage=True)
    assert [found.source.ordinal for found in lineage] == list(range(8))
    assert [source.ordinal for source in store.lineage(two.summary_id)] == list(range(8))


def under_a_key(state, text, options):
    old, kept = state["messages"][:-2], state["messages"][-2:]
    record_compaction(old, text, kept=kept, earlier_summary=state.get("summary"), **options)
    return {"summary": text, "messages": delete(old)}


def as_a_message(state, text, options):
    old, kept, summary = state["messages"][:-2], state["messages"][-2:], SystemMessage(text)
    record_compaction(old, summary, kept=kept, **options)
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), summary, *kept]}


def as_a_dict(state, text, options):
    old, summary = state["messages"][:-2], {"role": "user", "content": text}
    record_compaction(old, summary, **options)
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), summary, *state["messages"][-2:]]}


def kept_as(wrap):
    def compact(state, text, options):
        record_compaction(state["messages"][:-2], text, **options)
        kept = state["messages"][-2:]
        return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), wrap(text), *kept]}

    return compact


def as_the_reply(state, text, options):
    old = state["messages"][:-2]
    record_compaction(old, AIMessage(text), earlier_summary=state.get("summary"), **options)
    return {"summary": text, "messages": delete(old)}


def from_dicts(state, text, options):
    old = state["messages"][:-2]
    dicts = convert_to_openai_messages(old)
    record_compaction(dicts, text, earlier_summary=state.get("summary"), **options)
    return {"summary": text, "messages": delete(old)}


@pytest.mark.parametrize(
    "compact",
    [
        kept_as(SystemMessage),
        kept_as(AIMessage),
        kept_as(lambda text: SystemMessage(f"Summary of the conversation:\n\n{text}")),
        as_the_reply,
        from_dicts,
    ],
)
def test_a_summary_is_known_again_however_the_node_keeps_it(store, compact):
    saver, text = InMemorySaver(), f"There is also {INVENTED}."
    agent = build(saver, store, lambda state, _, options: compact(state, text, options))
    said, recovery = talk(agent, 4), Recovery(store, saver)

    first, second, *_ = records = store.history("t")

    assert [one.unsourced_facts for one in records] == [1] * len(records)
    assert second.parent_ids == (first.summary_id,)
    assert recovery.summary(first.summary_id).message.text == text
    assert texts_of(recovery.transcript("t")) == said
    assert recovery.verify(strict=True).ok
    assert recovery.uses("t").gaps == ()
    assert recovery.backfill().records == 0


def test_a_message_that_no_checkpoint_had_yet_is_not_taken_for_tampering(store):
    def answer(state):
        old = [*state["messages"], AIMessage("Done.", id="reply")]
        record_compaction(old, "Notes.", provenance_store=store)
        return {"summary": "Notes.", "messages": [*delete(old[:-1]), old[-1]]}

    saver = InMemorySaver()
    talk(chain(saver, answer), 1)

    assert Recovery(store, saver).verify(strict=True).ok


def without_a_summary(state, _, options):
    record_compaction(state["messages"][:-2], None, **options)
    return {"messages": delete(state["messages"][:-2])}


def with_our_primitive(state, text, options):
    old, kept = state["messages"][:-2], state["messages"][-2:]
    result = summarize_messages(old, scripted(text), thread_id="t", **options)
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), result.message, *kept]}


def with_our_primitive_under_a_key(state, text, options):
    old = state["messages"][:-2]
    result = summarize_messages(old, scripted(text), thread_id="t", **options)
    return {"summary": result.summary, "messages": delete(old)}


def build(saver, store, compact):
    writer = make_writer()

    def tidy(state):
        if len(state["messages"]) <= 6:
            return {}
        return compact(state, writer.invoke("").content, {"provenance_store": store})

    return chain(saver, reply, tidy)


@pytest.mark.parametrize("compact", [under_a_key, as_a_message, as_a_dict, without_a_summary])
def test_in_a_graph_it_finds_the_thread_and_the_checkpoint(store, api, compact):
    saver = InMemorySaver()
    said, recovery = (
        talk(Twins(build(saver, store, compact), api.awaited), 6),
        Recovery(store, saver),
    )

    records = store.history("t")

    assert len(records) > 2
    for record in records:
        config = {"configurable": {"thread_id": "t", "checkpoint_id": record.checkpoint_id}}
        held = saver.get_tuple(config).checkpoint["channel_values"]["messages"]
        assert store.compaction(record.summary_id).sources[-1].message_id == held[-3].id
    assert texts_of(recovery.transcript("t")) == said
    assert len(store.findings()) == (compact is not without_a_summary)
    outcome = recovery.verify(strict=True)
    assert (outcome.problems, outcome.notes) == ((), ())
    assert recovery.backfill().records == 0


@pytest.mark.parametrize("compact", [with_our_primitive, with_our_primitive_under_a_key])
def test_the_primitives_work_in_a_hand_built_graph(store, compact):
    saver = InMemorySaver()
    said, recovery = talk(build(saver, store, compact), 6), Recovery(store, saver)

    assert texts_of(recovery.transcript("t")) == said
    assert "TRK700000" in recovery.fact("TRK700000", "t")[0].text
    assert recovery.verify().ok
    assert recovery.backfill().records == 0


def test_a_summary_that_is_kept_out_of_sight_is_unchecked_and_not_altered(store):
    def hide(state, text, options):
        return {"messages": under_a_key(state, text, options)["messages"]}

    saver = InMemorySaver()
    said, recovery = talk(build(saver, store, hide), 2), Recovery(store, saver)

    outcome = recovery.verify()

    assert (outcome.ok, outcome.unchecked_messages) == (True, 1)
    assert texts_of(recovery.transcript("t")) == said


def test_a_retry_supersedes_its_first_attempt_and_a_second_call_does_not(store):
    attempts = []

    def tidy(state):
        attempts.append(len(attempts))
        for part in (state["messages"][:4], state["messages"][4:]):
            record_compaction(part, f"Attempt {attempts[-1]}.", provenance_store=store)
        if len(attempts) == 1:
            raise ConnectionError
        return {"messages": [*delete(state["messages"]), AIMessage("Done.")]}

    graph = StateGraph(State).add_node(
        tidy, retry_policy=RetryPolicy(initial_interval=0, jitter=False)
    )
    agent = graph.add_edge(START, "tidy").compile(checkpointer=InMemorySaver())
    agent.invoke({"messages": order_turns(2)}, thread())

    records = store.history("t", include_superseded=True)
    assert [(one.superseded, one.generation) for one in records] == [(True, 1)] * 2 + [
        (False, 1)
    ] * 2


def test_a_store_that_is_down_follows_on_store_error(tmp_path, caplog):
    (tmp_path / "file").touch()
    options = {"provenance_store": tmp_path / "file" / "store.db", "thread_id": "t"}

    result = record_compaction(order_turns(1), f"See {INVENTED}.", **options)

    assert (result.meta.recorded, result.meta.findings) == (False, 1)
    assert "was not recorded" in caplog.text
    with pytest.raises(StoreError):
        record_compaction(order_turns(1), "Notes.", on_store_error="raise", **options)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"replaced": []}, "at least one message"),
        ({"replaced": "text"}, "replaced must be a list"),
        ({"kept": [{"content": "x"}]}, r'kept\[0\] needs a "role"'),
        ({"replaced": [RemoveMessage(id="a")]}, "not a RemoveMessage"),
        ({"summary": " "}, "summary has no text"),
        ({"summary": 7}, "summary must be"),
        ({"thread_id": None}, "thread_id is needed"),
        ({"thread_id": ""}, "thread_id must be"),
        ({"thread_id": 1.5}, "thread_id must be"),
        ({"provenance_store": None}, "needs a provenance_store"),
        ({"producer": "contextsage"}, "producer must be"),
        ({"producer": ""}, "producer must be"),
        ({"model": object()}, "model must be"),
        ({"store": None}, "no argument 'store'"),
    ],
)
def test_bad_arguments_name_their_cause(store, changes, cause):
    arguments = {"replaced": ["Hi"], "summary": "Notes.", "thread_id": "t"}
    with pytest.raises(ConfigurationError, match=cause):
        record_compaction(**{**arguments, "provenance_store": store, **changes})
    assert not store.exists()
