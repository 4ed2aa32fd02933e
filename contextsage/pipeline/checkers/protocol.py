"""What every checker gets and gives: a claim with its evidence, and a judgement."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, NamedTuple, Protocol

from pydantic import Field

from contextsage._util.steps import Steps
from contextsage.records import CheckerKind, Role, Value

Ruling = Literal["contradicted", "supported", "undecided"]


class EvidencePiece(Value):
    """A passage of the conversation, with its secrets masked."""

    role: Role
    text: str
    asked: str = ""
    """This is the assistant's question, if the text is a reply such as "yes". It proves nothing."""
    pasted: bool = False
    """The user sent this text but did not write it, as with a mail or a document."""
    in_document: bool = False
    """The user sent it as part of a pasted or a long text, which may be about other people."""


class Claim(Value):
    """A statement of a summary, with the passages that bear on it."""

    text: str
    evidence: tuple[EvidencePiece, ...]
    """These are in the order of the conversation. There is at least one."""
    is_consent: bool = False
    """It tells what the user wanted or agreed to, so all its evidence is the user's own words."""
    sees_all: bool = False
    """The conversation is so short that the evidence is all of it."""


class Judgement(Value):
    """What a checker makes of one claim."""

    ruling: Ruling
    quotation: str = ""
    """These words of the evidence show it. If they are not there, the judgement is void."""
    confidence: float = Field(default=1.0, ge=0, le=1)
    """A contradiction below the checker's threshold is no finding."""


UNDECIDED = Judgement(ruling="undecided")

_Answer = Judgement | Ruling | None
CheckFn = Callable[[Claim], _Answer | Awaitable[_Answer]]
"""Your own checker. A ruling alone stands for a judgement, and None for "undecided"."""


class Appetite(NamedTuple):
    """How much a backend takes at once."""

    claims: int
    characters: int
    """This is the most evidence for one claim."""
    prose_only: bool = False
    """It cannot read JSON, tables or code, nor tell a system message's rules from events."""


class Backend(Protocol):
    """Judges claims in one way. It may raise, and it may hang."""

    kind: CheckerKind
    model_name: str | None
    appetite: Appetite

    def judge(self, claims: Sequence[Claim]) -> Steps[list[Judgement]]:
        """Gives a judgement for each claim. Either all of them are about consent, or none is."""
