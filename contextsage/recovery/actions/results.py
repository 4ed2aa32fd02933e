"""Defines what `Recovery.actions` and `Recovery.uses` return. Secrets in it are masked."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any, TypeVar

from contextsage.records import Value

T = TypeVar("T")


class CallOutcome(StrEnum):
    """Says how a tool call ended."""

    OK = "ok"
    FAILED = "failed"
    NOTHING_FOUND = "nothing_found"
    PREVIEW = "preview"  # a dry run, which changed nothing
    BLOCKED = "blocked"  # it passed an invented value, so the middleware did not run it
    REFUSED = "refused"  # a person rejected it
    EDITED = "edited"  # a person changed it, and the next action is what they had run instead
    ANSWERED = "answered"  # a person gave the result
    NO_RESULT = "no_result"  # no checkpoint holds a result, so it may or may not have run


class Origin(StrEnum):
    """Says who first gave a value."""

    USER = "user"
    TOOL = "tool"
    AGENT = "agent"
    SYSTEM = "system"
    SUMMARY = "summary"


class Argument(Value):
    """Holds one value that a call passed, and where it came from."""

    name: str
    """Gives the way to a nested value too, as in `items[0].sku`."""
    value: Any
    origin: Origin | None
    """It is None if the value is too common or too long to trace, or its source is lost."""
    origin_id: str | None
    """Names the message that first gave the value. For a summary, that is the summary's ID."""
    invented: tuple[str, ...] = ()
    """Lists the inventions that the value holds, as their summary spells them."""


class CallRecord(Value):
    """Holds what actions and uses both say of a call."""

    thread_id: str
    checkpoint_ns: str
    """It is empty unless a subgraph or a subagent made the call."""
    message_id: str | None
    """Names the model's message that made the call."""
    call_id: str | None
    tool: str
    outcome: CallOutcome
    result_id: str | None
    """Names the message that holds the result."""
    abandoned: bool
    """Says whether a fork left the call's branch behind. That undoes nothing that the tool did."""


class Action(CallRecord):
    """Describes one tool call. A call that ran again on a fork is one action for each run."""

    arguments: tuple[Argument, ...]


class Use(CallRecord):
    """Says that a tool call passed a value which a summary had invented."""

    value: str
    """This is the invention as the summary spells it."""
    summary_id: str
    """Names the summary that first had the value."""
    sentence: str | None
    """Quotes that summary. It is None if the summary could not be recovered."""
    argument: str
    """Names the first argument that held the value."""


class Gap(Value):
    """Names a part of a thread that could not be checked."""

    thread_id: str
    summary_id: str | None
    reason: str


class Audited(list[T]):
    """Holds what was found in a thread. It is complete only if `gaps` is empty."""

    def __init__(self, items: Iterable[T] = (), gaps: Iterable[Gap] = ()) -> None:
        super().__init__(items)
        self.gaps = tuple(gaps)
