"""A record says whose run made it, which model wrote it, and at what cost."""

import uuid
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import (
    ConfigurationError,
    IntelligentSummarizationMiddleware,
    ProvenanceStore,
    Recovery,
    StoreError,
)
from contextsage.compaction import SlidingWindow, summarize_messages
from tests.support import ScriptedModel, order_turns, scripted

EARLY = {"trigger": ("messages", 4), "keep": ("messages", 1)}
SAID = {"messages": [*order_turns(1), "Thanks."]}


class Named(ScriptedModel):
    model_name: str


def using(tokens, text="Notes.", **metadata):
    usage = {"input_tokens": tokens, "output_tokens": 7, "total_tokens": tokens + 7}
    return AIMessage(text, usage_metadata=usage, response_metadata=metadata)


def config(metadata=None, **configurable):
    return {"configurable": {"thread_id": "t", **configurable}, "metadata": metadata or {}}


def test_labels_come_from_configurable_and_metadata(rig, store, caplog):
    user = uuid.uuid4()
    agent = rig(labels=("tenant", "user", "version", "absent"), **EARLY)
    for _ in range(2):
        agent.invoke(SAID, config({"version": 3, "other": "x"}, tenant="acme", user=user))

    assert store.history("t")[0].labels == {"tenant": "acme", "user": str(user), "version": "3"}
    assert ["'absent'" in message for message in caplog.messages] == [True]


@dataclass
class Context:
    tenant: str


@pytest.mark.parametrize("context", [Context("acme"), {"tenant": "acme"}])
def test_the_context_overrules_what_a_client_can_set(rig, store, context):
    agent = rig(labels=["tenant"], **EARLY).agent
    agent.invoke(SAID, config({"tenant": "globex"}, tenant="globex"), context=context)

    assert store.history("t")[0].labels == {"tenant": "acme"}


def test_a_function_gets_the_runs_config(rig, store):
    agent = rig(labels=lambda run: {"org": run["configurable"]["auth"]["org"], "x": None}, **EARLY)
    agent.invoke(SAID, config(auth={"org": 7}))

    assert store.history("t")[0].labels == {"org": "7"}


@pytest.mark.parametrize(
    ("labels", "named"),
    [(["tenant"], "longer than 256"), (["auth"], "not dict"), (lambda run: run["x"], "KeyError")],
)
def test_a_record_is_not_stored_without_its_labels(rig, store, caplog, labels, named):
    run = config(tenant="MARKER" * 50, auth={"name": "MARKER"})
    with pytest.raises(StoreError, match=named):
        rig(labels=labels, on_store_error="raise", **EARLY).invoke(SAID, run)
    agent = rig(labels=labels, **EARLY)
    agent.invoke(SAID, run)

    assert not agent.events[0].recorded and store.threads() == []
    assert named in caplog.text and "MARKER" not in caplog.text


@pytest.mark.parametrize("labels", ["tenant", [7], ["x" * 65], list("abcdefghijklmnopq"), 5])
def test_bad_names_are_refused_at_once(labels):
    with pytest.raises(ConfigurationError, match="label"):
        IntelligentSummarizationMiddleware(scripted(), labels=labels)


def test_a_scoped_store_and_the_primitives_label_their_records(rig, store):
    acme = store.scoped(tenant="acme")
    rig(store=acme, **EARLY).invoke(SAID, config())
    options = {"provenance_store": acme, "labels": {"user": 1}}
    summarize_messages(order_turns(1), scripted(), thread_id="u", **options)
    window = SlidingWindow(2, scripted(), thread_id="v", **options)
    for message in order_turns(1):
        window.push(message)

    assert [store.history(name)[0].labels for name in "tuv"] == [
        {"tenant": "acme"},
        *[{"tenant": "acme", "user": "1"}] * 2,
    ]


def test_backfill_gives_a_missed_record_its_labels_and_copies_anothers(store, tmp_path):
    saver, down = InMemorySaver(), ProvenanceStore(tmp_path)
    ours = IntelligentSummarizationMiddleware(
        scripted(), provenance_store=down, labels=lambda _: {"tenant": "acme"}, **EARLY
    )
    for name, middleware in {"t": ours, "u": SummarizationMiddleware(scripted(), **EARLY)}.items():
        agent = create_agent(scripted(), middleware=[middleware], checkpointer=saver)
        agent.invoke(SAID, config(thread_id=name, user=5))

    Recovery(store, saver).backfill(copy_labels=["user"])

    assert [(one.labels, one.producer, one.latency_ms) for one in store.history("t")] == [
        ({"tenant": "acme", "user": "5"}, "contextsage", None)
    ]
    assert [(one.labels, one.producer) for one in store.history("u")] == [
        ({"user": "5"}, "langchain")
    ]


def test_a_record_has_its_model_and_all_that_its_calls_cost(rig, store):
    replies = [using(100, finish_reason="length"), using(120, model_name="writer-2026-01-01")]
    agent = rig(writer=Named(model_name="writer", replies=replies), **EARLY)
    outer = UsageMetadataCallbackHandler()
    agent.invoke(SAID, {**config(), "callbacks": [outer]})

    [record] = store.history("t")
    assert (record.producer, record.model) == ("contextsage", "writer")
    assert (record.model_input_tokens, record.model_output_tokens) == (220, 14)
    assert 0 <= record.latency_ms <= agent.events[0].latency_ms + 1
    assert outer.usage_metadata["writer-2026-01-01"]["input_tokens"] == 120


def test_the_record_names_the_fallback_that_answered_or_the_model_that_failed(rig, store):
    failing = Named(model_name="first", replies=[RuntimeError()])
    second = Named(model_name="second", replies=["Notes."])
    rig(writer=failing.with_fallbacks([second]), **EARLY).invoke(SAID, config())
    crowded = {"maximum_context_tokens": 2_000, "keep": ("messages", 1)}
    rig(writer=failing, **crowded).send(order_turns(60), "u")

    assert (store.history("t")[0].model, store.history("t")[0].model_input_tokens) == (
        "second",
        None,
    )
    assert [(one.group, one.model_failures) for one in store.stats()] == [
        ("first", 1),
        ("second", 0),
    ]


def test_a_model_inside_a_function_is_measured_too(rig, store):
    inner = Named(model_name="inner", replies=[using(40)])
    rig(summarizer=lambda messages: inner.invoke(messages).text, **EARLY).invoke(SAID, config())
    options = {"provenance_store": store, "thread_id": "u"}
    summarize_messages(order_turns(1), "my-model", lambda **_: "Notes.", **options)

    [ours], [theirs] = store.history("t"), store.history("u")
    assert (ours.model, ours.model_input_tokens, ours.prompt_id) == ("inner", 40, None)
    assert (theirs.model, theirs.model_input_tokens) == ("my-model", None)


def test_a_prompt_has_one_id_whatever_the_conversation(rig, store):
    for name, prompt in zip("tuv", ["A {messages}", "A {messages}", "B {messages}"], strict=True):
        rig(summary_prompt=prompt, **EARLY).send([*order_turns(1, ord(name)), "Thanks."], name)

    assert sorted(one.threads for one in store.stats(by="prompt") if one.group) == [1, 2]
