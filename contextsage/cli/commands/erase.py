"""Holds the commands that erase: `forget` and `prune`."""

import os
import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from contextsage.cli import options
from contextsage.cli.commands.records import draw_threads
from contextsage.cli.content import Content, open_content
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_existing_store
from contextsage.errors import ConfigurationError
from contextsage.records import Erasure, LabelErasure, Location, Pruning, Thread
from contextsage.sources.connect import CheckpointDatabase, StorageDatabase

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_DECLINED = "Nothing was erased."
_LOGS_REMAIN = (
    "No log was changed, so the messages remain there. `import` will not record them again."
)

DryRun = Annotated[bool, options.make_flag("--dry-run", help="List the threads; erase nothing.")]


class _Place(NamedTuple):
    """Describes a database of messages that a command deletes from."""

    noun: str
    database: CheckpointDatabase | StorageDatabase
    variable: str | None
    """This is the environment's variable, if that names the database."""

    def __str__(self) -> str:
        location = self.database.location
        return f"{location}, which {self.variable} names" if self.variable else location

    def finish(self, deleted: bool) -> dict[str, Any]:
        """Purges the database, and returns its part of the receipt."""
        return {
            "location": self.database.location,
            "from_environment": bool(self.variable),
            "deleted": deleted,
            "purged": self.database.purge(),
        }


