"""Measures recovery against the first release, and how it grows with the length of a thread.

A real agent talks until the thread has the given number of messages, with a SQLite checkpointer.
Each operation is then timed on it, and its answer is checked.
"""

import argparse
import asyncio
import cProfile
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean, median
from typing import Any, NamedTuple

from benchmarks import recovery_thread
from benchmarks.recovery_thread import (
    PAGE_MESSAGES,
    THREAD,
    TRIGGER_MESSAGES,
    Operation,
    Thread,
    open_thread,
    talk,
    time_once,
)
from tests.releases.conftest import RELEASES, extract
from tests.releases.worker import ROOT

__all__ = ["THREAD", "talk"]

QUICK_ROUNDS = 5


class Comparison(NamedTuple):
    """Names an operation of the release's and one of today's, and how much faster that must be."""

    measure: str
    released: str
    current: str
    target: int
    is_quick: bool = False


COMPARISONS = [
    Comparison("A second `search`", "search_again", "search_again", 20, is_quick=True),
    Comparison(
        f"A page of {PAGE_MESSAGES} messages, against the whole `transcript`",
        "transcript",
        "page",
        20,
        is_quick=True,
    ),
    Comparison("`report` with content", "report", "report", 4),
    Comparison("`verify`", "verify", "verify", 4),
    Comparison("`backfill`", "backfill", "backfill", 4),
]
GROWING = {
    "`transcript`": "transcript",
    f"A page of {PAGE_MESSAGES} messages": "page",
    "`messages` of one summary": "messages",
    "`fact`": "fact",
    "A first `search`": "search",
    "`report` with content": "report",
    "`verify`": "verify",
    "`backfill`": "backfill",
}


@contextmanager
def start_process(tree: str, *arguments: str) -> Iterator[Callable[[str], float]]:
    """Opens a thread with the code in `tree`, and gives a function that times an operation."""
    with subprocess.Popen(
        [sys.executable, "-P", recovery_thread.__file__, *arguments],
        env={**os.environ, "PYTHONPATH": tree},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def read_time() -> float:
            if not (line := process.stdout.readline()):
                raise SystemExit(f"The process that runs the code in {tree} failed.")
            return float(line)

        def time_operation(name: str) -> float:
            print(name, file=process.stdin, flush=True)
            return read_time()

        read_time()
        yield time_operation


def compare_with_release(messages: int, rounds: int) -> None:
    """The release's agent has the conversation, since only then can both read the same thread.

    They share its checkpoints. Today's code reads an upgraded copy of its records.
    """
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        tree, old, new = (f"{folder}/{name}" for name in ("release", "old.db", "new.db"))
        thread = f"{folder}/checkpoints.db", str(messages)
        extract(RELEASES[0], tree)
        released = stack.enter_context(start_process(tree, old, *thread))
        with closing(sqlite3.connect(old)) as source, closing(sqlite3.connect(new)) as copy:
            source.backup(copy)
        current = stack.enter_context(start_process(str(ROOT), new, *thread))
        for first_search in (released, current):
            first_search("search_again")
        print(f"| At {messages:,} messages | {RELEASES[0]}, ms | Today, ms | Faster | Target |")
        print("|---|--:|--:|--:|---|")
        for one in COMPARISONS:
            turns = range(QUICK_ROUNDS if one.is_quick else rounds)
            times = [(released(one.released), current(one.current)) for _ in turns]
            before, after = map(median, zip(*times, strict=True))
            verdict = "met" if before >= one.target * after else "MISSED"
            figures = f"{before:,.0f} | {after:,.0f} | {before / after:.1f}×"
            print(f"| {one.measure} | {figures} | ≥ {one.target}×: {verdict} |", flush=True)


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


async def measure_stall(method: Callable[[str], Coroutine[Any, Any, object]]) -> float:
    """Returns the longest time, in milliseconds, that an async method kept other tasks waiting."""
    task, longest = asyncio.create_task(method(THREAD)), 0.0
    while not task.done():
        started = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - started)
    await task
    return longest * 1000


def show(measure: str, figures: Sequence[float]) -> None:
    cells = " | ".join(f"{figure:,.0f}" for figure in figures)
    print(f"| {measure} | {cells} | {figures[-1] / figures[0]:.1f}× |", flush=True)


def measure_growth(sizes: Sequence[int]) -> None:
    """Today's agent has these conversations, so their summaries carry the working state."""
    headings = " | ".join(f"{size:,} messages" for size in sizes)
    print(f"| Measure | {headings} | Growth (linear is {sizes[-1] / sizes[0]:.1f}×) |")
    print("|---" + "|--:" * (len(sizes) + 1) + "|")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        threads: list[Thread] = [
            stack.enter_context(open_thread(f"{folder}/{size}.db", f"{folder}/{size}.saved", size))
            for size in sizes
        ]
        for measure, name in GROWING.items():
            show(f"{measure}, ms", time_each_size([getattr(one, name) for one in threads], sizes))
        calls = [count_calls(one.transcript) for one in threads]
        show("`transcript`, thousand function calls", calls)
        for name in ("transcript", "verify"):
            show(f"`{name}`, peak MB", [measure_peak(getattr(one, name)) for one in threads])
        for name in ("atranscript", "averify"):
            stalls = [asyncio.run(measure_stall(getattr(one.open(), name))) for one in threads]
            show(f"`{name}`, longest stall of the event loop, ms", stalls)


def main() -> None:
    """Prints two Markdown tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, nargs="+", default=[1_000, 10_000])
    parser.add_argument("--rounds", type=int, default=1, help="of report, verify and backfill")
    parser.add_argument("--only", choices=["release", "growth"], help="print one of the tables")
    arguments = parser.parse_args()
    sizes = sorted(set(arguments.messages))
    if sizes[0] < 2 * TRIGGER_MESSAGES:
        parser.error(f"--messages must be {2 * TRIGGER_MESSAGES} or more")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if arguments.only != "growth":
        compare_with_release(sizes[-1], arguments.rounds)
        print()
    if arguments.only != "release":
        measure_growth(sizes)


if __name__ == "__main__":
    main()
