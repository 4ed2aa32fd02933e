"""Does everything that was replaced come back, and does each identifier trace to its source?

    python -m benchmarks.round_trip FILE.jsonl... [--generations 3] [--misses]

Each file has one conversation a line, as {"messages": [...]} in OpenAI chat format. It goes through
`contextsage demo FILE` in a process of its own. This process then reads the two databases and
compares them with the file, which it parses without ContextSage's reader.

An identifier is a run of 5 or more characters in a tool call's arguments that holds a digit, `_`,
`/` or `@`. That definition is this script's own, and wider than the fact finder's. It counts if a
replaced message passed it to a tool. Its origin should be the first replaced message that holds it:

exactly   = the first that holds it as a whole run.
respelled = an earlier one, which has it in another case, with commas between its digits, without
            the underscores at its ends, or inside a longer run, as `/src/a.py` has `a.py`.
elsewhere = any other message.
not found = there is no trace, or the trace has no origin.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks.recall import arguments, conversations, text
from contextsage import ProvenanceStore, Recovery

_RUN = re.compile(r"(?:(?<![\w-])-(?=\d))?[\w#][\w./@#:-]*\w", re.ASCII)
_NOT_A_WORD = re.compile(r"[\d_/@]")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_DIGIT_GROUPING = re.compile(r"(?<=\d),(?=\d{3})")
_COLUMNS = [
    *("conversations", "compactions", "replaced", "equal", "transcripts equal"),
    *("identifiers", "exactly", "respelled", "elsewhere", "not found"),
]


def runs(passage: str) -> set[str]:
    found = _RUN.findall(_ESCAPED_SPACE.sub(" ", passage))
    return {run for run in found if len(run) >= 5 and _NOT_A_WORD.search(run)}


def first_holders(replaced: dict[int, BaseMessage]) -> dict[str, int]:
    """Maps each identifier that was passed to a tool to the first message that holds it."""
    first: dict[str, int] = {}
    for number, message in sorted(replaced.items()):
        for run in runs(text(message)):
            first.setdefault(run, number)
    return {run: first[run] for message in replaced.values() for run in runs(arguments(message))}


def same(recovered: BaseMessage | None, original: BaseMessage) -> bool:
    """Compares without IDs, which the file lacks, and metadata, which an agent adds to replies."""
    added = {"id", "response_metadata"}
    return recovered is not None and (
        recovered.model_dump(exclude=added) == original.model_dump(exclude=added)
    )


def check_thread(
    store: ProvenanceStore, recovery: Recovery, thread_id: str, originals: Sequence[BaseMessage]
) -> tuple[Counter[str], list[tuple[str, str]]]:
    """Returns one conversation's counts, and the identifiers that do not trace to their source."""
    records = store.history(thread_id)
    counts = Counter(conversations=1, compactions=len(records))
    transcript = recovery.transcript(thread_id)
    counts["transcripts equal"] += len(transcript) == len(originals) and all(
        same(one.message, original) for one, original in zip(transcript, originals, strict=True)
    )
    numbers = {one.source.message_id: number for number, one in enumerate(transcript)}
    replaced = {}
    for record in records:
        for one in recovery.messages(record.summary_id, thread_id):
            if not one.source.derived:
                number = numbers[one.source.message_id]
                replaced[number] = originals[number]
                counts.update(replaced=1, equal=int(same(one.message, originals[number])))
    misses = []
    for value, expected in sorted(first_holders(replaced).items()):
        # Only the first trace counts: it is the whole value's if that is a fact, else a part's.
        origin = next((trace.origin for trace in store.trace(value, thread_id)), None)
        outcome = judge(value, numbers[origin.message_id] if origin else None, expected, originals)
        counts.update(["identifiers", outcome])
        if outcome not in ("exactly", "respelled"):
            misses.append((outcome, value))
    return counts, misses


def judge(value: str, origin: int | None, expected: int, originals: Sequence[BaseMessage]) -> str:
    if origin is None:
        return "not found"
    if origin == expected:
        return "exactly"
    earlier = _DIGIT_GROUPING.sub("", text(originals[origin])).lower() if origin < expected else ""
    return "respelled" if value.strip("_#").lower() in earlier else "elsewhere"


def measure(path: Path, generations: int = 3, show_misses: bool = False) -> Counter[str]:
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        database, checkpoints = f"{folder}/provenance.db", f"{folder}/checkpoints.db"
        command = [sys.executable, "-m", "contextsage", "demo", str(path), "--json"]
        command += ["--db", database, "--checkpoints", checkpoints, f"--generations={generations}"]
        threads = json.loads(subprocess.check_output(command))["threads"]
        with ProvenanceStore(database) as store, SqliteSaver.from_conn_string(checkpoints) as saver:
            recovery = Recovery(store, saver)
            for thread, originals in zip(threads, conversations(path), strict=True):
                counts, misses = check_thread(store, recovery, thread["thread_id"], originals)
                totals.update(counts)
                for outcome, value in misses if show_misses else ():
                    print(thread["thread_id"], outcome, value, sep="\t", file=sys.stderr)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--generations", type=int, default=3)
    parser.add_argument("--misses", action="store_true", help="list what does not trace")
    options = parser.parse_args()

    rows = [
        (path.stem, measure(path, options.generations, options.misses)) for path in options.files
    ]
    total = sum((counts for _, counts in rows), Counter())
    print(f"| file | {' | '.join(_COLUMNS)} |\n|---|{'--:|' * len(_COLUMNS)}")
    for name, counts in [*rows, ("all", total)]:
        print(f"| {name} | {' | '.join(f'{counts[column]:,}' for column in _COLUMNS)} |")
    if total["equal"] < total["replaced"] or total["transcripts equal"] < total["conversations"]:
        sys.exit("Some messages did not come back equal.")


if __name__ == "__main__":
    main()
