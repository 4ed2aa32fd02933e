"""`demo`."""

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from contextsage.cli import options, terminal
from contextsage.cli.checkpoints import DEMO_CHECKPOINTS, CheckpointDatabase, open_checkpoints
from contextsage.cli.failures import without_credentials
from contextsage.cli.listing import draw_history
from contextsage.cli.passages import draw_excerpts
from contextsage.cli.results import nothing_found
from contextsage.cli.status import Status
from contextsage.cli.stores import any_store
from contextsage.cli.terminal import count
from contextsage.cli.tracing import draw_traces
from contextsage.errors import ConfigurationError
from contextsage.records import Compaction, CompactionKind, Disposition

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_GENERATIONS = 3
_THREADS_SHOWN = 20


class _Places(NamedTuple):
    """Where the demo writes, as the user gave it."""

    db: str | None
    checkpoints: str | None

    @contextmanager
    def opened(self) -> Iterator[tuple["ProvenanceStore", CheckpointDatabase]]:
        with any_store(self.db) as store:
            # The store's faults, such as a wrong key, come before any message is written.
            store.trace("", limit=1)
            if self.checkpoints is None:
                _make_ignored_folder(DEMO_CHECKPOINTS.parent)
            address = str(DEMO_CHECKPOINTS) if self.checkpoints is None else self.checkpoints
            with open_checkpoints(address, "create") as checkpoints:
                yield store, checkpoints

    def command(self, *words: str) -> str:
        """A command line that finds what the demo wrote."""
        flags = _flag("--db", self.db, options.DATABASE_VARIABLE)
        if words[0] in ("recover", "search", "explain"):
            flags += _flag("--checkpoints", self.checkpoints, options.CHECKPOINTS_VARIABLE)
        return shlex.join(["contextsage", *words, *flags])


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
    checkpoints: options.Checkpoints = None,
    as_json: options.AsJson = False,
) -> Status:
    """Run an incident through an agent, offline, or replay your own conversations."""
    places = _Places(db, checkpoints)
    if files:
        return _replay(files, model, generations, places, as_json)
    if model is not None:
        raise ConfigurationError("--model needs a FILE: the built-in incident is scripted")
    return _incident(places, as_json)


def _incident(places: _Places, as_json: bool) -> Status:
    from contextsage.cli import incident
    from contextsage.cli.replay import unused_thread_id
    from contextsage.recovery import Recovery

    with places.opened() as (store, checkpoints):
        recovery, thread_id = Recovery(store, checkpoints.saver), incident.THREAD_ID
        ran_before = len(store.history(thread_id)) == len(incident.SUMMARIES) and any(
            excerpt.text for excerpt in recovery.fact(incident.LOST_VALUE, thread_id)
        )
        if not ran_before:
            thread_id = unused_thread_id(thread_id, store, checkpoints)
            incident.run_incident(store, checkpoints, thread_id)
        records = store.history(thread_id)
        traces = store.trace(incident.LOST_VALUE, thread_id)
        excerpts = recovery.fact(incident.LOST_VALUE, thread_id)
        named = [] if len(store.threads(limit=2)) == 1 else [thread_id]
    written = {"store": store.location, "checkpoints": checkpoints.location, "thread_id": thread_id}
    if as_json:
        terminal.emit({**written, "compactions": records, "traces": traces, "excerpts": excerpts})
        return Status.OK

    when = "in an earlier run of the demo" if ran_before else "with a scripted model"
    terminal.say(f"An agent worked on an incident in thread {thread_id}, {when}.")
    terminal.heading("1. Its history was summarized twice.")
    draw_history(records)
    terminal.heading(
        f"2. The summary model left out {incident.LOST_VALUE}. Where did it come from?"
    )
    draw_traces(traces, values={})
    terminal.heading("3. The log is gone from the agent's history. Here is the line, recovered.")
    draw_excerpts(excerpts)
    in_thread = ["--thread", *named] if named else []
    _draw_next(
        written,
        [
            (places.command("trace", incident.LOST_VALUE), "where a value came from"),
            (places.command("trace", incident.INVENTED_VALUE), "one that the model made up"),
            (places.command("recover", incident.LOST_VALUE, *in_thread), "the passage behind it"),
            (places.command("search", "pool size", *in_thread), "ask in words"),
            (places.command("explain", *in_thread), "what supports each sentence"),
            (places.command("verify"), "check that no record was changed"),
            (places.command("report", *named), "a page for an auditor"),
        ],
    )
    return Status.OK


