"""Entries made by hand, so that the store is tested apart from the pipeline."""

import io
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from unittest import mock

from sqlalchemy import NullPool, create_engine

from contextsage.formats.fingerprints import Fingerprinter, normalize
from contextsage.records import Compaction, Disposition, FactKind, Finding, Role
from contextsage.store import append
from contextsage.store.append import Entry, FactEntry, SourceEntry
from contextsage.store.db.tables import metadata
from contextsage.store.integrity.chain_v1 import COMPACTION, PARTS
from contextsage.store.internal import RecordLog

KEY = "a key for tests only"
SIGNER = Fingerprinter(KEY)
START = datetime(2025, 1, 1, tzinfo=UTC)
AUTHORSHIP = {
    "checker": "judge",
    "checker_model": "judge-1",
    "checker_status": "partial",
    "revised": True,
    "producer": "custom",
    "model": "writer-1",
    "prompt_id": "9d" * 16,
    "model_input_tokens": 2800,
    "model_output_tokens": 150,
    "latency_ms": 1250,
}


def fact_id(text):
    return SIGNER.fact(normalize(text))


def source(position, message_id, *, ordinal=None, role=Role.USER, derived=False, shown=True):
    return SourceEntry(
        position=position,
        ordinal=position if ordinal is None else ordinal,
        message_id=message_id,
        role=Role.SUMMARY if derived else role,
        digest=SIGNER.sign("message", ascii(message_id).encode())[:16],
        shown=shown,
        derived=derived,
    )


def fact(text, *positions, disposition="dropped", kind="value", must_keep=False, **rest):
    return FactEntry(
        fact_id=fact_id(text),
        kind=FactKind(kind),
        disposition=Disposition(disposition),
        must_keep=must_keep,
        superseded=rest.pop("superseded", False),
        mentions=[(position, 10 + position, 10 + position + len(text)) for position in positions],
        **rest,
    )


def finding(value, start=0, *, kind="identifier", checker="rules"):
    """What `entry` needs to make a finding. One without a value is about a whole statement."""
    return {
        "kind": kind,
        "span": (start, start + len(value or "A statement.")),
        "fact_id": value and fact_id(value).hex(),
        "checker": checker,
    }


def entry(summary_id, thread_id="t", *, sources=None, facts=None, step=None, **fields):
    if "findings" in fields:
        its_own = {"thread_id": thread_id, "summary_id": summary_id}
        fields["findings"] = [Finding(**its_own, **one) for one in fields["findings"]]
        fields.setdefault("finding_count", len(fields["findings"]))
    sources = [source(0, "m0"), source(1, "m1")] if sources is None else sources
    facts = [fact("ORD-1", 0, 1)] if facts is None else facts
    counts = Counter(one.disposition for one in facts)
    generation = fields.get("generation", 1)
    defaults = {
        "summary_id": summary_id,
        "thread_id": thread_id,
        "checkpoint_ns": "",
        "checkpoint_id": f"checkpoint-{generation}",
        "location": "checkpoint",
        "kind": "summary",
        "generation": generation,
        "parent_ids": [one.message_id for one in sources if one.derived and one.message_id],
        "created_at": START + timedelta(days=generation),
        "trigger_reason": "trigger",
        "validation_status": "passed",
        "recovery_status": "none_needed",
        "input_tokens": 3000,
        "output_tokens": 200,
        "source_count": len(sources),
        "must_keep_facts": sum(one.must_keep for one in facts),
        **{f"{disposition}_facts": counts[disposition] for disposition in Disposition},
        "skipped": (),
        "summary_digest": SIGNER.sign("message", ascii(summary_id).encode())[:16].hex(),
        "key_id": SIGNER.key_id,
        "trace_id": None,
        "backfilled": False,
    }
    step_id = None if step is None else f"{step:032x}"
    return Entry(Compaction(**{**defaults, **fields}), step_id, sources, facts)


