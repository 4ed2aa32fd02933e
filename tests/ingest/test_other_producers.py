"""Backfill finds the compactions of other packages and of hand-built graphs."""

import operator
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import START, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES, RemoveMessage, add_messages
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt

from contextsage import ConfigurationError, ProvenanceStore, Recovery
from tests.ingest import producers
from tests.ingest.producers import (
    INVENTED,
    REPLY,
    SUMMARIZERS,
    TRIMMERS,
    State,
    chain,
    delete,
    make_writer,
    reply,
    talk,
    texts_of,
    when_long,
)
from tests.recovery.rig import drop_checkpoints, kinds_of, statuses_of, tamper
from tests.support import call, scripted, thread


class Audit:
    """An agent that `build` makes, and the recovery of its thread."""

    def __init__(self, store, build, writer=None, **options):
        self.store, self.saver, self.writer = store, InMemorySaver(), writer or make_writer()
        self.agent = build(self.saver, self.writer)
        self.recovery = Recovery(store, self.saver, **options)

    def talk(self, turns, **options):
        return talk(self.agent, turns, **options)

    def backfill(self):
        outcome = self.recovery.backfill("t")
        assert outcome.problems == ()
        return self.store.history("t")

    def transcript(self, **options):
        return texts_of(self.recovery.transcript("t", **options))

    def assert_verified(self):
        outcome = self.recovery.verify(strict=True)
        assert (outcome.problems, outcome.notes) == ((), ())


@pytest.mark.parametrize("name", SUMMARIZERS)
def test_a_summarizer_gives_a_whole_transcript_and_its_invention_is_flagged(store, name):
    audit = Audit(store, SUMMARIZERS[name])
    said = audit.talk(6)
    assert set(kinds_of(audit.recovery.verify())) == {"unrecorded"}

    records = audit.backfill()

    assert len(records) == len(audit.writer.prompts) > 2
    assert {(one.kind, one.producer) for one in records} == {("summary", name.split("-")[0])}
    assert [one.generation for one in records] == list(range(1, len(records) + 1))
    assert [one.parent_ids for one in records[1:]] == [(one.summary_id,) for one in records[:-1]]
    assert audit.transcript() == said
    [finding] = store.findings()
    summary = audit.recovery.summary(finding.summary_id).message
    assert (finding.summary_id, summary.text[slice(*finding.span)]) == (
        records[0].summary_id,
        INVENTED,
    )
    lineage = texts_of(audit.recovery.messages(records[-1].summary_id, lineage=True))
    assert lineage == said[: len(lineage)] and len(lineage) > 8
    assert audit.recovery.transcript("t")[0].source.summary_id == records[0].summary_id
    assert store.trace("TRK700000", "t")[0].origin.ordinal == 2
    explained = audit.recovery.explain(records[0].summary_id).sentences
    assert [one.verdict for one in explained] == ["supported", "flagged"]
    audit.assert_verified()
    assert audit.recovery.backfill("t").records == 0


@pytest.mark.parametrize("name", SUMMARIZERS)
def test_backfill_after_each_turn_and_a_model_that_repeats_itself_change_nothing(store, name):
    audit, said = Audit(store, SUMMARIZERS[name], scripted(f"The code is {INVENTED}.")), []
    for number in range(5):
        said += audit.talk(1, start=number)
        records = audit.backfill()

    assert audit.transcript() == said
    assert len(records) == len(audit.writer.prompts)
    assert all(one.unsourced_facts == 1 for one in records if one.kind == "summary")
    audit.assert_verified()


@pytest.mark.parametrize("build", [producers.deepagents, producers.state_key, producers.trimming])
def test_every_checkpointer_shows_them(store, driver, saver, build):
    said = talk(driver(build(saver, make_writer())), 3)
    recovery = driver(Recovery(store, saver))

    assert recovery.backfill().records > 0
    assert texts_of(recovery.transcript("t")) == said
    assert recovery.verify(strict=True).ok


def test_the_wrapper_of_a_deepagents_summary_is_not_checked(store):
    audit = Audit(store, producers.deepagents, scripted("Orders were looked up."))
    for question in ["yes", "Where is ORD-1000?", "yes", "yes", "yes", "no"]:
        audit.agent.invoke({"messages": [("user", question)]}, thread())

    first, *_ = audit.backfill()

    assert "/conversation_history/" in audit.recovery.summary(first.summary_id).message.text
    assert (first.finding_count, store.findings()) == (0, [])
    assert audit.transcript()[::2] == ["yes", "Where is ORD-1000?", "yes", "yes", "yes", "no"]
    audit.assert_verified()


