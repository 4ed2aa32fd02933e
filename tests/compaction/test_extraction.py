import json
from datetime import date
from typing import Literal

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelRetryMiddleware, before_model
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langchain_openai import ChatOpenAI
from pydantic import BaseModel, ConfigDict

from contextsage import ConfigurationError, ModelError
from contextsage.compaction import aextract_key_facts, extract_key_facts, generate_object_from
from tests.middleware.providers.chat_apis import OpenAI
from tests.support import call, order_turn, scripted


class Order(BaseModel):
    order_id: str
    tracking: str


FIELDS = {"order_id": "ORD-1001", "tracking": "TRK700001"}
ORDER, TEXT = Order(**FIELDS), json.dumps(FIELDS)
STRUCTURED = call("answer", "Order", **FIELDS)


def giving(answer):
    return lambda **_: answer


def test_a_model_fills_the_schema_through_structured_output(api):
    model = scripted(STRUCTURED)
    assert api.extract_key_facts(order_turn(1), Order, model) == ORDER
    assert "TRK700001" in model.prompts[0][-1].text


@pytest.mark.parametrize("answer", [ORDER, FIELDS, TEXT, f"Here:\n```json\n{TEXT}\n```"])
def test_generate_may_answer_with_an_instance_a_dict_or_json(api, answer):
    def generate(*, model, system, prompt, schema):
        assert (model, schema) == ("my-own", Order)
        return answer

    assert api.extract_key_facts(order_turn(1), Order, "my-own", generate) == ORDER


def test_json_fills_a_strict_schema():
    class Due(BaseModel):
        model_config = ConfigDict(strict=True)
        day: date

    found = extract_key_facts(["Soon."], Due, generate=giving('{"day": "2031-02-03"}'))
    assert found.day == date(2031, 2, 3)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ({"model": scripted(call("a", "Order", order_id="private"))}, r"tracking \(missing\)"),
        ({"model": scripted("private")}, "gave no Order"),
        ({"generate": giving({**FIELDS, "order_id": ["private"]})}, r"order_id \(string_type\)"),
        ({"generate": giving('{"order_id": "A", "tracking": "private')}, "not JSON"),
        ({"generate": giving(["private"])}, "no valid Order"),
        ({"model": scripted(RuntimeError("private"))}, "model call failed"),
    ],
)
def test_invalid_output_is_a_clear_error_without_content(api, store, source, named):
    with pytest.raises(ModelError, match=named) as raised:
        api.extract_key_facts(["Hi."], Order, provenance_store=store, thread_id="t", **source)
    assert "private" not in str(raised.value)
    assert store.history("t") == []


def test_a_real_clients_invalid_output_is_the_same_error():
    with OpenAI() as server:  # it answers in prose
        model = ChatOpenAI(model="gpt-4o", api_key="test", base_url=server.url, max_retries=0)
        with pytest.raises(ModelError, match="no valid Order"):
            extract_key_facts(order_turn(1), Order, model)
    [request] = server.requests
    assert request["response_format"]["json_schema"]["name"] == "Order"


def test_recorded_values_are_traceable_and_inventions_are_flagged(api, store):
    class Case(BaseModel):
        customer_name: str
        orders: list[Order]
        refund_id: str
        next_step: Literal["ask_v2", "wait_v2"]
        queue: str = "QUEUE-17"

    answer = {
        "customer_name": "Ada Okafor",
        "orders": [FIELDS],
        "refund_id": "REF-4040",
        "next_step": "wait_v2",
    }
    messages = [HumanMessage("Hello, ada okafor here.", id="hello"), *order_turn(1)]
    options = {"generate": giving(answer), "provenance_store": store, "thread_id": "t"}
    api.extract_key_facts(messages, Case, **options)
    [record] = store.history("t", unsourced=True)
    [name], [tracking], [refund] = map(store.trace, ["Ada Okafor", "TRK700001", "REF-4040"])

    assert (record.kind, record.source_count, record.unsourced_facts) == ("extraction", 5, 1)
    assert (name.origin.message_id, name.origin.start, name.origin.end) == ("hello", 7, 17)
    assert (tracking.origin.role, tracking.fates[0].disposition) == ("tool", "summarized")
    assert (refund.origin, refund.fates[0].disposition) == (None, "unsourced")
    assert store.verify().ok


