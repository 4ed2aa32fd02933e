"""How fast does `contextsage import` read logs, and does its memory grow with their number?

    python -m benchmarks.logs [PATH ...] [--sessions N]

With paths, it imports those logs, then reads every replaced message back. Without, it writes logs
in Claude Code's format, whose agent reads and edits Python's standard library, and imports one
session, N sessions, and one session that is N times as long. Each import is a new process.

MB/s     This is the size without compression over the processor time of the whole command.
net      This leaves out the time that the command takes on an empty folder.
peak     This is the most memory that the process held.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from contextsage import Limit, LogImport, ProvenanceStore, Recovery
from contextsage.sources.logs.catalog import Catalog
from contextsage.sources.logs.files import open_text

# A window of 200,000 tokens is compacted at about this size.
WINDOW_CHARACTERS = 500_000
_LINES_READ = 400


class Run(NamedTuple):
    """Holds the result of one import, and what it cost."""

    result: LogImport
    seconds: float
    peak_bytes: int


def run_import(paths: Sequence[Path], store: Path) -> Run:
    """Runs the command in a process of its own."""
    command = [sys.executable, "-m", "contextsage", "import", *paths, "--db", store, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, _, usage = os.wait4(process.pid, 0)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(LogImport.model_validate_json(printed), usage.ru_utime + usage.ru_stime, peak)


def measure_size(paths: Sequence[Path]) -> int:
    """Adds up the bytes of the logs, without compression."""
    size = 0
    for session in Catalog(paths).scan().sessions.values():
        for file in session.files:
            with open_text(file.path) as (text, _):
                size += sum(len(line.encode()) for line in text)
    return size


def write_session(folder: Path, seed: int, compactions: int) -> None:
    """Writes one log. Like a real one, it has a second copy of each result, and little else."""
    chance = random.Random(seed)
    session, parent = _make_id(chance), None
    with (folder / f"{session}.jsonl").open("w", encoding="utf-8") as log:
        for _ in range(compactions):
            for fields in _make_window(chance):
                record = {"parentUuid": parent, "uuid": _make_id(chance), "sessionId": session}
                parent = record["uuid"]
                print(
                    json.dumps({**record, "timestamp": "2025-03-01T09:00:00Z", **fields}), file=log
                )


def _make_window(chance: random.Random) -> Iterator[dict[str, Any]]:
    library, size, read = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")), 0, []
    yield {"type": "user", "message": {"content": "Tidy the library. Never rename a public name."}}
    while size < WINDOW_CHARACTERS:
        read.append(path := chance.choice(library))
        lines = path.read_text("utf-8").splitlines()[:_LINES_READ]
        listing = "\n".join(f"{number:6}→{line}" for number, line in enumerate(lines, 1))
        change = {"old_string": "\n".join(lines[-20:]), "new_string": "\n".join(lines[-10:])}
        for name, more, result in (("Read", {}, listing), ("Edit", change, "It was updated.")):
            call = {"type": "tool_use", "id": _make_id(chance), "name": name}
            blocks = [call | {"input": {"file_path": str(path), **more}}]
            yield {"type": "assistant", "message": {"id": call["id"], "content": blocks}}
            answer = {"type": "tool_result", "tool_use_id": call["id"], "content": result}
            yield {"type": "user", "message": {"content": [answer]}, "toolUseResult": result}
        size += len(listing)
    summary = "\n".join(f"- Tidied `{path.name}`." for path in read[1:])
    yield {"type": "system", "subtype": "compact_boundary"}
    yield {"type": "user", "isCompactSummary": True, "message": {"content": summary}}


def _make_id(chance: random.Random) -> str:
    return str(uuid.UUID(int=chance.getrandbits(128)))


def report(name: str, paths: Sequence[Path], store: Path, idle: Run) -> Run:
    """Imports the paths, and prints a row."""
    megabytes, run = measure_size(paths) / 1e6, run_import(paths, store)
    print(
        f"{name:24}{megabytes:8.1f}{run.result.records:9}{run.seconds:9.1f}"
        f"{megabytes / run.seconds:7.1f}{megabytes / (run.seconds - idle.seconds):7.1f}"
        f"{run.peak_bytes / 1e6:9.0f}"
    )
    return run


def read_back(paths: Sequence[Path], store_path: Path, result: LogImport) -> None:
    """Prints how many messages come back, and the findings of the summaries that were checked."""
    unchecked = {Limit.MISSING_SOURCES, Limit.SUMMARY_UNREADABLE}
    summaries = [one for one in result.compactions if one.kind == "summary"]
    findings = [len(one.findings) for one in summaries if unchecked.isdisjoint(one.skipped)]
    with ProvenanceStore(store_path) as store:
        recovery = Recovery(store, logs=paths)
        found = [
            message.status == "recovered"
            for one in result.compactions
            for message in recovery.messages(one.summary_id, one.thread_id)
        ]
    print(f"{sum(found):,} of {len(found):,} replaced messages came back.")
    print(f"{sum(findings)} findings in the {len(findings)} of {len(summaries)} summaries checked.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="*", type=Path, metavar="PATH")
    parser.add_argument("--sessions", type=int, default=20, metavar="N")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        idle = run_import([Path(scratch)], Path(scratch, "idle.db"))
        print(
            f"{'Logs':24}{'MB':>8}{'records':>9}{'seconds':>9}{'MB/s':>7}{'net':>7}{'peak MB':>9}"
        )
        if given.paths:
            store = Path(scratch, "given.db")
            read_back(given.paths, store, report("given", given.paths, store, idle).result)
            return
        for sessions, compactions in ((1, 1), (given.sessions, 1), (1, given.sessions)):
            folder = Path(tempfile.mkdtemp(dir=scratch))
            for seed in range(sessions):
                write_session(folder, seed, compactions)
            name = f"{sessions} x {compactions} compactions"
            report(name, [folder], folder.with_suffix(".db"), idle)


if __name__ == "__main__":
    main()
