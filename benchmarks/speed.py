"""Milliseconds that one agent step takes with a middleware whose summary model is instant.

    python -m benchmarks.speed contextsage|langchain [--scale 10] [--only logs json]

Prints one JSON object. For each workload it holds the best time, the limits on work that were
reached, and the process's peak memory after the warm-up and at the end. Peaks never fall, so only
the first workload's are its own.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import random
import resource
import sys
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks.harness import SYSTEMS, Probe, middleware

_SYLLABLES = [consonant + vowel for consonant in "bdklmnrst" for vowel in "aeiou"]


def _around(tool_output: str) -> list[BaseMessage]:
    return [
        HumanMessage("Find out why checkout is slow. Never restart the primary."),
        AIMessage("", tool_calls=[{"id": "call-1", "name": "fetch", "args": {}}]),
        ToolMessage(tool_output, tool_call_id="call-1"),
        AIMessage("I have the data."),
        HumanMessage("What did you find?"),
    ]


def logs(rng: random.Random, scale: float) -> list[BaseMessage]:
    lines = []
    for i in range(int(50_000 * scale)):
        stamp = f"2026-10-04T{i // 3600 % 24:02d}:{i // 60 % 60:02d}:{i % 60:02d}Z"
        if i % 5_000 == 4_999:
            lines.append(f"{stamp} ERROR pool exhausted for TX-{rng.randrange(10**6)}")
        elif i % 10 == 0:
            lines.append(f"{stamp} INFO api GET /cart request_id=req_{rng.getrandbits(48):012x}")
        else:
            lines.append(f"{stamp} INFO worker-{i % 8} batch done in {rng.randrange(900)} ms")
    return _around("\n".join(lines))


def records(rng: random.Random, scale: float) -> list[BaseMessage]:
    rows = [
        {
            "order": f"ORD-{rng.randrange(10**8):08d}",
            "status": "failed" if i % 2_000 == 1_999 else "queued",
            "total": rng.randrange(100, 90_000) / 100,
            "region": rng.choice(["eu-west-1", "us-east-2"]),
        }
        for i in range(int(10_000 * scale))
    ]
    return _around(json.dumps({"orders": rows}))


def turns(rng: random.Random, scale: float) -> list[BaseMessage]:
    history: list[BaseMessage] = []
    for i in range(int(1_000 * scale)):
        order = f"ORD-{rng.randrange(10**8):08d}"
        result = {"order": order, "status": "shipped", "tracking": f"1Z{rng.getrandbits(48):012X}"}
        history += [
            HumanMessage(f"Where is my order {order}? It was due last week and I need it soon."),
            AIMessage("", tool_calls=[{"id": f"c{i}", "name": "status", "args": {"order": order}}]),
            ToolMessage(json.dumps(result), tool_call_id=f"c{i}"),
            AIMessage(f"Order {order} has shipped. It should reach you within two working days."),
        ]
    return [*history, HumanMessage("Thanks.")]


def table(rng: random.Random, scale: float) -> list[BaseMessage]:
    rows = ["order_id,customer_id,status,total,date"]
    for i in range(int(100_000 * scale)):
        status = "failed" if i % 20_000 == 19_999 else rng.choice(["queued", "shipped"])
        ids = f"ORD-{rng.randrange(10**8):08d},C{rng.randrange(10**6):06d}"
        date = f"2026-{rng.randint(1, 12):02d}-{rng.randint(1, 28):02d}"
        rows.append(f"{ids},{status},{rng.randrange(100, 90_000) / 100},{date}")
    return _around("\n".join(rows))


def people(rng: random.Random, scale: float) -> list[BaseMessage]:
    """Hardly any two rows of this table have the same form."""

    def make_name() -> str:
        return "".join(rng.choices(_SYLLABLES, k=rng.randint(2, 3))).title()

    firsts, lasts = [make_name() for _ in range(100)], [make_name() for _ in range(300)]
    rows = ["id,name,email,reference,joined"]
    for i in range(int(20_000 * scale)):
        first, last = rng.choice(firsts), rng.choice(lasts)
        email = f"{first}.{last}{rng.randrange(100)}@example.com".lower()
        reference = uuid.UUID(int=rng.getrandbits(128))
        rows.append(f"{i + 1},{first} {last},{email},{reference},2026-03-{rng.randint(1, 28):02d}")
    return _around("\n".join(rows))


Workload = Callable[[random.Random, float], list[BaseMessage]]
WORKLOADS: dict[str, tuple[Workload, int]] = {  # name: (history, trigger in tokens)
    "logs": (logs, 2_000),
    "json": (records, 2_000),
    "turns": (turns, 2_000),
    "idle": (turns, 10**9),
    "csv": (table, 2_000),
    "varied": (people, 2_000),
}


def peak_megabytes() -> float:
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_megabyte, 1)


async def find_longest_stall(probe: Probe, history: list[BaseMessage]) -> float:
    """Gives the longest time, in seconds, that an async step kept other tasks waiting."""
    step, longest = asyncio.create_task(probe.aseen(history)), 0.0
    while not step.done():
        start = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - start)
    await step
    return longest


def measure(
    system: str, name: str, scale: float, runs: int, *, stall: bool = False
) -> dict[str, Any]:
    build, trigger = WORKLOADS[name]
    events: list[Any] = []
    options: dict[str, Any] = {"trigger": ("tokens", trigger), "keep": ("messages", 2)}
    if system != "langchain":
        options["observability_hook"] = events.append
    probe = Probe(middleware(system, **options))
    probe.seen(build(random.Random(-1), 0.05))  # imports, schema creation
    warm = peak_megabytes()
    times = []
    for run in range(runs):
        history = build(random.Random(run), scale)  # new content, so no cache can serve it
        start = time.perf_counter()
        seen = probe.seen(history)
        times.append(time.perf_counter() - start)
        if name != "idle" and len(seen) >= len(history):
            raise SystemExit(f"{name}: the history was not summarized")
    peak, stalls = peak_megabytes(), {}
    if stall:
        seconds = asyncio.run(find_longest_stall(probe, build(random.Random(runs), scale)))
        stalls["stall_ms"] = round(seconds * 1000, 1)
    ours = events if system == "contextsage" else []
    if not all(event.recorded for event in ours):
        raise SystemExit(f"{name}: a compaction was not recorded")
    return {
        "ms": round(min(times) * 1000, 1),
        "limits": sorted({limit for event in ours for limit in event.skipped}),
        "warm_mb": warm,
        "peak_mb": peak,
        **stalls,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--stall", action="store_true", help="also time the event loop's pauses")
    args = parser.parse_args()
    run = partial(measure, args.system, scale=args.scale, runs=args.runs, stall=args.stall)
    print(json.dumps({name: run(name) for name in args.only}))


if __name__ == "__main__":
    main()
