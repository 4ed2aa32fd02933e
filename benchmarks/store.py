"""How the store scales, on SQLite and on a throwaway PostgreSQL server.

Run it from the repository's root: python -m benchmarks.store [--mentions N] [--only PART ...]
"""

import argparse
import multiprocessing
import random
import shutil
import statistics
import tempfile
import time
import tracemalloc
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.store_data import (
    COMMON_VALUE,
    MENTIONS_PER_UNIT,
    fill,
    long_thread,
    rare_value,
    shaped_entry,
    typical_entry,
)
from contextsage import ProvenanceStore
from contextsage.store.journal import Journal
from tests.databases import PostgresServer
from tests.store.builders import KEY, editing

SMALL = 100_000
SAMPLES = 400
WRITERS = 16
WRITES_EACH = 100

NewDatabase = Callable[[], AbstractContextManager[str]]


@contextmanager
def sqlite() -> Iterator[NewDatabase]:
    @contextmanager
    def new() -> Iterator[str]:
        folder = tempfile.mkdtemp(prefix="contextsage-benchmark-")
        try:
            yield f"sqlite:///{folder}/store.db"
        finally:
            shutil.rmtree(folder)

    yield new


@contextmanager
def postgres() -> Iterator[NewDatabase]:
    with PostgresServer(durable=True) as server:

        @contextmanager
        def new() -> Iterator[str]:
            with server.database() as name:
                yield server.url(name)

        yield new