@pytest.mark.parametrize("build", [producers.deepagents, producers.langmem])
def test_messages_that_stay_in_the_list_need_no_record_and_leave_the_models_context(store, build):
    audit = Audit(store, build)
    said = audit.talk(3)

    found = audit.recovery.transcript("t")
    summary, *rest = audit.recovery.context_at("t", found[-1].message.id)

    assert texts_of(found) == said
    assert summary.source.role == "summary" and "TRK700000" in summary.message.text
    assert len(rest) < 5 and texts_of(rest) == said[-len(rest) - 1 : -1]


@pytest.mark.parametrize("build", TRIMMERS)
def test_trimming_is_a_gap_until_it_is_recorded_as_a_compaction_without_a_summary(store, build):
    audit = Audit(store, build)
    said = audit.talk(4)
    before = audit.recovery.transcript("t")
    gaps = [one for one in before if one.message is None]
    assert len(before) == len(said) and statuses_of(gaps) == {"unavailable"}
    assert all("no record explains" in one.reason for one in gaps)
    assert all(text in (None, its) for text, its in zip(texts_of(before), said, strict=True))
    assert "left the history at checkpoint" in audit.recovery.verify().problems[0].detail

    records = audit.backfill()

    assert {(one.kind, one.finding_count) for one in records} == {("trim", None)}
    assert sum(one.source_count for one in records) == len(gaps)
    assert audit.transcript() == said
    assert store.trace("TRK700000", "t")[0].fates[0].disposition == "dropped"
    assert "without a summary" in audit.recovery.summary(records[0].summary_id).reason
    assert "TRK700000" in audit.recovery.search("t", "TRK700000")[0].text
    ordinals = [one.source.ordinal for one in audit.recovery.transcript("t")]
    assert ordinals == sorted(set(ordinals))
    audit.assert_verified()


def test_a_gap_is_found_behind_a_long_quiet_stretch(store, driver, saver, monkeypatch):
    monkeypatch.setattr("contextsage.recovery.transcript.LOOK_BACK", 30)
    agent, recovery = driver(chain(saver, reply)), driver(Recovery(store, saver))
    said = talk(agent, 1)
    first = agent.get_state(thread()).values["messages"][:2]
    agent.update_state(thread(), {"messages": delete(first)})
    said += talk(agent, 4, start=1)

    assert texts_of(recovery.transcript("t")) == [None, None, *said[2:]]
    recovery.backfill()
    assert texts_of(recovery.transcript("t")) == said


def test_a_whole_thread_costs_a_bounded_number_of_reads(store, monkeypatch):
    monkeypatch.setattr("contextsage.recovery.transcript.LOOK_BACK", 100)
    audit, reads = Audit(store, lambda saver, _: chain(saver, reply)), []
    said, get = audit.talk(20), audit.saver.get_tuple
    audit.saver.get_tuple = lambda config: reads.append(config) or get(config)

    assert audit.transcript() == said
    assert len(reads) < 5


def test_a_deletion_among_our_own_summaries_is_shown_and_then_put_in_its_place(rig):
    agent = rig()
    said = agent.talk(2)
    agent.agent.update_state(thread(), {"messages": delete(said[-1:])})
    said += agent.talk(2, start=2)

    assert agent.transcript() == [*said[:7], None, *said[8:]]
    assert agent.recovery.backfill("t").records == 1
    assert agent.transcript() == said
    assert agent.recovery.verify().ok


@pytest.mark.parametrize("build", [producers.state_key, producers.trimming])
def test_each_branch_of_a_fork_has_its_own_records_and_transcript(store, build):
    audit = Audit(store, build)
    start = audit.talk(2)
    fork = audit.agent.get_state(thread()).config
    first = audit.talk(3, start=2)
    old_head = audit.agent.get_state(thread()).config["configurable"]["checkpoint_id"]
    second = audit.talk(3, start=10, config=fork)

    assert len(audit.backfill()) == 3
    assert audit.transcript() == start + second
    assert audit.transcript(checkpoint_id=old_head) == start + first
    audit.assert_verified()


@pytest.mark.parametrize("name", ["custom-state-key", "custom-system-appended", "trimming"])
def test_recorded_messages_whose_checkpoints_were_pruned_are_listed_as_lost(store, name):
    audit = Audit(store, SUMMARIZERS.get(name, producers.trimming))
    said = audit.talk(6)
    audit.backfill()
    latest = audit.agent.get_state(thread()).config["configurable"]["checkpoint_id"]
    drop_checkpoints(audit.saver, keep=lambda one: one == latest)

    found = audit.transcript()

    assert len(found) == len(said) and found[0] is None and found[-1] == said[-1]
    assert audit.recovery.verify().ok and not audit.recovery.verify(strict=True).ok
    audit.saver.delete_thread("t")
    assert set(audit.transcript()) == {None} and len(audit.transcript()) == found.count(None)


