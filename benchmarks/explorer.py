"""Times the explorer's pages over HTTP, from a `contextsage serve` of its own.

The large store has the made-up records of the store's benchmark. The long thread is the real
agent's of the recovery benchmark. Each page is checked for what it must show.
"""

import argparse
import json
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from langgraph.checkpoint.sqlite import SqliteSaver

from benchmarks import recovery, store_data
from benchmarks.store_timing import show
from contextsage import ProvenanceStore
from tests.store.builders import KEY
from tests.web.serving import Reader, is_pending, text_of

WARM_MS, COLD_MS = 300, 2000
WARM_SAMPLES, COLD_SAMPLES = 30, 5


@contextmanager
def serve(*options: str | Path) -> Iterator[Reader]:
    """Starts a new server, which has served nothing but the redirect that sets its cookie."""
    command = [sys.executable, "-m", "contextsage", "serve", "--port", "0", "--json", *options]
    settings = os.environ | {"CONTEXTSAGE_KEY": KEY}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as server:
        try:
            link = json.loads("".join(iter(server.stdout.readline, "}\n")) + "}")["url"]
            with Reader(link.partition("?")[0]) as client:
                client.get(link, follow_redirects=False)
                yield client
        finally:
            server.send_signal(signal.SIGINT)


def time_page(client: Reader, address: str, expected: str) -> float:
    """Returns the milliseconds until the whole page has come."""
    started = time.perf_counter()
    response = client.get(address)
    elapsed = (time.perf_counter() - started) * 1000
    if response.status_code != 200 or expected not in text_of(response):
        raise SystemExit(f"{address} does not show {expected!r}.")
    return elapsed


def show_times(measure: str, times: Sequence[float], target: int | None) -> None:
    figures = f"median {statistics.median(times):,.0f} ms, slowest {max(times):,.0f} ms"
    show(measure, figures, f"{target:,} ms" if target else "", max(times) <= (target or 0))


def show_warm(
    client: Reader, measure: str, address: str, expected: str, target: int | None = WARM_MS
) -> None:
    client.open(address)
    show_times(measure, [time_page(client, address, expected) for _ in range(WARM_SAMPLES)], target)


def measure_overview(url: str, threads: int) -> None:
    units = math.ceil(threads / store_data.THREADS_PER_UNIT)
    with ProvenanceStore(url, key=KEY) as store:
        if not store.exists():
            store_data.fill(url, units)
    total = f"{units * store_data.THREADS_PER_UNIT:,} conversations"
    with serve("--db", url) as client:
        started = time.perf_counter()
        first = time_page(client, "/", "Last summarized")
        client.open("/")
        filled = f"{first:,.0f} ms, and all its figures after {time.perf_counter() - started:.1f} s"
        show(f"Overview of {total}, cold", filled)
        show_warm(client, "The same, warm", "/", total)
        show_warm(client, "Filtered by a label, warm", "/?label=tenant=tenant-3", "tenant-3")
        show_warm(client, "By a model and time, warm", "/?model=model-1&to=2025-03-01", "model-1")
        show_warm(client, "Only threads with findings, warm", "/?show=findings", "1 made up")


def measure_thread(folder: Path, messages: int) -> None:
    records, checkpoints = folder / f"long-{messages}.db", folder / f"checkpoints-{messages}.db"
    if not records.exists():
        with (
            ProvenanceStore(records, key=KEY) as store,
            SqliteSaver.from_conn_string(str(checkpoints)) as saver,
        ):
            recovery.talk(store, saver, messages)
    options, story = (
        ("--db", records, "--checkpoints", checkpoints),
        f"/thread?id={recovery.THREAD}",
    )
    middle, extent, cold = f"{story}&at={messages // 2}", f"of {messages:,}", []
    for _ in range(COLD_SAMPLES):
        with serve(*options) as client:
            cold.append(time_page(client, story, extent))
    show_times(f"First page of {messages:,} messages, in a new server", cold, COLD_MS)
    with serve(*options) as client:
        started, busy = time.perf_counter(), []
        while is_pending(client.get(story)):
            busy.append(time_page(client, middle, extent))
            time.sleep(0.5)
        if busy:
            show("Its calls and checks fill in after", f"{time.perf_counter() - started:.0f} s")
            show_times("A middle page, while those run", busy, None)
        show_warm(client, "The first page, warm", story, extent)
        show_warm(client, "A middle page, warm", middle, extent)
        for view, shown in [("calls", "lookup"), ("values", "ORD-"), ("summaries", "replaced")]:
            address = f"/thread/{view}?id={recovery.THREAD}"
            show_warm(client, f"A page of its {view}, warm", address, shown)


def main() -> None:
    """Prints a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=100_000, help="0 leaves the overview out")
    parser.add_argument("--messages", type=int, default=10_000, help="0 leaves the thread out")
    parser.add_argument("--db", help="the URL of an empty PostgreSQL database, for the overview")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the data for the next run")
    arguments = parser.parse_args()
    print("| Measure | Result | Target |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        if threads := arguments.threads:
            measure_overview(arguments.db or f"sqlite:///{folder}/many-{threads}.db", threads)
        if arguments.messages:
            measure_thread(folder, arguments.messages)


if __name__ == "__main__":
    main()
