"""Defines what the stages of a compaction hand to the last one."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.analysis.types import Dispositions, Flag, Span
from contextsage.formats.marks import Mark
from contextsage.pipeline.prepare import PreparedInput
from contextsage.records import CheckerKind, CheckerStatus, Limit


class Review(NamedTuple):
    """What the checks made of a model's text. By default, none was run."""

    flags: Sequence[Flag] = ()
    was_checked: bool = False
    is_noted: bool = False
    """It says whether the agent is to be told of the flags."""
    revised: bool = False
    skipped: frozenset[Limit] = frozenset()
    checker: CheckerKind | None = None
    checker_model: str | None = None
    checker_status: CheckerStatus | None = None

    @property
    def inventions(self) -> list[Flag]:
        """These are the flags on values that have no source."""
        return [flag for flag in self.flags if flag.is_invention]

    def move_to(self, span: Span) -> "Review":
        """Moves the flags to the text's place in its message, dropping any that was cut off."""
        moved = (flag.move(span[0]) for flag in self.flags)
        return self._replace(flags=[flag for flag in moved if flag.end <= span[1]])


class Draft(NamedTuple):
    """A new message with all that is known about it. Unlike its record, it holds content."""

    prepared: PreparedInput
    message: BaseMessage
    mark: Mark
    dispositions: Dispositions
    review: Review = Review()
    """The spans of its flags point into `message`."""
    shown: Collection[int] = ()
    """These are the indexes, among the sources, of those that the model was given."""
