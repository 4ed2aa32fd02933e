"""Holds the commands that list and show records: `threads`, `history` and `show`."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from typer import Argument

from contextsage.cli import options
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import print_list
from contextsage.cli.stores import choose_thread, open_existing_store
from contextsage.formats.making import OWN_PRODUCER
from contextsage.records import (
    Compaction,
    CompactionKind,
    Disposition,
    Fact,
    Limit,
    Location,
    Source,
    Thread,
)

_LIMIT_NOTES = {
    Limit.MISSING_SOURCES: "not checked: sources missing",
    Limit.SUMMARY_UNREADABLE: "not checked: summary unreadable",
}


def threads(
    thread: options.InThread = None,
    since: options.Since = None,
    until: options.Until = None,
    unsourced: options.Unsourced = False,
    failed: options.Failed = False,
    flagged: options.Flagged = False,
    limit: options.MaxResults = options.PAGE_LENGTH,
    cursor: options.Cursor = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """List the threads that have records."""
    with open_existing_store(db, label) as store:
        page = store.threads(
            thread_id=thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
            flagged=flagged,
            labels=options.parse_labels(label),
            limit=limit,
            cursor=cursor,
        )
    return print_list("threads", page, draw_threads, as_json, "No thread has such a record.")


def history(
    thread: options.ThreadArgument = None,
    since: options.Since = None,
    until: options.Until = None,
    unsourced: options.Unsourced = False,
    failed: options.Failed = False,
    flagged: options.Flagged = False,
    superseded: Annotated[
        bool, options.make_flag("--superseded", help="Include attempts that a retry replaced.")
    ] = False,
    limit: Annotated[int | None, options.MAX_RESULTS] = None,
    cursor: options.Cursor = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """List a thread's compactions, oldest first."""
    with open_existing_store(db, label) as store:
        thread = choose_thread(store, thread, "`history THREAD`")
        page = store.history(
            thread,
            since=since,
            until=until,
            unsourced=unsourced,
            failed=failed,
            flagged=flagged,
            labels=options.parse_labels(label),
            include_superseded=superseded,
            limit=limit,
            cursor=cursor,
        )
    nothing = f"Thread {thread} has no such record."
    return print_list("compactions", page, draw_history, as_json, nothing)


