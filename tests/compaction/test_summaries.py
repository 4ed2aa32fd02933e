import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, convert_to_openai_messages
from langchain_core.messages.utils import count_tokens_approximately
from langchain_openai import ChatOpenAI

from contextsage import ConfigurationError, ModelError, ProvenanceStore, StoreError
from contextsage.compaction import (
    CompactionResult,
    asummarize_messages,
    compact_conversation,
    summarize_messages,
)
from tests.middleware.providers.chat_apis import OpenAI
from tests.middleware.providers.server import SUMMARY
from tests.support import order_turn, order_turns, prose, scripted

RULE = "Never contact me by phone."


def with_log(narrative, said):
    return f'{narrative}\n\nLog:\nUser (no reply so far): "{said}"'


def test_what_the_model_forgot_is_restated(api):
    messages = [HumanMessage(RULE), *order_turn(1), AIMessage(prose(300))]
    result = api.summarize_messages(messages, scripted("An order shipped."))

    assert result.summary.startswith("An order shipped.")
    assert "ORD-1001" in result.summary
    assert RULE in result.summary
    assert result.meta.validation_status == "failed_recovered"
    assert result.tokens_before == count_tokens_approximately(messages)
    assert result.ratio == result.tokens_after / result.tokens_before < 0.5
    assert result.message.text.endswith(result.summary)


def test_dicts_give_the_same_summary_as_messages(api):
    messages, models = order_turns(2), [scripted(), scripted()]
    from_messages = api.summarize_messages(messages, models[0])
    from_dicts = api.summarize_messages(iter(convert_to_openai_messages(messages)), models[1])

    assert from_dicts.summary == from_messages.summary
    assert models[0].prompts == models[1].prompts


def test_a_call_without_content_or_valid_arguments_is_read():
    calls = [
        {"id": "a", "function": {"name": "find", "arguments": '{"order_id": "ORD-77'}},
        {"id": "b", "function": {"name": "find", "arguments": '{"order_id": "ORD-88"}'}},
    ]
    summary = summarize_messages([{"role": "assistant", "tool_calls": calls}], scripted()).summary
    assert "ORD-77" in summary
    assert "ORD-88" in summary


@given(budget=st.integers(1, 400), words=st.integers(0, 500), orders=st.integers(1, 20))
def test_no_reply_and_no_number_of_facts_exceeds_max_tokens(budget, words, orders):
    result = summarize_messages(order_turns(orders), scripted(prose(words)), max_tokens=budget)
    assert result.tokens_after <= budget
    assert len(result.summary) <= 4 * budget


def test_max_tokens_is_measured_by_the_callers_counter():
    def characters(messages):
        return sum(len(message.text) for message in messages)

    model = scripted(prose(200))
    result = summarize_messages(["Hello."], model, max_tokens=60, token_counter=characters)
    assert 40 < len(result.summary) == result.tokens_after <= 60


def test_generate_gets_the_model_the_focus_and_the_messages(api):
    calls = []

    def generate(*, model, system, prompt):
        calls.append((model, system, prompt))
        return "Done."

    result = api.summarize_messages(["Hello there."], "my-own", generate, 80, ["risks", "owners"])
    [(model, system, prompt)] = calls

    assert result.summary == with_log("Done.", "Hello there.")
    assert model == "my-own"
    assert "risks; owners" in system
    assert "Hello there." in prompt
    assert "Hello there." not in system


async def test_the_async_twin_awaits_an_async_generate_and_moves_a_plain_one_off_the_loop():
    async def awaited(**_):
        await asyncio.sleep(0)
        return "Awaited."

    def plain(**_):
        return "On the loop." if threading.current_thread() is threading.main_thread() else "Off."

    for generate, narrative in [(awaited, "Awaited."), (plain, "Off.")]:
        result = await asummarize_messages(["Hi."], generate=generate)
        assert result.summary == with_log(narrative, "Hi.")
    with pytest.raises(ConfigurationError, match="generate is async"):
        summarize_messages(["Hi."], generate=awaited)


