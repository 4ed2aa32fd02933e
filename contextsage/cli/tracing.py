"""`trace`."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from contextsage.cli import options, terminal
from contextsage.cli.results import listed
from contextsage.cli.status import Status
from contextsage.cli.stores import existing_store
from contextsage.records import Disposition, Fate, Mention, Trace

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_LATER_MENTIONS_SHOWN = 5
_MEANINGS = {
    Disposition.SUMMARIZED: "the model kept it",
    Disposition.RESTATED: "the model left it out, so it was appended",
    Disposition.DROPPED: "not in the summary",
    Disposition.UNSOURCED: "in the summary, but in no source",
}


def trace(
    text: Annotated[
        str, Argument(metavar="TEXT", help="A value, a sentence that holds values, or a fact ID.")
    ],
    thread: options.InThread = None,
    limit: options.Limit = options.PAGE_LENGTH,
    cursor: options.Cursor = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> Status:
    """Find the message that a value came from, and what each summary did with it."""
    with existing_store(db) as store:
        page = store.trace(text, thread, limit=limit, cursor=cursor)
        draw = partial(draw_traces, values=_values_in(text, store) if page else {})
    nothing = "No compacted message holds that fact. `contextsage search` reads the text itself."
    return listed("traces", page, draw, as_json, nothing)


def draw_traces(traces: Sequence[Trace], values: Mapping[str, str]) -> None:
    """A paragraph for each. `values` has the text of facts, by ID."""
    for number, found in enumerate(traces):
        if number:
            terminal.say()
        value = values.get(found.fact_id)
        terminal.fields(
            [
                *([("Value", value)] if value else []),
                ("Thread", found.thread_id),
                ("Fact", f"{found.fact_id} ({found.kind})"),
                ("Origin", _origin(found.origin)),
                *_later(found.mentions[1:]),
                *((f"Gen {fate.generation}", _fate(fate)) for fate in found.fates),
            ]
        )


def _values_in(text: str, store: "ProvenanceStore") -> dict[str, str]:
    """A sentence gives several traces, and the store cannot say which is about which value."""
    from contextsage.analysis.facts.queries import query_keys
    from contextsage.store.journal import Journal

    key, values = Journal(store).fingerprinter(), {}
    for normalized in query_keys(text)[1:]:  # the first is the whole text
        as_typed = re.search(re.escape(normalized), text, re.IGNORECASE)
        values[key.fact(normalized).hex()] = as_typed[0] if as_typed else normalized
    return values


def _origin(origin: Mention | None) -> str:
    if origin is None:
        return "none: no recorded message holds it"
    return f"{_place(origin)}, characters {origin.start} to {origin.end}"


def _place(mention: Mention) -> str:
    return f"{mention.role} message {mention.message_id or f'at position {mention.position}'}"


def _later(mentions: Sequence[Mention]) -> list[tuple[str, str]]:
    places = [_place(mention) for mention in mentions[:_LATER_MENTIONS_SHOWN]]
    if rest := len(mentions) - len(places):
        places.append(f"{rest:,} more, which --json lists")
    return [("Also in", place) for place in places]


def _fate(fate: Fate) -> str:
    corrected = "; the user corrected it" if fate.superseded else ""
    return f"{fate.disposition} in {fate.summary_id} ({_MEANINGS[fate.disposition]}{corrected})"
