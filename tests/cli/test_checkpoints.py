"""The command on encrypted and shallow checkpoints, and the order in which `forget` erases."""

import os
import sqlite3
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

from tests.cli.conftest import CHECKPOINTS, STORE, THREAD
from tests.recovery.rig import Driver, Rig
from tests.savers import open_backend
from tests.support import thread

VARIABLE = "LANGGRAPH_AES_KEY"
KEY, OTHER_KEY = "0123456789abcdef" * 2, "fedcba9876543210"


@pytest.fixture
def open_saver(request, store, monkeypatch):
    """Opens a saver of some class, and points the command at it and at the store."""

    def open_(kind):
        address = "checkpoints.db"
        if kind is not SqliteSaver:
            address = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", address)
        monkeypatch.setenv("CONTEXTSAGE_DATABASE_URL", store.location)
        return open_backend(kind, request, None, stack)

    with ExitStack() as stack:
        yield open_


def encrypt(saver):
    saver.serde = EncryptedSerializer.from_pycryptodome_aes(key=KEY.encode())


@pytest.fixture(params=[SqliteSaver, PostgresSaver], ids=lambda kind: kind.__name__)
def mixed(request, open_saver, store):
    """Thread "plain" is not encrypted, and thread "t" is from its third turn on."""
    agent = Rig(Driver(), store, open_saver(request.param))
    agent.talk(2, config=thread("plain"))
    agent.said = agent.talk(2)
    encrypt(agent.saver)
    agent.said += agent.talk(2, start=2)
    return agent


def contents(result):
    return [one["message"]["content"] for one in result.json["messages"]]


def test_the_key_opens_plain_and_encrypted_checkpoints_alike(cli, mixed, monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)

    assert contents(cli("recover", "-t", "t", "--json")) == [one.content for one in mixed.said]
    assert cli("verify").code == cli("backfill", "--all").code == cli("actions", "t").code == 0


def test_the_key_opens_checkpoints_that_hold_only_changes(cli, open_saver, store, monkeypatch):
    encrypt(saver := open_saver(SqliteSaver))
    said = Rig(Driver(), store, saver, build=create_deep_agent).talk(3)
    assert f"set {VARIABLE}" in cli("recover").error
    monkeypatch.setenv(VARIABLE, KEY)

    assert contents(cli("recover", "--json")) == [one.content for one in said]


def test_each_fault_of_the_key_is_named_and_spares_plain_checkpoints(cli, mixed, monkeypatch):
    causes = {
        "": f"encrypted: set {VARIABLE}",
        OTHER_KEY: f"{VARIABLE} does not decrypt",
        "short": "16, 24 or 32 bytes",
        f"{KEY}\n": "16, 24 or 32 bytes",
        "latin-\udce9-key-16b": "16, 24 or 32 bytes",
    }
    report = ["report", "t", "--checkpoints", os.environ["CONTEXTSAGE_CHECKPOINTS"]]
    for key, cause in causes.items():
        monkeypatch.setenv(VARIABLE, key)
        for command in (["recover", "-t", "t"], ["verify"], ["actions", "t"], report):
            error = cli(*command).error
            assert cause in error
            assert "***" not in error and (not key or key[:5] not in error)
        assert cli("recover", "-t", "plain").code == 0


def test_a_missing_cipher_library_is_named(cli, mixed, monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)
    monkeypatch.setitem(sys.modules, "Crypto.Cipher", None)

    assert "pip install pycryptodome" in cli("recover", "-t", "t").error
    assert cli("recover", "-t", "plain").code == 0


def test_a_cipher_of_ones_own_is_not_blamed_on_the_key(cli, demo, monkeypatch):
    monkeypatch.setenv(VARIABLE, KEY)
    run_sql(CHECKPOINTS, "UPDATE checkpoints SET type = 'msgpack+vault'")

    assert "a cipher other than" in cli("recover").error


@pytest.mark.parametrize("key", ["", OTHER_KEY])
def test_forget_needs_no_key(cli, mixed, monkeypatch, key):
    monkeypatch.setenv(VARIABLE, key)

    result = cli("forget", "t", "--yes", "--json")

    assert (result.code, result.json["records"]) == (0, 3)
    assert result.json["checkpoints"]["deleted"]
    assert list(mixed.saver.list(thread())) == []
    assert cli("recover", "-t", "plain").code == 0
    assert cli("forget", "t", "--yes").code == 1