def show(
    summary_id: Annotated[str, Argument(metavar="SUMMARY", help="A summary ID from `history`.")],
    thread: options.InThread = None,
    all_facts: Annotated[
        bool,
        options.make_flag(
            "--all-facts", help="List every fact, not just must-keep and unsourced ones."
        ),
    ] = False,
    lineage: Annotated[
        bool, options.make_flag("--lineage", help="List the original messages of all generations.")
    ] = False,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Show one compaction, with the messages it replaced and its facts."""
    with open_existing_store(db, label) as store:
        record = store.compaction(summary_id, thread)
        where = record.summary_id, record.thread_id
        sources = tuple(store.lineage(*where)) if lineage else record.sources
        facts = tuple(store.facts(*where)) if all_facts else record.facts
    if as_json:
        terminal.print_json(record.model_copy(update={"sources": sources, "facts": facts}))
        return ExitCode.OK
    terminal.draw_fields((name, value) for name, value in _list_details(record) if value)
    terminal.draw_heading("Original messages" if lineage else "Replaced messages")
    _draw_sources(sources, record)
    if record.findings:
        terminal.draw_heading("Findings")
        terminal.draw_table(
            ["Kind", "Checker", "Characters", "Fact"],
            (
                [one.kind, one.checker, "{} to {}".format(*one.span), one.fact_id]
                for one in record.findings
            ),
        )
    if facts:
        terminal.draw_heading("Facts" if all_facts else "Must-keep and unsourced facts")
        _draw_facts(facts)
    return ExitCode.OK


def draw_threads(found: Sequence[Thread]) -> None:
    """Prints a table with a row for each thread."""
    terminal.draw_table(
        ["Thread", "Compactions", "First", "Last"],
        (
            [
                one.thread_id,
                one.compactions,
                options.format_moment(one.first_at),
                options.format_moment(one.last_at),
            ]
            for one in found
        ),
    )


def draw_history(records: Sequence[Compaction]) -> None:
    """Prints a table with a row for each compaction."""
    terminal.draw_table(
        ["Gen", "Summary", "Time", "Replaced", "Tokens", "Validation", "Notes"],
        (
            [
                record.generation,
                record.summary_id,
                options.format_moment(record.created_at),
                record.source_count,
                _format_tokens(record),
                record.validation_status,
                ", ".join(_list_notes(record)),
            ]
            for record in records
        ),
    )


def _format_tokens(record: Compaction) -> str:
    return f"{record.input_tokens:,} -> {record.output_tokens:,}"


def _format_usage(record: Compaction) -> str | None:
    if record.model_input_tokens is None or record.model_output_tokens is None:
        return None
    return f"{record.model_input_tokens:,} tokens in, {record.model_output_tokens:,} out"


def _list_notes(record: Compaction) -> Iterator[str]:
    notes = {
        "trim without a summary" if record.kind is CompactionKind.TRIM else record.kind.value: (
            record.kind is not CompactionKind.SUMMARY
        ),
        terminal.format_count(record.finding_count or 0, "finding"): record.finding_count,
        f"{record.unsourced_facts} unsourced": record.unsourced_facts,
        "revised": record.revised,
        f"checker {record.checker_status}": record.checker_status not in (None, "complete"),
        "model failed": record.recovery_status == "trimmed_fallback",
        "gap before it": record.missing_parent_ids,
        **{note: limit in record.skipped for limit, note in _LIMIT_NOTES.items()},
        "limit reached": set(record.skipped).difference(_LIMIT_NOTES),
        "imported" if record.location is Location.LOG else "backfilled": record.backfilled,
        f"by {record.producer}": record.producer not in (None, OWN_PRODUCER),
        "superseded": record.superseded,
        f"in {record.checkpoint_ns}": record.checkpoint_ns,
    }
    return (note for note, applies in notes.items() if applies)


def _list_details(record: Compaction) -> list[tuple[str, object]]:
    return [
        ("Trim" if record.kind is CompactionKind.TRIM else "Summary", record.summary_id),
        ("Thread", record.thread_id),
        *(("Label", f"{name}={value}") for name, value in record.labels.items()),
        ("Generation", record.generation),
        ("Time", options.format_moment(record.created_at)),
        ("Reason", record.trigger_reason),
        ("Tokens", _format_tokens(record)),
        ("Producer", record.producer),
        ("Model", record.model),
        ("Prompt", record.prompt_id),
        ("Usage", _format_usage(record)),
        ("Took", record.latency_ms and f"{record.latency_ms:,} ms"),
        ("Validation", f"{record.validation_status} ({record.recovery_status})"),
        ("Facts", _count_facts(record)),
        ("Checker", record.checker and f"{record.checker} {record.checker_model or ''}"),
        ("Sources in", f"{record.location} {record.checkpoint_id or ''}"),
        ("Builds on", ", ".join(record.parent_ids)),
        ("Unrecorded", ", ".join(record.missing_parent_ids)),
        ("Limits", ", ".join(record.skipped)),
        ("Trace", record.trace_id),
        ("Notes", ", ".join(_list_notes(record))),
    ]


def _count_facts(record: Compaction) -> str:
    if Limit.SUMMARY_UNREADABLE in record.skipped:
        return "their fate is unknown, since the summary cannot be read"
    if record.kind is CompactionKind.TRIM:
        return f"{record.dropped_facts} dropped"
    return (
        f"{record.summarized_facts} summarized, {record.restated_facts} restated, "
        f"{record.dropped_facts} dropped, {record.unsourced_facts} unsourced"
    )


def _draw_sources(sources: Sequence[Source], record: Compaction) -> None:
    """Nothing says which sources the model saw if the record was made after the event."""
    if record.backfilled or record.producer not in (None, OWN_PRODUCER):
        rows = ([one.position, one.message_id, one.role] for one in sources)
        terminal.draw_table(["Position", "Message", "Role"], rows)
        return
    terminal.draw_table(
        ["Position", "Message", "Role", "Shown to the model"],
        ([one.position, one.message_id, one.role, "yes" if one.shown else "no"] for one in sources),
    )


def _draw_facts(facts: Sequence[Fact]) -> None:
    terminal.draw_table(
        ["Fact", "Kind", "Fate", "Must keep", "First in"],
        (
            [
                fact.fact_id,
                fact.kind,
                f"{fact.disposition}{', corrected' if fact.superseded else ''}",
                "yes" if fact.must_keep else "no",
                _describe_origin(fact),
            ]
            for fact in facts
        ),
    )


def _describe_origin(fact: Fact) -> str | None:
    if fact.mentions:
        return fact.mentions[0].message_id
    is_carried = fact.disposition.is_recognized and fact.disposition is not Disposition.UNSOURCED
    return "an earlier generation" if is_carried else None
