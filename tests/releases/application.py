"""An application that uses only the public API, and that every release can run.

It has four conversations: two with an agent, one in a sliding window, and one whose summary it
saves itself. The store is the default one, and the other files are in the current folder.
"""

import contextlib
import io
import json
import os
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore
from pydantic import BaseModel

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery
from contextsage.compaction import (
    CompactionResult,
    SlidingWindow,
    compact_conversation,
    extract_key_facts,
)
from tests.releases.programs import run_command
from tests.support import call, scripted, thread

CONVERSATIONS = ["support", "incident", "window", "batch"]
INSTRUCTION = "Never contact me by phone."
WRONG_ORDER, ORDER, PARCEL, REFUND = "ORD-4417", "ORD-4471", "TRK-883120", "RMA-2209"
FAILED_JOB = "JOB-5001"
INVENTION = "VCH-7788"
HEADS = "heads.jsonl"
SAVED_RESULT = Path("result.json")


class Return(BaseModel):
    order: str
    voucher: str


@contextlib.contextmanager
def open_databases():
    """Opens the store, the checkpointer and the storage of the sliding window."""
    address = os.environ["CONTEXTSAGE_CHECKPOINTS"]
    saver = PostgresSaver if address.startswith("postgresql:") else SqliteSaver
    with (
        ProvenanceStore() as store,
        saver.from_conn_string(address) as checkpointer,
        SqliteStore.from_conn_string("storage.db") as storage,
    ):
        checkpointer.setup()
        storage.setup()
        yield store, checkpointer, storage


def run_agent(store, checkpointer, thread_id, messages, summary="Notes."):
    """Adds the messages to an agent's thread, and returns the prompt that its model got."""
    model = scripted("Noted.")
    middleware = IntelligentSummarizationMiddleware(
        scripted(summary),
        trigger=("messages", 3),
        keep=("messages", 1),
        maximum_context_tokens=8000,
        provenance_store=store,
        on_store_error="raise",
    )
    agent = create_agent(model, middleware=[middleware], checkpointer=checkpointer)
    agent.invoke({"messages": messages}, thread(thread_id))
    return model.prompts[-1]


def say(text, summary="Notes."):
    """Has the user say the text in each conversation, and has it summarized away.

    It returns the text that a model then sees of each. The summary model writes only `summary`, so
    whatever else is in view was carried there by ContextSage.
    """

    def make_turn():
        return [HumanMessage(text), AIMessage("Noted."), HumanMessage("Go on.")]

    model = scripted(summary)
    with open_databases() as (store, checkpointer, storage):
        recording = {"provenance_store": store, "on_store_error": "raise"}
        views = {
            thread_id: run_agent(store, checkpointer, thread_id, make_turn(), summary)
            for thread_id in ("support", "incident")
        }

        window = SlidingWindow(2, model, storage=storage, thread_id="window", **recording)
        for message in make_turn():
            window.push(message)
        views["window"] = window.get_messages()

        result = compact_conversation(
            make_turn(), load_result(), model, thread_id="batch", **recording
        )
        SAVED_RESULT.write_text(result.model_dump_json(), encoding="utf-8")
        views["batch"] = [result.message]
    return {name: "\n".join(one.text for one in messages) for name, messages in views.items()}


def repeat_an_invention():
    """Has a summary invent a value, and the next one replace the agent's repeat of it."""
    say("Hello.", summary=f"They hold voucher {INVENTION}.")
    turn = [AIMessage(f"Your voucher is {INVENTION}."), HumanMessage("Go on.")]
    with open_databases() as (store, checkpointer, _):
        run_agent(store, checkpointer, "support", turn)


def load_result():
    """Reads the saved summary of the conversation `batch`, if there is one yet."""
    if not SAVED_RESULT.exists():
        return None
    return CompactionResult.model_validate_json(SAVED_RESULT.read_bytes())


def write():
    """Stores something of every kind, exports the heads, and then erases one thread."""
    say(f"I want to return order {WRONG_ORDER}, parcel {PARCEL}. {INSTRUCTION}")
    say(f"Actually it is {ORDER}, not {WRONG_ORDER}.", summary=f"They hold voucher {INVENTION}.")
    say(f"The return is {REFUND}. Grüße, 谢谢!")

    log = [f"09:{n // 60:02}:{n % 60:02} INFO parcel scanned at the depot" for n in range(2000)]
    log.insert(1000, f"09:16:40 ERROR sorting failed for {FAILED_JOB}")
    too_large = [call("call-1", "read_log"), ToolMessage("\n".join(log), tool_call_id="call-1")]
    with open_databases() as (store, checkpointer, _):
        run_agent(store, checkpointer, "incident", [HumanMessage("Read the log."), *too_large])
        run_agent(store, checkpointer, "erased", [f"Where is {ORDER}?", "Hello?", "Forget me."])
        extract_key_facts(
            [HumanMessage(f"I want to return {ORDER}.")],
            Return,
            generate=lambda **_: {"order": ORDER, "voucher": INVENTION},
            provenance_store=store,
            thread_id="form",
        )
        assert run_command("heads", "--output", HEADS) == 0
        assert store.forget("erased").records == 1
        checkpointer.delete_thread("erased")


def read():
    """Returns all that the public API says about what is stored."""
    with open_databases() as (store, checkpointer, storage):
        recovery = Recovery(store, checkpointer, storage=storage)
        window = SlidingWindow(2, scripted(), storage=storage, thread_id="window")
        store.export(exported := io.StringIO())
        values = [WRONG_ORDER, ORDER, PARCEL, REFUND, FAILED_JOB, INVENTION]
        everything = {
            "threads": {one.thread_id: one for one in store.threads()},
            "records": {
                one.thread_id: _read_records(store, recovery, one.thread_id)
                for one in store.threads()
            },
            "traces": {value: store.trace(value) for value in values},
            "transcripts": {name: recovery.transcript(name) for name in CONVERSATIONS[:3]},
            "heads": store.heads(),
            "export": [json.loads(line) for line in exported.getvalue().splitlines()],
            "window": {"messages": window.get_messages(), "stats": window.get_stats()},
            "saved": load_result(),
        }
    return json.loads(json.dumps(everything, default=_dump_model))


def _read_records(store, recovery, thread_id):
    records, cursor = [], None
    while cursor or not records:
        page = store.history(thread_id, include_superseded=True, limit=2, cursor=cursor)
        records, cursor = [*records, *page], page.next_cursor
    return [
        {
            "record": store.compaction(record.summary_id, thread_id),
            "facts": store.facts(record.summary_id, thread_id),
            "lineage": store.lineage(record.summary_id, thread_id),
            "messages": recovery.messages(record.summary_id, thread_id),
            "summary": recovery.summary(record.summary_id, thread_id),
        }
        for record in records
    ]


def _dump_model(model):
    # The reason why a message is unavailable is not stored, and may be reworded.
    return model.model_dump(mode="json", exclude={"reason"})
