"""Reads the texts of a thread's records."""

from typing import NamedTuple

from contextsage.analysis.text.secrets import find_secrets
from contextsage.formats.messages import render
from contextsage.recovery.api import Recovery, reader_of
from contextsage.recovery.results import Recovered


class Text(NamedTuple):
    """Holds a message's rendering with its secrets hidden, or why it cannot be shown."""

    text: str | None = None
    reason: str | None = None


class Content(NamedTuple):
    """Holds the texts of a thread's messages. It is empty in a content-free report."""

    summaries: dict[str, Text]
    sources: dict[tuple[str, int], Text]
    """The key is the ID of the compaction that replaced the message, and its position there."""


def read_content(recovery: Recovery, thread_id: str) -> Content:
    """Reads every summary and every original message of the thread's records."""
    content = Content({}, {})
    reader = reader_of(recovery)
    records = reader.load_records(thread_id)
    versions = {record.summary_id: record.rendering_version for record in records}
    compactions = reader.read_compactions(records)
    for summary_id, (summary, sources) in compactions.items():
        content.summaries[summary_id] = _render_masked(summary, versions[summary_id])
        for entry in sources:
            if not entry.source.derived:
                text = _render_masked(entry, versions[summary_id])
                content.sources[summary_id, entry.source.position] = text
    return content


def _render_masked(entry: Recovered, version: int) -> Text:
    if entry.message is None:
        return Text(reason=f"{entry.status.capitalize()}. {entry.reason}")
    text = render(entry.message, version)
    # Character for character, so that the recorded spans still point to the right places.
    parts, done = [], 0
    for start, end, _ in find_secrets(text):
        parts += [text[done:start], "•" * (end - start)]
        done = end
    return Text("".join([*parts, text[done:]]))
