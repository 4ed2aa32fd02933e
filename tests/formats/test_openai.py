import pytest
from langchain_core.messages import convert_to_messages

from contextsage import ConfigurationError
from contextsage.formats.openai import read_message


@pytest.fixture(params=[False, True], ids=["from a program", "from a log"])
def read(request):
    return lambda **fields: read_message(fields, "here", from_log=request.param)


def read_logged(**fields):
    return read_message(fields, "here", from_log=True)


def calling(arguments):
    call = {"id": "c", "function": {"name": "f", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


@pytest.mark.parametrize("arguments", ['{"n": 1}', {"n": 1}])
def test_arguments_may_be_text_or_an_object(read, arguments):
    assert read(**calling(arguments)).tool_calls == [
        {"id": "c", "name": "f", "args": {"n": 1}, "type": "tool_call"}
    ]


@pytest.mark.parametrize("arguments", ['{"order": "ORD-1', '["ORD-1"]'])
def test_arguments_that_a_model_botched_are_kept_as_they_are(read, arguments):
    message = read(**calling(arguments))
    assert (message.tool_calls, message.invalid_tool_calls[0]["args"]) == ([], arguments)


def test_a_custom_tools_input_is_its_one_argument(read):
    call = {"id": "c", "type": "custom", "custom": {"name": "shell", "input": "ls"}}
    assert read(role="assistant", tool_calls=[call]).tool_calls[0]["args"] == {"input": "ls"}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"role": "private", "content": "hi"}, 'needs a "role"'),
        ({"role": "user", "text": "private"}, 'needs "content"'),
        ({"role": "user", "content": "hi", "name": ["private"]}, 'has a "name" that is not text'),
        ({"role": "tool", "content": "private"}, 'needs a "tool_call_id"'),
        ({"role": "assistant", "tool_calls": ["private"]}, 'each call needs a "function"'),
    ],
)
def test_an_error_names_the_place_and_the_field_but_no_content(read, fields, complaint):
    with pytest.raises(ConfigurationError, match=f"^here .*{complaint}") as raised:
        read(**fields)
    assert "private" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize(
    "fields",
    [
        {"role": "tool", "content": {"n": 1}, "tool_call_id": "c", "status": "error", "id": "m"},
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "assistant", "content": None, "refusal": "No.", "name": ""},
        {"role": "function", "content": "42", "name": "f"},
        {"type": "human", "content": ["one", "two"], "locale": "de"},
    ],
)
def test_a_programs_message_is_converted_as_langchain_converts_it(fields):
    assert [read_message(fields, "here")] == convert_to_messages([fields])


@pytest.mark.parametrize(("arguments", "repaired"), [("", {}), ('{"a": "1\n2"}', {"a": "1\n2"})])
def test_arguments_that_are_nearly_json_are_repaired_only_in_a_log(arguments, repaired):
    assert read_logged(**calling(arguments)).tool_calls[0]["args"] == repaired
    assert read_message(calling(arguments), "here").invalid_tool_calls[0]["args"] == arguments


def test_the_fields_that_the_sdk_logs_as_null_are_ignored():
    nulls = dict.fromkeys(["tool_calls", "function_call", "refusal", "audio", "name"])
    assert read_logged(role="assistant", content="hi", **nulls) == read_logged(
        role="assistant", content="hi"
    )


def test_a_logged_refusal_is_the_content():
    assert read_logged(role="assistant", content=None, refusal="No.").content == "No."


def test_the_older_function_messages_of_a_log_become_a_call_and_its_result():
    call = read_logged(role="assistant", function_call={"name": "f", "arguments": ""})
    result = read_logged(role="function", name="f", content="42")
    assert (call.tool_calls[0]["id"], call.tool_calls[0]["args"]) == (result.tool_call_id, {})


def test_logged_parts_stay_parts_and_a_tools_value_becomes_json():
    parts = [{"type": "text", "text": "hi"}]
    assert read_logged(role="user", content=parts).content == parts
    assert read_logged(role="tool", tool_call_id="c", content=[{"n": 1}]).content == '[{"n": 1}]'


def test_a_log_cannot_hold_an_order_to_remove_a_message():
    with pytest.raises(ConfigurationError, match='needs a "role"'):
        read_logged(role="remove", content="", id="m1")