def test_a_summary_from_before_the_pruned_checkpoints_is_evidence_for_the_next(store):
    audit = Audit(store, producers.state_key, scripted("See TRK700000.", "Use TRK700000."))
    audit.talk(2)
    oldest = audit.agent.get_state(thread()).config["configurable"]["checkpoint_id"]
    audit.talk(2, start=2)
    drop_checkpoints(audit.saver, keep=lambda one: one >= oldest)

    [record] = audit.backfill()

    assert record.finding_count == 0
    assert "no record" in audit.recovery.transcript("t")[0].reason


def test_a_run_that_saves_only_its_end_is_recorded_as_incomplete_and_not_checked(store):
    audit = Audit(store, producers.state_key, scripted("The code is TRK700001."))
    audit.talk(2, durability="exit")

    [record] = audit.backfill()

    assert (record.skipped, record.finding_count) == (("missing_sources",), None)
    assert "flagged" not in {
        one.verdict for one in audit.recovery.explain(record.summary_id).sentences
    }


def test_other_keys_are_named_by_options(store, caplog):
    class Chat(TypedDict, total=False):
        chat: Annotated[list, add_messages]
        notes: str

    def answer(state):
        return {"chat": [AIMessage(REPLY)]}

    def tidy(state):
        long = len(state["chat"]) > 6
        return {"notes": f"See {INVENTED}.", "chat": delete(state["chat"][:-2])} if long else {}

    saver = InMemorySaver()
    said = talk(chain(saver, answer, tidy, state=Chat), 3, key="chat")
    assert Recovery(store, saver).backfill().records == 0
    assert [one.args for one in caplog.records] == [("messages", "chat")]
    recovery = Recovery(store, saver, messages_key="chat", summary_key="notes")

    assert recovery.backfill().records == len(store.findings()) == 1
    assert texts_of(recovery.transcript("t")) == said
    assert kinds_of(Recovery(store, saver).verify(strict=True)) == ["unavailable"]
    with pytest.raises(ConfigurationError, match="messages_key"):
        Recovery(store, saver, messages_key="")


def history_of(audit):
    return audit.agent.get_state(thread()).values["messages"]


def reissue(state):
    copies = [one.model_copy(update={"id": None}) for one in state["messages"]]
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *copies]}


def write_a_report(state):
    return {"summary": f"The report is {INVENTED}, for {len(state['messages'])} messages."}


@pytest.mark.parametrize("node", [reissue, write_a_report])
def test_a_step_that_takes_nothing_away_is_no_compaction(store, node):
    audit = Audit(store, lambda saver, _: chain(saver, reply, node))
    said = audit.talk(3)

    assert audit.backfill() == []
    assert audit.transcript() == said
    assert audit.recovery.actions("t").gaps == ()
    audit.assert_verified()


def redact(state):
    return {"messages": [*delete(state["messages"][-1:]), AIMessage(f"Ask about {INVENTED}.")]}


def refresh_the_prompt(state):
    said = [one for one in state["messages"] if not isinstance(one, SystemMessage)]
    prompt = SystemMessage(f"You serve ticket TCK-{len(said)}0417.")
    return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), prompt, *said[-6:]]}


@pytest.mark.parametrize("node", [redact, refresh_the_prompt])
def test_a_rewritten_reply_or_prompt_is_not_taken_for_a_summary(store, node):
    audit = Audit(store, lambda saver, _: chain(saver, reply, node))
    audit.talk(4)

    assert {one.kind for one in audit.backfill()} == {"trim"}
    audit.assert_verified()


def trim_and_add(kind, text):
    return lambda state: {"messages": [*delete(state["messages"][:-3]), kind(text(state))]}


def test_a_second_agents_reply_is_not_taken_for_a_summary(store):
    second = trim_and_add(AIMessage, lambda _: f"I opened {INVENTED}.")
    audit = Audit(store, lambda saver, _: chain(saver, reply, ("reviewer", second)))
    audit.talk(3)

    assert {one.kind for one in audit.backfill()} == {"trim"}
    assert audit.transcript().count(f"I opened {INVENTED}.") == 3