def run_sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def refuse_deletion(path, table):
    run_sql(
        path,
        f"CREATE TRIGGER refusal BEFORE DELETE ON {table} BEGIN SELECT RAISE(FAIL, 'no room'); END",
    )


@pytest.mark.parametrize(
    ("path", "table", "cause"),
    [
        (CHECKPOINTS, "checkpoints", "no room"),
        (CHECKPOINTS, "writes", "no room"),
        (STORE, "contextsage_compactions", "messages were deleted but the records remain"),
    ],
)
def test_a_failed_erasure_keeps_the_records_and_can_be_run_again(cli, demo, path, table, cause):
    command = ["forget", THREAD, "--yes", "--checkpoints", CHECKPOINTS, "--json"]
    refuse_deletion(path, table)

    assert cause in cli(*command).error
    assert cli("trace", "TX-991").code == 0

    run_sql(path, "DROP TRIGGER refusal")
    assert cli(*command).json["records"] == 2
    assert b"TX-991" not in Path(CHECKPOINTS).read_bytes()


def test_forget_with_another_stores_key_deletes_no_checkpoint(cli, demo, monkeypatch):
    monkeypatch.setenv("CONTEXTSAGE_KEY", "ab" * 32)

    assert "key" in cli("forget", THREAD, "--yes", "--checkpoints", CHECKPOINTS).error
    assert run_sql(CHECKPOINTS, "SELECT 1 FROM checkpoints")


def test_forget_says_when_the_environment_named_the_checkpoints(cli, demo, monkeypatch):
    by_flag = cli("forget", THREAD, "--checkpoints", CHECKPOINTS, typed="n\n")
    monkeypatch.setenv("CONTEXTSAGE_CHECKPOINTS", CHECKPOINTS)

    result = cli("forget", THREAD, typed="y\n")

    place = f"its checkpoints in {Path(CHECKPOINTS).absolute()}"
    assert f"and {place}?" in by_flag.err
    assert f"and {place}, which CONTEXTSAGE_CHECKPOINTS names?" in result.err
    assert f"Deleted {place}, which CONTEXTSAGE_CHECKPOINTS names." in result.out
    assert cli("forget", THREAD, "-y", "--json").json["checkpoints"]["from_environment"]


def test_a_shallow_postgres_database_is_read_explained_and_erased(cli, open_saver, store):
    agent = Rig(Driver(), store, open_saver(ShallowPostgresSaver))
    agent.talk(1, config=thread("other"))
    agent.talk(2)

    result, searched = cli("recover"), cli("search", "TRK700000")

    assert result.code == searched.code == 1
    assert "is a shallow one" in result.out and "TRK700001" in result.out
    assert "the messages that were replaced are gone" in searched.err
    assert cli("verify", "--json").json["problems"] == []
    assert "shallow checkpointer" in cli("demo").error

    assert cli("forget", "t", "--yes", "--json").json["checkpoints"]["deleted"]
    for table in ("checkpoints", "checkpoint_blobs", "checkpoint_writes"):
        query = f"SELECT FROM {table} WHERE thread_id = 't'"
        assert agent.saver.conn.execute(query).rowcount == 0
    assert agent.saver.get_tuple(thread("other"))


def test_the_keys_of_the_state_can_be_named(cli):
    class State(TypedDict):
        chat: Annotated[list, add_messages]
        recap: str

    def tidy(state):
        return {"recap": "It is about ORD-1002.", "chat": [RemoveMessage(state["chat"][0].id)]}

    with SqliteSaver.from_conn_string("agent.db") as saver:
        graph = StateGraph(State).add_node(tidy).add_edge(START, "tidy").compile(saver)
        graph.invoke({"chat": ["Where is ORD-1001?", "Hello?"]}, thread("t"))
    flags = ["--checkpoints", "agent.db", "--messages-key", "chat", "--summary-key"]

    assert cli("backfill", "t", *flags, "recap").code == 0
    assert cli("backfill", "t", *flags, "", "--db", "other.db").code == 0

    assert "ORD-1002" in cli("findings", *flags, "recap").out
    assert "trim without a summary" in cli("history", "--db", "other.db").out
    assert "Where is ORD-1001?" in cli("recover", *flags, "recap").out
