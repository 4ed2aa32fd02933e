"""Runs the `demo` command and prints what it did."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from contextsage._util.sqlite_files import make_folder
from contextsage.cli import options
from contextsage.cli.commands.records import draw_history
from contextsage.cli.commands.trace import draw_traces
from contextsage.cli.content import DEMO_CHECKPOINTS
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.actions import draw_uses
from contextsage.cli.output.hints import draw_hints, format_flag
from contextsage.cli.output.messages import draw_excerpts
from contextsage.cli.output.results import report_nothing
from contextsage.cli.output.terminal import format_count
from contextsage.cli.stores import open_store
from contextsage.errors import ConfigurationError
from contextsage.records import Compaction, CompactionKind, Disposition
from contextsage.sources.connect import CheckpointDatabase, open_checkpoints

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_GENERATIONS = 3
_THREADS_SHOWN = 20
_FATES = [fate for fate in Disposition if fate is not Disposition.UNKNOWN]
_READ_CONTENT = ("recover", "search", "explain", "uses", "actions")


def demo(
    files: Annotated[
        list[Path] | None,
        Argument(
            metavar="FILE",
            help="Your own conversations to replay: OpenAI chat format, JSON or JSON Lines.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="NAME",
            help="The model that summarizes FILE, as provider:name. It is sent the conversations. "
            "By default none is called.",
        ),
    ] = None,
    generations: Annotated[
        int,
        Option("--generations", min=1, metavar="N", help="Summaries for each conversation."),
    ] = _GENERATIONS,
    db: options.Db = None,
    checkpoints: options.CheckpointsUrl = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Run an incident through an agent, offline, or replay your own conversations."""
    if files:
        return _replay_files(files, model, generations, db, checkpoints, as_json)
    if model is not None:
        raise ConfigurationError("--model needs a FILE: the built-in incident is scripted")
    return _show_incident(db, checkpoints, as_json)


@contextmanager
def _open_databases(
    db: str | None, checkpoints_url: str | None
) -> Iterator[tuple["ProvenanceStore", CheckpointDatabase]]:
    with open_store(db) as store:
        # The store's faults, such as a wrong key, come before any message is written.
        store.trace("", limit=1)
        if checkpoints_url is None:
            make_folder(DEMO_CHECKPOINTS.parent)
        address = str(DEMO_CHECKPOINTS) if checkpoints_url is None else checkpoints_url
        with open_checkpoints(address, "create") as checkpoints:
            yield store, checkpoints


def _show_incident(db: str | None, checkpoints_url: str | None, as_json: bool) -> ExitCode:
    from contextsage.cli.demo import incident
    from contextsage.cli.demo.replay import find_unused_thread_id
    from contextsage.recovery import Recovery

    with _open_databases(db, checkpoints_url) as (store, checkpoints):
        recovery, thread_id = Recovery(store, checkpoints.saver), incident.THREAD_ID
        ran_before = len(store.history(thread_id)) == len(incident.SUMMARIES) and any(
            excerpt.text for excerpt in recovery.fact(incident.LOST_VALUE, thread_id)
        )
        # In the incident of release 0.1, the agent did not act on the invention.
        ran_before = ran_before and bool(store.findings(thread_id))
        if not ran_before:
            thread_id = find_unused_thread_id(thread_id, store, checkpoints)
            incident.run_incident(store, checkpoints, thread_id)
        records = store.history(thread_id)
        traces = store.trace(incident.LOST_VALUE, thread_id)
        excerpts = recovery.fact(incident.LOST_VALUE, thread_id)
        uses = recovery.uses(thread_id)
        named = [] if len(store.threads(limit=2)) == 1 else [thread_id]
    locations = {
        "store": store.location,
        "checkpoints": checkpoints.location,
        "thread_id": thread_id,
    }
    if as_json:
        results = {"compactions": records, "traces": traces, "excerpts": excerpts, "uses": uses}
        terminal.print_json({**locations, **results})
        return ExitCode.OK

    when = "in an earlier run of the demo" if ran_before else "with a scripted model"
    terminal.say(f"An agent worked on an incident in thread {thread_id}, {when}.")
    terminal.draw_heading("1. Its history was summarized twice.")
    draw_history(records)
    terminal.draw_heading(
        "2. A summary made up an approval, and the agent used it. `contextsage uses` shows both."
    )
    draw_uses(uses)
    terminal.say('With on_invented_argument="block", that tool would not have run.')
    terminal.draw_heading(
        f"3. The summary model also left out {incident.LOST_VALUE}. Where did it come from?"
    )
    draw_traces(traces, values={})
    terminal.draw_heading(
        "4. The log is gone from the agent's history. Here is the line, recovered."
    )
    draw_excerpts(excerpts)
    in_thread = ["--thread", *named] if named else []
    commands = [
        (["uses"], "inventions that the agent acted on"),
        (["findings"], "all that was found wrong in summaries"),
        (["explain", *in_thread], "a verdict on each sentence"),
        (["actions", *named], "each call, and where its arguments came from"),
        (["trace", incident.LOST_VALUE], "where a value came from"),
        (["recover", incident.LOST_VALUE, *in_thread], "the passage behind it"),
        (["search", "pool size", *in_thread], "ask in words"),
        (["verify"], "check that no record was changed"),
        (["report", *named], "a page for an auditor"),
    ]
    _draw_next(locations, commands, db, checkpoints_url)
    return ExitCode.OK


