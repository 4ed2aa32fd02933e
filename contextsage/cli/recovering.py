"""`recover`, `search` and `explain`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from contextsage.cli import options, terminal
from contextsage.cli.checkpoints import given_or_demo, recovery_from
from contextsage.cli.passages import draw_excerpts, draw_explanation, draw_messages
from contextsage.cli.results import listed
from contextsage.cli.status import Status
from contextsage.cli.stores import chosen_thread, existing_store
from contextsage.errors import ConfigurationError, NotFoundError
from contextsage.records import CompactionKind

if TYPE_CHECKING:
    from contextsage.recovery.results import Excerpt, Recovered
    from contextsage.store import ProvenanceStore

_SEARCH_RESULTS = 5


def recover(
    what: Annotated[
        str | None,
        Argument(
            metavar="SUMMARY|TEXT",
            help="A summary ID, for the messages it replaced; or a value, for the passages that "
            "hold it. By default, the whole conversation as if it were never compacted.",
        ),
    ] = None,
    thread: options.InThread = None,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Get back replaced messages, each checked against its recorded digest."""
    with existing_store(db) as store, recovery_from(store, given_or_demo(checkpoints)) as recovery:
        if what is None:
            messages = recovery.transcript(chosen_thread(store, thread))
        elif _is_summary(store, what, thread):
            messages = recovery.messages(what, thread)
        else:
            thread = _holder(store, what) if thread is None else thread
            excerpts = [] if thread is None else recovery.fact(what, thread)
            nothing = (
                "No summary has that ID, and no compacted message holds that fact. "
                "`contextsage search` reads the text itself."
            )
            return listed("excerpts", excerpts, draw_excerpts, as_json, nothing) or _whole(excerpts)
    nothing = "Neither the store nor the checkpoints have that thread."
    return listed("messages", messages, draw_messages, as_json, nothing) or _whole(messages)


def search(
    query: Annotated[list[str], Argument(metavar="WORD", help="Plain words, in any order.")],
    thread: options.InThread = None,
    limit: options.Limit = _SEARCH_RESULTS,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Search a thread's whole conversation, replaced and live, best match first."""
    with existing_store(db) as store:
        thread = chosen_thread(store, thread)
        with recovery_from(store, given_or_demo(checkpoints)) as recovery:
            excerpts = recovery.search(thread, " ".join(query), limit=limit)
    nothing = f"The checkpoints have no message of thread {thread} with those words."
    return listed("excerpts", excerpts, draw_excerpts, as_json, nothing)


def explain(
    summary_id: Annotated[
        str | None,
        Argument(metavar="SUMMARY", help="A summary ID. By default, the thread's latest summary."),
    ] = None,
    thread: options.InThread = None,
    db: options.Db = None,
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Show each sentence of a summary with the passages that best support it."""
    with existing_store(db) as store:
        if summary_id is None:
            thread = chosen_thread(store, thread)
            summary_id = _latest_summary(store, thread)
        with recovery_from(store, given_or_demo(checkpoints)) as recovery:
            explanation = recovery.explain(summary_id, thread)
    if as_json:
        terminal.emit(explanation)
    else:
        draw_explanation(explanation)
    return Status.OK if explanation.sentences else Status.NOTHING


def _is_summary(store: "ProvenanceStore", text: str, thread_id: str | None) -> bool:
    try:
        store.facts(text, thread_id, limit=1)
    except NotFoundError:
        return False
    return True


def _holder(store: "ProvenanceStore", text: str) -> str | None:
    """The one thread that holds the fact, so that no other user's messages are shown unasked."""
    holders: set[str] = set()
    cursor = None
    while True:
        page = store.trace(text, cursor=cursor)
        holders.update(trace.thread_id for trace in page)
        if len(holders) > 1:
            raise ConfigurationError(
                "name a thread with --thread: several hold that fact, "
                "which `contextsage trace` lists"
            )
        if (cursor := page.next_cursor) is None:
            return next(iter(holders), None)


def _latest_summary(store: "ProvenanceStore", thread_id: str) -> str:
    summaries = [one for one in store.history(thread_id) if one.kind is CompactionKind.SUMMARY]
    if not summaries:
        raise NotFoundError(f"thread {thread_id} has no summary")
    return max(summaries, key=lambda summary: summary.created_at).summary_id


def _whole(results: "Sequence[Recovered | Excerpt]") -> Status:
    if missing := sum(result.status != "recovered" for result in results):
        terminal.note(f"{missing:,} of {len(results):,} could not be recovered.")
        return Status.PROBLEMS
    return Status.OK
