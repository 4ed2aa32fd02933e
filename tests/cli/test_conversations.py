import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from contextsage import ConfigurationError
from contextsage.cli.demo.conversations import read_conversations
from tests.cli.conftest import chat

ONE, TWO = chat(2), chat(2, first=5)
LINES = [json.dumps({"messages": one}, ensure_ascii=False) for one in (ONE, TWO)]


def read(data):
    Path("chats.json").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_conversations(Path("chats.json"))


SAVED_FORMS = {
    "byte-order mark": "\n".join(LINES).encode("utf-8-sig"),
    "joined files": b"\n".join(line.encode("utf-8-sig") for line in LINES),
    "CRLF and blank lines": "\r\n\r\n  \r\n".join(["", *LINES, ""]),
    "array": json.dumps([{"messages": ONE}, {"messages": TWO}], indent=2),
    "jq": "\n".join(json.dumps({"messages": one}, indent=2) for one in (ONE, TWO)),
    "bare lists": f"{json.dumps(ONE)}\n{json.dumps(TWO)}",
    "array of lists": json.dumps([ONE, TWO]),
    "wrapped": json.dumps({"conversations": [{"messages": ONE}, {"messages": TWO}]}),
    "batch": "\n".join(json.dumps({"body": {"messages": one}}) for one in (ONE, TWO)),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    clean = read("\n".join(LINES))
    assert [(name, len(said)) for name, said in clean] == [("chats-1", 9), ("chats-2", 9)]
    assert read(SAVED_FORMS[form]) == clean


def test_a_message_on_each_line_is_one_conversation():
    assert read("\n".join(map(json.dumps, ONE))) == read(LINES[0])


def test_standard_input_can_be_replayed(cli):
    result = cli("demo", "-", "--json", typed=json.dumps(chat()))
    assert [thread["thread_id"] for thread in result.json["threads"]] == ["conversation-1"]


def test_ids_in_the_file_are_kept_and_a_repeated_one_loses_no_message():
    messages = [{"role": "user", "content": "hi", "id": name} for name in ("a", "a", "m4", None, 7)]
    [(name, said)] = read(json.dumps({"id": 12, "messages": messages}))
    assert name == "12"
    assert [one.id for one in said] == ["a", "a-2", "m4", "m4-4", "7"]


def test_the_loose_forms_of_a_log_are_read():
    [(_, said)] = read('[{"role": "Function", "name": "f", "content": {"n": 1}}]')
    [result] = said
    assert (result.type, result.tool_call_id, result.content) == ("tool", "f", '{"n": 1}')


@pytest.mark.parametrize(
    ("third_line", "complaint"),
    [
        (LINES[0][:-1], "line 3: not valid JSON"),
        ("[" * 100_000, "line 3: nested too deeply"),
        ('{"prompt": "hi"}', "line 3: not a conversation in OpenAI chat format"),
        ('{"messages": [{"content": "hi"}]}', 'line 3, message 1 needs a "role"'),
        ('{"messages": ["hi"]}', "line 3, message 1 must be an object"),
        ('[{"role": "user", "text": "hi"}]', 'line 3, message 1 needs "content"'),
        ('[{"role": "bot", "content": ""}]', 'line 3, message 1 needs a "role" of system'),
        ('[{"role": "tool", "content": ""}]', "line 3, message 1 is a tool result, so it needs"),
        ('[{"role": "assistant", "tool_calls": [{}]}]', "line 3, message 1 has malformed"),
    ],
    ids=range(9),
)
def test_a_malformed_line_is_named_and_nothing_is_written(cli, third_line, complaint):
    Path("chats.jsonl").write_text(f"{LINES[0]}\n\n{third_line}\n{LINES[1]}\n", encoding="utf-8")
    assert f"chats.jsonl, {complaint}" in cli("demo", "chats.jsonl").error
    assert not Path(".contextsage").exists()


def test_a_file_that_is_missing_empty_or_not_utf8_is_named(cli):
    Path("empty.json").write_text("[]")
    Path("old.json").write_bytes(f"\n{LINES[0]}".encode("cp1252"))
    Path("wide.json").write_bytes(LINES[0].encode("utf-16"))
    assert "wide.json, line 1: not UTF-8" in cli("demo", "wide.json").error
    assert "gone.json: No such file" in cli("demo", "gone.json").error
    assert "empty.json holds no messages" in cli("demo", "empty.json").error
    assert "old.json, line 2: not UTF-8" in cli("demo", "old.json").error


WORDS = st.sampled_from(
    ["id", "name", "type", "args", "function", "arguments", "messages", "role", "text"]
)


def containers(inner):
    return st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3)


ANYTHING = st.recursive(st.none() | st.booleans() | st.integers() | WORDS, containers, max_leaves=6)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["user", "assistant", "tool", "function"]), "content": ANYTHING},
    optional=dict.fromkeys(["tool_calls", "tool_call_id", "function_call", "name", "id"], ANYTHING),
)


@given(st.lists(MESSAGES, min_size=1, max_size=3))
def test_any_messages_are_all_read_or_refused_by_their_place(messages):
    try:
        outcome = len(read(json.dumps(messages))[0][1])
    except ConfigurationError as error:
        outcome = str(error).partition(", message ")[0]
    assert outcome in (len(messages), "chats.json, line 1")
