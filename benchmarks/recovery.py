"""How recovery's time and memory grow with the length of a thread.

A real agent talks until the thread has the given number of messages, with a SQLite checkpointer.
Each operation is then timed on it, and its answer is checked.
"""

import argparse
import cProfile
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from statistics import fmean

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

Operation = Callable[[], bool]
"""Says whether its answer was right."""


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


def milliseconds(operation: Operation) -> float:
    """Of CPU time."""
    started = time.process_time()
    if not operation():
        raise SystemExit("An operation gave a wrong answer.")
    return (time.process_time() - started) * 1000


def mean_times(operations: Sequence[Operation], sizes: Sequence[int]) -> list[float]:
    """Each size does the same work in all. The best of a few short calls would escape the
    garbage collector and the machine's slow spells, which a long call cannot.
    """
    return [
        fmean(milliseconds(operation) for _ in range(max(sizes) // size))
        for operation, size in zip(operations, sizes, strict=True)
    ]


def thousand_calls(operation: Operation) -> float:
    """How many functions it calls: a measure of work that no other load changes."""
    profile = cProfile.Profile()
    profile.runcall(operation)
    return sum(entry.callcount for entry in profile.getstats()) / 1000


def peak_megabytes(operation: Operation) -> float:
    """The most that Python had allocated for the operation at one time."""
    tracemalloc.start()
    operation()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


@contextmanager
def operations_on(messages: int) -> Iterator[dict[str, Operation]]:
    """What can be done with a thread of that many messages."""
    with (
        tempfile.TemporaryDirectory() as folder,
        ProvenanceStore(f"{folder}/store.db") as store,
        SqliteSaver.from_conn_string(f"{folder}/checkpoints.db") as saver,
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
            with ProvenanceStore(f"{folder}/backfill-{next(attempts)}.db") as empty:
                return Recovery(empty, saver).backfill(THREAD).records == len(records)

        yield {
            "`transcript`": transcript,
            "`messages`": sources,
            "`fact`": fact,
            "`search`": search,
            "`report` with content": report,
            "`verify`": lambda: recovery.verify(THREAD).ok,
            "`backfill`": backfill,
        }


def show(measure: str, figures: Sequence[float]) -> None:
    cells = " | ".join(f"{figure:,.0f}" for figure in figures)
    print(f"| {measure} | {cells} | {figures[-1] / figures[0]:.1f}× |", flush=True)


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, nargs="+", default=[1_000, 10_000])
    arguments = parser.parse_args()
    sizes = sorted(arguments.messages)
    if sizes[0] < 2 * TRIGGER_MESSAGES:
        parser.error(f"--messages must be {2 * TRIGGER_MESSAGES} or more")
    headings = " | ".join(f"{size:,} messages" for size in sizes)
    print(f"| Measure | {headings} | Growth (linear is {sizes[-1] / sizes[0]:.1f}×) |")
    print("|---" * (len(sizes) + 2) + "|")
    with ExitStack() as stack:
        threads = [stack.enter_context(operations_on(size)) for size in sizes]
        for name in threads[0]:
            show(f"{name}, ms", mean_times([one[name] for one in threads], sizes))
        transcripts = [one["`transcript`"] for one in threads]
        show("`transcript`, thousand function calls", list(map(thousand_calls, transcripts)))
        show("`transcript`, peak MB", list(map(peak_megabytes, transcripts)))


if __name__ == "__main__":
    main()
