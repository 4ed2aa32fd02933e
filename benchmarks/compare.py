"""This project beside stock LangChain and its PyPI namesake, with each target met or missed.

    python -m benchmarks.compare [FILE.jsonl...] [--namesake PYTHON] [--only speed prefetch ...]

Prints a Markdown table. `recall.py`, `speed.py` and `prefetch.py` define the measures. Each figure
comes from a process of its own, and the systems take turns on each workload. A target that needs
conversations or the namesake is "not measured" without them. The tables are timed against the first
release, which git must have.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from tests.releases.conftest import RELEASES, extract

OURS = "contextsage"
RELEASE = "release"
COLUMNS = {
    OURS: "ContextSage",
    "namesake": "Namesake",
    "langchain": "Stock LangChain",
    RELEASE: "Release 0.1",
}
PEERS = (OURS, "namesake", "langchain")
SPEEDUPS = {"logs": 10, "json": 6, "turns": 10}
WORKLOADS = (*SPEEDUPS, "idle")
LABELLED_SETS = ("retail", "travel")
SCALE = 10
MOST_GROWTH = 12

Results = dict[str, Any]
"""What each system's process printed. One that was not run, or that failed, is absent."""
Figures = dict[str, float]


class Row(NamedTuple):
    measure: str
    cells: dict[str, str]
    target: str = ""
    met: bool | None = None

    @property
    def verdict(self) -> str:
        if not self.target:
            return ""
        return {True: "met", False: "**missed**", None: "not measured"}[self.met]

    def __str__(self) -> str:
        cells = [self.cells.get(system, "–") for system in COLUMNS]
        return f"| {' | '.join([self.measure, *cells, self.target, self.verdict])} |"


