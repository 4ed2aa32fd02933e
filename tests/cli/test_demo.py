import json
import logging
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage, convert_to_messages

from benchmarks import round_trip
from contextsage.cli.demo.replay import Replayer
from tests.cli.conftest import CHECKPOINTS, THREAD, chat, files_in, in_new_process
from tests.support import scripted


def suggestions(result):
    lines = result.out.partition("Try next\n")[2].splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines]


@pytest.fixture
def summary_model(monkeypatch):
    """Makes `--model` load a scripted model."""

    def use(*replies):
        model = scripted(*replies)
        monkeypatch.setattr("contextsage.pipeline.chat_models.init_chat_model", lambda name: model)
        return model

    return use


def test_the_demo_runs_with_sockets_disabled_and_a_new_process_traces_its_value():
    program = (
        "import sys\n"
        "def refuse(event, _):\n"
        "    if event in ('socket.connect', 'socket.getaddrinfo', 'socket.sendto'):\n"
        "        print('used the network', file=sys.stderr)\n"
        "        raise OSError(event)\n"
        "sys.addaudithook(refuse)\n"
        "from contextsage.cli import main\n"
        "sys.exit(main(['demo']))"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "ERROR connection pool exhausted for TX-991 after 30000 ms" in done.stdout

    [trace] = in_new_process("trace", "TX-991", "--json").json["traces"]
    assert (trace["thread_id"], trace["origin"]["message_id"]) == (THREAD, "result-1")


def test_the_demo_shows_a_lost_value_and_an_invented_one(cli, demo):
    [lost] = cli("trace", "TX-991", "--json").json["traces"]
    [invented] = cli("trace", "CHG-7702", "--json").json["traces"]
    assert "summarized" not in {fate["disposition"] for fate in lost["fates"]}
    assert invented["origin"] is None
    assert [fate["disposition"] for fate in invented["fates"]] == ["unsourced"]


def test_one_command_shows_the_invention_and_the_action(cli):
    story, shown = cli("demo").out, cli("uses").out
    assert "invented CHG-7702\n  | The rollback was approved under CHG-7702." in shown
    assert "Passed to roll_back as approval: ok" in shown
    assert shown in story


@pytest.mark.parametrize("flags", [[], ["--db", "my store.db", "--checkpoints", "saved.db"]])
@pytest.mark.parametrize("alone", [True, False])
def test_every_command_that_the_demo_suggests_works(cli, replay, flags, alone):
    commands = [] if alone else suggestions(replay({"it's mine": chat()}, *flags))[1:]
    commands += suggestions(cli("demo", *flags))
    assert len(commands) >= 7
    assert [command for command in commands if cli(*command).code] == []


def test_a_second_demo_shows_the_same_thread(cli, demo):
    before = cli("heads").out
    again = cli("demo")
    assert (again.code, cli("heads").out) == (0, before)
    assert "TX-991 after 30000 ms" in again.out


def test_a_demo_whose_checkpoints_are_gone_starts_another_thread(cli, demo):
    Path(CHECKPOINTS).unlink()
    result = cli("demo", "--json").json
    assert result["thread_id"] == f"{THREAD}.2"
    assert "TX-991" in result["excerpts"][0]["text"]
    assert cli("verify").code == 0


def test_git_ignores_the_demos_checkpoints_wherever_the_store_is(cli):
    assert cli("demo", "--db", "elsewhere.db").code == 0
    assert Path(CHECKPOINTS).with_name(".gitignore").read_text() == "*\n"


def test_a_wrong_key_stops_a_replay_before_any_message_is_saved(cli, demo, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_KEY", "not the key of this store")
    Path("chat.json").write_text(json.dumps(chat()))
    assert "wrong key" in cli("demo", "chat.json", "--checkpoints", "new.db").error
    assert not Path("new.db").exists()


@pytest.mark.parametrize("generations", [1, 3, 100])
@pytest.mark.parametrize("length", [25, 24, 23, 22])
def test_a_replayed_conversation_comes_back_whole_wherever_it_ends(
    cli, replay, generations, length
):
    messages = chat(6)[:length]
    [thread] = replay({"t": messages}, "--generations", generations, "--json").json["threads"]
    assert thread["compactions"] == generations or 3 < thread["compactions"] < generations

    recovered = [one["message"] for one in cli("recover", "--json").json["messages"]]
    expected = [message.model_dump() for message in convert_to_messages(messages)]
    for field in ("type", "content", "tool_calls", "tool_call_id"):
        assert [one.get(field) for one in recovered] == [one.get(field) for one in expected]


def test_a_replay_never_adds_to_a_thread_that_exists(cli, replay):
    replay({"t": chat()})
    before = cli("heads", "t").out
    [thread] = replay({"t": chat()}, "--json").json["threads"]
    assert (thread["thread_id"], cli("heads", "t").out) == ("t.2", before)


@pytest.mark.parametrize("length", [2, 3])
def test_a_conversation_too_short_to_summarize_is_said_to_be(cli, length):
    Path("short.json").write_text(json.dumps(chat()[:length]))
    result = cli("demo", "short.json")
    assert (result.code, result.err) == (1, "No conversation is long enough to summarize.\n")


def test_the_named_model_writes_the_summaries(cli, replay, summary_model):
    model = summary_model("They asked about ORD-1000 and ORD-4242.")
    [thread] = replay({"t": chat()}, "--model", "any", "--generations", 1, "--json").json["threads"]
    assert "TRK700000" in model.prompts[0][0].text
    assert (thread["summarized_facts"], thread["unsourced_facts"]) == (1, 1)


def test_a_failing_model_stops_the_replay_and_its_key_is_not_shown(
    cli, summary_model, monkeypatch, no_pause_between_retries
):
    monkeypatch.setenv("PROVIDER_API_KEY", "sk-0123456789")
    summary_model(RuntimeError("quota exceeded\nfor sk-0123456789"))
    Path("chat.json").write_text(json.dumps(chat()))
    result = cli("demo", "chat.json", "--model", "any")
    warning, error = result.err.splitlines()
    assert (result.code, error) == (2, "error: the summary model failed in thread chat-1")
    assert "quota exceeded for ***" in warning


def test_a_model_that_cannot_be_loaded_leaves_nothing_behind(cli):
    Path("chat.json").write_text(json.dumps(chat()))
    assert (
        "--model 'nonesuch' cannot be loaded"
        in cli("demo", "chat.json", "--model", "nonesuch").error
    )
    assert "needs a FILE" in cli("demo", "--model", "nonesuch").error
    assert not Path(".contextsage").exists()


def test_no_content_reaches_the_store_events_spans_logs_or_exports(
    cli, replay, summary_model, monkeypatch, spans, caplog, tmp_path
):
    text, tool, argument, result, summary = markers = [
        f"MARKER{place}-7391" for place in ("TEXT", "TOOL", "ARGUMENT", "RESULT", "SUMMARY")
    ]
    messages = chat()
    messages[1]["content"] = f"Always mention {text}."
    messages[2]["tool_calls"][0]["function"] = {
        "name": tool,
        "arguments": json.dumps({argument: argument}),
    }
    messages[3]["content"] = f"ERROR {result} failed"
    summary_model(f"It is about {summary}.")
    events = []
    monkeypatch.setattr(Replayer, "_observe", lambda _, event: events.append(event.as_dict()))
    caplog.set_level(logging.DEBUG)

    replay({"t": messages}, "--model", "any", "--db", "store/audit.db")
    for command in (["export"], ["export", "-f", "csv"], ["export", "-f", "prov"], ["report"]):
        assert cli(*command, "--db", "store/audit.db", "-o", f"store/{command[-1]}").code == 0

    finished = [span.to_json() for span in spans.get_finished_spans()]
    assert events and finished
    assert cli("trace", summary, "--db", "store/audit.db").code == 0
    assert all(marker.encode() in Path(CHECKPOINTS).read_bytes() for marker in markers)
    outputs = [*files_in(tmp_path / "store").values(), f"{events}{finished}{caplog.text}".encode()]
    assert [output for output in outputs if b"-7391" in output] == []
    assert [m for m in markers for out in outputs if m[:-5].lower().encode() in out.lower()] == []


def test_the_round_trip_benchmark_counts_messages_and_identifiers():
    Path("chats.jsonl").write_text(json.dumps({"messages": chat(6)}))
    counts = round_trip.measure(Path("chats.jsonl"))
    assert (counts["compactions"], counts["transcripts equal"]) == (3, 1)
    assert counts["equal"] == counts["replaced"] >= 19
    assert counts["exactly"] == counts["identifiers"] == 5


def test_the_round_trip_benchmark_accepts_an_earlier_origin_only_if_it_holds_the_value():
    said = [HumanMessage(text) for text in ("Hello.", "See /src/A_1.py", "a_1.py", "a_1.py")]
    assert [round_trip.judge("a_1.py", origin, 2, said) for origin in (None, 0, 1, 2, 3)] == [
        "not found",
        "elsewhere",
        "respelled",
        "exactly",
        "elsewhere",
    ]