def test_words_that_a_node_gets_from_the_user_are_not_taken_for_a_summary(store):
    ask = trim_and_add(HumanMessage, lambda _: interrupt("Well?"))
    graph = StateGraph(State).add_node(reply).add_node("ask", ask).add_edge(START, "reply")
    audit = Audit(
        store,
        lambda saver, _: graph.add_edge("reply", "ask").add_edge("ask", "reply").compile(saver),
    )
    said = audit.talk(1)
    for number in range(3):
        said += [f"And ORD-200{number}?", REPLY]
        audit.agent.invoke(Command(resume=said[-2]), thread())

    assert {one.kind for one in audit.backfill()} == {"trim"}
    assert audit.transcript() == said


def test_a_reply_beside_a_node_that_compacts_is_not_taken_for_a_summary(store):
    def answer(state):
        return {"messages": [AIMessage(f"That is message {len(state['messages'])}.")]}

    graph = StateGraph(State).add_node(answer).add_edge(START, "answer")
    graph.add_node("compact", when_long(lambda old: {"messages": delete(old[:-2])}))
    audit = Audit(store, lambda saver, _: graph.add_edge(START, "compact").compile(saver))
    audit.talk(3)

    assert {one.kind for one in audit.backfill()} == {"trim"}
    assert len(audit.transcript()) == 12


def rebuild(*front):
    """Builds a graph whose node puts the messages of `front` before the last two."""

    def build(saver, writer):
        def compact(old):
            new = (make(writer.invoke(old).content) for make in front)
            return {"messages": [RemoveMessage(id=REMOVE_ALL_MESSAGES), *new, *old[-2:]]}

        return chain(saver, reply, when_long(compact))

    return build


PROMPT = "You are the clerk of desk DSK-4411."


@pytest.mark.parametrize(
    "front",
    [
        [lambda _: SystemMessage(PROMPT), SystemMessage],
        [lambda text: SystemMessage(f"{PROMPT}\n\nSummary of the conversation: {text}")],
        [lambda _: HumanMessage("What was said?"), AIMessage],
        [HumanMessage, lambda _: AIMessage("Understood.")],
    ],
)
def test_a_summary_is_told_from_the_prompt_or_question_beside_it(store, front):
    audit = Audit(store, rebuild(*front), scripted(f"The other code is {INVENTED}."))
    audit.talk(2)

    [record], [finding] = audit.backfill(), store.findings()

    summary = audit.recovery.summary(record.summary_id).message.text
    assert summary[slice(*finding.span)] == INVENTED
    assert not any(INVENTED in text for text in audit.transcript())


def test_a_prompt_that_each_trim_writes_anew_is_said_once(store):
    audit = Audit(store, rebuild(lambda _: SystemMessage(PROMPT)))
    said = audit.talk(5)

    assert {one.kind for one in audit.backfill()} == {"trim"}
    assert [text for text in audit.transcript() if text != PROMPT] == said
    assert audit.transcript().count(PROMPT) == 1


def test_a_summary_in_front_of_a_copy_of_the_question(store):
    def answer(state):
        *old, question = state["messages"]
        new = (
            [AIMessage(f"See {INVENTED}."), HumanMessage(question.content)] if len(old) > 3 else []
        )
        return {"messages": [*new, AIMessage(REPLY), *delete(state["messages"] if new else [])]}

    audit = Audit(store, lambda saver, _: chain(saver, answer))
    for question in "abc":
        audit.agent.invoke({"messages": question}, thread())

    assert [one.finding_count for one in audit.backfill()] == [1]
    assert audit.transcript() == ["a", REPLY, "b", REPLY, "c", REPLY]


@pytest.mark.parametrize("build", [producers.state_key, producers.trimming])
def test_the_input_of_a_run_that_saves_only_its_end_is_no_summary(store, build):
    audit = Audit(store, build)
    for number in range(5):
        audit.agent.invoke({"messages": f"Question {number}"}, thread(), durability="exit")

    [record] = audit.backfill()

    assert record.kind == ("trim" if build is producers.trimming else "summary")
    assert audit.transcript()[::2] == [f"Question {number}" for number in range(5)]


@pytest.mark.parametrize("build", [producers.state_key, producers.langmem])
def test_a_subgraphs_summaries_are_recorded_once_and_build_on_each_other(store, build):
    writer = scripted(*(f"Part {'I' * number} has {INVENTED}." for number in range(1, 9)))
    audit = Audit(store, lambda saver, _: chain(saver, ("desk", build(None, writer))))
    said = audit.talk(4)

    records = audit.backfill()

    assert [(one.generation, one.finding_count) for one in records] == [(1, 1), (2, 1), (3, 1)]
    assert audit.transcript() == said
    audit.assert_verified()


