"""Prints tool calls, the uses of invented values, and what could not be checked."""

import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from contextsage.cli.output import terminal

if TYPE_CHECKING:
    from contextsage.recovery.actions.results import Action, Argument, CallRecord, Gap, Use

_LONGEST_VALUE = 60
_MEANINGS = {
    "blocked": "the tool did not run",
    "refused": "a person rejected the call",
    "edited": "a person changed the call before it ran",
    "answered": "a person gave the result",
    "preview": "nothing changed",
    "no_result": "the tool may or may not have run",
}


def draw_uses(uses: "Sequence[Use]") -> None:
    """Prints a paragraph for each invention: what the summary said, and each call with it."""
    groups: dict[tuple[str, str, str], list[Use]] = {}
    for use in uses:
        groups.setdefault((use.thread_id, use.summary_id, use.value), []).append(use)
    for number, ((thread_id, summary_id, value), group) in enumerate(groups.items()):
        if number:
            terminal.say()
        terminal.say(f"Thread {thread_id}: summary {summary_id} invented {value}", "bold red")
        if sentence := group[0].sentence:
            found = re.finditer(re.escape(value), sentence)
            terminal.quote(sentence, [one.span() for one in found])
        for use in group:
            terminal.say(f"Passed to {use.tool} as {use.argument}: {_format_outcome(use)}", "bold")
            terminal.say(f"  {_format_place(use)}", "cyan")


def draw_actions(actions: "Sequence[Action]") -> None:
    """Prints each call with its outcome, and a line for each value that it passed."""
    for number, action in enumerate(actions, 1):
        if number > 1:
            terminal.say()
        terminal.say(f"{number}. {action.tool}: {_format_outcome(action)}", "bold")
        terminal.say(f"  {_format_place(action)}", "cyan")
        for argument in action.arguments:
            line = f"  {argument.name} = {_format_value(argument.value)}"
            terminal.say(f"{line}  ({_format_origin(argument)})", "red" * bool(argument.invented))


def draw_gaps(gaps: "Sequence[Gap]") -> None:
    """Prints a line for each part that was not checked."""
    for gap in gaps:
        summary = f", summary {gap.summary_id}" if gap.summary_id else ""
        terminal.say(f"NOT CHECKED in thread {gap.thread_id}{summary}: {gap.reason}", "yellow")


def _format_outcome(call: "CallRecord") -> str:
    meaning = _MEANINGS.get(call.outcome)
    return call.outcome.replace("_", " ") + (f" ({meaning})" if meaning else "")


def _format_place(call: "CallRecord") -> str:
    parts = [
        f"call {call.call_id or 'without an ID'} of message {call.message_id or 'without an ID'}",
        f"in subgraph {call.checkpoint_ns}" if call.checkpoint_ns else "",
        "on a branch that was abandoned" if call.abandoned else "",
    ]
    return ", ".join(filter(None, parts))


def _format_value(value: object) -> str:
    """A string is quoted, so that it cannot pose as the origin that follows it."""
    if isinstance(value, str) and len(value) > _LONGEST_VALUE:
        value = f"{value[:_LONGEST_VALUE]}..."
    return json.dumps(value, ensure_ascii=False, default=str)


def _format_origin(argument: "Argument") -> str:
    name = argument.origin_id or "without an ID"
    if argument.invented:
        return f"{', '.join(argument.invented)} INVENTED by summary {name}"
    if argument.origin is None:
        return "not traced"
    return f"from {argument.origin}{'' if argument.origin == 'summary' else ' message'} {name}"
