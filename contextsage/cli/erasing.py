"""`forget` and `prune`."""

import sys
from contextlib import nullcontext
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from contextsage.cli import options, terminal, times
from contextsage.cli.checkpoints import CheckpointDatabase, open_checkpoints
from contextsage.cli.listing import draw_threads
from contextsage.cli.results import nothing_found
from contextsage.cli.status import Status
from contextsage.cli.stores import existing_store
from contextsage.cli.terminal import count
from contextsage.errors import ConfigurationError
from contextsage.records import Erasure, Pruning, Thread

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_DECLINED = "Nothing was erased."


class _Deletion(NamedTuple):
    """What became of a thread's checkpoints."""

    location: str
    deleted: bool
    purged: bool


def forget(
    thread: Annotated[str, Argument(metavar="THREAD", help="The thread's ID.")],
    yes: options.Yes = False,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Erase a thread's records, and with --checkpoints its messages too."""
    # Both are opened first, so that a wrong address erases nothing.
    with (
        existing_store(db) as store,
        nullcontext() if checkpoints is None else open_checkpoints(checkpoints, "change") as saved,
    ):
        if not yes and not _confirmed(_question(thread, store, saved)):
            return nothing_found(_DECLINED)
        receipt = store.forget(thread)
        deletion = saved and _Deletion(saved.location, saved.holds(thread), saved.erase(thread))
    if as_json:
        terminal.emit({**receipt.model_dump(), "checkpoints": deletion and deletion._asdict()})
    else:
        _draw_receipt(receipt, store.location, deletion)
    return Status.OK if receipt.records or (deletion and deletion.deleted) else Status.NOTHING


def prune(
    older_than: Annotated[
        timedelta,
        Option(
            "--older-than",
            parser=times.parse_age,
            metavar="AGE",
            help="How long a thread has had no compaction, such as 90d, 12w or 36h.",
        ),
    ],
    dry_run: Annotated[
        bool, options.flag("--dry-run", help="List the threads; erase nothing.")
    ] = False,
    yes: options.Yes = False,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """Erase the records of idle threads. On a terminal, it asks first."""
    idle: list[Thread] = []
    with existing_store(db) as store:
        if not (dry_run or yes) and sys.stdin.isatty():
            planned = store.prune(older_than, dry_run=True)
            if planned.threads and not _confirmed(f"Erase {_extent(planned)} for good?"):
                return nothing_found(_DECLINED)
        with terminal.progress("Pruning") as advance:

            def on_thread(thread: Thread, done: int, total: int) -> None:
                idle.append(thread)
                advance(done, total)

            result = store.prune(older_than, dry_run=dry_run, progress=on_thread)
    if as_json:
        terminal.emit({**result.model_dump(), "thread_ids": [one.thread_id for one in idle]})
    elif idle and dry_run:
        draw_threads(idle)
        terminal.say()
        terminal.say(f"Would erase {_extent(result)}.")
    elif idle:
        terminal.say(f"Erased {_extent(result)}. Their checkpoints remain.")
        _draw_purge(result.purged, store.location, "prune")
    return Status.OK if idle else nothing_found("No thread has been idle for that long.")


def _question(thread: str, store: "ProvenanceStore", saved: CheckpointDatabase | None) -> str:
    records = sum(one.compactions for one in store.threads(thread_id=thread))
    messages = f", and its checkpoints in {saved.location}" if saved else ""
    return f"Erase thread {thread} for good: {count(records, 'record')}{messages}?"


def _confirmed(question: str) -> bool:
    print(f"{terminal.plain(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        terminal.note("")
    if not answer:
        raise ConfigurationError("there was no answer, so nothing was erased: pass --yes")
    return answer.strip().lower() in ("y", "yes")


def _extent(pruning: Pruning) -> str:
    return f"{count(pruning.records, 'record')} of {count(pruning.threads, 'thread')}"


def _draw_receipt(receipt: Erasure, location: str, deletion: _Deletion | None) -> None:
    if receipt.records:
        terminal.say(
            f"Erased thread {receipt.thread_id} at {times.shown(receipt.erased_at)}: "
            f"{count(receipt.records, 'record')}, {count(receipt.sources, 'source')}, "
            f"{count(receipt.facts, 'fact')} and {count(receipt.mentions, 'mention')}."
        )
        if receipt.signature:
            terminal.say(f"Tombstone signature: {receipt.signature}")
    else:
        terminal.say(f"Thread {receipt.thread_id} has no records.")
    _draw_purge(receipt.purged, location, "forget")
    if deletion is None:
        terminal.say("Its checkpoints, which hold the messages, remain: --checkpoints erases them.")
    else:
        outcome = "Deleted its checkpoints" if deletion.deleted else "It has no checkpoints"
        terminal.say(f"{outcome} in {deletion.location}.")
        _draw_purge(deletion.purged, deletion.location, "forget")


def _draw_purge(purged: bool, location: str, command: str) -> None:
    if purged:
        return
    on_server = location.startswith("postgresql://")
    until = "the server vacuums them" if on_server else f"`{command}` runs while it is not in use"
    terminal.say(f"Erased bytes stay in the files of {location} until {until}.", "yellow")
