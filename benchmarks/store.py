"""How the store scales, on SQLite and on a throwaway PostgreSQL server.

Run it from the repository's root: python -m benchmarks.store [--mentions N] [--only PART ...]
"""

import argparse
import multiprocessing
import os
import random
import shutil
import statistics
import tempfile
import time
import tracemalloc
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, MutableSequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import chain
from multiprocessing.synchronize import Barrier
from pathlib import Path

from benchmarks.store_data import (
    COMMON_VALUE,
    MENTIONS_PER_UNIT,
    THREADS_PER_UNIT,
    fill,
    long_thread,
    rare_value,
    shaped_entry,
    typical_entry,
)
from benchmarks.store_tenants import measure_tenants, measure_upgrade
from benchmarks.store_timing import (
    BATCHES,
    SAMPLES,
    milliseconds,
    p95,
    quietest,
    show,
    then,
    times_in_turn,
)
from contextsage import ProvenanceStore, StoreError
from contextsage.store.append import Entry
from contextsage.store.internal import RecordLog
from tests.databases import PostgresServer
from tests.store.builders import KEY, editing

SMALL = 100_000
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


def size_of(url: str) -> int:
    if url.startswith("sqlite"):
        return Path(url.removeprefix("sqlite:///")).stat().st_size
    with editing(url) as connection:
        return connection.exec_driver_sql("SELECT pg_database_size(current_database())").scalar()


def scale(new: NewDatabase, mentions: int) -> None:
    sizes = f"{SMALL:,}, then {mentions:,} mentions"
    with (
        new() as small_url,
        new() as large_url,
        ProvenanceStore(small_url, key=KEY) as small,
        ProvenanceStore(large_url, key=KEY) as large,
    ):
        units = {small: SMALL // MENTIONS_PER_UNIT, large: mentions // MENTIONS_PER_UNIT}
        fill(small_url, units[small])
        fill(large_url, units[large])
        first, second = size_of(small_url) / SMALL, size_of(large_url) / mentions
        show(
            f"Bytes a mention at {sizes}",
            f"{first:.0f}, then {second:.0f}",
            "≤ 150" if small_url.startswith("sqlite") else "",
            max(first, second) <= 150,
        )
        lookups(units)
        for name, make in (("100-mention", typical_entry), ("15,000-row", large_entry)):
            appends = [appender(store, make, 9) for store in units]
            first, second = map(statistics.median, times_in_turn(appends, 9))
            show(f"Writing a {name} record, median", f"{first:.1f} ms, then {second:.1f} ms")
        measure_tenants(large_url, units[large])
        measure_upgrade(large_url)


def lookups(units: dict[ProvenanceStore, int]) -> None:
    """Each call asks about a random thread, and checks that it is answered."""
    pick = random.Random(0).randrange

    def rare(store: ProvenanceStore) -> None:
        assert len(store.trace(rare_value(long_thread(pick(units[store])), 1 + pick(10)))) == 1

    def history(store: ProvenanceStore) -> None:
        assert len(store.history(long_thread(pick(units[store])))) == 10

    def common(store: ProvenanceStore, limit: int = 50) -> None:
        assert len(store.trace(COMMON_VALUE, limit=limit)) == limit

    def findings(store: ProvenanceStore) -> None:
        assert len(store.findings(limit=20)) == 20

    def compared(*calls: Callable[[], None]) -> tuple[float, float, str]:
        batches = [times_in_turn(calls, SAMPLES) for _ in range(BATCHES)]
        first, second = map(p95, quietest(batches))
        overall = [p95(list(chain(*of_call))) for of_call in zip(*batches, strict=True)]
        return first, second, f"{then(first, second)} (all batches: {then(*overall)})"

    small, large = units
    for name, query, bound in (
        ("`trace` of a rare value", rare, 5),
        ("`history` of 10 generations", history, 5),
        ("`trace` of a value in every thread, page of 50", common, None),
        ("`findings` across threads, page of 20", findings, None),
    ):
        first, second, result = compared(partial(query, small), partial(query, large))
        show(
            f"{name}, p95",
            result,
            f"≤ 3×, ≤ {bound} ms" if bound else "≤ 3×",
            second <= min(3 * first, bound or second),
        )
    *_, result = compared(partial(rare, large), partial(common, large, 1))
    show(
        f"First trace of a value in 1, then in {units[large] * THREADS_PER_UNIT:,} threads, p95",
        result,
    )


def appender(store: ProvenanceStore, make: Callable[[str], Entry], count: int) -> Callable:
    """Each call writes one of `count` entries that were made beforehand."""
    entries = [make(str(uuid.uuid4())) for _ in range(count)]
    journal = RecordLog(store)
    journal.fingerprinter(create=True)
    return lambda: journal.append([entries.pop()])


def large_entry(thread_id: str, factor: int = 1) -> Entry:
    return shaped_entry(thread_id, sources=200 * factor, facts=7_400 * factor)


def writes(new: NewDatabase, _: int) -> None:
    times = []
    for _attempt in range(5):
        with (
            new() as one_url,
            new() as other_url,
            ProvenanceStore(one_url, key=KEY) as one,
            ProvenanceStore(other_url, key=KEY) as other,
        ):
            tenfold = partial(large_entry, factor=10)
            appends = appender(one, large_entry, 1), appender(other, tenfold, 1)
            times.append([milliseconds(append) for append in appends])
    first, second = map(min, zip(*times, strict=True))
    show(
        "One record of 15,000, then 150,000 rows into an empty store, best of 5",
        f"{first / 15:.1f} µs a row, then {second / 150:.1f} µs",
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


def write_many(url: str, number: int, barrier: Barrier, refusals: MutableSequence[int]) -> None:
    """Two processes share each thread. A refusal is what an agent would log as not recorded."""
    entries = [typical_entry(f"thread-{number // 2}") for _ in range(WRITES_EACH)]
    with ProvenanceStore(url, key=KEY) as store:
        journal = RecordLog(store)
        journal.fingerprinter(create=True)
        barrier.wait()
        for entry in entries:
            try:
                journal.append([entry])
            except StoreError:
                refusals[number] += 1
        barrier.wait()


def writers(new: NewDatabase, _: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    barrier = spawn.Barrier(WRITERS + 1, timeout=300)
    refusals = spawn.Array("i", WRITERS)
    with new() as url, ProvenanceStore(url, key=KEY) as store:
        processes = [
            spawn.Process(target=write_many, args=(url, number, barrier, refusals))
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
        f"{found.records:,} of {WRITERS * WRITES_EACH:,} stored, {sum(refusals)} refused as busy; "
        f"{len(found.problems)} problems",
        "" if url.startswith("sqlite") else "none lost",
        found.ok and found.records == WRITERS * WRITES_EACH,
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
        batches = [
            times_in_turn([trace], SAMPLES) + times_in_turn([scanning], 3) for _ in range(BATCHES)
        ]
    first, second = map(statistics.median, quietest(batches))
    show(
        "200 messages: `trace` against a scan of the checkpoints, median",
        f"{first:.2f} ms against {second:.0f} ms: {second / first:.0f}×",
        "≥ 100×",
        second >= 100 * first,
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
        print(f"\n| {name} | Result | Target |\n|---|---|---|")
        start = time.perf_counter()
        with databases[name]() as new:
            for part in options.only:
                parts[part](new, options.mentions)
        minutes = (time.perf_counter() - start) / 60
        show("The whole run", f"{minutes:.1f} minutes; load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
