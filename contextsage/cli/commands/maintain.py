"""Holds the commands that add to a store: `backfill`, `db upgrade` and `key rotate`."""

from typing import Annotated

from typer import Argument, Option

from contextsage.cli import options
from contextsage.cli.content import Places
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import draw_problems, report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_existing_store, open_store
from contextsage.errors import ConfigurationError
from contextsage.records import KeyRotation


def backfill(
    thread: Annotated[str | None, Argument(metavar="THREAD", help="A thread's ID.")] = None,
    every_thread: Annotated[
        bool, options.make_flag("--all", help="Every thread in the checkpoints.")
    ] = False,
    copy_label: Annotated[
        list[str] | None,
        Option(
            "--copy-label",
            metavar="NAME",
            help="Make a label of this value in the checkpoints' metadata. It can be repeated.",
        ),
    ] = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Record past compactions from the checkpoints, whatever made them.

    It knows the summaries of LangChain, deepagents, langmem and hand-built nodes, and trimming.
    """
    if every_thread == (thread is not None):
        raise ConfigurationError("name one thread, or pass --all")
    with (
        open_store(db, label) as store,
        places.open(store) as recovery,
        terminal.show_progress("Reading threads") as advance,
    ):
        result = recovery.backfill(
            thread,
            progress=lambda _, done, total: advance(done, total),
            copy_labels=copy_label or (),
        )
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
        return report_nothing(f"There is no such thread in {places.describe()}.")
    return ExitCode.PROBLEMS if result.problems else ExitCode.OK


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


def rotate(db: options.Db = None, as_json: options.AsJson = False) -> ExitCode:
    """Write with the key in CONTEXTSAGE_KEY from now on, and seal the records under it.

    First give every worker that key, and the old in CONTEXTSAGE_OLD_KEYS.

    A store with a key file makes the new key itself.

    If the command is stopped, run it again.
    """
    with open_existing_store(db) as store, terminal.show_progress("Sealing") as advance:
        result = store.rotate_key(progress=lambda done: advance(done, None))
    if as_json:
        terminal.print_json(result)
    else:
        _draw_rotation(result)
    return ExitCode.PROBLEMS if result.refused else ExitCode.OK


def _draw_rotation(result: KeyRotation) -> None:
    if not result.rotated:
        terminal.say(f"Nothing changed: key ID {result.key_id} is the store's key already.")
        return
    terminal.say(
        f"The store's key ID is now {result.key_id}. Sealed {format_count(result.chains, 'chain')} "
        f"and {format_count(result.tombstones, 'tombstone')}."
    )
    terminal.say(f"Keep the old keys, which older records need: {', '.join(result.old_key_ids)}.")
    if result.refused:
        terminal.say(
            f"{result.refused:,} failed the seal of an earlier rotation, and got no new one: "
            "`contextsage verify` names them.",
            "bold red",
        )