def test_a_value_of_an_abandoned_branch_is_no_source(store):
    audit = Audit(store, producers.state_key, scripted("See TRK700020."))
    audit.talk(1)
    fork = audit.agent.get_state(thread()).config
    audit.talk(3, start=20)
    audit.talk(1, start=1, config=fork)

    records = sorted(audit.backfill(), key=lambda record: record.created_at)

    assert [one.finding_count for one in records] == [0, 0, 1]


@pytest.mark.parametrize(
    "odd", [{"role": "tool", "content": "Hm."}, {"role": "model", "content": "Hm."}]
)
def test_a_message_that_langchain_cannot_read_stays_in_the_transcript(store, odd):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    node = ("odd", lambda _: {"messages": [odd]})
    audit = Audit(store, lambda saver, _: chain(saver, node, state=Plain))
    audit.agent.invoke({"messages": [{"role": "user", "content": "Hi."}]}, thread())

    assert audit.backfill() == []
    assert audit.transcript() == ["Hi.", "Hm."]


def test_langmems_state_is_read_where_its_class_may_not_be_loaded(store):
    audit = Audit(store, producers.langmem)
    said = audit.talk(2)
    audit.saver.serde = JsonPlusSerializer(allowed_msgpack_modules=None)

    assert [(one.producer, one.finding_count) for one in audit.backfill()] == [("langmem", 1)]
    assert audit.transcript() == said


def test_the_users_next_words_are_not_taken_for_a_summary(store):
    audit = Audit(store, lambda saver, _: chain(saver, reply))
    audit.talk(2)
    request = HumanMessage(f"Summary: I want {INVENTED}.")
    audit.agent.invoke({"messages": [*delete(history_of(audit)[:4]), request]}, thread())

    assert [one.kind for one in audit.backfill()] == ["trim"]
    assert audit.transcript()[-2] == request.text


@pytest.mark.parametrize("name", ["deepagents", "custom-state-key", "custom-system-in-front"])
def test_a_call_that_passes_another_systems_invention_is_found(store, name):
    audit = Audit(store, SUMMARIZERS[name])
    audit.talk(2)
    used = [call("use", "refund", code=INVENTED), ToolMessage("Refunded.", tool_call_id="use")]
    audit.agent.invoke({"messages": [HumanMessage("Refund the other."), *used]}, thread())
    first, *_ = audit.backfill()

    uses = audit.recovery.uses("t")

    assert [(one.value, one.summary_id, one.tool) for one in uses] == [
        (INVENTED, first.summary_id, "refund")
    ]
    assert uses.gaps == ()


def test_a_changed_source_or_side_summary_is_noticed(store):
    audit = Audit(store, producers.state_key)
    audit.talk(2)
    [record] = audit.backfill()
    for key in [key for key in audit.saver.blobs if key[2] == "summary"]:
        audit.saver.blobs[key] = audit.saver.serde.dumps_typed("Forged.")
    tamper(audit.saver, store.compaction(record.summary_id).sources[0].message_id)

    assert kinds_of(audit.recovery.verify()) == ["altered", "altered"]


def test_a_sweep_does_not_bring_an_erased_threads_removals_back(store):
    audit = Audit(store, producers.trimming)
    audit.talk(3)
    audit.backfill()
    store.forget("t")

    assert audit.recovery.backfill().records == 0
    assert audit.recovery.verify().ok


def test_the_recall_tool_finds_what_a_hand_built_node_removed(store):
    saver = InMemorySaver()
    recovery = Recovery(store, saver)
    talk(producers.state_key(saver, make_writer()), 3)
    graph = chain(saver, ("tools", ToolNode([recovery.as_tool()])))

    def recall():
        asked = {"messages": [call("c", "recall", query="TRK700000")]}
        return graph.invoke(asked, thread())["messages"][-1].text

    assert "no longer available: 6" in recall()
    recovery.backfill()
    assert '"tracking": "TRK700000"' in recall()


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sets(st.integers(0, 7), max_size=5), st.booleans()), max_size=6))
def test_any_deletions_leave_a_whole_transcript_in_order(tmp_path_factory, steps):
    with ProvenanceStore(tmp_path_factory.mktemp("store") / "store.db") as store:
        audit, said = Audit(store, lambda saver, _: chain(saver, when_long(lambda _: {}))), []
        for number, (positions, is_summarized) in enumerate(steps):
            said += [f"Message {number}.{at}" for at in range(3)]
            audit.agent.invoke({"messages": said[-3:]}, thread())
            gone = [one for at, one in enumerate(history_of(audit)) if at in positions]
            summary = {"summary": f"Notes {number}."} if is_summarized else {}
            audit.agent.update_state(thread(), {"messages": delete(gone), **summary})
        assert len(audit.transcript()) == len(said)

        audit.backfill()

        assert audit.transcript() == said
        audit.assert_verified()
