"""Records as JSON Lines, CSV and PROV-JSON."""

import csv
import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal, TextIO

from sqlalchemy import Connection, Table, exists, select

from contextsage.errors import ConfigurationError
from contextsage.records import Compaction
from contextsage.store import facts, history, scanning, tables, values
from contextsage.store.database import Database
from contextsage.store.filters import Filters
from contextsage.store.prov_json import write_prov
from contextsage.store.tables import AnySelect
from contextsage.store.threads import key_of

Format = Literal["jsonl", "csv", "prov"]

_CSV_COLUMNS = [name for name in Compaction.model_fields if name not in ("sources", "facts")]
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


def export(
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
    thread_key = None if thread_id is None else key_of(connection, thread_id)

    def narrowed(query: AnySelect, table: Table) -> AnySelect:
        if thread_id is not None:
            query = query.where(table.c.thread_key == thread_key)
        if table is tables.compactions:
            query = query.where(*conditions)
        elif conditions:
            query = query.where(exists().where(facts.same(table, tables.compactions), *conditions))
        return query.order_by(*table.primary_key)

    queries = [
        narrowed(history.RECORDS, tables.compactions),
        narrowed(history.PARENTS, tables.parents),
    ]
    if whole:
        queries += [
            narrowed(select(tables.sources), tables.sources),
            narrowed(facts.FACTS, tables.facts),
            narrowed(facts.MENTIONS, tables.mentions),
        ]
    with scanning.merged(connection, queries) as found:
        yield (_record(*rows) for rows in found if rows[0])


def _record(record: scanning.Rows, parents: scanning.Rows, *rest: scanning.Rows) -> Compaction:
    sources, its_facts, mentions = rest or ([], [], [])
    return values.compaction_of(
        record[0], parents, sources, values.facts_of(record[0], its_facts, mentions)
    )


def _write_json_lines(records: Iterable[Compaction], file: TextIO) -> None:
    # All ASCII, so that an ID cannot hold a line separator or steer a terminal.
    for record in records:
        file.write(json.dumps(record.model_dump(mode="json"), separators=(",", ":")) + "\n")


def _write_csv(records: Iterable[Compaction], file: TextIO) -> None:
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_CSV_COLUMNS)
    for record in records:
        fields = record.model_dump(mode="json")
        writer.writerow(_cell(fields[name]) for name in _CSV_COLUMNS)


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return json.dumps(value) if value else ""
    if isinstance(value, str) and _NOT_PLAIN_TEXT.match(value):
        return f"'{value}"
    return value


_WRITERS: dict[str, Callable[[Iterable[Compaction], TextIO], None]] = {
    "jsonl": _write_json_lines,
    "csv": _write_csv,
    "prov": write_prov,
}
