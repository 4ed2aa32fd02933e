"""How recovered messages and excerpts are shown."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from contextsage.cli import terminal

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from contextsage.recovery.results import Excerpt, Explanation, Recovered, Sentence


def draw_messages(messages: "Sequence[Recovered]") -> None:
    """Each whole, under its role and ID."""
    for number, one in enumerate(messages):
        if number:
            terminal.say()
        _draw_label(one.source.role, one.source.message_id, one)
        if one.message is not None:
            terminal.quote(_text_of(one.message))


def draw_excerpts(excerpts: "Sequence[Excerpt]") -> None:
    """Each under the role and ID of its message."""
    for number, excerpt in enumerate(excerpts):
        if number:
            terminal.say()
        _draw_excerpt(excerpt)


def draw_explanation(explanation: "Explanation") -> None:
    """Each sentence, with its verdict and the excerpts that support it."""
    terminal.say(f"Summary {explanation.summary_id}")
    for sentence in explanation.sentences:
        terminal.say()
        style = "bold green" if sentence.supported else "bold red"
        terminal.say(f"[{_verdict(sentence)}] {' '.join(sentence.text.split())}", style)
        for excerpt in sentence.excerpts if sentence.supported else ():
            _draw_excerpt(excerpt)
    terminal.say()
    if explanation.missing_messages:
        missing = terminal.count(explanation.missing_messages, "original message")
        terminal.say(f"{missing} could not be recovered, and so support nothing.", "yellow")
    terminal.say(explanation.caveat)


def _verdict(sentence: "Sentence") -> str:
    if sentence.unsourced:
        return f"UNSUPPORTED: no source holds {', '.join(sentence.unsourced)}"
    return f"{'supported' if sentence.supported else 'UNSUPPORTED'}, {sentence.overlap:.0%} overlap"


def _draw_excerpt(excerpt: "Excerpt") -> None:
    _draw_label(excerpt.role, excerpt.message_id, excerpt)
    if excerpt.text:
        terminal.quote(excerpt.text, excerpt.highlights)


def _draw_label(role: str, message_id: str | None, result: "Recovered | Excerpt") -> None:
    label = f"{role} message {message_id or 'without an ID'}"
    if result.status == "recovered":
        terminal.say(label, "cyan")
    else:
        terminal.say(f"{label} is {result.status.upper()}: {result.reason}", "bold red")


def _text_of(message: "BaseMessage") -> str:
    from contextsage.messages import content_text

    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    lines = [
        f"calls {call['name']} {json.dumps(call['args'], ensure_ascii=False, default=str)}"
        for call in calls
    ]
    return "\n".join(filter(None, [content_text(message), *lines]))
