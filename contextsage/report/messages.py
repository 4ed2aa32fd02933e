"""Prepares one message for showing, with its secrets hidden."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from contextsage._util.cached import cached_property
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.statements.own_words import find_spoken
from contextsage.analysis.text.secrets import find_secrets
from contextsage.analysis.text.secrets.spans import merge_secrets
from contextsage.analysis.types import Passage
from contextsage.formats.json_values import dump_json
from contextsage.records import Role
from contextsage.recovery.actions.origins import list_values
from contextsage.recovery.results import Recovered
from contextsage.report.timeline import Step


class Veil:
    """Hides each secret of a conversation, also where it stands bare."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.secrets = KnownSecrets()
        self.secrets.learn(passages)

    def cover(self, text: str, *, is_new: bool = False) -> str:
        """Masks character for character, so that recorded spans still point to the right places.

        A text that `is_new`, such as a summary, may have secrets that no message has.
        """
        found = [*self.secrets.locate(text), *(find_secrets(text) if is_new else ())]
        parts, done = [], 0
        for start, end, _ in merge_secrets(found):
            parts += [text[done:start], "•" * (end - start)]
            done = end
        return "".join([*parts, text[done:]])


class Field(NamedTuple):
    """Holds one value that a call passed."""

    name: str
    text: str
    origin: str | None = None
    """Says who first gave the value. `origin_id` names that message or summary."""
    origin_id: str | None = None
    invented: tuple[str, ...] = ()


class WrittenCall(NamedTuple):
    """Holds a tool call as its message has it, before anything is known of its outcome."""

    call_id: str | None
    tool: str
    fields: list[Field]


def spell_value(value: Any) -> str:
    """Gives an argument's value as text."""
    return value if isinstance(value, str) else dump_json(value)


@dataclass(eq=False)
class Message:
    """Stands for one message of a conversation, whether or not it can be shown."""

    number: int
    found: Recovered
    passage: Passage | None
    veil: Veil
    is_aside: bool = False
    """Says whether it is on a branch that was left behind, or in a subagent."""
    tool: str | None = None
    """Names the tool whose result it is."""
    shortened_by: Step | None = None
    replaced_by: Step | None = None
    followed_by: list[Step] = field(default_factory=list)
    """Lists the compactions of which it is the last source."""

    @cached_property
    def text(self) -> str:
        """Gives the rendering that mentions point into: the content, then the calls' arguments."""
        return self.veil.cover(self.passage.text) if self.passage else ""

    @property
    def content(self) -> str:
        """Gives the text without the calls' arguments."""
        return self.text[: self.passage.content_end] if self.passage else ""

    @cached_property
    def speaker(self) -> str:
        """Gives its role, or "notice" for what a harness wrote in the user's role."""
        role, passage = self.found.source.role, self.passage
        if role is Role.USER and passage and passage.text and not self.spoken:
            return Role.TOOL if passage.results else "notice"
        return role

    @cached_property
    def spoken(self) -> str:
        """Gives what a person typed, which may stand inside a tool's result."""
        if not self.passage or self.passage.role not in (Role.USER, Role.TOOL):
            return ""
        spans = find_spoken(self.passage.text, self.passage.sent)
        return "\n".join(self.text[start:end] for start, end in spans).strip()

    @property
    def arguments(self) -> dict[str | None, Mapping[str, Any]]:
        """Gives each call's arguments by its ID. They are not masked, and so not for showing."""
        calls = self.passage.calls if self.passage else ()
        return {call_id: arguments for call_id, _, arguments in calls}

    @cached_property
    def calls(self) -> list[WrittenCall]:
        """Lists the tool calls that it makes."""
        secrets = self.veil.secrets
        return [
            WrittenCall(
                call_id,
                tool,
                [Field(one.path, spell_value(one.mask(secrets))) for one in list_values(arguments)],
            )
            for call_id, tool, arguments in (self.passage.calls if self.passage else ())
        ]