def _replay_files(
    files: Sequence[Path],
    model: str | None,
    generations: int,
    db: str | None,
    checkpoints_url: str | None,
    as_json: bool,
) -> ExitCode:
    from contextsage.cli.demo.conversations import read_conversations

    conversations = [conversation for path in files for conversation in read_conversations(path)]

    from contextsage.cli.demo.replay import Replayer
    from contextsage.pipeline.chat_models import load_chat_model

    summarizer = None if model is None else load_chat_model(model, "--model")
    threads = []
    with (
        _open_databases(db, checkpoints_url) as (store, checkpoints),
        terminal.show_progress("Replaying") as advance,
    ):
        replayer = Replayer(store, checkpoints, summarizer, generations)
        for done, (name, messages) in enumerate(conversations):
            advance(done, len(conversations))
            thread_id = replayer.replay(name, messages)
            threads.append(_sum_records(thread_id, len(messages), store.history(thread_id)))
    locations = {"store": store.location, "checkpoints": checkpoints.location}
    compacted = [thread["thread_id"] for thread in threads if thread["compactions"]]
    if as_json:
        terminal.print_json({**locations, "threads": threads})
    else:
        _draw_replayed(threads, model)
        if compacted:
            commands = [
                (["trace", "VALUE"], "where an ID, path or amount came from"),
                (["history", compacted[0]], "a thread's summaries"),
                (["recover", "--thread", compacted[0]], "the conversation, restored"),
                (["report", compacted[0]], "a page for an auditor"),
            ]
            _draw_next(locations, commands, db, checkpoints_url)
    return (
        ExitCode.OK if compacted else report_nothing("No conversation is long enough to summarize.")
    )


def _sum_records(thread_id: str, messages: int, records: Sequence[Compaction]) -> dict[str, Any]:
    summaries = [record for record in records if record.kind is CompactionKind.SUMMARY]
    return {
        "thread_id": thread_id,
        "messages": messages,
        "compactions": len(records),
        "replaced": sum(record.source_count - len(record.parent_ids) for record in records),
        **{
            f"{fate}_facts": sum(getattr(record, f"{fate}_facts") for record in summaries)
            for fate in _FATES
        },
    }


def _draw_replayed(threads: Sequence[dict[str, Any]], model: str | None) -> None:
    terminal.draw_table(
        ["Thread", "Messages", "Compactions", "Replaced", *map(str.capitalize, _FATES)],
        (list(thread.values()) for thread in threads[:_THREADS_SHOWN]),
    )
    if rest := len(threads[_THREADS_SHOWN:]):
        terminal.say(f"and {rest:,} more, which `contextsage threads` lists")
    replaced, compactions = (
        sum(one[name] for one in threads) for name in ("replaced", "compactions")
    )
    terminal.say()
    terminal.say(
        f"Replayed {format_count(len(threads), 'conversation')}: "
        f"{format_count(compactions, 'compaction')} "
        f"replaced {format_count(replaced, 'message')}. The last four columns count facts."
    )
    if model is None:
        terminal.say(
            "No model wrote the summaries; --model NAME shows what yours keeps and invents."
        )


def _draw_next(
    locations: dict[str, str],
    commands: Sequence[tuple[list[str], str]],
    db: str | None,
    checkpoints_url: str | None,
) -> None:
    store = format_flag("--db", db, options.DATABASE_VARIABLE)
    content = format_flag("--checkpoints", checkpoints_url, options.CHECKPOINTS_VARIABLE)
    terminal.say()
    terminal.draw_fields(
        [
            ("Records (no content):", locations["store"]),
            ("Messages:", locations["checkpoints"]),
            ("See it all in a browser:", shlex.join(["contextsage", "serve", *store, *content])),
        ]
    )
    draw_hints(
        ([*words, *store, *(content if words[0] in _READ_CONTENT else ())], purpose)
        for words, purpose in commands
    )
