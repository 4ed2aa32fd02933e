"""Holds the commands that read messages: `recover`, `search` and `explain`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from contextsage.cli import options
from contextsage.cli.content import Places
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.messages import draw_excerpts, draw_explanation, draw_messages
from contextsage.cli.output.results import print_list
from contextsage.cli.stores import choose_thread, open_existing_store
from contextsage.errors import ConfigurationError, ModelError, NotFoundError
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
    limit: Annotated[
        int | None,
        Option("--limit", "-n", min=1, metavar="N", help="Show only the conversation's newest N."),
    ] = None,
    cursor: options.Cursor = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Get back replaced messages, each checked against its recorded digest."""
    is_paged = limit is not None or cursor is not None
    if is_paged and what is not None:
        raise ConfigurationError(
            "--limit and --cursor page the whole conversation: leave out the summary or the text"
        )
    with (
        open_existing_store(db, label) as store,
        places.open(store) as recovery,
    ):
        if what is None:
            page = recovery.transcript(choose_thread(store, thread), limit=limit, cursor=cursor)
            messages = page if is_paged else list(page)
        elif _is_summary(store, what, thread):
            messages = recovery.messages(what, thread)
        else:
            thread = _find_holding_thread(store, what) if thread is None else thread
            excerpts = [] if thread is None else recovery.fact(what, thread)
            nothing = (
                "No summary has that ID, and no compacted message holds that fact. "
                "`contextsage search` reads the text itself."
            )
            return print_list(
                "excerpts", excerpts, draw_excerpts, as_json, nothing
            ) or _report_missing(excerpts)
    nothing = f"Neither the store nor {places.describe()} have that thread."
    return print_list("messages", messages, draw_messages, as_json, nothing) or _report_missing(
        messages
    )


def search(
    query: Annotated[list[str], Argument(metavar="WORD", help="Plain words, in any order.")],
    thread: options.InThread = None,
    limit: options.MaxResults = _SEARCH_RESULTS,
    reranker: Annotated[
        str | None,
        Option(
            "--reranker",
            metavar="NAME",
            help="Order the best matches by meaning, with a model on this machine: local or "
            "local:MODEL. It is downloaded on first use.",
        ),
    ] = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Search a thread's whole conversation, replaced and live, best match first."""
    with open_existing_store(db, label) as store:
        thread = choose_thread(store, thread)
        with places.open(store) as recovery:
            excerpts = recovery.search(thread, " ".join(query), limit=limit, reranker=reranker)
    nothing = f"No message of thread {thread} in {places.describe()} has those words."
    return print_list("excerpts", excerpts, draw_excerpts, as_json, nothing)


def explain(
    summary_id: Annotated[
        str | None,
        Argument(metavar="SUMMARY", help="A summary ID. By default, the thread's latest summary."),
    ] = None,
    thread: options.InThread = None,
    checker: Annotated[
        str | None,
        Option(
            "--checker",
            metavar="NAME",
            help="Check the prose too: local, local:MODEL, or a judge as provider:name, which is "
            "sent passages of the conversation.",
        ),
    ] = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
    *,
    places: Places,
) -> ExitCode:
    """Give each sentence of a summary a verdict, with its reason and its passages."""
    with open_existing_store(db, label) as store:
        if summary_id is None:
            thread = choose_thread(store, thread)
            summary_id = _find_latest_summary(store, thread)
        with places.open(store) as recovery:
            explanation = recovery.explain(summary_id, thread, checker=checker)
        limits = store.compaction(summary_id, thread).skipped
    if as_json:
        terminal.print_json(explanation)
    else:
        draw_explanation(explanation, limits)
    if checker and explanation.checker_status != "complete":
        raise ModelError("the checker did not finish, so the verdicts may lack its findings")
    return ExitCode.OK if explanation.sentences else ExitCode.NOTHING


def _is_summary(store: "ProvenanceStore", text: str, thread_id: str | None) -> bool:
    try:
        store.facts(text, thread_id, limit=1)
    except NotFoundError:
        return False
    return True


def _find_holding_thread(store: "ProvenanceStore", text: str) -> str | None:
    """Returns the one thread that holds the fact, or None.

    If several do, the user must choose, so that no other user's messages are shown unasked.
    """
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


def _find_latest_summary(store: "ProvenanceStore", thread_id: str) -> str:
    summaries = [one for one in store.history(thread_id) if one.kind is CompactionKind.SUMMARY]
    if not summaries:
        raise NotFoundError(f"thread {thread_id} has no summary")
    return max(summaries, key=lambda summary: summary.created_at).summary_id


def _report_missing(results: "Sequence[Recovered | Excerpt]") -> ExitCode:
    if missing := sum(result.status != "recovered" for result in results):
        terminal.note(f"{missing:,} of {len(results):,} could not be recovered.")
        return ExitCode.PROBLEMS
    return ExitCode.OK
