"""Holds the commands on what the agent did and knew: `uses`, `actions` and `context`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument

from contextsage.cli import options
from contextsage.cli.content import Places
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.actions import draw_actions, draw_gaps, draw_uses
from contextsage.cli.output.messages import draw_messages
from contextsage.cli.output.results import report_nothing
from contextsage.cli.stores import choose_thread, open_existing_store
from contextsage.errors import CheckpointError

if TYPE_CHECKING:
    from contextsage.recovery.actions.results import Gap, Use

T = TypeVar("T")

_NOT_IN_CONTEXT = (
    "The system prompt, and the edits that other middleware made to the request, are not among "
    "these messages."
)


def uses(
    thread: options.OneOrAll = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Show each tool call that passed a value which a summary had invented."""
    found: list[Use] = []
    gaps: list[Gap] = []
    with (
        open_existing_store(db, label) as store,
        places.open(store) as recovery,
        terminal.show_progress("Reading threads") as advance,
    ):
        from contextsage.recovery.internal import trail_of
        from contextsage.store.internal import RecordLog

        if thread is None:
            names = [one.thread_id for one in store.threads(unsourced=True, limit=None)]
            scope = f"the {terminal.format_count(len(names), 'thread')} with unsourced facts"
            names += sorted(set(RecordLog(store).list_unvalidated_threads()).difference(names))
        else:
            names, scope = [thread], f"thread {thread}"
        for done, name in enumerate(names, 1):
            audited = trail_of(recovery, name).list_uses()
            found += audited
            gaps += audited.gaps
            advance(done, len(names))
    nothing = f"No call passed an invented value in {scope}."
    return _print_audited("uses", found, gaps, draw_uses, as_json, nothing)


def actions(
    thread: options.ThreadArgument = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """List a thread's tool calls, with how each ended and where each argument came from."""
    with open_existing_store(db, label) as store:
        from contextsage.recovery.internal import trail_of

        thread = choose_thread(store, thread, "`actions THREAD`")
        with places.open(store) as recovery:
            found = trail_of(recovery, thread).list_actions()
    nothing = f"Thread {thread} has no tool call."
    return _print_audited("actions", found, found.gaps, draw_actions, as_json, nothing)


def context(
    thread: Annotated[str, Argument(metavar="THREAD", help="A thread's ID.")],
    message_id: Annotated[
        str, Argument(metavar="MESSAGE_ID", help="The ID of a message that the model wrote.")
    ],
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Show the messages that the model had when it wrote a given message."""
    with (
        open_existing_store(db, label) as store,
        places.open(store) as recovery,
    ):
        messages = recovery.context_at(thread, message_id)
    reasons = list(dict.fromkeys(one.reason for one in messages))
    # A reason that holds for all the messages is said once.
    caveats = [_NOT_IN_CONTEXT, *filter(None, reasons if as_json or len(reasons) == 1 else ())]
    if as_json:
        terminal.print_json({"messages": messages, "caveats": caveats})
    else:
        draw_messages(messages, caveats)
        terminal.say()
        for caveat in caveats:
            terminal.say(caveat, "yellow")
    return ExitCode.OK if messages else report_nothing("The model had no message before it.")


def _print_audited(
    name: str,
    items: Sequence[T],
    gaps: "Sequence[Gap]",
    draw: Callable[[Sequence[T]], None],
    as_json: bool,
    nothing: str,
) -> ExitCode:
    """Says `nothing` only if all was checked. Gaps belong to the result, so a file keeps them."""
    if as_json:
        terminal.print_json({name: items, "gaps": gaps})
    else:
        draw(items)
        if items and gaps:
            terminal.say()
        draw_gaps(gaps)
    if not gaps:
        return ExitCode.OK if items else report_nothing(nothing)
    unchecked = f"{terminal.format_count(len(gaps), 'part')} could not be checked"
    if not items:  # the code for problems is also that for "none"
        raise CheckpointError(f"no such call was found, but {unchecked}")
    terminal.note(f"There may be more: {unchecked}.")
    return ExitCode.PROBLEMS
