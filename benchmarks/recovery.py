"""How recovery's time and memory grow with the length of a thread.

A real agent talks until the thread has the given number of messages, with a SQLite checkpointer.
Each operation is then timed on it, and its answer is checked.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from itertools import count
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery
from contextsage.report import render_report

THREAD = "long"
TRIGGER_MESSAGES = 60
KEEP_MESSAGES = 10


def turn(number: int) -> list[BaseMessage]:
    """A question, a tool call and its result. The agent's reply makes it four messages."""
    order, call_id = f"ORD-{100_000 + number}", f"call-{number}"
    result = f'{{"order_id": "{order}", "tracking": "TRK{700_000 + number}", "status": "shipped"}}'
    return [
        HumanMessage(f"Where is order {order}? It should have come last week."),
        AIMessage("", tool_calls=[{"id": call_id, "name": "lookup", "args": {"order_id": order}}]),
        ToolMessage(result, tool_call_id=call_id),
    ]


def talk(store: ProvenanceStore, saver: SqliteSaver, messages: int) -> list[BaseMessage]:
    """Has a run for each turn, and returns all that was said."""
    model = FakeListChatModel(responses=["The order has shipped."])
    middleware = IntelligentSummarizationMiddleware(
        model,
        trigger=("messages", TRIGGER_MESSAGES),
        keep=("messages", KEEP_MESSAGES),
        provenance_store=store,
    )
    agent = create_agent(model, middleware=[middleware], checkpointer=saver)
    config: RunnableConfig = {"configurable": {"thread_id": THREAD}}
    said: list[BaseMessage] = []
    for number in range(messages // 4):
        given = turn(number)
        said += [*given, agent.invoke({"messages": given}, config)["messages"][-1]]
    return said


def measure(operation: Callable[[], bool], repeats: int) -> float:
    """The least CPU time, in milliseconds."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        if not operation():
            raise SystemExit("An operation gave a wrong answer.")
        times.append(time.process_time() - started)
    return min(times) * 1000


def peak_megabytes(operation: Callable[[], bool]) -> float:
    """The most that Python had allocated for the operation at one time."""
    tracemalloc.start()
    operation()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def figures(folder: Path, messages: int, repeats: int) -> dict[str, float]:
    """Every measure, for a thread of that many messages."""
    with (
        ProvenanceStore(folder / "store.db") as store,
        SqliteSaver.from_conn_string(str(folder / "checkpoints.db")) as saver,
    ):
        said = talk(store, saver, messages)
        recovery, records = Recovery(store, saver), store.history(THREAD)
        first, attempts = records[0], count()

        def transcript() -> bool:
            return [one.message for one in recovery.transcript(THREAD)] == said

        def sources() -> bool:
            found = recovery.messages(first.summary_id)
            return [one.message for one in found] == said[: first.source_count]

        def fact() -> bool:
            return [one.text for one in recovery.fact("TRK700000", THREAD)] == [said[2].text]

        def search() -> bool:
            return recovery.search(THREAD, "tracking TRK700000")[0].message_id == said[2].id

        def report() -> bool:
            return said[2].id in render_report(store, THREAD, recovery)

        def backfill() -> bool:
            with ProvenanceStore(folder / f"backfill-{next(attempts)}.db") as empty:
                return Recovery(empty, saver).backfill(THREAD).records == len(records)

        return {
            "Generations": len(records),
            "`transcript`, ms": measure(transcript, repeats),
            "`transcript`, peak MB": peak_megabytes(transcript),
            "`messages`, ms": measure(sources, repeats),
            "`fact`, ms": measure(fact, repeats),
            "`search`, ms": measure(search, repeats),
            "`report` with content, ms": measure(report, 1),
            "`verify`, ms": measure(lambda: recovery.verify(THREAD).ok, 1),
            "`backfill`, ms": measure(backfill, 1),
        }


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    sizes = sorted(arguments.messages)
    if sizes[0] < 2 * TRIGGER_MESSAGES:
        parser.error(f"--messages must be {2 * TRIGGER_MESSAGES} or more")
    columns = []
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(figures(Path(folder), size, arguments.repeats))
    headings = " | ".join(f"{size:,} messages" for size in sizes)
    print(f"| Measure | {headings} | Growth (linear is {sizes[-1] / sizes[0]:.1f}×) |")
    print("|---" * (len(sizes) + 2) + "|")
    for name in columns[0]:
        cells = " | ".join(f"{column[name]:,.0f}" for column in columns)
        print(f"| {name} | {cells} | {columns[-1][name] / columns[0][name]:.1f}× |")


if __name__ == "__main__":
    main()
