"""Measures how recovery's time and memory grow with the length of a thread.

A real agent talks until the thread has the given number of messages, with a SQLite checkpointer.
Each operation is then timed on it, and its answer is checked.
"""

import argparse
import asyncio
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
        given = make_turn(number)
        said += [*given, agent.invoke({"messages": given}, config)["messages"][-1]]
    return said


def time_once(operation: Operation) -> float:
    """Returns the operation's CPU time in milliseconds."""
    started = time.process_time()
    if not operation():
        raise SystemExit("An operation gave a wrong answer.")
    return (time.process_time() - started) * 1000


def time_each_size(operations: Sequence[Operation], sizes: Sequence[int]) -> list[float]:
    """Returns mean times, over as many calls as give each size the same work in all.

    The best of a few short calls would escape the garbage collector and the machine's slow spells,
    which a long call cannot.
    """
    return [
        fmean(time_once(operation) for _ in range(max(sizes) // size))
        for operation, size in zip(operations, sizes, strict=True)
    ]


def count_calls(operation: Operation) -> float:
    """Counts function calls in thousands, a measure of work that no other load changes."""
    profile = cProfile.Profile()
    profile.runcall(operation)
    return sum(entry.callcount for entry in profile.getstats()) / 1000


def measure_peak(operation: Operation) -> float:
    """Returns the most megabytes that Python had allocated for the operation at one time."""
    tracemalloc.start()
    operation()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


async def measure_stall(recovery: Recovery) -> float:
    """Returns the longest time, in milliseconds, that `atranscript` kept other tasks waiting."""
    task, longest = asyncio.create_task(recovery.atranscript(THREAD)), 0.0
    while not task.done():
        started = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - started)
    await task
    return longest * 1000


@contextmanager
def prepare_thread(messages: int) -> Iterator[tuple[Recovery, dict[str, Operation]]]:
    """Builds a thread of that many messages, and yields its recovery and the operations on it."""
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

        operations = {
            "`transcript`": transcript,
            "`messages`": sources,
            "`fact`": fact,
            "`search`": search,
            "`report` with content": report,
            "`verify`": lambda: recovery.verify(THREAD).ok,
            "`backfill`": backfill,
        }
        yield recovery, operations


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
        prepared = [stack.enter_context(prepare_thread(size)) for size in sizes]
        threads = [operations for _, operations in prepared]
        for name in threads[0]:
            show(f"{name}, ms", time_each_size([one[name] for one in threads], sizes))
        transcripts = [one["`transcript`"] for one in threads]
        show("`transcript`, thousand function calls", list(map(count_calls, transcripts)))
        show("`transcript`, peak MB", list(map(measure_peak, transcripts)))
        stalls = [asyncio.run(measure_stall(recovery)) for recovery, _ in prepared]
        show("`atranscript`, longest stall of the event loop, ms", stalls)


if __name__ == "__main__":
    main()
