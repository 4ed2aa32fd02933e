"""What a scope, a second key and an upgrade cost on the benchmark's large store."""

import os
import random
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from alembic import command
from alembic.config import Config

from benchmarks.store_data import (
    COMMON_VALUE,
    DAYS,
    TENANTS,
    long_thread,
    rare_value,
    tenant_of,
    typical_entry,
)
from benchmarks.store_timing import BATCHES, SAMPLES, milliseconds, p95, quietest, show, then
from contextsage import ProvenanceStore
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db.migrate import migrations_folder
from contextsage.store.internal import RecordLog
from tests.releases.conftest import RELEASES, extract
from tests.store.builders import KEY, START, edit, engine_for

NEW_KEY = "the benchmark's second key"

# Release 0.1 does not check its key again while it finds facts, so it outlasts the rotation.
_RELEASED_READER = """
import sys, time
from contextsage import ProvenanceStore
store = ProvenanceStore(sys.argv[1], key=sys.argv[2])
for line in sys.stdin:
    start = time.perf_counter()
    assert store.trace(line.strip())
    print((time.perf_counter() - start) * 1000, flush=True)
"""


@contextmanager
def released_trace(url: str) -> Iterator[Callable[[str], float]]:
    """Gives a function that has the first release trace a value, and returns its time."""
    with tempfile.TemporaryDirectory() as folder:
        extract(RELEASES[0], folder)
        with subprocess.Popen(
            [sys.executable, "-c", _RELEASED_READER, url, KEY],
            cwd=folder,
            env={**os.environ, "PYTHONPATH": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as reader:

            def trace(value: str) -> float:
                print(value, file=reader.stdin, flush=True)
                return float(reader.stdout.readline())

            trace(COMMON_VALUE)
            yield trace


def measure_tenants(url: str, units: int) -> None:
    with (
        released_trace(url) as released,
        ProvenanceStore(url, key=NEW_KEY, old_keys=[KEY]) as store,
    ):
        rotations = []
        seconds = milliseconds(lambda: rotations.append(store.rotate_key())) / 1000
        show("`rotate_key`", f"{seconds:.1f} s for {rotations[0].chains:,} chains")
        scoped, pick = store.scoped(tenant=tenant_of(0)), random.Random(0).randrange
        _record_under_the_new_key(scoped)

        def rare() -> str:
            return rare_value(long_thread(pick(0, units, TENANTS)), 1 + pick(10))

        def time_of(value: str) -> float:
            found = []
            elapsed = milliseconds(lambda: found.extend(scoped.trace(value)))
            assert len(found) == (50 if value == COMMON_VALUE else 1)
            return elapsed

        for name, choose in (
            ("a rare value", rare),
            ("a value in every thread", lambda: COMMON_VALUE),
        ):
            batches = [
                list(
                    zip(
                        *((released(choose()), time_of(choose())) for _ in range(SAMPLES)),
                        strict=True,
                    )
                )
                for _ in range(BATCHES)
            ]
            first, second = map(p95, quietest(batches))
            show(
                f"`trace` of {name}: release 0.1, then two keys and a scope, p95",
                then(first, second),
                "≤ 1.5×",
                second <= 1.5 * first,
            )
        week = partial(store.stats, since=START + timedelta(days=min(units, DAYS) - 7))
        first, second = (min(map(milliseconds, [call] * 3)) for call in (week, store.stats))
        show("`stats` of the last week, then of the year, best of 3", then(first, second))


def _record_under_the_new_key(scoped: ProvenanceStore) -> None:
    key = Fingerprinter(NEW_KEY)
    fields = {"key_id": key.key_id, "labels": {"tenant": tenant_of(0)}}
    for _ in range(100):
        one = typical_entry(str(uuid.uuid4()))
        common = one.facts[1]._replace(fact_id=key.fact(COMMON_VALUE.lower()))
        record = one.compaction.model_copy(update=fields)
        RecordLog(scoped).append([one._replace(compaction=record, facts=[common])])


def measure_upgrade(url: str) -> None:
    """Takes the store back to the first schema, which spoils it for any other measure."""
    engine = engine_for(url)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrations_folder()))
        command.downgrade(config, "0001")
    engine.dispose()
    if not url.startswith("sqlite"):
        edit(url, "ANALYZE")
    with ProvenanceStore(url) as store:
        upgrades = []
        seconds = milliseconds(lambda: upgrades.append(store.upgrade())) / 1000
    assert upgrades[0].before == "0001"
    show("`db upgrade` from the first schema", f"{seconds:.2f} s")
