"""The recovery benchmark's thread, and the operations on it.

As a program, it runs the operations that it is sent, with whichever release Python finds. So it
imports nothing of the benchmarks, and nothing that the first release lacks.
"""

import gc
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovered, Recovery
from contextsage.report import render_report

THREAD = "long"
TRIGGER_MESSAGES = 60
KEEP_MESSAGES = 10
PAGE_MESSAGES = 50
REPLY = "The order has shipped."
KEY = "the recovery benchmark's key"

Operation = Callable[[], bool]
"""An operation returns whether its answer was right."""


def make_turn(number: int) -> list[BaseMessage]:
    """Returns a question, a tool call and its result. The agent's reply is the fourth message."""
    order, call_id = f"ORD-{100_000 + number}", f"call-{number}"
    result = f'{{"order_id": "{order}", "tracking": "TRK{700_000 + number}", "status": "shipped"}}'
    return [
        HumanMessage(f"Where is order {order}? It should have come last week."),
        AIMessage("", tool_calls=[{"id": call_id, "name": "lookup", "args": {"order_id": order}}]),
        ToolMessage(result, tool_call_id=call_id),
    ]


def talk(store: ProvenanceStore, saver: SqliteSaver, messages: int) -> None:
    """Has a run for each turn."""
    saver.conn.execute("PRAGMA synchronous = OFF")  # or else it mostly waits for the disk
    model = FakeListChatModel(responses=[REPLY])
    middleware = IntelligentSummarizationMiddleware(
        model,
        trigger=("messages", TRIGGER_MESSAGES),
        keep=("messages", KEEP_MESSAGES),
        provenance_store=store,
    )
    agent = create_agent(model, middleware=[middleware], checkpointer=saver)
    config: RunnableConfig = {"configurable": {"thread_id": THREAD}}
    for number in range(messages // 4):
        agent.invoke({"messages": make_turn(number)}, config)


class Thread:
    """Has the operations on a thread. All but `search_again` are cold: their `Recovery` is new."""

    def __init__(self, store: ProvenanceStore, saver: SqliteSaver, messages: int) -> None:
        self._store, self._saver, self._turns = store, saver, messages // 4
        self._texts = [
            text
            for number in range(self._turns)
            for text in (*(one.text for one in make_turn(number)), REPLY)
        ]
        self._records, self._searches = store.history(THREAD), count()
        self._first_result_id = self.open().messages(self._records[0].summary_id)[2].message.id

    def open(self) -> Recovery:
        return Recovery(self._store, self._saver)

    def transcript(self) -> bool:
        return _list_texts(self.open().transcript(THREAD)) == self._texts

    def page(self) -> bool:
        found = self.open().transcript(THREAD, limit=PAGE_MESSAGES)
        return _list_texts(found) == self._texts[-PAGE_MESSAGES:]

    def messages(self) -> bool:
        first = self._records[0]
        found = self.open().messages(first.summary_id)
        return _list_texts(found) == self._texts[: first.source_count]

    def fact(self) -> bool:
        return [one.text for one in self.open().fact("TRK700000", THREAD)] == [self._texts[2]]

    def search(self) -> bool:
        return self._find_next_parcel(self.open())

    def search_again(self) -> bool:
        return self._find_next_parcel(self._kept)

    def report(self) -> bool:
        page = render_report(self._store, THREAD, self.open())
        return self._first_result_id in page and "TRK700000" in page

    def verify(self) -> bool:
        outcome = self.open().verify(THREAD)
        return outcome.ok and outcome.records == len(self._records)

    def backfill(self) -> bool:
        with (
            tempfile.TemporaryDirectory() as folder,
            ProvenanceStore(f"{folder}/store.db", key=KEY) as empty,
        ):
            return Recovery(empty, self._saver).backfill(THREAD).records == len(self._records)

    @cached_property
    def _kept(self) -> Recovery:
        return self.open()

    def _find_next_parcel(self, recovery: Recovery) -> bool:
        """No two searches have the same query, so that no answer can be reused."""
        turn = next(self._searches) * 97 % self._turns
        best = recovery.search(THREAD, f"tracking TRK{700_000 + turn}")[0]
        return best.text == self._texts[4 * turn + 2]


def _list_texts(found: Sequence[Recovered]) -> list[str | None]:
    return [one.message and one.message.text for one in found]


@contextmanager
def open_thread(records: str, checkpoints: str, messages: int) -> Iterator[Thread]:
    """Opens the thread in two SQLite files. If they are new, the agent first has it."""
    with (
        ProvenanceStore(records, key=KEY) as store,
        SqliteSaver.from_conn_string(checkpoints) as saver,
    ):
        store.upgrade()
        if not store.history(THREAD):
            talk(store, saver, messages)
        yield Thread(store, saver, messages)


def time_once(operation: Operation) -> float:
    """Returns the operation's CPU time in milliseconds."""
    gc.collect()  # what the last operation left is not this one's cost
    started = time.process_time()
    if not operation():
        raise SystemExit(f"{operation.__name__} gave a wrong answer.")
    return (time.process_time() - started) * 1000


def serve(records: str, checkpoints: str, messages: str) -> None:
    """Prints a line when it is ready, and then the time of each operation that a line names."""
    with open_thread(records, checkpoints, int(messages)) as thread:
        print(0, flush=True)
        for line in sys.stdin:
            print(time_once(getattr(thread, line.strip())), flush=True)


if __name__ == "__main__":
    serve(*sys.argv[1:])
