"""The commands `uses`, `actions` and `context`."""

from functools import partial

import pytest
from langchain_core.messages import HumanMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from contextsage.sources.checkpoints import CheckpointSource
from tests.acting import INVENTED, SENTENCE, Desk, calling
from tests.recovery.rig import Driver
from tests.support import call


@pytest.fixture
def desk(store, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", store.location)
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", "checkpoints.db")
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        yield partial(Desk, Driver(), store, saver)


def close(call_id="c"):
    return call(call_id, "close_ticket", ticket=INVENTED).model_copy(update={"id": "reply"})


def test_uses_shows_the_sentence_the_call_and_the_outcome(cli, desk):
    summary_id = desk(on_invented_argument="block").summarize(close())

    result = cli("uses")

    assert (result.code, result.err) == (0, "")
    assert result.out.splitlines() == [
        f"Thread t: summary {summary_id} invented {INVENTED}",
        f"  | {SENTENCE}",
        "Passed to close_ticket as ticket: blocked (the tool did not run)",
        "  call c of message reply",
    ]


def test_uses_reads_only_the_threads_with_unsourced_facts(cli, desk, monkeypatch):
    for name in ("a", "b", "clean"):
        said = [HumanMessage(INVENTED)] * (name == "clean")
        desk(thread_id=name).summarize(close(), said=said)
    scanned, scan = [], CheckpointSource.scan
    monkeypatch.setattr(
        CheckpointSource, "scan", lambda self, name: scanned.append(name) or scan(self, name)
    )

    result = cli("uses", "--json").json

    assert [one["thread_id"] for one in result["uses"]] == scanned == ["a", "b"]
    assert result["gaps"] == []
    assert cli("uses", "clean") == (1, "", "No call passed an invented value in thread clean.\n")
    assert "neither the store nor" in cli("uses", "other").err


def test_a_thread_that_is_lost_does_not_pass_for_none(cli, desk):
    agent = desk(thread_id="lost")
    summary_id = agent.summarize(close())
    agent.saver.delete_thread("lost")

    alone = cli("uses")
    desk().summarize(close())
    beside = cli("uses")

    assert (alone.code, beside.code) == (2, 1)
    assert alone.err == "error: no such call was found, but 1 part could not be checked\n"
    assert "Passed to close_ticket" in beside.out
    for result in (alone, beside):
        assert f"NOT CHECKED in thread lost, summary {summary_id}" in result.out
    assert [gap["thread_id"] for gap in cli("uses", "--json").json["gaps"]] == ["lost"]


def test_a_thread_that_was_not_validated_does_not_pass_for_none(cli, desk):
    desk(thread_id="blind", validation_enabled=False).summarize(close())
    assert [gap["thread_id"] for gap in cli("uses", "--json").json["gaps"]] == ["blind"]


def test_actions_shows_each_value_with_its_origin(cli, desk):
    reply = call("c", "refund", order="ORD-1001", ticket=INVENTED, force=True)
    said = [HumanMessage("Refund ORD-1001.", id="request")]
    summary_id = desk().summarize(reply.model_copy(update={"id": "reply"}), said=said)

    assert cli("actions", "t").out.splitlines() == [
        "1. refund: ok",
        "  call c of message reply",
        '  order = "ORD-1001"  (from user message request)',
        f'  ticket = "{INVENTED}"  ({INVENTED} INVENTED by summary {summary_id})',
        "  force = true  (not traced)",
    ]


@pytest.mark.parametrize("command", ["uses", "actions"])
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_secrets_and_control_characters_do_not_reach_the_terminal(cli, desk, command, flags):
    agent = desk()
    agent.writer.replies = [f"Ticket {INVENTED} needs \x1b[2J hunter2x to close."]
    reply = calling("close\x1b[2J", **{"a\x1b[2J": INVENTED, "typed": "hunter2x", "b": "\x9b2J"})
    agent.summarize(reply, said=[HumanMessage("My password is hunter2x")])

    result = cli(command, "t", *flags)

    assert (result.code, "[secret]" in result.out) == (0, True)
    assert [one for one in ("hunter2x", "\x1b", "\x9b") if one in result.out] == []


def test_context_shows_the_summary_and_says_what_is_not_there(cli, desk):
    summary_id = desk().summarize(close(), said=[HumanMessage("Replaced.", id="request")])

    result, as_json = cli("context", "t", "reply"), cli("context", "t", "reply", "--json").json

    assert (result.code, result.out.splitlines()[0]) == (0, f"summary message {summary_id}")
    assert "request" not in [one["source"]["message_id"] for one in as_json["messages"]]
    assert as_json["caveats"] == result.out.splitlines()[-1:]
    assert "The system prompt" in as_json["caveats"][0]
    assert "is a user message" in cli("context", "t", "request").error
    assert cli("context", "t", "other").code == 1
