"""`db upgrade` and `backfill`."""

from typing import Annotated

from typer import Argument

from contextsage.cli import options, terminal
from contextsage.cli.checkpoints import given_or_demo, recovery_from
from contextsage.cli.results import draw_problems, nothing_found
from contextsage.cli.status import Status
from contextsage.cli.stores import any_store
from contextsage.cli.terminal import count
from contextsage.errors import ConfigurationError


def upgrade(db: options.Db = None, as_json: options.AsJson = False) -> Status:
    """Create the store's tables, or bring them up to date."""
    with any_store(db) as store:
        result = store.upgrade()
    if as_json:
        terminal.emit(result)
    elif result.before is None:
        terminal.say(f"Created the store at {store.location}, with schema {result.after}.")
    elif result.before == result.after:
        terminal.say(f"The store at {store.location} is up to date, with schema {result.after}.")
    else:
        terminal.say(f"Upgraded {store.location} from schema {result.before} to {result.after}.")
    return Status.OK


def backfill(
    thread: Annotated[str | None, Argument(metavar="THREAD", help="A thread's ID.")] = None,
    every_thread: Annotated[
        bool, options.flag("--all", help="Every thread in the checkpoints.")
    ] = False,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Record past compactions from the checkpoints, those of LangChain's own middleware too."""
    if every_thread == (thread is not None):
        raise ConfigurationError("name one thread, or pass --all")
    with (
        any_store(db) as store,
        recovery_from(store, given_or_demo(checkpoints)) as recovery,
        terminal.progress("Reading threads") as advance,
    ):
        result = recovery.backfill(thread, progress=lambda _, done, total: advance(done, total))
    if as_json:
        terminal.emit(result)
    elif result.threads:
        if result.problems:
            draw_problems(result.problems)
            terminal.say()
        terminal.say(
            f"Read {count(result.threads, 'thread')} and added {count(result.records, 'record')}."
        )
    if not result.threads:
        return nothing_found("The checkpoints hold no such thread.")
    return Status.PROBLEMS if result.problems else Status.OK
