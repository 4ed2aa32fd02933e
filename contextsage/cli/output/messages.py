"""Prints recovered messages, excerpts and explanations."""

import json
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from contextsage.cli.output import terminal
from contextsage.records import FindingKind, Limit

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

    from contextsage.recovery.results import Excerpt, Explanation, Recovered

_STYLES = {"flagged": "bold red", "unconfirmed": "bold", "supported": "bold green"}


def draw_messages(messages: "Sequence[Recovered]", caveats: Container[str] = ()) -> None:
    """Prints each message in full, under its role, its ID and any reason not among `caveats`."""
    for number, one in enumerate(messages):
        if number:
            terminal.say()
        _draw_label(one.source.role, one.source.message_id, one)
        if one.message is not None:
            if one.reason and one.reason not in caveats:
                terminal.say(one.reason, "yellow")
            terminal.quote(_format_message(one.message))


def draw_excerpts(excerpts: "Sequence[Excerpt]") -> None:
    """Prints each excerpt under the role and ID of its message."""
    for number, excerpt in enumerate(excerpts):
        if number:
            terminal.say()
        _draw_excerpt(excerpt)


def draw_explanation(explanation: "Explanation", limits: Container[Limit] = ()) -> None:
    """Prints each sentence of a summary with its verdict and the excerpts that support it."""
    terminal.say(f"Summary {explanation.summary_id}")
    if Limit.SUMMARY_UNREADABLE in limits:
        terminal.say("It cannot be read: it is encrypted, or was not saved.", "yellow")
        return
    for sentence in explanation.sentences:
        terminal.say()
        label = sentence.verdict.upper() if sentence.findings else sentence.verdict
        terminal.say(f"[{label}] {' '.join(sentence.text.split())}", _STYLES[sentence.verdict])
        terminal.say(sentence.reason)
        for excerpt in sentence.excerpts if sentence.supported else ():
            _draw_excerpt(excerpt)
    terminal.say()
    if explanation.missing_messages:
        missing = terminal.format_count(explanation.missing_messages, "original message")
        terminal.say(f"{missing} could not be recovered, and so support nothing.", "yellow")
    if Limit.MISSING_SOURCES in limits:
        terminal.say(
            "It also replaced messages that nothing kept, or that cannot be read.", "yellow"
        )
    checked = explanation.checked
    terminal.say(f"Checked: {', '.join(checked) or 'nothing'}.")
    if unchecked := [kind for kind in FindingKind if kind not in checked]:
        is_prose = FindingKind.CLAIM in unchecked
        hint = " --checker checks claims in prose, and consent." if is_prose else ""
        terminal.say(f"Not checked: {', '.join(unchecked)}.{hint}", "yellow")
    terminal.say(explanation.caveat)


def _draw_excerpt(excerpt: "Excerpt") -> None:
    _draw_label(excerpt.role, excerpt.message_id, excerpt)
    if excerpt.text:
        if excerpt.reason:
            terminal.say(excerpt.reason, "yellow")
        terminal.quote(excerpt.text, excerpt.highlights)


def _draw_label(role: str, message_id: str | None, result: "Recovered | Excerpt") -> None:
    label = f"{role} message {message_id or 'without an ID'}"
    if result.status == "recovered":
        terminal.say(label, "cyan")
    else:
        terminal.say(f"{label} is {result.status.upper()}: {result.reason}", "bold red")


def _format_message(message: "BaseMessage") -> str:
    from contextsage.formats.messages import content_text

    calls = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
    lines = [
        f"calls {call['name']} {json.dumps(call['args'], ensure_ascii=False, default=str)}"
        for call in calls
    ]
    return "\n".join(filter(None, [content_text(message), *lines]))