def test_an_extracted_password_is_not_indexed(store):
    answer = giving({"order_id": "ORD-1001", "tracking": "opensesame"})
    options = {"generate": answer, "provenance_store": store, "thread_id": "t"}
    extract_key_facts(["ORD-1001, password: opensesame"], Order, **options)

    assert store.trace("ORD-1001")
    assert not store.trace("opensesame")


@pytest.mark.parametrize(("window", "whole"), [(100_000, True), (2_000, False)])
def test_the_messages_are_folded_only_if_they_would_not_fit(window, whole):
    log = "\n".join(
        f"09:{n // 60:02}:{n % 60:02} INFO heartbeat sent to gateway" for n in range(300)
    )
    model = scripted(STRUCTURED, profile={"max_input_tokens": window})
    extract_key_facts([call("a"), ToolMessage(log, tool_call_id="a")], Order, model)
    assert (log in model.prompts[0][-1].text) is whole


def template(*messages):
    return lambda model: ChatPromptTemplate(list(messages)) | model


@pytest.mark.parametrize(
    ("build", "reply"),
    [
        (lambda model: model, TEXT),
        (lambda model: model.with_structured_output(Order), STRUCTURED),
        (lambda model: model.with_structured_output(Order, include_raw=True), STRUCTURED),
        (lambda model: create_agent(model), TEXT),
        (lambda model: create_agent(model, response_format=ToolStrategy(Order)), STRUCTURED),
        (lambda model: create_agent(model).with_retry(), TEXT),
        (template(("system", "{system}"), ("human", "{prompt}")), TEXT),
        (template(("human", "Read this: {input}")), TEXT),
        (template(MessagesPlaceholder("messages")), TEXT),
    ],
)
def test_any_runnable_can_generate_the_object(api, build, reply):
    model = scripted(reply)
    generate = generate_object_from(build(model), "orders")

    assert api.extract_key_facts(order_turn(1), Order, generate=generate) == ORDER
    shown = " ".join(message.text for message in model.prompts[0])
    assert "TRK700001" in shown
    assert '"required": ["order_id", "tracking"]' in shown


def test_an_agents_callbacks_retries_and_middleware_still_run(api):
    model, collector = scripted(RuntimeError("once"), STRUCTURED), RunCollectorCallbackHandler()
    retry = ModelRetryMiddleware(max_retries=1, initial_delay=0)
    agent = create_agent(model, response_format=ToolStrategy(Order), middleware=[retry])
    generate = generate_object_from(agent.with_config(callbacks=[collector]), "orders")

    assert api.extract_key_facts(order_turn(1), Order, generate=generate) == ORDER
    [run] = collector.traced_runs
    assert (run.name, run.metadata["prompt_id"], len(model.prompts)) == ("orders", "orders", 2)


def test_an_agent_that_failed_is_not_run_again(api):
    model = scripted(RuntimeError("down"))
    with pytest.raises(ModelError):
        api.extract_key_facts(["Hi."], Order, generate=generate_object_from(create_agent(model)))
    assert len(model.prompts) == 1


async def test_the_async_twin_runs_an_agents_async_middleware():
    seen = []

    @before_model
    async def note(state, runtime):
        seen.append(len(state["messages"]))

    generate = generate_object_from(create_agent(scripted(TEXT), middleware=[note]))
    assert await aextract_key_facts(order_turn(1), Order, generate=generate) == ORDER
    assert seen == [2]


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: extract_key_facts([], Order, scripted()), "empty"),
        (lambda: extract_key_facts(["Hi."], ORDER, scripted()), "pydantic model class"),
        (lambda: extract_key_facts(["Hi."], Order, FakeListChatModel(responses=[])), "structured"),
        (
            lambda: extract_key_facts(["Hi."], Order, None, lambda model, system, prompt: 1),
            "schema",
        ),
        (lambda: generate_object_from(print), "runnable must be"),
        (lambda: generate_object_from(scripted(), ""), "prompt_id"),
        (lambda: generate_object_from(template(("human", "{a} {b}"))(scripted())), "not a, b"),
    ],
)
def test_a_bad_argument_is_named(mistake, named):
    with pytest.raises(ConfigurationError, match=named):
        mistake()