def _replay(
    files: Sequence[Path], model: str | None, generations: int, places: _Places, as_json: bool
) -> Status:
    from contextsage.cli.conversations import read_conversations

    conversations = [conversation for path in files for conversation in read_conversations(path)]

    from contextsage.cli.replay import Replayer
    from contextsage.summary.asking import chat_model

    summarizer = None if model is None else chat_model(model, "--model")
    threads = []
    with places.opened() as (store, checkpoints), terminal.progress("Replaying") as advance:
        replayer = Replayer(store, checkpoints, summarizer, generations)
        for done, conversation in enumerate(conversations):
            advance(done, len(conversations))
            thread_id = replayer.replay(conversation)
            threads.append(_totals(thread_id, len(conversation.messages), store.history(thread_id)))
    written = {"store": store.location, "checkpoints": checkpoints.location}
    compacted = [thread["thread_id"] for thread in threads if thread["compactions"]]
    if as_json:
        terminal.emit({**written, "threads": threads})
    else:
        _draw_replayed(threads, model)
        if compacted:
            in_thread = "--thread", compacted[0]
            _draw_next(
                written,
                [
                    (places.command("trace", "VALUE"), "where an ID, path or amount came from"),
                    (places.command("history", compacted[0]), "a thread's summaries"),
                    (places.command("recover", *in_thread), "the conversation, restored"),
                    (places.command("report", compacted[0]), "a page for an auditor"),
                ],
            )
    return Status.OK if compacted else nothing_found("No conversation is long enough to summarize.")


def _totals(thread_id: str, messages: int, records: Sequence[Compaction]) -> dict[str, Any]:
    summaries = [record for record in records if record.kind is CompactionKind.SUMMARY]
    return {
        "thread_id": thread_id,
        "messages": messages,
        "compactions": len(records),
        "replaced": sum(record.source_count - len(record.parent_ids) for record in records),
        **{
            f"{fate}_facts": sum(getattr(record, f"{fate}_facts") for record in summaries)
            for fate in Disposition
        },
    }


def _draw_replayed(threads: Sequence[dict[str, Any]], model: str | None) -> None:
    terminal.table(
        ["Thread", "Messages", "Compactions", "Replaced", *map(str.capitalize, Disposition)],
        (list(thread.values()) for thread in threads[:_THREADS_SHOWN]),
    )
    if rest := len(threads[_THREADS_SHOWN:]):
        terminal.say(f"and {rest:,} more, which `contextsage threads` lists")
    replaced, compactions = (
        sum(one[name] for one in threads) for name in ("replaced", "compactions")
    )
    terminal.say()
    terminal.say(
        f"Replayed {count(len(threads), 'conversation')}: {count(compactions, 'compaction')} "
        f"replaced {count(replaced, 'message')}. The last four columns count facts."
    )
    if model is None:
        terminal.say(
            "No model wrote the summaries; --model NAME shows what yours keeps and invents."
        )


def _draw_next(written: dict[str, str], commands: Sequence[tuple[str, str]]) -> None:
    terminal.say()
    terminal.fields(
        [("Records (no content):", written["store"]), ("Messages:", written["checkpoints"])]
    )
    terminal.heading("Try next")
    terminal.fields((f"  {command}", f"# {purpose}") for command, purpose in commands)


def _flag(flag: str, address: str | None, variable: str) -> list[str]:
    if address is None or address == os.environ.get(variable):
        return []
    return [flag, without_credentials(address)]


def _make_ignored_folder(folder: Path) -> None:
    """The checkpoints hold the conversations, which must not be committed by accident."""
    folder.mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
