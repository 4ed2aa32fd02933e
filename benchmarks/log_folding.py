"""How small real logs fold, and how many of their event types the summary model still sees.

    python -m benchmarks.log_folding LOG... [--policy balanced] [--misses]

A log's event types are read from `LOG_structured.csv` beside it, in Loghub's format: one row a
line, with the columns `LineId` (from 1) and `EventId`. Without that file only the size is given.

size   characters after folding, over those before
shown  event types of which the folded text holds at least one whole line
"""

import argparse
import csv
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from contextsage.analysis.folding.fold import TextFolder
from contextsage.analysis.text.severity import COLOUR
from contextsage.analysis.types import Policy


class Result(NamedTuple):
    name: str
    lines: int
    size: float
    types: int
    missed: list[str]
    """The first line of each event type that is not shown."""
    milliseconds: float

    @property
    def shown(self) -> float:
        return 1 - len(self.missed) / self.types


def plain_lines(text: str) -> list[str]:
    return [line.strip() for line in COLOUR.sub("", text).removesuffix("\n").split("\n")]


def lines_by_event(log: Path, lines: list[str]) -> dict[str, list[str]]:
    labels = log.with_name(f"{log.name}_structured.csv")
    events: dict[str, list[str]] = defaultdict(list)
    if labels.exists():
        with labels.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                events[row["EventId"]].append(lines[int(row["LineId"]) - 1])
    return events


def measure(log: Path, folder: TextFolder) -> Result:
    text = log.read_bytes().decode("utf-8", "replace")
    started = time.process_time()
    folded = folder.fold(text).text
    milliseconds = (time.process_time() - started) * 1000
    lines, kept = plain_lines(text), set(plain_lines(folded))
    events = lines_by_event(log, lines)
    missed = [members[0] for members in events.values() if kept.isdisjoint(members)]
    size = len(folded) / len(text) if text else 1.0
    return Result(log.name, len(lines), size, len(events), missed, milliseconds)


def print_table(results: list[Result]) -> None:
    print("| log | lines | size | event types shown | ms |\n|---|---|---|---|---|")
    for one in results:
        shown = f"{one.types - len(one.missed)}/{one.types} ({one.shown:.1%})" if one.types else ""
        print(f"| {one.name} | {one.lines} | {one.size:.1%} | {shown} | {one.milliseconds:.0f} |")
    shares = [one.shown for one in results if one.types]
    shown = f"{fmean(shares):.1%}" if shares else ""
    print(f"| mean | | {fmean(one.size for one in results):.1%} | {shown} | |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG")
    parser.add_argument("--policy", choices=list(map(str, Policy)), default="balanced")
    parser.add_argument("--misses", action="store_true", help="print a line of each missed type")
    arguments = parser.parse_args()
    folder = TextFolder(arguments.policy)
    results = [measure(log, folder) for log in arguments.logs]
    print_table(results)
    if arguments.misses:
        for result in results:
            for line in result.missed:
                print(f"{result.name}: {line}")


if __name__ == "__main__":
    main()