def show(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1000


def times_in_turn(calls: Sequence[Callable[[], object]]) -> list[list[float]]:
    """The calls take turns, so that whatever else the machine does slows them all alike."""
    rounds = [[milliseconds(call) for call in calls] for _ in range(SAMPLES)]
    return [list(times) for times in zip(*rounds, strict=True)]


def p95(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=20)[-1]


def size_of(url: str) -> int:
    if url.startswith("sqlite"):
        return Path(url.removeprefix("sqlite:///")).stat().st_size
    with editing(url) as connection:
        return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()


def scale(new: NewDatabase, mentions: int) -> None:
    with new() as small_url, new() as large_url:
        stores = {}
        for url, size in ((small_url, SMALL), (large_url, mentions)):
            fill(url, size // MENTIONS_PER_UNIT)
            stores[ProvenanceStore(url, key=KEY)] = size // MENTIONS_PER_UNIT
            show(f"{size:,} mentions: bytes a mention", f"{size_of(url) / size:.0f}")
        small, large = stores
        with small, large:
            for name, query in queries().items():
                times = times_in_turn([partial(query, *store) for store in stores.items()])
                for statistic in (statistics.median, p95):
                    first, second = map(statistic, times)
                    show(
                        f"{name}, {statistic.__name__}",
                        f"{first:.2f} ms, then {second:.2f} ms: {second / first:.2f}x",
                    )
            for name, entry in (("typical", typical_entry), ("20,000-fact", shaped_entry)):
                first, second = (write_time(store, entry) for store in stores)
                show(f"a {name} record, median", f"{first:.1f} ms, then {second:.1f} ms")


def queries() -> dict[str, Callable[[ProvenanceStore, int], None]]:
    """Each asks about a random thread, and checks that it is answered."""
    pick = random.Random(0).randrange

    def trace(store: ProvenanceStore, units: int) -> None:
        assert len(store.trace(rare_value(long_thread(pick(units)), 1 + pick(10)))) == 1

    def history(store: ProvenanceStore, units: int) -> None:
        assert len(store.history(long_thread(pick(units)))) == 10

    def first_page(limit: int) -> Callable[[ProvenanceStore, int], None]:
        def common(store: ProvenanceStore, _: int) -> None:
            assert len(store.trace(COMMON_VALUE, limit=limit)) == limit

        return common

    return {
        "`trace` of a rare value": trace,
        "`history` of 10 generations": history,
        "`trace` of a value in every thread, page of 1": first_page(1),
        "`trace` of a value in every thread, page of 50": first_page(50),
    }


def write_time(store: ProvenanceStore, make: Callable[[str], object]) -> float:
    journal = Journal(store)
    entries = ([make(str(uuid.uuid4()))] for _ in range(5))
    return statistics.median(milliseconds(partial(journal.append, one)) for one in entries)


def writes(new: NewDatabase, _: int) -> None:
    for sources, facts, each in ((3, 20_000, 1), (4_000, 2_000, 2)):
        times = []
        for factor in (1, 10):
            best = float("inf")
            for _attempt in range(3):
                with new() as url, ProvenanceStore(url, key=KEY) as store:
                    Journal(store).fingerprinter(create=True)
                    entry = shaped_entry("t", sources * factor, facts * factor, each)
                    best = min(best, milliseconds(partial(Journal(store).append, [entry])))
            times.append(best)
        show(
            f"one record: {sources:,} sources, {facts:,} facts, {facts * each:,} mentions",
            f"{times[0]:.0f} ms; ten times as large: {times[1] / times[0]:.1f}x",
        )


class Sink:
    def write(self, text: str) -> int:
        return len(text)


def memory(new: NewDatabase, _: int) -> None:
    peaks = defaultdict(list)
    for units in (10, 100):
        with new() as url, ProvenanceStore(url, key=KEY) as store:
            fill(url, units)
            for name, call in (("verify", store.verify), ("export", partial(store.export, Sink()))):
                rate = units * MENTIONS_PER_UNIT / milliseconds(call) * 1000
                tracemalloc.start()
                call()
                peaks[name].append((tracemalloc.get_traced_memory()[1] / 1e6, rate))
                tracemalloc.stop()
    for name, ((first, _rate), (second, rate)) in peaks.items():
        show(
            f"`{name}`: Python's peak memory at 20,000 and 200,000 mentions",
            f"{first:.1f} MB, then {second:.1f} MB; {rate:,.0f} mentions a second",
        )


def write_many(url: str, number: int, barrier: "multiprocessing.synchronize.Barrier") -> None:
    """Two processes share each thread."""
    entries = [typical_entry(f"thread-{number // 2}") for _ in range(WRITES_EACH)]
    with ProvenanceStore(url, key=KEY) as store:
        journal = Journal(store)
        journal.fingerprinter(create=True)
        barrier.wait()
        for entry in entries:
            journal.append([entry])
        barrier.wait()


def writers(new: NewDatabase, _: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(WRITERS + 1, timeout=300)
    with new() as url, ProvenanceStore(url, key=KEY) as store:
        processes = [
            spawn.Process(target=write_many, args=(url, number, barrier))
            for number in range(WRITERS)
        ]
        for process in processes:
            process.start()
        barrier.wait()
        seconds = milliseconds(barrier.wait) / 1000
        for process in processes:
            process.join()
        found = store.verify()
    show(
        f"{WRITERS} writer processes, records of 100 mentions",
        f"{found.records / seconds:.0f} compactions a second; "
        f"{WRITERS * WRITES_EACH - found.records} lost; {len(found.problems)} problems",
    )


def scan(new: NewDatabase, _: int) -> None:
    # Only this part needs an agent, which the writer processes should not wait to import.
    from benchmarks.store_agent import checkpointed_thread, scan_checkpoints

    with (
        new() as url,
        ProvenanceStore(url, key=KEY) as store,
        checkpointed_thread(url, store) as (saver, thread_id, value),
    ):
        trace = partial(store.trace, value, thread_id)
        scanning = partial(scan_checkpoints, saver, thread_id, value)
        assert trace()[0].origin.message_id == scanning()
        slow, fast = [], []
        for _round in range(10):
            slow.append(milliseconds(scanning))
            fast += (milliseconds(trace) for _call in range(20))
    first, second = statistics.median(fast), statistics.median(slow)
    show(
        "200 messages: `trace` against a scan of the checkpoints, median",
        f"{first:.2f} ms against {second:.0f} ms: {second / first:.0f}x",
    )


def main() -> None:
    databases = {"sqlite": sqlite, "postgres": postgres}
    parts = {part.__name__: part for part in (scan, writes, writers, memory, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mentions", type=int, default=10_000_000, help="of the large store")
    parser.add_argument("--database", nargs="+", choices=databases, default=databases)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    for name in options.database:
        print(f"\n| {name} | Result |\n|---|---|")
        start = time.perf_counter()
        with databases[name]() as new:
            for part in options.only:
                parts[part](new, options.mentions)
        show("the whole run", f"{(time.perf_counter() - start) / 60:.1f} minutes")


if __name__ == "__main__":
    main()
