"""The examples run offline and live, and the Agent Skill is in the open format."""

import io
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

from tests.middleware.providers.chat_apis import OpenAI

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SKILL = ROOT / "skills" / "contextsage" / "SKILL.md"
LIVE_REPLY = "Written by the live model."

# What each prints whatever the model writes, then what it prints with its scripted replies.
EXPECTED = {
    "compaction": (
        ["GC-5512", "RMA-2209", "extracted: order_id='ORD-4471' return_id='RMA-2209'"],
        ["wants the refund as a gift card", "Never contact me by phone."],
    ),
    "preservation": (
        ["RMA-2209", "Never contact me by phone.", "Actually it is ORD-4471, not ORD-4417."],
        ["- find_order(order_id=ORD-4471)", "failed_recovered, recovery: restated_facts"],
    ),
    "recovery": (
        ["found in the tool message 'order'", "5 messages recovered exactly: True"],
        ["the summary says who has the parcel: False", "left with a neighbour"],
    ),
    "provenance": (
        ["RMA-2209: from the assistant message 'opened', restated", "records are intact: True"],
        ["5 messages replaced, 1 unsourced", "VCH-7788: from no message, unsourced"],
    ),
    "observability": (
        ['"recorded": true', "span: compaction.run", "the record names its trace: True"],
        ['"unsourced_facts": 0'],
    ),
    "chat_loop": (
        ["8 messages, 4 evicted", "I am allergic to peanuts.", "8 messages can be read back"],
        ["assistant: One suitcase. (budget: normal)"],
    ),
}


class Live(OpenAI):
    def reply(self, body, tokens, text, pages, stop):
        wants_object = "JSON object" in body["messages"][0]["content"]
        answer = json.dumps({"order_id": "ORD-4471", "return_id": "RMA-2209"})
        return super().reply(body, tokens, answer if wants_object else LIVE_REPLY, [], None)


@pytest.fixture
def server():
    with Live() as server:
        server.settings = {
            "CONTEXTSAGE_MODEL": "openai:gpt-4o",
            "OPENAI_API_KEY": "test",
            "OPENAI_API_BASE": server.url,
        }
        yield server


@pytest.fixture
def run(monkeypatch, capsys):
    def run(name, *arguments, **environment):
        script = str(EXAMPLES / f"{name}.py")
        with mock.patch.dict(os.environ, environment):
            if name == "observability":  # a process can set its tracer provider only once
                return subprocess.check_output([sys.executable, script], text=True)
            monkeypatch.syspath_prepend(EXAMPLES)
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            try:
                runpy.run_path(script, run_name="__main__")
            finally:
                sys.modules.pop("common", None)
        return capsys.readouterr().out

    return run


def missing(lines, output):
    return [line for line in lines if line not in output]


def test_every_example_is_tested():
    others = {"common", "quickstart", "compliance"}
    assert {path.stem for path in EXAMPLES.glob("*.py")} == {*EXPECTED, *others}


def test_two_tenants_go_through_a_compliance_teams_whole_routine(run, database_url):
    printed = run("compliance", *([] if database_url.startswith("sqlite") else [database_url]))

    assert printed.splitlines() == [
        "acme recovers 5 messages of u-1, exactly",
        "acme recovers 5 messages of u-2, exactly",
        "acme recovers 0 messages of u-3",
        "globex recovers 0 messages of u-1",
        "globex recovers 0 messages of u-2",
        "globex recovers 5 messages of u-3, exactly",
        "careful: 0 of 1 summaries flagged",
        "hasty: 2 of 2 summaries flagged",
        "sealed 3 chains under the new key",
        "TRK-883120 is still traced in 3 threads",
        "erased chat-u-2; its storage too: True",
        "intact: True, 2 threads, 12 messages",
    ]


@pytest.mark.parametrize("name", EXPECTED)
def test_an_example_runs_offline(run, name):
    always, scripted = EXPECTED[name]
    assert missing(always + scripted, run(name)) == []


@pytest.mark.parametrize("name", EXPECTED)
def test_an_example_runs_live_when_the_environment_names_a_model(run, server, name):
    assert missing(EXPECTED[name][0], run(name, **server.settings)) == []
    assert len(server.requests) >= 2
    assert set(server.statuses) == {200}


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_dotenv_file_can_name_the_model(run, server, monkeypatch, encoding, newline):
    for name in server.settings:
        monkeypatch.delenv(name, raising=False)
    settings = "".join(f"{name}={value}\n" for name, value in server.settings.items())
    Path(".env").write_text(settings, encoding=encoding, newline=newline)
    assert LIVE_REPLY in run("preservation")


def test_an_unedited_copy_of_the_dotenv_example_stays_offline(run):
    Path(".env").write_bytes((ROOT / ".env.example").read_bytes())
    assert "The customer is returning an order." in run("preservation")


def test_the_chat_loop_reads_typed_lines(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hello.\n\n"))
    assert missing(["user: Hello.", "2 messages, 0 evicted"], run("chat_loop", "-")) == []


def test_the_skills_front_matter_follows_the_agent_skills_format():
    before, front_matter, body = SKILL.read_text(encoding="utf-8").split("---\n", 2)
    fields = yaml.safe_load(front_matter)

    assert before == ""
    assert set(fields) <= {"name", "description", "license", "compatibility", "metadata"}
    assert fields["name"] == SKILL.parent.name
    assert re.fullmatch(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", fields["name"])
    assert 0 < len(fields["description"]) <= 1024
    assert 0 < len(fields["compatibility"]) <= 500
    assert len(body.splitlines()) < 500


def test_the_skill_installs_from_a_clone_or_a_git_url():
    installed = re.findall(r"^pip install (.*)", SKILL.read_text(encoding="utf-8"), re.MULTILINE)
    assert installed
    assert all(re.match(r'"?(/path/|contextsage(\[\w+\])? @ git\+)', what) for what in installed)
