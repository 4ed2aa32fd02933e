"""Holds the commands that change a store: `backfill`, `forget`, `prune` and `db upgrade`."""

import os
import sys
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from contextsage.cli import options
from contextsage.cli.checkpoints import (
    CheckpointDatabase,
    given_or_demo,
    open_checkpoints,
    recovery_from,
)
from contextsage.cli.commands.records import draw_threads
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import draw_problems, report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_existing_store, open_store
from contextsage.errors import ConfigurationError, StoreError
from contextsage.records import Erasure, Pruning, Thread

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_DECLINED = "Nothing was erased."


@dataclass(frozen=True)
class _Deletion:
    """Says what `forget` did to a checkpoint database."""

    location: str
    from_environment: bool
    deleted: bool
    purged: bool


def backfill(
    thread: Annotated[str | None, Argument(metavar="THREAD", help="A thread's ID.")] = None,
    every_thread: Annotated[
        bool, options.make_flag("--all", help="Every thread in the checkpoints.")
    ] = False,
    db: options.Db = None,
    checkpoints: options.CheckpointsUrl = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Record past compactions from the checkpoints, those of LangChain's own middleware too."""
    if every_thread == (thread is not None):
        raise ConfigurationError("name one thread, or pass --all")
    with (
        open_store(db) as store,
        recovery_from(store, given_or_demo(checkpoints)) as recovery,
        terminal.show_progress("Reading threads") as advance,
    ):
        result = recovery.backfill(thread, progress=lambda _, done, total: advance(done, total))
    if as_json:
        terminal.print_json(result)
    elif result.threads:
        if result.problems:
            draw_problems(result.problems)
            terminal.say()
        terminal.say(
            f"Read {format_count(result.threads, 'thread')} "
            f"and added {format_count(result.records, 'record')}."
        )
    if not result.threads:
        return report_nothing("The checkpoints hold no such thread.")
    return ExitCode.PROBLEMS if result.problems else ExitCode.OK


def forget(
    thread: Annotated[str, Argument(metavar="THREAD", help="The thread's ID.")],
    yes: options.Yes = False,
    db: options.Db = None,
    checkpoints: options.CheckpointsUrl = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Erase a thread's records, and with --checkpoints or CONTEXTSAGE_CHECKPOINTS its messages."""
    variable = options.CHECKPOINTS_VARIABLE
    from_environment = checkpoints is not None and checkpoints == os.environ.get(variable)
    # Both are opened first, so that a wrong address erases nothing.
    with (
        open_existing_store(db) as store,
        nullcontext() if checkpoints is None else open_checkpoints(checkpoints, "change") as saved,
    ):
        place = saved and _describe_checkpoints(saved.location, from_environment)
        if not yes and not _confirm(_format_forget_question(thread, store, place)):
            return report_nothing(_DECLINED)
        # Content goes first. If that fails, the records still show that the thread is not erased.
        deletion = saved and _delete_checkpoints(saved, thread, store, from_environment)
        receipt = _erase_records(store, thread, deletion)
    if as_json:
        terminal.print_json({**receipt.model_dump(), "checkpoints": deletion and asdict(deletion)})
    else:
        _draw_receipt(receipt, store.location)
        _draw_deletion(deletion)
    return ExitCode.OK if receipt.records or (deletion and deletion.deleted) else ExitCode.NOTHING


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
    dry_run: Annotated[
        bool, options.make_flag("--dry-run", help="List the threads; erase nothing.")
    ] = False,
    yes: options.Yes = False,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Erase the records of idle threads. On a terminal, it asks first."""
    idle: list[Thread] = []
    with open_existing_store(db) as store:
        if not (dry_run or yes) and sys.stdin.isatty():
            planned = store.prune(older_than, dry_run=True)
            if planned.threads and not _confirm(f"Erase {_format_extent(planned)} for good?"):
                return report_nothing(_DECLINED)
        with terminal.show_progress("Pruning") as advance:

            def collect_thread(thread: Thread, done: int, total: int) -> None:
                idle.append(thread)
                advance(done, total)

            result = store.prune(older_than, dry_run=dry_run, progress=collect_thread)
    if as_json:
        terminal.print_json({**result.model_dump(), "thread_ids": [one.thread_id for one in idle]})
    elif idle and dry_run:
        draw_threads(idle)
        terminal.say()
        terminal.say(f"Would erase {_format_extent(result)}.")
    elif idle:
        terminal.say(f"Erased {_format_extent(result)}. Their checkpoints remain.")
        _draw_purge(result.purged, store.location, "prune")
    return ExitCode.OK if idle else report_nothing("No thread has been idle for that long.")


def upgrade(db: options.Db = None, as_json: options.AsJson = False) -> ExitCode:
    """Create the store's tables, or bring them up to date."""
    with open_store(db) as store:
        result = store.upgrade()
    if as_json:
        terminal.print_json(result)
    elif result.before is None:
        terminal.say(f"Created the store at {store.location}, with schema {result.after}.")
    elif result.before == result.after:
        terminal.say(f"The store at {store.location} is up to date, with schema {result.after}.")
    else:
        terminal.say(f"Upgraded {store.location} from schema {result.before} to {result.after}.")
    return ExitCode.OK


def _delete_checkpoints(
    saved: CheckpointDatabase, thread: str, store: "ProvenanceStore", from_environment: bool
) -> _Deletion:
    from contextsage.sources.checkpoints import CheckpointSource

    # The store's faults, such as a wrong key, come before any message is deleted.
    store.trace("", limit=1)
    deleted = CheckpointSource(saved.saver).erase(thread)
    return _Deletion(saved.location, from_environment, deleted, saved.purge())


def _erase_records(store: "ProvenanceStore", thread: str, deletion: _Deletion | None) -> Erasure:
    try:
        return store.forget(thread)
    except StoreError as error:
        if not (deletion and deletion.deleted):
            raise
        raise StoreError(
            f"the checkpoints were deleted but the records remain, so run `forget` again: {error}"
        ) from error


def _describe_checkpoints(location: str, from_environment: bool) -> str:
    return (
        f"{location}, which {options.CHECKPOINTS_VARIABLE} names" if from_environment else location
    )


def _format_forget_question(thread: str, store: "ProvenanceStore", place: str | None) -> str:
    records = sum(one.compactions for one in store.threads(thread_id=thread))
    messages = f", and its checkpoints in {place}" if place else ""
    return f"Erase thread {thread} for good: {format_count(records, 'record')}{messages}?"


def _confirm(question: str) -> bool:
    print(f"{terminal.escape(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        terminal.note("")
    if not answer:
        raise ConfigurationError("there was no answer, so nothing was erased: pass --yes")
    return answer.strip().lower() in ("y", "yes")


def _format_extent(pruning: Pruning) -> str:
    return f"{format_count(pruning.records, 'record')} of {format_count(pruning.threads, 'thread')}"


def _draw_receipt(receipt: Erasure, location: str) -> None:
    if receipt.records:
        terminal.say(
            f"Erased thread {receipt.thread_id} at {options.format_moment(receipt.erased_at)}: "
            f"{format_count(receipt.records, 'record')}, "
            f"{format_count(receipt.sources, 'source')}, "
            f"{format_count(receipt.facts, 'fact')} "
            f"and {format_count(receipt.mentions, 'mention')}."
        )
        if receipt.signature:
            terminal.say(f"Tombstone signature: {receipt.signature}")
    else:
        terminal.say(f"Thread {receipt.thread_id} has no records.")
    _draw_purge(receipt.purged, location, "forget")


def _draw_deletion(deletion: _Deletion | None) -> None:
    if deletion is None:
        terminal.say("Its checkpoints, which hold the messages, remain: --checkpoints erases them.")
    else:
        outcome = "Deleted its checkpoints" if deletion.deleted else "It has no checkpoints"
        place = _describe_checkpoints(deletion.location, deletion.from_environment)
        terminal.say(f"{outcome} in {place}.")
        _draw_purge(deletion.purged, deletion.location, "forget")


def _draw_purge(purged: bool, location: str, command: str) -> None:
    if purged:
        return
    on_server = location.startswith("postgresql://")
    until = "the server vacuums them" if on_server else f"`{command}` runs while it is not in use"
    terminal.say(f"Erased bytes stay in the files of {location} until {until}.", "yellow")
