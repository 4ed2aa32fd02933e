"""Makes the frozen store of a new schema revision: python -m tests.store.freeze

A frozen store stands for the databases that users have, so one that exists is never made again.
"""

import itertools
import json
import shutil
import tempfile
from pathlib import Path

from contextsage import ProvenanceStore, records
from contextsage.formats.fingerprints import Fingerprinter
from contextsage.store.db import migrate
from tests.store.builders import KEY, entry, exported, fact, finding, generations, record, source

FROZEN = Path(__file__).with_name("frozen")
OLD_KEY = "an earlier key for tests"

_STATUSES = {
    "kind": records.CompactionKind,
    "location": records.Location,
    "trigger_reason": records.TriggerReason,
    "validation_status": records.ValidationStatus,
    "recovery_status": records.RecoveryStatus,
    "checker": records.CheckerKind,
    "checker_status": records.CheckerStatus,
}


def with_a_fold_and_a_retry():
    yield from generations("t", 2)
    big = [source(3, "big", ordinal=7, role=records.Role.TOOL)]
    yield entry("fold", kind="fold", generation=3, sources=big, facts=[fact("JOB-5001", 3)])
    sources = [
        source(0, "t-s2", derived=True),
        source(1, None, ordinal=6, shown=False),
        source(2, "fold", ordinal=7, derived=True),
    ]
    for summary_id, value in (("attempt", "TX-404"), ("retry", "$1,819.92")):
        yield entry(summary_id, generation=3, step=3, sources=sources, facts=[fact(value, 1)])


def with_every_code():
    sources = [source(n, f"m{n}", role=role) for n, role in enumerate(records.Role)]
    sources.append(source(len(sources), "never recorded", derived=True))
    facts = [
        fact(f"{kind} {fate}", 0, kind=kind, disposition=fate, must_keep=True, superseded=True)
        for kind, fate in itertools.product(records.FactKind, records.Disposition)
    ]
    findings = [
        finding(f"{kind} {checker}", kind=kind, checker=checker)
        for kind, checker in itertools.product(records.FindingKind, records.CheckerKind)
    ]
    for number, limit in enumerate(records.Limit):
        yield entry(
            f"s{number}",
            "会话 'ü' 100%",
            sources=sources if number == 0 else [],
            facts=facts if number == 0 else [],
            findings=findings if number == 0 else [],
            labels={"租户": "'ü' 100%", "Zone": "", "area": "7"},
            skipped=[limit],
            checkpoint_ns="tools:1",
            checkpoint_id=None,
            trace_id="ab" * 16,
            backfilled=True,
            **{name: list(enum)[number % len(enum)] for name, enum in _STATUSES.items()},
        )


def main():
    folder = FROZEN / migrate.REVISION
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        with ProvenanceStore(Path(scratch, "store.db"), key=OLD_KEY) as store:
            record(store, entry("s", "before a rotation", key_id=Fingerprinter(OLD_KEY).key_id))
            store.forget("erased before a rotation")
        with ProvenanceStore(Path(scratch, "store.db"), key=KEY, old_keys=[OLD_KEY]) as store:
            store.rotate_key()
            record(store, *with_a_fold_and_a_retry(), *with_every_code(), *generations("erased"))
            heads = "".join(f"{json.dumps(head.model_dump())}\n" for head in store.heads())
            store.forget("erased")
            (folder / "records.jsonl").write_text(exported(store))
        # Git ignores the usual endings of databases and keys.
        shutil.copy(store.location, folder / "store.sqlite3")
    (folder / "heads.jsonl").write_text(heads)
    (folder / "key.txt").write_text(f"{KEY}\n")
    (folder / "old-keys.txt").write_text(f"{OLD_KEY}\n")


if __name__ == "__main__":
    main()