def generations(thread_id="t", count=3):
    """Summaries that each replace the one before and two messages, with rows in every table."""
    for number in range(1, count + 1):
        earlier = [source(0, f"{thread_id}-s{number - 1}", derived=True)] if number > 1 else []
        yield entry(
            f"{thread_id}-s{number}",
            thread_id,
            generation=number,
            step=number,
            sources=[
                *earlier,
                source(1, f"{thread_id}-m{2 * number}", ordinal=2 * number),
                source(2, f"{thread_id}-m{2 * number + 1}", ordinal=2 * number + 1, role=Role.TOOL),
            ],
            facts=[
                fact("ORD-1", *([] if earlier else [1]), disposition="restated", must_keep=True),
                fact(f"TX-99{number}", 1, 2, quoted_in={1}),
                fact(f"FAKE-70{number}", disposition="unsourced", summary_span=(50, 58)),
            ],
            findings=[
                finding(f"FAKE-70{number}", 50),
                finding(None, 60, kind="claim", checker="judge"),
            ],
            labels={"tenant": "acme", "user": f"user of {thread_id}"},
            **AUTHORSHIP,
        )


def record(store, *entries):
    for one in entries:
        RecordLog(store).append([one])


@contextmanager
def as_format_1():
    """Makes the store write records as release 0.1 did, with nothing that format 1 lacks."""
    compaction_row, part_rows = append.compaction_row, append.part_rows

    def first_row(one):
        row = {name: cell for name, cell in compaction_row(one).items() if name in COMPACTION}
        return {**row, "chain_version": 1}

    def first_parts(one):
        return {
            table: {name: cells for name, cells in rows.items() if name in PARTS[table]}
            for table, rows in part_rows(one).items()
            if table in PARTS
        }

    with mock.patch.multiple(append, compaction_row=first_row, part_rows=first_parts):
        yield


def engine_for(url, **options):
    return create_engine(url.replace("postgresql://", "postgresql+psycopg://"), **options)


@cache
def _unpooled_engine(url):
    return engine_for(url, poolclass=NullPool)


@contextmanager
def editing(url):
    """A transaction that goes round the store, and round the foreign keys."""
    with _unpooled_engine(url).begin() as connection:
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET LOCAL session_replication_role = replica")
        yield connection


def edit(url, *statements):
    with editing(url) as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def all_pages(method, *arguments, limit):
    items, cursor = [], None
    while True:
        page = method(*arguments, limit=limit, cursor=cursor)
        assert 0 < len(page) <= limit
        items += page
        if (cursor := page.next_cursor) is None:
            return items


def rows_of(url, table):
    with editing(url) as connection:
        query = table.select().order_by(*table.primary_key)
        return [dict(row) for row in connection.execute(query).mappings()]


def all_rows(url):
    return {table.name: rows_of(url, table) for table in metadata.sorted_tables}


def summary_ids(records):
    return [one.summary_id for one in records]


def thread_ids(values):
    return [one.thread_id for one in values]


def exported(store, format="jsonl", **filters):
    file = io.StringIO(newline="")
    store.export(file, format, **filters)
    return file.getvalue()


READS = {
    "exists": lambda store: store.exists(),
    "threads": lambda store: store.threads(),
    "history": lambda store: store.history("t"),
    "compaction": lambda store: store.compaction("t-s2"),
    "facts": lambda store: store.facts("t-s2"),
    "findings": lambda store: store.findings(kind="claim", since=START),
    "findings in a thread": lambda store: store.findings("t"),
    "flagged": lambda store: store.history("t", flagged=True),
    "lineage": lambda store: store.lineage("t-s3"),
    "trace": lambda store: store.trace("ORD-1 and TX-992"),
    "trace in a thread": lambda store: store.trace("TX-992", "t"),
    "verify": lambda store: store.verify(heads=store.heads()),
    "heads": lambda store: store.heads(),
    "dry run": lambda store: store.prune(timedelta(0), dry_run=True),
    "export": exported,
    "export of a thread": lambda store: exported(store, "csv", thread_id="t", unsourced=True),
    "sourced": lambda store: RecordLog(store).sourced("t", ["ord-1"]),
    "stats": lambda store: [store.stats(by) for by in ("model", "prompt", "day", "tenant")],
    "by label": lambda store: store.threads(labels={"tenant": "acme"}),
    "trace in a scope": lambda store: store.scoped(tenant="acme").trace("TX-992"),
    "records": lambda store: RecordLog(store).records("t"),
}


def everything_read(store):
    """The answer to each kind of query, for a store that holds `generations("t")`."""
    return {name: read(store) for name, read in READS.items()}