def row(
    measure: str,
    figures: Figures,
    style: str,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> Row:
    cells = {system: style.format(figure) for system, figure in figures.items()}
    ours, unit = figures.get(OURS), style.partition("}")[2]
    if at_least is not None:
        return Row(
            measure, cells, f"≥ {at_least}{unit}", None if ours is None else ours >= at_least
        )
    if at_most is not None:
        return Row(measure, cells, f"≤ {at_most}{unit}", None if ours is None else ours <= at_most)
    return Row(measure, cells)


def pick(results: Results, name: str, field: str) -> Figures:
    figures = {system: result[name][field] for system, result in results.items()}
    return {system: figure for system, figure in figures.items() if figure is not None}


def ratios(above: Figures, below: Figures) -> Figures:
    return {system: above[system] / below[system] for system in above if below.get(system)}


def recall_rows(results: Results, names: Sequence[str], generations: int) -> Iterator[Row]:
    def mean(field: str) -> Figures:
        return {
            system: round(fmean(result[name][field] for name in names), 9)
            for system, result in results.items()
        }

    once = generations == 1
    suffix = "" if once else f", {generations} generations"
    for name in names:
        recall = pick(results, name, "recall")
        yield row(f"Recall, {name}{suffix}", recall, "{:.3f}", at_least=0.95)
        yield row(f"Size, {name}{suffix}", pick(results, name, "size"), "{:.3f}")
        labelled = pick(results, name, "labelled")
        if once and (labelled or name in LABELLED_SETS):
            least = 0.9 if name in LABELLED_SETS else None
            yield row(f"Labelled, {name}", labelled, "{:.3f}", at_least=least)
    yield row(f"Mean recall{suffix}", mean("recall"), "{:.4f}", at_least=0.98 if once else 0.96)
    yield row(f"Mean size{suffix}", mean("size"), "{:.4f}", at_most=0.3)


def speed_rows(results: Results, name: str) -> Iterator[Row]:
    times = pick(results, name, "ms")
    yield row(f"`{name}`, time", times, "{:,.1f} ms")
    if name in SPEEDUPS:
        speedups = (
            ratios(dict.fromkeys(times, times["namesake"]), times) if "namesake" in times else {}
        )
        measure = f"`{name}`, speed against the namesake"
        yield row(measure, speedups, "{:.2f}×", at_least=SPEEDUPS[name])
        yield limits_row(f"`{name}`, limits reached", results, name)
    else:
        slowdowns = ratios(times, dict.fromkeys(times, times.get("langchain", 0)))
        yield row(f"`{name}`, time against stock LangChain", slowdowns, "{:.2f}×", at_most=1)


def limits_row(measure: str, results: Results, name: str) -> Row:
    if OURS not in results:
        return Row(measure, {}, "none")
    limits = results[OURS][name]["limits"]
    return Row(measure, {OURS: ", ".join(limits) or "none"}, "none", not limits)


def scale_rows(small: Results, large: Results, name: str) -> Iterator[Row]:
    def added_memory(results: Results) -> Figures:
        warm = pick(results, name, "warm_mb")
        return {system: mb - warm[system] for system, mb in pick(results, name, "peak_mb").items()}

    title = f"`{name}` × {SCALE}"
    times = pick(large, name, "ms")
    yield row(f"{title}, time", times, "{:,.1f} ms")
    growth = ratios(times, pick(small, name, "ms"))
    yield row(f"{title}, growth of time", growth, "{:.1f}×", at_most=MOST_GROWTH)
    yield row(f"`{name}`, peak memory", pick(small, name, "peak_mb"), "{:,.0f} MB")
    yield row(f"{title}, peak memory", pick(large, name, "peak_mb"), "{:,.0f} MB")
    growth = ratios(added_memory(large), added_memory(small))
    yield row(
        f"{title}, growth of memory above the warm-up", growth, "{:.1f}×", at_most=MOST_GROWTH
    )
    if name in SPEEDUPS:
        # Work that was skipped would flatter the growth, so it is shown, though it is no target.
        yield limits_row(f"{title}, limits reached", large, name)._replace(target="")


def table_rows(rounds: Sequence[Results], name: str) -> Iterator[Row]:
    """Only `csv` has targets. Memory and stalls are the worst of the rounds."""

    def worst(figure: Callable[[dict[str, float]], float]) -> Figures:
        return {s: max(figure(one[s][name]) for one in rounds if s in one) for s in times}

    times, is_target = pick(fastest(rounds, name), name, "ms"), name == "csv"
    yield row(f"`{name}`, time", times, "{:,.0f} ms")
    speedups = ratios(dict.fromkeys(times, times[RELEASE]), times) if RELEASE in times else {}
    yield row(
        f"`{name}`, speed against release 0.1",
        speedups,
        "{:.2f}×",
        at_least=4 if is_target else None,
    )
    added = worst(lambda its: its["peak_mb"] - its["warm_mb"])
    yield row(f"`{name}`, added memory", added, "{:,.0f} MB", at_most=250 if is_target else None)
    stalls = worst(lambda its: its["stall_ms"])
    yield row(
        f"`{name}`, longest stall of the event loop",
        stalls,
        "{:,.0f} ms",
        at_most=100 if is_target else None,
    )


def prefetch_rows(results: Results, mode: str) -> Iterator[Row]:
    title, times = f"With `prefetch`, {mode}", pick(results, mode, "ms")
    yield row(f"{title}, longest turn", times, "{:,.0f} ms")
    shares = ratios(times, dict.fromkeys(times, times.get("langchain", 0) / 100))
    yield row(f"{title}, the same against stock LangChain", shares, "{:.1f}%", at_most=5)
    yield row(f"{title}, compactions", pick(results, mode, "compactions"), "{}")
    yield row(f"{title}, summaries paid for", pick(results, mode, "summary_calls"), "{}")


@dataclass
class Runner:
    """Runs a benchmark under each system's interpreter."""

    pythons: dict[str, str]
    folder: Path
    """Holds a copy of this package, so that the checkout hides no other system."""
    timeout: float
    failed: bool = False

    def __call__(self, module: str, *arguments: object, systems: Sequence[str] = PEERS) -> Results:
        results = {}
        for system in filter(self.pythons.__contains__, systems):
            python, is_release = self.pythons[system], system == RELEASE
            command = [
                "-m",
                f"benchmarks.{module}",
                OURS if is_release else system,
                *map(str, arguments),
            ]
            try:
                done = subprocess.run(
                    [python, "-E", *command],
                    cwd=self.folder / RELEASE if is_release else self.folder,
                    capture_output=True,
                    text=True,
                    timeout=self.timeout,
                    check=True,
                )
                results[system] = json.loads(done.stdout.splitlines()[-1])
            except subprocess.SubprocessError as error:
                self.failed = True
                crashed = isinstance(error, subprocess.CalledProcessError)
                reason = error.stderr.strip() if crashed else f"not done in {self.timeout:g} s"
                print(f"{' '.join(command[1:])}: {reason}", file=sys.stderr)
        return results


def fastest(rounds: Sequence[Results], name: str) -> Results:
    """Each system's best round. A shared machine is slow for seconds on end, so one is too few."""
    best: Results = {}
    for results in rounds:
        for system, result in results.items():
            if system not in best or result[name]["ms"] < best[system][name]["ms"]:
                best[system] = result
    return best


def rows(run: Callable[..., Results], args: argparse.Namespace) -> Iterator[Row]:
    if "recall" in args.only:
        names = [path.stem for path in args.files]
        for generations in (1, 3):
            results = run("recall", *args.files, "--generations", generations) if names else {}
            yield from recall_rows(results, names, generations)
    if "speed" in args.only or "scale" in args.only:
        for name in WORKLOADS:
            options = ("speed", "--runs", args.runs, "--only", name)
            rounds = [run(*options) for _ in range(args.rounds)]
            yield from speed_rows(fastest(rounds, name), name)
            if "scale" in args.only:
                # One round of each size, back to back: the best of many would favour the small one.
                yield from scale_rows(rounds[-1], run(*options, "--scale", SCALE), name)
    for name in ("csv", "varied") if "tables" in args.only else ():
        options = ("speed", "--runs", 1, "--only", name, "--stall")
        yield from table_rows(
            [run(*options, systems=(OURS, RELEASE)) for _ in range(args.runs)], name
        )
    if "prefetch" in args.only:
        results = run("prefetch", systems=(OURS, "langchain"))
        for mode in ("sync", "async"):
            yield from prefetch_rows(results, mode)


def parse_arguments() -> argparse.Namespace:
    parts = ("recall", "speed", "scale", "tables", "prefetch")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", type=Path, help="conversations in OpenAI chat format")
    parser.add_argument("--namesake", metavar="PYTHON", help="has PyPI's `contextsage` installed")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--runs", type=int, default=3, help="the best of this many times counts")
    parser.add_argument("--rounds", type=int, default=5, help="processes for each small workload")
    parser.add_argument("--timeout", type=float, default=900, help="seconds for each process")
    args = parser.parse_args()
    args.files = [path.absolute() for path in args.files]
    if missing := [str(path) for path in args.files if not path.is_file()]:
        parser.error(f"no such file: {', '.join(missing)}")
    if len({path.stem for path in args.files}) < len(args.files):
        parser.error("the files need different names, which label their rows")
    if min(args.runs, args.rounds) < 1:
        parser.error("--runs and --rounds must be at least 1")
    if args.namesake:
        python = shutil.which(args.namesake) or parser.error(f"no such program: {args.namesake}")
        args.namesake = str(Path(python).absolute())  # resolving the link would leave its venv
    return args


def main() -> None:
    args = parse_arguments()
    pythons = {
        system: args.namesake if system == "namesake" else sys.executable for system in COLUMNS
    }
    verdicts: Counter[bool | None] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(__file__).parent, Path(folder, "benchmarks"))
        if "tables" in args.only:
            extract(RELEASES[0], release := Path(folder, RELEASE))
            shutil.copytree(Path(__file__).parent, release / "benchmarks", dirs_exist_ok=True)
        given = {system: python for system, python in pythons.items() if python}
        run = Runner(given, Path(folder), args.timeout)
        print(f"| Measure | {' | '.join(COLUMNS.values())} | Target | Result |")
        print(f"|---|{'--:|' * len(COLUMNS)}---|---|", flush=True)
        for each in rows(run, args):
            print(each, flush=True)
            verdicts[each.met] += bool(each.target)
    print(
        f"\nTargets: {verdicts[True]} met, {verdicts[False]} missed, {verdicts[None]} not measured."
    )
    if run.failed:
        raise SystemExit("Some measurements failed; the reasons are above.")


if __name__ == "__main__":
    main()