def test_a_model_can_be_named(monkeypatch):
    with OpenAI() as server:
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("OPENAI_API_BASE", server.url)
        assert summarize_messages(["Hello."], "openai:gpt-4o").summary == with_log(
            SUMMARY, "Hello."
        )
    assert [message["role"] for message in server.requests[0]["messages"]] == ["system", "user"]


def test_a_rate_limit_is_retried():
    with OpenAI() as server:
        server.summary_rate_limits = 2
        model = ChatOpenAI(model="gpt-4o", api_key="test", base_url=server.url, max_retries=0)
        assert summarize_messages(["Hello."], model).summary == with_log(SUMMARY, "Hello.")
    assert server.statuses == [429, 429, 200]


def test_more_than_the_models_window_is_shown_in_chunks():
    model = scripted(profile={"max_input_tokens": 2_000})
    summarize_messages([prose(300, f"topic{n}x") for n in range(10)], model)
    shown = "".join(prompt[-1].text for prompt in model.prompts)

    assert all(f"topic{n}x" in shown for n in range(10))
    assert max(map(count_tokens_approximately, model.prompts)) < 2_000


@pytest.mark.parametrize("reply", [RuntimeError("private"), "  "])
def test_a_failed_model_is_an_error_and_records_nothing(api, store, reply):
    with pytest.raises(ModelError) as raised:
        api.summarize_messages(["Hi."], scripted(reply), provenance_store=store, thread_id="t")
    assert "private" not in str(raised.value)
    assert store.history("t") == []


def test_nothing_is_recorded_without_a_store(tmp_path):
    assert not summarize_messages(order_turn(1), scripted(), thread_id="t").meta.recorded
    assert list(tmp_path.iterdir()) == []


def test_a_recorded_summary_can_be_traced_and_its_inventions_are_flagged(api, tmp_path):
    path, model = tmp_path / "audit.db", scripted("ORD-1001 has refund REF-4040.")
    meta = api.summarize_messages(order_turn(1), model, provenance_store=path, thread_id=7).meta

    assert (meta.recorded, meta.unsourced_facts) == (True, 1)
    assert not path.with_name("audit.db-wal").exists(), "the store was left open"
    with ProvenanceStore(path) as store:
        [record] = store.history("7")
        assert (record.summary_id, record.location) == (meta.summary_id, "nowhere")
        assert store.trace("TRK700001", "7")[0].origin.position == 2
        assert store.trace("REF-4040", "7")[0].fates[0].disposition == "unsourced"


def test_a_failing_store_warns_or_raises_as_asked(api, tmp_path, caplog):
    (tmp_path / "file").touch()
    options = {"provenance_store": tmp_path / "file" / "audit.db", "thread_id": "t"}

    assert not api.summarize_messages(["Hi."], scripted(), **options).meta.recorded
    assert "was not recorded" in caplog.text
    with pytest.raises(StoreError):
        api.summarize_messages(["Hi."], scripted(), on_store_error="raise", **options)


def test_identifier_patterns_decide_what_must_be_kept(store):
    options = {"provenance_store": store, "thread_id": "t", "identifier_patterns": [r"blue \w+"]}
    result = summarize_messages(["We call it blue heron."], scripted(), **options)
    assert "blue heron" in result.summary


def test_a_result_carries_its_facts_and_lineage_through_json(api, store):
    options = {"model": scripted("Orders shipped."), "provenance_store": store, "thread_id": "t"}
    result = api.compact_conversation([HumanMessage(RULE)], **options)
    for number in range(3):
        saved = CompactionResult.model_validate_json(result.model_dump_json())
        assert saved == result
        result = api.compact_conversation(order_turn(number), saved, **options)
    records = store.history("t")

    assert all(kept in result.summary for kept in (RULE, "ORD-1000", "ORD-1001", "ORD-1002"))
    assert [record.generation for record in records] == [1, 2, 3, 4]
    assert records[-1].parent_ids == (records[-2].summary_id,)
    assert [source.ordinal for source in store.lineage(result.meta.summary_id)] == list(range(13))


