"""Sets the tool calls of a thread beside its conversation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.edits import list_edited_files
from contextsage.analysis.calls.effects import Effect, judge_effect
from contextsage.analysis.text.brevity import cut_at, flatten
from contextsage.recovery.actions.results import Action, Gap, Use
from contextsage.recovery.api import Recovery
from contextsage.recovery.internal import trail_of
from contextsage.report.conversation import Conversation
from contextsage.report.messages import Field, Message, spell_value
from contextsage.report.quoting import Haystack

_INDEX = re.compile(r"\[\d+\]")
_BRIEF_CHARACTERS = 150


@dataclass(eq=False)
class Activity:
    """Holds what `Recovery.actions` and `Recovery.uses` say of a thread."""

    actions: Sequence[Action]
    uses: Sequence[Use]
    gaps: Sequence[Gap]

    @cached_property
    def size(self) -> int:
        """Estimates the bytes that it holds in memory."""
        values = (one.value for action in self.actions for one in action.arguments)
        return sum(1000 + len(one) if isinstance(one, str) else 1000 for one in values)


def read_activity(recovery: Recovery, thread_id: str) -> Activity:
    """Reads every snapshot of the thread, which takes long for a long one."""
    trail = trail_of(recovery, thread_id)
    actions = trail.list_actions()
    has_uses = any(argument.invented for action in actions for argument in action.arguments)
    return Activity(actions, trail.list_uses() if has_uses else (), actions.gaps)


@dataclass(eq=False)
class Call:
    """Describes one tool call for showing."""

    action: Action
    message: Message | None
    """It is None if the conversation lacks the message, as it may on a branch left behind."""

    @cached_property
    def fields(self) -> list[Field]:
        """Lists the values that it passed."""
        return [
            Field(one.name, spell_value(one.value), one.origin, one.origin_id, one.invented)
            for one in self.action.arguments
        ]

    @property
    def brief(self) -> list[tuple[str, str]]:
        """Lists the first arguments, shortened, with the items of a list joined."""
        joined: dict[str, list[str]] = {}
        for one in self.fields:
            joined.setdefault(_INDEX.sub("", one.name), []).append(one.text)
        brief, room = list[tuple[str, str]](), _BRIEF_CHARACTERS
        for name, texts in joined.items():
            if room <= 0:
                return [*brief, ("", "…")]
            brief.append((name, text := cut_at(flatten(", ".join(texts)), _BRIEF_CHARACTERS // 2)))
            room -= len(name) + len(text)
        return brief

    @property
    def is_invented(self) -> bool:
        """Tells whether it passed a value that a summary made up."""
        return any(one.invented for one in self.action.arguments)

    @cached_property
    def effect(self) -> Effect:
        """Judges by its name and arguments whether it changes something."""
        written = self.message.arguments.get(self.action.call_id) if self.message else None
        return judge_effect(self.action.tool, written or self._masked, None)

    @property
    def is_lookup(self) -> bool:
        """Tells whether it only reads."""
        return self.effect is Effect.LOOKUP

    @cached_property
    def edited_files(self) -> list[str]:
        """Names the files that it writes to."""
        return [] if self.is_lookup else list_edited_files(self.action.tool, self._masked)

    @property
    def _masked(self) -> Mapping[str, Any]:
        return {one.name: one.value for one in self.action.arguments}


class Calls:
    """Lists a thread's calls on all branches, oldest first."""

    def __init__(self, conversation: Conversation, activity: Activity) -> None:
        unnamed = {
            call_id: message
            for message in conversation.messages
            if message.found.source.message_id is None
            for call_id in message.arguments
        }
        self.all = [
            Call(one, conversation.by_id.get(one.message_id or "") or unnamed.get(one.call_id))
            for one in activity.actions
        ]
        self.activity, self.uses, self.gaps = activity, activity.uses, activity.gaps
        self._by_message: dict[Message | None, list[Call]] = {}
        for call in self.all:
            self._by_message.setdefault(call.message, []).append(call)

    def made_in(self, message: Message) -> list[Call]:
        """Lists the calls of one message. One that ran again on a fork is there for each run."""
        return self._by_message.get(message, [])

    def passing(self, value: str) -> list[Call]:
        """Lists the calls that have the whole value in an argument."""
        return [self.all[index] for index, _ in self.haystack.find(value.removeprefix("#"))]

    @cached_property
    def haystack(self) -> Haystack:
        """Holds the values that each call passed, in order."""
        return Haystack(
            [
                "\n".join(text for one in call.fields for text in (one.text, *one.invented))
                for call in self.all
            ]
        )