def forget(
    thread: Annotated[str | None, Argument(metavar="THREAD", help="The thread's ID.")] = None,
    label: options.Label = None,
    dry_run: DryRun = False,
    yes: options.Yes = False,
    db: options.Db = None,
    checkpoints: options.CheckpointsUrl = None,
    storage: options.StorageUrl = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Erase a thread's records, and with --checkpoints or CONTEXTSAGE_CHECKPOINTS its messages.

    --storage and CONTEXTSAGE_STORAGE do the same.

    With --label and no thread, erase every thread that has those labels.
    """
    labels = options.parse_labels(label)
    if thread is None and not labels:
        raise ConfigurationError("name a thread, or pass --label NAME=VALUE")
    with (
        open_existing_store(db, None if thread is None else label) as store,
        open_content(checkpoints, storage, "read" if dry_run else "change") as content,
    ):
        places = _list_places(content, checkpoints, storage)
        eraser = content.make_recovery(store) if places else store
        if thread is not None:
            if labels and not store.threads(thread_id=thread):
                return report_nothing(f"Thread {thread} has no record with those labels.")
            extent = _describe_thread(store, thread, places)
            if dry_run:
                return _print_plan(f"Would erase thread {thread}: {extent}.", [thread], as_json)
            if not yes and not _confirm(f"Erase thread {thread} for good: {extent}?"):
                return report_nothing(_DECLINED)
            logged = _count_logged(store, [thread])
            receipt = eraser.forget(thread)
            return _print_receipt(receipt, [receipt], store, places, as_json, logged)
        plan = eraser.forget_labelled(labels, dry_run=True)
        if dry_run or not yes:
            extent = _describe_extent(plan.records, len(plan.thread_ids)) + _mention(
                places, "their"
            )
            if dry_run:
                return _print_plan(f"Would erase {extent}.", plan.thread_ids, as_json, plan)
            if plan.thread_ids and not _confirm(f"Erase for good {extent}?"):
                return report_nothing(_DECLINED)
        logged = _count_logged(store, plan.thread_ids)
        whole = eraser.forget_labelled(labels)
        return _print_receipt(whole, whole.erasures, store, places, as_json, logged)


def prune(
    older_than: Annotated[
        timedelta,
        Option(
            "--older-than",
            parser=options.parse_age,
            metavar="AGE",
            help="How long a thread has had no compaction, such as 90d, 12w or 36h.",
        ),
    ],
    label: options.Label = None,
    dry_run: DryRun = False,
    yes: options.Yes = False,
    db: options.Db = None,
    storage: options.StorageUrl = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Erase the records of idle threads, and with --storage their messages there.

    On a terminal, it asks first.
    """
    idle: list[Thread] = []
    with (
        open_existing_store(db, label) as store,
        open_content(None, storage, "read" if dry_run else "change") as content,
    ):
        places = _list_places(content, None, storage)
        eraser = content.make_recovery(store) if places else store
        if not (dry_run or yes) and sys.stdin.isatty():
            extent = _describe_pruning(eraser.prune(older_than, dry_run=True), places)
            if extent and not _confirm(f"Erase {extent} for good?"):
                return report_nothing(_DECLINED)
        with terminal.show_progress("Pruning") as advance:

            def collect_thread(thread: Thread, done: int, total: int) -> None:
                idle.append(thread)
                advance(done, total)

            result = eraser.prune(older_than, dry_run=dry_run, progress=collect_thread)
        extent = _describe_pruning(result, places)
        deletions = {} if dry_run else {one.noun: one.finish(bool(extent)) for one in places}
    if as_json:
        names = [one.thread_id for one in idle]
        terminal.print_json({**result.model_dump(), "thread_ids": names, **deletions})
    elif extent and dry_run:
        if idle:
            draw_threads(idle)
            terminal.say()
        terminal.say(f"Would erase {extent}.")
    elif extent:
        terminal.say(f"Erased {extent}. Their checkpoints remain, as do any logs.")
        _draw_purge(result.purged, store.location, "prune")
        for deletion in deletions.values():
            _draw_purge(deletion["purged"], deletion["location"], "prune")
    return ExitCode.OK if extent else report_nothing("No thread has been idle for that long.")


def _list_places(content: Content, checkpoints: str | None, storage: str | None) -> list[_Place]:
    named = [
        ("checkpoints", content.checkpoints, checkpoints, options.CHECKPOINTS_VARIABLE),
        ("storage", content.storage, storage, options.STORAGE_VARIABLE),
    ]
    return [
        _Place(noun, database, variable if address == os.environ.get(variable) else None)
        for noun, database, address, variable in named
        if database
    ]


def _count_logged(store: "ProvenanceStore", thread_ids: Iterable[str]) -> int:
    """Counts the threads whose messages are in a coding agent's log."""
    from contextsage.store.internal import RecordLog

    return sum(Location.LOG in RecordLog(store).locations(one).values() for one in thread_ids)


def _mention(places: Iterable[_Place], whose: str) -> str:
    return "".join(f", and {whose} {place.noun} in {place}" for place in places)


def _describe_thread(store: "ProvenanceStore", thread: str, places: Sequence[_Place]) -> str:
    records = sum(one.compactions for one in store.threads(thread_id=thread))
    return format_count(records, "record") + _mention(places, "its")


def _describe_extent(records: int, threads: int) -> str:
    return f"{format_count(records, 'record')} of {format_count(threads, 'thread')}"


def _describe_pruning(pruning: Pruning, places: Sequence[_Place]) -> str:
    """Returns nothing if no thread is idle."""
    if not (pruning.threads or pruning.unrecorded_threads):
        return ""
    extent = _describe_extent(pruning.records, pruning.threads) + _mention(places, "their")
    if others := pruning.unrecorded_threads:
        extent += f", with that of {format_count(others, 'thread')} without records"
    return extent


def _confirm(question: str) -> bool:
    print(f"{terminal.escape(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        terminal.note("")
    if not answer:
        raise ConfigurationError("there was no answer, so nothing was erased: pass --yes")
    return answer.strip().lower() in ("y", "yes")


def _print_plan(
    sentence: str, thread_ids: Sequence[str], as_json: bool, plan: LabelErasure | None = None
) -> ExitCode:
    if as_json:
        terminal.print_json(plan or {"thread_ids": thread_ids, "dry_run": True})
    elif thread_ids:
        for thread_id in thread_ids if plan else ():
            terminal.say(thread_id)
        terminal.say(sentence)
    return ExitCode.OK if thread_ids else report_nothing("No thread has those labels.")


def _print_receipt(
    receipt: Erasure | LabelErasure,
    erasures: Sequence[Erasure],
    store: "ProvenanceStore",
    places: Sequence[_Place],
    as_json: bool,
    logged: int,
) -> ExitCode:
    deletions = {
        place.noun: place.finish(any(getattr(one, f"{place.noun}_deleted") for one in erasures))
        for place in places
    }
    if as_json:
        terminal.print_json(
            {**receipt.model_dump(), "checkpoints": None, "storage": None} | deletions
        )
    elif erasures:
        for erasure in erasures:
            _draw_erasure(erasure)
        is_one = isinstance(receipt, Erasure)
        if not is_one:
            terminal.say(f"Erased {_describe_extent(receipt.records, len(erasures))} in all.")
        _draw_purge(receipt.purged, store.location, "forget")
        if logged:
            terminal.say(_LOGS_REMAIN)
        if places or logged < len(erasures):
            words = ("its", "It has") if is_one else ("their", "They have")
            _draw_deletions(places, deletions, *words)
    if not erasures:
        return report_nothing("No thread has those labels.")
    is_done = receipt.records or any(one["deleted"] for one in deletions.values())
    return ExitCode.OK if is_done else ExitCode.NOTHING


def _draw_erasure(receipt: Erasure) -> None:
    if not receipt.records:
        terminal.say(f"Thread {receipt.thread_id} has no records.")
        return
    terminal.say(
        f"Erased thread {receipt.thread_id} at {options.format_moment(receipt.erased_at)}: "
        f"{format_count(receipt.records, 'record')}, "
        f"{format_count(receipt.sources, 'source')}, "
        f"{format_count(receipt.facts, 'fact')} "
        f"and {format_count(receipt.mentions, 'mention')}."
    )
    if receipt.signature:
        terminal.say(f"Tombstone signature: {receipt.signature}")


def _draw_deletions(
    places: Sequence[_Place], deletions: dict[str, dict[str, Any]], whose: str, who_has: str
) -> None:
    if "checkpoints" not in deletions:
        terminal.say(
            f"{whose.capitalize()} checkpoints, which hold the messages, remain: "
            "--checkpoints erases them."
        )
    if "storage" not in deletions:
        terminal.say("If the agent has a storage, its copies remain: --storage erases them.")
    for place in places:
        deletion = deletions[place.noun]
        outcome = f"Deleted {whose}" if deletion["deleted"] else f"{who_has} no"
        terminal.say(f"{outcome} {place.noun} in {place}.")
        _draw_purge(deletion["purged"], deletion["location"], "forget")


def _draw_purge(purged: bool, location: str, command: str) -> None:
    if purged:
        return
    on_server = location.startswith("postgresql://")
    until = "the server vacuums them" if on_server else f"`{command}` runs while it is not in use"
    terminal.say(f"Erased bytes stay in the files of {location} until {until}.", "yellow")
