"""`threads`, `history` and `show`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Argument

from contextsage.cli import options, terminal, times
from contextsage.cli.results import listed
from contextsage.cli.status import Status
from contextsage.cli.stores import chosen_thread, existing_store
from contextsage.records import Compaction, Disposition, Fact, Source, Thread


def threads(
    thread: options.InThread = None,
    since: options.Since = None,
    until: options.Until = None,
    unsourced: options.Unsourced = False,
    failed: options.Failed = False,
    limit: options.Limit = options.PAGE_LENGTH,
    cursor: options.Cursor = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """List the threads that have records."""
    with existing_store(db) as store:
        page = store.threads(
            thread_id=thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
            limit=limit,
            cursor=cursor,
        )
    return listed("threads", page, draw_threads, as_json, "No thread has such a record.")


def history(
    thread: options.ThreadArgument = None,
    since: options.Since = None,
    until: options.Until = None,
    unsourced: options.Unsourced = False,
    failed: options.Failed = False,
    superseded: Annotated[
        bool, options.flag("--superseded", help="Include attempts that a retry replaced.")
    ] = False,
    limit: Annotated[int | None, options.LIMIT] = None,
    cursor: options.Cursor = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """List a thread's compactions, oldest first."""
    with existing_store(db) as store:
        thread = chosen_thread(store, thread, "`history THREAD`")
        page = store.history(
            thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
            include_superseded=superseded,
            limit=limit,
            cursor=cursor,
        )
    nothing = f"Thread {thread} has no such record."
    return listed("compactions", page, draw_history, as_json, nothing)


def show(
    summary_id: Annotated[str, Argument(metavar="SUMMARY", help="A summary ID from `history`.")],
    thread: options.InThread = None,
    all_facts: Annotated[
        bool,
        options.flag("--all-facts", help="List every fact, not just must-keep and unsourced ones."),
    ] = False,
    lineage: Annotated[
        bool, options.flag("--lineage", help="List the original messages of all generations.")
    ] = False,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """Show one compaction, with the messages it replaced and its facts."""
    with existing_store(db) as store:
        record = store.compaction(summary_id, thread)
        where = record.summary_id, record.thread_id
        sources = tuple(store.lineage(*where)) if lineage else record.sources
        facts = tuple(store.facts(*where)) if all_facts else record.facts
    if as_json:
        terminal.emit(record.model_copy(update={"sources": sources, "facts": facts}))
        return Status.OK
    terminal.fields((name, value) for name, value in _particulars(record) if value)
    terminal.heading("Original messages" if lineage else "Replaced messages")
    _draw_sources(sources)
    if facts:
        terminal.heading("Facts" if all_facts else "Must-keep and unsourced facts")
        _draw_facts(facts)
    return Status.OK


def draw_threads(found: Sequence[Thread]) -> None:
    """A row for each."""
    terminal.table(
        ["Thread", "Compactions", "First", "Last"],
        (
            [one.thread_id, one.compactions, times.shown(one.first_at), times.shown(one.last_at)]
            for one in found
        ),
    )


def draw_history(records: Sequence[Compaction]) -> None:
    """A row for each."""
    terminal.table(
        ["Gen", "Summary", "Time", "Replaced", "Tokens", "Validation", "Notes"],
        (
            [
                record.generation,
                record.summary_id,
                times.shown(record.created_at),
                record.source_count,
                _tokens(record),
                record.validation_status,
                ", ".join(_notes(record)),
            ]
            for record in records
        ),
    )


def _tokens(record: Compaction) -> str:
    return f"{record.input_tokens:,} -> {record.output_tokens:,}"


def _notes(record: Compaction) -> Iterator[str]:
    notes = {
        record.kind.value: record.kind != "summary",
        f"{record.unsourced_facts} unsourced": record.unsourced_facts,
        "model failed": record.recovery_status == "trimmed_fallback",
        "gap before it": record.missing_parent_ids,
        "limit reached": record.skipped,
        "backfilled": record.backfilled,
        "superseded": record.superseded,
        f"in {record.checkpoint_ns}": record.checkpoint_ns,
    }
    return (note for note, applies in notes.items() if applies)


def _particulars(record: Compaction) -> list[tuple[str, object]]:
    return [
        ("Summary", record.summary_id),
        ("Thread", record.thread_id),
        ("Generation", record.generation),
        ("Time", times.shown(record.created_at)),
        ("Reason", record.trigger_reason),
        ("Tokens", _tokens(record)),
        ("Validation", f"{record.validation_status} ({record.recovery_status})"),
        (
            "Facts",
            f"{record.summarized_facts} summarized, {record.restated_facts} restated, "
            f"{record.dropped_facts} dropped, {record.unsourced_facts} unsourced",
        ),
        ("Sources in", f"{record.location} {record.checkpoint_id or ''}"),
        ("Builds on", ", ".join(record.parent_ids)),
        ("Unrecorded", ", ".join(record.missing_parent_ids)),
        ("Limits", ", ".join(record.skipped)),
        ("Trace", record.trace_id),
        ("Notes", ", ".join(_notes(record))),
    ]


def _draw_sources(sources: Sequence[Source]) -> None:
    terminal.table(
        ["Position", "Message", "Role", "Shown to the model"],
        ([one.position, one.message_id, one.role, "yes" if one.shown else "no"] for one in sources),
    )


def _draw_facts(facts: Sequence[Fact]) -> None:
    terminal.table(
        ["Fact", "Kind", "Fate", "Must keep", "First in"],
        (
            [
                fact.fact_id,
                fact.kind,
                f"{fact.disposition}{', corrected' if fact.superseded else ''}",
                "yes" if fact.must_keep else "no",
                _first_in(fact),
            ]
            for fact in facts
        ),
    )


def _first_in(fact: Fact) -> str | None:
    if fact.mentions:
        return fact.mentions[0].message_id
    return None if fact.disposition is Disposition.UNSOURCED else "an earlier generation"
