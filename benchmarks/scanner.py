"""Shows what each of the bulk scanner's shortcuts is worth, by timing a step without it.

    python -m benchmarks.scanner [--scale 0.5]

Prints a Markdown table: the processor time of `speed.py`'s workloads without one shortcut, over
that with all of them. A shortcut whose row is all near 1 should go.
"""

import argparse
import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from unittest.mock import patch

from benchmarks.harness import Probe, middleware
from benchmarks.speed import WORKLOADS
from contextsage.analysis import analyzer
from contextsage.analysis.facts import bulk_values
from contextsage.analysis.scan import bulk
from contextsage.analysis.text.outline import Outline

NAMES = ("logs", "json", "csv", "varied")
ALL_ON = "None"

WITHOUT: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    ALL_ON: nullcontext,
    "Each form of a line is scanned once": lambda: patch.object(
        Outline, "counts", property(lambda outline: Counter(dict.fromkeys(outline.forms, 1)))
    ),
    "Hashes and UUIDs of one length are alike": lambda: patch.object(
        Outline, "coarse", property(lambda outline: outline)
    ),
    "Cells and words that forms share are remembered": lambda: patch.object(
        bulk, "_REMEMBERED_PIECES", 0
    ),
    "The stages share one outline": lambda: patch.object(analyzer, "cache", lambda read: read),
    "Values that cannot be listed are held in columns": lambda: patch.object(
        bulk_values, "MOST_LISTED", 10**9
    ),
}


def time_shortcuts(name: str, scale: float, runs: int) -> dict[str, float]:
    """Gives the best time without each shortcut. They take turns, each with an empty store."""
    build, trigger = WORKLOADS[name]
    times: dict[str, list[float]] = {shortcut: [] for shortcut in WITHOUT}
    for run in range(runs):
        for shortcut, switch_off in WITHOUT.items():
            probe = Probe(
                middleware("contextsage", trigger=("tokens", trigger), keep=("messages", 2))
            )
            probe.seen(build(random.Random(-1), 0.05))
            history = build(random.Random(run), scale)
            with switch_off():
                start = time.process_time()
                probe.seen(history)
                times[shortcut].append(time.process_time() - start)
    return {shortcut: min(its) for shortcut, its in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.5)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    columns = [time_shortcuts(name, args.scale, args.runs) for name in NAMES]
    print(f"| Shortcut | {' | '.join(f'`{name}`' for name in NAMES)} |")
    print(f"|---|{'--:|' * len(NAMES)}")
    for shortcut in list(WITHOUT)[1:]:
        cells = (f"{times[shortcut] / times[ALL_ON]:.1f}×" for times in columns)
        print(f"| {shortcut} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
