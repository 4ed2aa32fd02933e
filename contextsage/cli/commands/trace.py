"""Holds the `trace` command."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from contextsage.cli import options
from contextsage.cli.errors import ExitCode
from contextsage.cli.output import terminal
from contextsage.cli.output.results import print_list
from contextsage.cli.stores import open_existing_store
from contextsage.records import Disposition, Fate, Mention, Trace

if TYPE_CHECKING:
    from contextsage.store import ProvenanceStore

_LATER_MENTIONS_SHOWN = 5
_MEANINGS = {
    Disposition.SUMMARIZED: "the model kept it",
    Disposition.RESTATED: "the model left it out, so it was appended",
    Disposition.DROPPED: "not in the summary",
    Disposition.UNSOURCED: "in the summary, but in no source",
    Disposition.UNKNOWN: "the summary cannot be read",
}


def trace(
    text: Annotated[
        str, Argument(metavar="TEXT", help="A value, a sentence that holds values, or a fact ID.")
    ],
    thread: options.InThread = None,
    limit: options.MaxResults = options.PAGE_LENGTH,
    cursor: options.Cursor = None,
    label: options.Label = None,
    db: options.Db = None,
    as_json: options.AsJson = False,
) -> ExitCode:
    """Find the message that a value came from, and what each summary did with it."""
    with open_existing_store(db, label) as store:
        page = store.trace(text, thread, limit=limit, cursor=cursor)
        draw = partial(draw_traces, values=_map_fact_ids_to_values(text, store) if page else {})
    nothing = "No compacted message holds that fact. `contextsage search` reads the text itself."
    return print_list("traces", page, draw, as_json, nothing)


def draw_traces(traces: Sequence[Trace], values: Mapping[str, str]) -> None:
    """Prints a paragraph for each trace. `values` maps fact IDs to their text."""
    for number, found in enumerate(traces):
        if number:
            terminal.say()
        value = values.get(found.fact_id)
        terminal.draw_fields(
            [
                *([("Value", value)] if value else []),
                ("Thread", found.thread_id),
                ("Fact", f"{found.fact_id} ({found.kind})"),
                *([("Invented", f"by summary {found.invented_by}")] if found.invented_by else []),
                ("Origin", _format_origin(found.origin)),
                *_list_later_mentions([one for one in found.mentions if one != found.origin]),
                *((f"Gen {fate.generation}", _format_fate(fate)) for fate in found.fates),
            ]
        )


def _map_fact_ids_to_values(text: str, store: "ProvenanceStore") -> dict[str, str]:
    """Maps the fact ID of each value in `text` to that value as it was typed.

    A sentence gives several traces, and the store cannot say which is about which value.
    """
    from contextsage.analysis.facts.queries import query_keys
    from contextsage.store.internal import RecordLog

    keys, values = RecordLog(store).keys(), {}
    for normalized in query_keys(text)[1:]:  # the first is the whole text
        as_typed = re.search(re.escape(normalized), text, re.IGNORECASE)
        for fact_id in keys.facts(normalized):
            values[fact_id.hex()] = as_typed[0] if as_typed else normalized
    return values


def _format_origin(origin: Mention | None) -> str:
    if origin is None:
        return "none: no recorded message gave it"
    return f"{_format_place(origin)}, characters {origin.start} to {origin.end}"


def _format_place(mention: Mention) -> str:
    return f"{mention.role} message {mention.message_id or f'at position {mention.position}'}"


def _list_later_mentions(mentions: Sequence[Mention]) -> list[tuple[str, str]]:
    places = [_format_place(mention) for mention in mentions[:_LATER_MENTIONS_SHOWN]]
    if rest := len(mentions) - len(places):
        places.append(f"{rest:,} more, which --json lists")
    return [("Also in", place) for place in places]


def _format_fate(fate: Fate) -> str:
    corrected = "; the user corrected it" if fate.superseded else ""
    meaning = _MEANINGS.get(fate.disposition, "a fate that this version does not know")
    return f"{fate.disposition} in {fate.summary_id} ({meaning}{corrected})"