def test_the_result_stops_growing():
    result, sizes = None, []
    for number in range(60):
        result = compact_conversation(order_turn(number), result, scripted(), summary_budget=120)
        sizes.append(len(result.model_dump_json()))
    assert max(sizes[40:]) <= 1.1 * max(sizes[20:40])
    assert "ORD-1059" in result.summary


def test_an_existing_text_is_merged_and_is_neither_an_origin_nor_an_invention(api, store):
    model, existing = scripted("Merged TCK-9001."), "They asked about ticket TCK-9001."
    options = {"provenance_store": store, "thread_id": "t"}
    result = api.compact_conversation(order_turn(1), existing, model, **options)

    assert existing in model.prompts[0][-1].text
    assert result.meta.unsourced_facts == 0
    assert not any(trace.origin for trace in store.trace("TCK-9001", "t"))
    assert result.tokens_before > count_tokens_approximately(order_turn(1))


def test_an_edited_result_is_merged_as_edited():
    model = scripted("The first draft.")
    edited = summarize_messages(["Hi."], model).model_copy(update={"summary": "The edit."})
    compact_conversation(["Bye."], edited, model)

    assert "The edit." in model.prompts[-1][-1].text
    assert "first draft" not in model.prompts[-1][-1].text


@pytest.mark.parametrize("existing", [None, "", "So far, so good."])
def test_with_no_messages_no_model_is_called(api, existing):
    model = scripted()
    result = api.compact_conversation([], existing, model)

    assert (result.summary, result.ratio) == (existing or "", 1)
    assert result.tokens_before == result.tokens_after == len(existing or "") / 4
    assert api.summarize_messages([], model).summary == ""
    assert model.prompts == []


def test_an_empty_batch_keeps_the_facts_and_the_lineage(store):
    options = {"model": scripted(), "provenance_store": store, "thread_id": "t"}
    first = compact_conversation(order_turn(1), **options)
    same = compact_conversation([], first, **options)
    compact_conversation(order_turn(2), same, **options)

    assert (same.summary, same.meta.summary_id) == (first.summary, first.meta.summary_id)
    assert [record.parent_ids for record in store.history("t")] == [(), (first.meta.summary_id,)]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"messages": "private"}, "must be a list of messages, not str"),
        ({"messages": {"role": "user", "content": "private"}}, "list of messages, not dict"),
        ({"messages": ["Hi.", {"content": "private"}]}, r'messages\[1\] needs a "role"'),
        ({"messages": [{"role": "user", "text": "private"}]}, 'needs "content"'),
        ({"messages": [{"role": "tool", "content": "private"}]}, "tool_call_id"),
        ({"messages": [{"role": "assistant", "tool_calls": ["private"]}]}, "tool_calls"),
        ({"messages": [5]}, "role/content dict, not int"),
        ({"model": None}, "pass a model"),
        ({"model": lambda **_: "text"}, "model must be a chat model"),
        ({"generate": lambda prompt: "text"}, "keyword arguments model, system, prompt"),
        ({"generate": lambda **_: 5}, "must return str"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"focus": [1]}, "focus"),
        ({"provenance_store": "audit.db"}, "needs a thread_id"),
        ({"thread_id": ""}, "thread_id"),
        ({"thread": "t"}, "no argument 'thread'"),
        ({"token_counter": 4}, "token_counter"),
    ],
)
def test_a_bad_argument_is_named_without_its_content(arguments, named):
    with pytest.raises(ConfigurationError, match=named) as raised:
        summarize_messages(**{"messages": ["Hi."], "model": scripted(), **arguments})
    assert "private" not in str(raised.value)


def test_an_existing_summary_of_another_type_is_refused():
    with pytest.raises(ConfigurationError, match="existing_summary"):
        compact_conversation(["Hi."], scripted())
