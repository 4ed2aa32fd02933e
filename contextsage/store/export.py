"""Writes records as JSON Lines, CSV and PROV-JSON."""

import csv
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, TextIO
from urllib.parse import quote

from sqlalchemy import Connection, Table, exists

from contextsage.errors import ConfigurationError
from contextsage.records import Compaction, Source
from contextsage.store.db import tables
from contextsage.store.db.database import Database
from contextsage.store.db.tables import AnySelect
from contextsage.store.queries import facts, findings, history, reading
from contextsage.store.queries.paging import Filters

if TYPE_CHECKING:
    from prov.model import ProvDocument

Format = Literal["jsonl", "csv", "prov"]

_CSV_COLUMNS = [
    name for name in Compaction.model_fields if name not in ("sources", "facts", "findings")
]
# What a spreadsheet would run as a formula, or turn into a number or date that reads differently.
_NOT_PLAIN_TEXT = re.compile(
    r"""
      [\s'=+\-@＝＋－＠]
    | (?![1-9]\d{0,10}\Z)
      (?: [$€£(.]? \d [-\d/.:,% )]* (?: e[-+]?\d+ | [ap]m )?
        | (?:\d+[-/ ]?)? (?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/ ]?\d+
        | true | false
      )\Z
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PROV_ACTIVITY_FIELDS = {
    "thread_id",
    "kind",
    "generation",
    "checkpoint_ns",
    "checkpoint_id",
    "trigger_reason",
    "validation_status",
    "recovery_status",
    "input_tokens",
    "output_tokens",
    "dropped_facts",
    "unsourced_facts",
    "backfilled",
    "superseded",
    "finding_count",
    "checker",
    "checker_model",
    "checker_status",
    "revised",
    "producer",
    "model",
    "prompt_id",
    "model_input_tokens",
    "model_output_tokens",
    "latency_ms",
}


def export_records(
    database: Database, file: TextIO, format: Format, thread_id: str | None, filters: Filters
) -> int:
    """Writes the records that meet the filters, superseded ones too, and counts them."""
    if format not in _WRITERS:
        raise ConfigurationError(f"format must be one of {', '.join(_WRITERS)}, not {format!r}")
    written = 0

    def records() -> Generator[Compaction, None, None]:
        nonlocal written
        with database.reading() as connection:
            if connection is None:
                return
            with _stream(connection, thread_id, filters, whole=format != "csv") as found:
                for record in found:
                    written += 1
                    yield record

    # The file is written outside the generator, so its errors are not taken for the store's.
    with closing(records()) as stream:
        _WRITERS[format](stream, file)
    return written


@contextmanager
def _stream(
    connection: Connection, thread_id: str | None, filters: Filters, *, whole: bool
) -> Iterator[Iterator[Compaction]]:
    conditions = filters.conditions()

    def narrow(query: AnySelect, table: Table) -> AnySelect:
        query = query.where(*filters.select_threads(connection, thread_id, table))
        if table is tables.compactions:
            query = query.where(*conditions)
        elif conditions:
            query = query.where(exists().where(facts.same(table, tables.compactions), *conditions))
        return query.order_by(*table.primary_key)

    queries = [
        narrow(history.RECORDS, tables.compactions),
        narrow(history.PARENTS, tables.parents),
        narrow(history.LABELS, tables.labels),
    ]
    if whole:
        queries += [
            narrow(history.SOURCES, tables.sources),
            narrow(facts.FACTS, tables.facts),
            narrow(facts.MENTIONS, tables.mentions),
            narrow(findings.FINDINGS, tables.findings),
        ]
    with reading.merge_by_record(connection, queries) as found:
        yield (_build_record(*rows) for rows in found if rows[0])


def _build_record(
    records: reading.Rows, parents: reading.Rows, labels: reading.Rows, *rest: reading.Rows
) -> Compaction:
    record = records[0]
    sources, fact_rows, mentions, its_findings = rest or ([], [], [], [])
    its_facts = reading.facts_of(record, fact_rows, mentions)
    return reading.compaction_of(record, parents, labels, sources, its_facts, its_findings)


def _write_json_lines(records: Iterable[Compaction], file: TextIO) -> None:
    # All ASCII, so that an ID cannot hold a line separator or steer a terminal.
    for record in records:
        file.write(json.dumps(record.model_dump(mode="json"), separators=(",", ":")) + "\n")


def _write_csv(records: Iterable[Compaction], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_COLUMNS)
    for record in records:
        fields = record.model_dump(mode="json")
        writer.writerow(_format_cell(fields[name]) for name in _CSV_COLUMNS)


def _format_cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value) if value else ""
    if isinstance(value, str) and _NOT_PLAIN_TEXT.match(value):
        return f"'{value}"
    return value


def _write_prov(records: Iterable[Compaction], file: TextIO) -> None:
    """Writes one W3C PROV document, which the library builds in memory.

    Messages, facts and findings are its entities, and compactions are its activities.
    """
    try:
        from prov.model import ProvDocument
    except ImportError as error:
        raise ConfigurationError(
            "the prov format needs the prov library: install ContextSage with its `prov` extra"
        ) from error
    document = ProvDocument()
    document.add_namespace("cs", "urn:contextsage:")
    for record in records:
        made, sources = _add_prov_messages(document, record)
        _add_prov_facts(document, record, made, sources)
        _add_prov_findings(document, record, made)
    file.write(f"{document.unified().serialize(format='json')}\n")


def _add_prov_messages(document: "ProvDocument", record: Compaction) -> tuple[str, dict[int, str]]:
    """Adds a record's messages. Returns the new one's name, and the sources' by position."""
    fields = record.model_dump(mode="json", include=_PROV_ACTIVITY_FIELDS, exclude_none=True)
    activity = _prov_name("compaction", record.thread_id, record.summary_id)
    attributes = {f"cs:{name}": value for name, value in fields.items()}
    attributes |= {_prov_name("label", name): value for name, value in record.labels.items()}
    document.activity(activity, endTime=record.created_at, other_attributes=attributes)
    made = _prov_name("message", record.thread_id, record.summary_id, record.summary_digest)
    document.entity(made, {"cs:message_id": record.summary_id})
    document.wasGeneratedBy(made, activity, record.created_at)
    names = {}
    for source in record.sources:
        name = names[source.position] = _prov_source_name(record, source)
        known = {"cs:message_id": source.message_id} if source.message_id else {}
        document.entity(name, {**known, "cs:role": source.role.value})
        document.used(activity, name, other_attributes={"cs:shown": source.shown})
        document.wasDerivedFrom(made, name, activity)
    return made, names


def _add_prov_facts(
    document: "ProvDocument", record: Compaction, made: str, sources: dict[int, str]
) -> None:
    for fact in record.facts:
        if fact.must_keep or fact.disposition not in facts.ORDINARY_DISPOSITIONS:
            name = _prov_name("fact", record.thread_id, fact.fact_id)
            document.entity(name, {"cs:kind": fact.kind.value})
            fate = {"cs:disposition": fact.disposition.value}
            document.wasInfluencedBy(made, name, other_attributes=fate)
            for mention in fact.mentions:
                span = {"cs:start": mention.start, "cs:end": mention.end}
                document.wasQuotedFrom(name, sources[mention.position], other_attributes=span)


def _add_prov_findings(document: "ProvDocument", record: Compaction, made: str) -> None:
    for number, finding in enumerate(record.findings):
        name = _prov_name("finding", record.thread_id, record.summary_id, str(number))
        value = {"cs:fact_id": finding.fact_id} if finding.fact_id else {}
        document.entity(
            name, {"cs:kind": finding.kind.value, "cs:checker": finding.checker.value, **value}
        )
        span = {"cs:start": finding.span[0], "cs:end": finding.span[1]}
        document.wasInfluencedBy(name, made, other_attributes=span)


def _prov_source_name(record: Compaction, source: Source) -> str:
    # The digest tells apart two versions of a message that was edited under one ID.
    identity = source.message_id or f"{record.summary_id}#{source.position}"
    return _prov_name("message", record.thread_id, identity, source.digest)


def _prov_name(*parts: str) -> str:
    return "cs:" + "/".join(quote(part, safe="") for part in parts)


_WRITERS: dict[str, Callable[[Iterable[Compaction], TextIO], None]] = {
    "jsonl": _write_json_lines,
    "csv": _write_csv,
    "prov": _write_prov,
}
