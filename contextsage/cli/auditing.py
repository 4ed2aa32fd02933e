"""`verify` and `heads`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import Argument, Option

from contextsage.cli import files, options, terminal
from contextsage.cli.checkpoints import recovery_from
from contextsage.cli.results import draw_problems, nothing_found, written
from contextsage.cli.status import Status
from contextsage.cli.stores import existing_store
from contextsage.cli.terminal import count
from contextsage.errors import ConfigurationError
from contextsage.records import Head, Verification

_HEADS_PER_QUERY = 1000

OneOrAll = Annotated[
    str | None, Argument(metavar="THREAD", help="A thread's ID. By default, all threads.")
]


def verify(
    thread: OneOrAll = None,
    heads_file: Annotated[
        Path | None,
        Option("--heads", metavar="FILE", help="Earlier output of `heads`, to reveal removals."),
    ] = None,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Check that no record was changed, removed, inserted or moved.

    With --checkpoints, also check the records against the messages.
    """
    known = [] if heads_file is None else _read_heads(heads_file)
    known = [head for head in known if thread in (None, head.thread_id)]
    with existing_store(db) as store:
        if checkpoints is None:
            result = store.verify(thread, heads=known)
        else:
            with (
                recovery_from(store, checkpoints) as recovery,
                terminal.progress("Reading threads") as advance,
            ):
                result = recovery.verify(
                    thread, heads=known, progress=lambda _, done, total: advance(done, total)
                )
    unknown_thread = thread is not None and not (result.records or result.problems or known)
    if as_json:
        terminal.emit(result)
    elif not unknown_thread:
        _draw(result, len(known), checkpoints is not None)
    if unknown_thread:
        return nothing_found(f"Thread {thread} has no records.")
    return Status.OK if result.ok else Status.PROBLEMS


def heads(
    thread: OneOrAll = None,
    output: options.Output = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """Export the end of each thread's chain as JSON Lines, for `verify --heads`."""
    total, cursor = 0, None
    with existing_store(db) as store, files.writing(output) as file:
        while True:
            page = store.heads(thread_id=thread, limit=_HEADS_PER_QUERY, cursor=cursor)
            file.writelines(f"{json.dumps(head.model_dump())}\n" for head in page)
            total += len(page)
            if (cursor := page.next_cursor) is None:
                break
    return written(total, "head", output, as_json)


def _read_heads(path: Path) -> list[Head]:
    found = list(_heads_in(path))
    if not found:  # a failed export must not pass for a clean check
        raise ConfigurationError(f"{path} holds no heads; write them with `contextsage heads`")
    return found


def _heads_in(path: Path) -> Iterator[Head]:
    for place, value in files.json_values(path):
        for fields in value if isinstance(value, list) else [value]:
            try:
                yield Head.model_validate(fields)
            except ValidationError as error:
                first = error.errors()[0]
                cause = ": ".join([*map(str, first["loc"]), first["msg"]])
                raise ConfigurationError(
                    f"{place}: not a head from `contextsage heads` ({cause})"
                ) from None


def _draw(result: Verification, head_count: int, with_checkpoints: bool) -> None:
    against = [count(head_count, "head")] if head_count else []
    against += ["the checkpoints"] if with_checkpoints else []
    scope = f"{count(result.records, 'record')} of {count(result.threads, 'thread')}"
    scope += f", checked against {' and '.join(against)}" if against else ""
    if result.problems:
        draw_problems(result.problems)
        terminal.say()
    if result.ok:
        terminal.say(f"OK: {scope}.", "green")
    else:
        terminal.say(f"FAILED: {count(len(result.problems), 'problem')} in {scope}.", "bold red")
