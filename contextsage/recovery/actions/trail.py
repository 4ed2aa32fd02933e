"""Turns the calls of a thread into its actions, and its uses of invented values."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

from contextsage._util.cached import cached_property
from contextsage._util.workers import stop_if_cancelled
from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.calls import call as verdicts
from contextsage.analysis.calls.call import Call
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.passages import read_passage, read_passages
from contextsage.analysis.state.log import EDIT_NOTE
from contextsage.analysis.types import Passage
from contextsage.errors import NotFoundError
from contextsage.formats.blocked import is_blocked
from contextsage.records import Role
from contextsage.recovery.actions.inventors import SummaryRecords
from contextsage.recovery.actions.journal import Journal
from contextsage.recovery.actions.origins import Giver, Origins, list_values
from contextsage.recovery.actions.results import Action, Argument, Audited, CallOutcome, Origin, Use
from contextsage.recovery.actions.timeline import Timeline
from contextsage.recovery.actions.walk import Answer, CallWalk, TracedCall, TracedValue
from contextsage.recovery.reader import ThreadReader

_OUTCOMES = {
    "": CallOutcome.OK,
    verdicts.FAILED: CallOutcome.FAILED,
    verdicts.REFUSED: CallOutcome.REFUSED,
    verdicts.PREVIEW: CallOutcome.PREVIEW,
    verdicts.NO_RESULT: CallOutcome.NO_RESULT,
    verdicts.NOTHING_FOUND: CallOutcome.NOTHING_FOUND,
}


class _Run(NamedTuple):
    """Holds the fields of a `CallRecord`, and the values that were passed."""

    fields: dict[str, Any]
    values: Sequence[TracedValue]


class Trail:
    """Reads all the snapshots of one thread, on every branch and in every subgraph."""

    def __init__(self, reader: ThreadReader, thread_id: str) -> None:
        self._thread_id, self._timeline = (
            thread_id,
            Timeline(reader.sources_of(thread_id), thread_id),
        )
        # Read after the snapshots, since a summary is recorded before it is saved.
        self._summaries = SummaryRecords(reader, thread_id, self._timeline)
        if not (self._timeline.roots or self._summaries.records):
            raise NotFoundError(
                f"neither the store nor the checkpoints or logs have thread {thread_id!r}"
            )
        self._analyzer = Analyzer()

    def list_actions(self) -> Audited[Action]:
        """Lists every call, with the origin of each value."""
        gaps, journal = self._summaries.list_gaps(since_first_invention=False), Journal()
        leaves = (
            leaf
            for message in self._timeline.messages
            if isinstance(message, AIMessage)
            for _, _, arguments in read_passage(message, {}).calls
            for leaf in list_values(arguments)
        )
        origins = Origins(leaves, journal, is_whole=not gaps)
        calls = CallWalk(self._summaries, origins, journal).list_calls(self._timeline)
        actions = (
            Action(**run.fields, arguments=tuple(map(self._describe, run.values)))
            for call in calls
            for run in self._list_runs(call)
        )
        return Audited(actions, gaps)

    def list_uses(self) -> Audited[Use]:
        """Lists each invention in each call that passed it."""
        journal = Journal()
        walk = CallWalk(self._summaries, Origins((), journal, is_whole=False), journal)
        uses = (
            use
            for call in walk.list_calls(self._timeline)
            if any(value.inventors for value in call.values)
            for run in self._list_runs(call)
            for use in self._list_uses_in(run)
        )
        return Audited(uses, self._summaries.list_gaps(since_first_invention=True))

    def _list_uses_in(self, run: _Run) -> Iterator[Use]:
        listed = set()
        for value in run.values:
            for text, (summary_id, sentence) in value.inventors.items():
                if text not in listed:
                    listed.add(text)
                    yield Use(
                        **run.fields,
                        value=self._secrets.hide(text),
                        summary_id=summary_id,
                        sentence=sentence and self._secrets.hide(sentence),
                        argument=value.leaf.path,
                    )

    def _describe(self, value: TracedValue) -> Argument:
        inventor = next(iter(value.inventors.values()), None)
        giver = Giver(Origin.SUMMARY, inventor.summary_id) if inventor else value.giver
        return Argument(
            name=value.leaf.path,
            value=value.leaf.mask(self._secrets),
            origin=giver.origin,
            origin_id=giver.message_id,
            invented=tuple(map(self._secrets.hide, value.inventors)),
        )

    def _list_runs(self, call: TracedCall) -> Iterator[_Run]:
        stop_if_cancelled()
        if not call.answers:
            yield _Run(self._list_fields(call, None, CallOutcome.NO_RESULT), call.values)
        for answer in sorted(call.answers.values(), key=lambda answer: answer.step.number):
            ran = self._judge(call, answer)
            fields = self._list_fields(call, answer, _find_outcome(ran, answer))
            if EDIT_NOTE in ran.arguments and EDIT_NOTE not in call.arguments:
                yield _Run({**fields, "outcome": CallOutcome.EDITED}, call.values)
                yield _Run({**fields, "tool": ran.name}, _list_edited_values(call, ran, answer))
            else:
                yield _Run(fields, call.values)

    def _judge(self, call: TracedCall, answer: Answer) -> Call:
        """Has the analysis read the call and its result, as it does for the working state."""
        asked = Passage(Role.ASSISTANT, "", 0, calls=[(call.call_id, call.tool, call.arguments)])
        return self._analyzer.read_call(asked, answer.passage)

    def _list_fields(
        self, call: TracedCall, answer: Answer | None, outcome: CallOutcome
    ) -> dict[str, Any]:
        return {
            "thread_id": self._thread_id,
            "checkpoint_ns": call.step.namespace,
            "message_id": call.message.id or None,
            "call_id": call.call_id,
            "tool": call.tool,
            "outcome": outcome,
            "result_id": (answer and answer.message.id) or None,
            "abandoned": (answer or call).step.abandoned,
        }

    @cached_property
    def _secrets(self) -> KnownSecrets:
        secrets = KnownSecrets()
        secrets.learn(read_passages(self._timeline.messages))
        return secrets


def _find_outcome(ran: Call, answer: Answer) -> CallOutcome:
    if is_blocked(answer.message):
        return CallOutcome.BLOCKED
    if ran.is_answered_by_user and not ran.verdict:
        return CallOutcome.ANSWERED
    return _OUTCOMES[ran.verdict]


def _list_edited_values(call: TracedCall, ran: Call, answer: Answer) -> list[TracedValue]:
    """A value that the reviewer left keeps its origin, and the others are the reviewer's."""
    written = {repr(value.leaf.value): value for value in call.values}
    reviewer = Giver(Origin.USER, answer.message.id or None)
    arguments = {name: one for name, one in ran.arguments.items() if name != EDIT_NOTE}
    values = []
    for leaf in list_values(arguments):
        if kept := written.get(repr(leaf.value)):
            values.append(kept._replace(leaf=leaf))
            continue
        inventors = {text: one for value in call.values for text, one in value.inventors.items()}
        left = Inventions(inventors).find_passed({leaf.path: leaf.value})
        values.append(TracedValue(leaf, reviewer, {text: inventors[text] for text in left}))
    return values
