"""Walks every branch of a timeline, and notes each tool call with what was known at the time."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage

from contextsage._util.workers import stop_if_cancelled
from contextsage.analysis.claims.inventions import Inventions
from contextsage.analysis.passages import read_passage
from contextsage.analysis.types import Passage
from contextsage.formats.messages import render_arguments
from contextsage.records import Role
from contextsage.recovery.actions.inventors import Inventor, SummaryRecords
from contextsage.recovery.actions.journal import Journal
from contextsage.recovery.actions.origins import Giver, Leaf, Origins, list_values
from contextsage.recovery.actions.timeline import Step, Timeline

_TOOL_NODE = "tools:"


class TracedValue(NamedTuple):
    """Holds a value that a call passed, who gave it, and the inventions in it."""

    leaf: Leaf
    giver: Giver
    inventors: Mapping[str, Inventor]


class Answer(NamedTuple):
    """Holds one result of a call. The passage has no other result."""

    message: BaseMessage
    passage: Passage
    step: Step


@dataclass(eq=False)
class TracedCall:
    """Holds a call, and its result on each branch that has one."""

    message: BaseMessage
    step: Step
    call_id: str | None
    tool: str
    arguments: Mapping[str, Any]
    values: list[TracedValue]
    answers: dict[str | int, Answer] = field(default_factory=dict)


class CallWalk:
    """Reads each message once on a branch, and forgets what only that branch said on leaving it."""

    def __init__(self, summaries: SummaryRecords, origins: Origins, journal: Journal) -> None:
        self._summaries, self._origins, self._journal = summaries, origins, journal
        self._calls: dict[object, TracedCall] = {}
        self._inventions = Inventions()
        # These hold for the branch that is being read, so only the journal changes them.
        self._read: dict[int, Passage] = {}
        self._inventors: dict[str, Inventor] = {}
        self._tools: dict[str | None, str] = {}
        self._latest: dict[tuple[str | None, str | None], TracedCall] = {}
        self._answered: dict[TracedCall, bool] = {}
        self._subagent_replies: dict[str, bool] = {}

    def list_calls(self, timeline: Timeline) -> list[TracedCall]:
        """Lists the calls of all branches, oldest first."""
        stack = [(root, 0, Inventions()) for root in reversed(timeline.roots)]
        while stack:
            stop_if_cancelled()
            step, moment, self._inventions = stack.pop()
            self._journal.rewind(moment)
            for message in step.messages:
                if id(message) not in self._read:
                    self._read_message(message, step)
            for at, following in enumerate(reversed(step.following), 1):
                is_next = at == len(step.following)
                inventions = self._inventions if is_next else deepcopy(self._inventions)
                stack.append((following, len(self._journal), inventions))
        return sorted(self._calls.values(), key=lambda call: call.step.number)

    def _read_message(self, message: BaseMessage, step: Step) -> None:
        marked = self._summaries.mark(message)
        passage = given = read_passage(marked, self._tools)
        if passage.role is Role.SUMMARY:
            passage = passage._replace(unsourced=self._read_summary(marked, step))
        else:
            passage = self._discount_relayed(passage, step)
        self._journal.put(self._read, id(message), passage)
        standing = set(self._inventions)
        self._inventions.read(passage)
        confirms = not standing.issubset(self._inventions)
        self._origins.read(passage, message.id or None, confirms=confirms)
        for call in passage.calls:
            self._note_call(message, step, *call)
        for result in given.results:  # a tool that the provider runs answers in the same message
            self._note_answer(Answer(message, given._replace(calls=(), results=[result]), step))

    def _read_summary(self, summary: BaseMessage, step: Step) -> list[str]:
        """Gives its inventions, less those that were given before it or in what it kept."""
        standing, texts = set(self._inventions), self._summaries.list_inventions(summary)
        inventions = Inventions(
            one for one in texts if one in standing or one not in self._inventors
        )
        if not inventions:
            return []
        for message in step.messages:
            if (kept := self._read.get(id(message))) and kept.role is not Role.SUMMARY:
                inventions.read(kept)
        for text in inventions:
            if text not in self._inventors:
                inventor = self._summaries.find_inventor(text, summary)
                self._journal.put(self._inventors, text, inventor)
        return list(inventions)

    def _discount_relayed(self, passage: Passage, step: Step) -> Passage:
        """A subagent's task and its report are a model's words, whatever their messages' roles."""
        if any(part.startswith(_TOOL_NODE) for part in step.namespace.split("|")):
            if passage.role is Role.USER and (passage.sent or not passage.results):
                return passage._replace(role=Role.ASSISTANT, sent=())
            if passage.role is Role.ASSISTANT and not passage.calls:
                self._journal.put(self._subagent_replies, passage.text.strip(), True)
        if passage.role is Role.TOOL and passage.text.strip() in self._subagent_replies:
            return passage._replace(role=Role.ASSISTANT, sent=(), results=())
        return passage

    def _note_call(
        self,
        message: BaseMessage,
        step: Step,
        call_id: str | None,
        tool: str,
        arguments: Mapping[str, Any],
    ) -> None:
        # An edit to a reply makes another version of it, in which most calls are the same.
        key = (message.id or id(message), call_id, tool, render_arguments(arguments))
        if (call := self._calls.get(key)) is None:
            values = list(map(self._trace, list_values(arguments)))
            call = self._calls[key] = TracedCall(message, step, call_id, tool, arguments, values)
        self._journal.put(self._tools, call_id, tool)
        # Call IDs may repeat from one subagent to the next, and a result may cross to the parent.
        for namespace in (step.namespace, None):
            self._journal.put(self._latest, (namespace, call_id), call)

    def _trace(self, leaf: Leaf) -> TracedValue:
        invented = self._inventions.find_passed({leaf.path: leaf.value})
        inventors = {text: self._inventors[text] for text in invented}
        return TracedValue(leaf, self._origins.find(leaf), inventors)

    def _note_answer(self, answer: Answer) -> None:
        [(call_id, _, _)] = answer.passage.results
        own = self._latest.get((answer.step.namespace, call_id))
        call = own or self._latest.get((None, call_id))
        if call and not (call in self._answered and answer.passage.is_fold):
            self._journal.put(self._answered, call, True)
            call.answers.setdefault(answer.message.id or id(answer.message), answer)
