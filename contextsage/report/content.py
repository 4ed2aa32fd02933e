"""The messages and summaries that a report shows when it is given the checkpoints."""

from typing import NamedTuple

from contextsage.analysis.facts.secrets import find_secrets
from contextsage.messages import render
from contextsage.recovery.api import Recovery, library_of
from contextsage.recovery.results import Recovered
from contextsage.steps import run


class Text(NamedTuple):
    """A message's rendering with its secrets hidden, or why it cannot be shown."""

    text: str | None = None
    reason: str | None = None


class Content(NamedTuple):
    """Both are empty in a content-free report."""

    summaries: dict[str, Text]
    sources: dict[tuple[str, int], Text]
    """By the compaction that replaced the message, and the message's position there."""


def content_of(recovery: Recovery, thread_id: str) -> Content:
    """Reads every summary and every original message of the thread's records."""
    content = Content({}, {})
    for summary_id, (summary, sources) in run(library_of(recovery).contents(thread_id)).items():
        content.summaries[summary_id] = _text(summary)
        for entry in sources:
            if not entry.source.derived:
                content.sources[summary_id, entry.source.position] = _text(entry)
    return content


def _text(entry: Recovered) -> Text:
    if entry.message is None:
        return Text(reason=f"{entry.status.capitalize()}. {entry.reason}")
    text = render(entry.message)
    # Character for character, so that the recorded spans still point to the right places.
    parts, done = [], 0
    for start, end, _ in find_secrets(text):
        parts += [text[done:start], "•" * (end - start)]
        done = end
    return Text("".join([*parts, text[done:]]))
