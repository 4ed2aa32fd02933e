"""How many stated instructions and corrections are found, and how many are found falsely.

    python -m benchmarks.statements [--misses]

The messages in `statements_data/` are model-written and model-labelled. The cues are tuned on
`development.tsv`. `held_out.tsv` was written after them and is never tuned on, so `--misses` prints
nothing from it. To learn from it, move it into the development set and write a new one.

kept         instructions that come back at all: as an instruction, a correction or a remark
must-keep    instructions that come back as a must-keep statement
corrections  corrections that come back as a correction
false        messages that are neither, and come back as an instruction or a correction
remarks      messages that are neither, and come back as a remark, which only costs budget
"""

import argparse
import csv
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from contextsage.analysis.statements.detect import Statement, find_statements
from contextsage.records import FactKind, Role

DATA = Path(__file__).with_name("statements_data")


class Example(NamedTuple):
    language: str
    label: str
    text: str
    found: list[Statement]


class Measure(NamedTuple):
    label: str
    counts: Callable[[Statement], bool]

    def tally(self, examples: Sequence[Example]) -> tuple[int, int]:
        """How many of the examples with this label count, and how many there are."""
        labelled = [example for example in examples if example.label == self.label]
        return sum(any(map(self.counts, example.found)) for example in labelled), len(labelled)


MEASURES = {
    "kept": Measure("instruction", lambda found: True),
    "must-keep": Measure("instruction", lambda found: found.must_keep),
    "corrections": Measure("correction", lambda found: found.kind is FactKind.CORRECTION),
    "false": Measure("none", lambda found: found.kind is not FactKind.REMARK),
    "remarks": Measure("none", lambda found: found.kind is FactKind.REMARK),
}


def read_examples(name: str) -> list[Example]:
    with (DATA / f"{name}.tsv").open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    return [
        Example(language, label, text, find_statements(text, Role.USER, 0, len(text)))
        for language, label, text in rows
    ]


def print_table(title: str, examples: Sequence[Example]) -> None:
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.language, []).append(example)
    print(f"| {title} | {' | '.join(MEASURES)} |\n{'|---' * (len(MEASURES) + 1)}|")
    for name, group in {**groups, "all": examples}.items():
        tallies = [measure.tally(group) for measure in MEASURES.values()]
        cells = [f"{hits}/{total} ({hits / total:.0%})" if total else "" for hits, total in tallies]
        print(f"| {name} | {' | '.join(cells)} |")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--misses", action="store_true", help="list the development set's errors")
    development = read_examples("development")
    if not parser.parse_args().misses:
        print_table("development", development)
        print_table("held out", read_examples("held_out"))
        return
    for example in development:
        kinds = {found.kind.value for found in example.found if found.must_keep} or {"none"}
        if example.label not in kinds:
            print(f"{example.label}, found {' and '.join(sorted(kinds))}: {example.text}")


if __name__ == "__main__":
    main()
