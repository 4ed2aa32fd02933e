"""Recovery reads a real `langgraph dev` through the SDK's client."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import httpx
import pytest
from langchain_core.messages import AIMessage
from langgraph_sdk import get_client, get_sync_client

from contextsage import CheckpointError, NotFoundError, ProvenanceStore, Recovery
from contextsage.cli import main
from tests.ingest.producers import INVENTED, REPLY, texts_of
from tests.recovery.rig import statuses_of
from tests.support import order_turn

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
KEY = "a-key-for-the-tests"


class Server(NamedTuple):
    url: str
    client: object
    store: ProvenanceStore

    def send(self, graph, thread_id, messages, **options):
        given = {
            "messages": [one if isinstance(one, str) else one.model_dump() for one in messages]
        }
        return self.client.runs.wait(thread_id, graph, input=given, **options)["messages"]

    def talk(self, graph, turns, **options):
        """Starts a thread, and returns its ID and the texts of all that was said."""
        thread_id = self.client.threads.create()["thread_id"]
        for number in range(turns):
            self.send(graph, thread_id, order_turn(number)[:-1], **options)
        return thread_id, [one.text for number in range(turns) for one in order_turn(number)]


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("server"), find_free_port()
    names = ("ours", "nested", "deep", "memory", "by_hand", "trimming")
    config = {
        "dependencies": ["."],
        "graphs": {name: f"tests.sources.served_graphs:{name}" for name in names},
        "auth": {"path": "tests.sources.served_graphs:auth"},
    }
    (folder / "langgraph.json").write_text(json.dumps(config))
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
        "SERVED_STORE": str(folder / "store.db"),
        "SERVED_KEY": KEY,
        # With these and without a licence key, the server calls no other host.
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "1",
    }
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload"]
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
        ) as process,
        get_sync_client(url=url, api_key=KEY) as client,
        ProvenanceStore(folder / "store.db") as store,
    ):
        try:
            while not is_up(url):
                assert process.poll() is None, log.read_text()
                time.sleep(0.2)
            yield Server(url, client, store)
        finally:
            process.kill()


def is_up(url):
    try:
        return httpx.get(f"{url}/ok", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_every_message_comes_back_through_either_client(server, monkeypatch):
    monkeypatch.setattr("contextsage.sources.checkpoints.PAGE_SIZE", 4)
    thread_id, said = server.talk("ours", 3)
    recovery, [first, last] = Recovery(server.store, server.client), server.store.history(thread_id)

    async def read():
        async with get_client(url=server.url, api_key=KEY) as client:
            with pytest.raises(CheckpointError, match="await the method"):
                Recovery(server.store, client).transcript(thread_id)
            return await Recovery(server.store, client).atranscript(thread_id)

    found = recovery.transcript(thread_id)

    assert texts_of(found) == said
    assert asyncio.run(read()) == asyncio.run(recovery.atranscript(thread_id)) == found
    assert INVENTED in recovery.summary(last.summary_id).message.text
    assert recovery.explain(first.summary_id).sentences[0].unsourced == (INVENTED,)
    assert [one.outcome for one in recovery.actions(thread_id)] == ["ok"] * 3
    assert recovery.context_at(thread_id, found[-1].message.id)[0].source.role == "summary"
    outcome = recovery.verify(thread_id, strict=True)
    assert (outcome.problems, outcome.notes, outcome.checked_messages) == ((), (), 11)


def test_digests_survive_the_servers_json(server):
    thread_id = server.client.threads.create()["thread_id"]
    broken = {"id": "b", "name": "lookup", "args": "{oops", "error": None}
    calls = [{"id": "a", "name": "lookup", "args": {"sum": 1.0, "ü": [None, {"n": 2**40}]}}]
    blocks = [{"type": "text", "text": "Look\u2028up 😀"}, {"type": "image", "url": "data:,x"}]
    odd = [AIMessage(blocks, name="clerk", tool_calls=calls, invalid_tool_calls=[broken])]
    server.send("ours", thread_id, ["Hello", *odd, *order_turn(0), *order_turn(1)[:-1]])

    [record] = server.store.history(thread_id)

    found = Recovery(server.store, server.client).messages(record.summary_id)
    assert statuses_of(found) == {"recovered"} and found[1].message.name == "clerk"


def test_the_recall_tool_works_inside_a_served_graph(server):
    thread_id, _ = server.talk("ours", 2)

    *_, result, _ = server.send("ours", thread_id, ["recall ORD-1000 tracking"])

    assert (result["name"], result["status"]) == ("recall", "success")
    assert '"tracking": "TRK700000"' in result["content"]


@pytest.mark.parametrize("graph", ["deep", "memory", "by_hand", "trimming"])
def test_backfill_reads_other_systems_compactions(server, store, graph):
    thread_id, said = server.talk(graph, 2)
    recovery = Recovery(store, server.client)

    assert recovery.backfill(thread_id).records == 1
    assert texts_of(recovery.transcript(thread_id)) == said
    assert len(store.findings()) == (graph != "trimming")
    assert recovery.verify(thread_id, strict=True).ok


def test_a_subgraph_is_found_and_an_agent_inside_a_tool_is_read_by_its_record(server, store):
    nested, _ = server.talk("nested", 2)
    asking = server.client.threads.create()["thread_id"]
    server.send("ours", asking, ["ask something"])
    recovery = Recovery(server.store, server.client)
    [inner], [hidden] = server.store.history(nested), server.store.history(asking)

    assert statuses_of(recovery.messages(inner.summary_id)) == {"recovered"}
    assert Recovery(store, server.client).backfill(nested).records == 1
    assert store.history(nested)[0].checkpoint_ns == inner.checkpoint_ns != ""
    assert statuses_of(recovery.messages(hidden.summary_id)) == {"recovered"}
    assert recovery.verify(asking, strict=True).ok
    assert [gap.summary_id for gap in recovery.actions(asking).gaps] == [hidden.summary_id] * 2


def test_all_threads_are_found_by_label_and_erased(server, store, monkeypatch):
    monkeypatch.setattr("contextsage.sources.server.THREADS_PER_PAGE", 2)
    user = uuid.uuid4().hex
    own = {server.talk("trimming", turns, metadata={"user": user})[0] for turns in (1, 2)}
    other, _ = server.talk("trimming", 2)
    recovery = Recovery(store, server.client)
    recovery.backfill(copy_labels=["user"])
    assert {other} < {one.thread_id for one in store.threads(limit=None)}

    erased = recovery.forget_labelled({"user": user})

    assert set(erased.thread_ids) == own
    assert all(one.checkpoints_deleted for one in erased.erasures)
    assert [recovery.transcript(one) for one in own] == [[], []]
    assert recovery.transcript(other)[-1].message.text == REPLY


def test_what_the_server_lacks_is_absent(server, store):
    recovery, (thread_id, _) = Recovery(store, server.client), server.talk("trimming", 1)

    assert recovery.transcript("no UUID") == recovery.transcript(uuid.uuid4()) == []
    with pytest.raises(NotFoundError):
        recovery.transcript(thread_id, checkpoint_id=str(uuid.uuid4()))


def test_the_command_takes_an_address_and_the_key_from_the_sdks_variable(
    server, monkeypatch, capsys
):
    thread_id, _ = server.talk("by_hand", 2)
    monkeypatch.delenv("LANGGRAPH_API_KEY", raising=False)

    def run(*arguments, url=server.url):
        return main([*arguments, "--checkpoints", url]), "".join(capsys.readouterr())

    status, printed = run("backfill", thread_id)
    assert status == 2 and "status 401: give its key in LANGGRAPH_API_KEY" in printed
    monkeypatch.setenv("LANGGRAPH_API_KEY", KEY)
    assert run("backfill", thread_id) == (0, "Read 1 thread and added 1 record.\n")
    assert INVENTED in run("findings")[1]
    assert "TRK700000" in run("recover", "TRK700000")[1]
    status, printed = run("recover", url=server.url.replace("//", "//me:hunter2@") + "/nowhere")
    assert status == 2 and f"{server.url}/nowhere" in printed and "hunter2" not in printed
    assert "only its own runs write" in run("demo")[1]
    assert run("forget", thread_id, "--yes")[0] == 0
    assert server.client.threads.search(ids=[thread_id]) == []
