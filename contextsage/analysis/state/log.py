"""Puts what the user said and what was done in order, and notes what is open."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.call import Call
from contextsage.analysis.calls.effects import Effect, judge_effect
from contextsage.analysis.facts.index import IndexedFact, ValueUse
from contextsage.analysis.facts.secrecy import KnownSecrets
from contextsage.analysis.scan.tokens import Shape
from contextsage.analysis.state.call_lines import CallLine, make_call_lines
from contextsage.analysis.state.carried import EarlierState
from contextsage.analysis.state.files import read_files
from contextsage.analysis.state.lines import CALLS, QUOTES, Line, LineKind
from contextsage.analysis.state.quotes import (
    ANSWERED,
    SYSTEM,
    UNANSWERED,
    Quote,
    find_question,
    make_quote,
)
from contextsage.analysis.state.values import is_record_id
from contextsage.analysis.statements.own_words import Speech
from contextsage.analysis.text.brevity import (
    cut_at,
    enquote,
    flatten,
    show_value,
)
from contextsage.analysis.text.secrets.spans import move_past_masks
from contextsage.analysis.types import AgentContext, Passage, Span, Unit
from contextsage.records import Role

EDIT_NOTE = "edited_by"
"""This key is added to the arguments of a call that a reviewer changed."""

_MOST_IDS = 8
_LONGEST_TODO = 160
_FINISHED = frozenset({"completed", "complete", "done", "cancelled", "canceled"})
_GUIDE = re.compile(
    r"(?:\A|[/\\])(?:(?:SKILL|AGENTS?|CLAUDE|GEMINI|CONTRIBUTING|[\w.-]*instructions)\.md"
    r"|\.(?:cursor|windsurf|cline)rules|[\w-]+\.mdc)\Z"
)
_LOADED_SKILL = re.compile(
    r'Base directory for this skill: (\S+)|<skill [^>\n]{0,300}path="([^"]+)"'
)
# LangChain's HumanInTheLoopMiddleware leaves the model's own arguments in the call.
_EDITED_BY_REVIEWER = re.compile(
    r"Note: a human reviewer [^\n]{0,400}Executed instead: (\S+) with arguments (\{[^\n]*\})\."
    r"(?:\s+Tool response:\s*|\Z)"
)


class Log:
    """Reads the passages in order. The lines are complete once `finish` was called."""

    def __init__(self, earlier: EarlierState, context: AgentContext, secrets: KnownSecrets) -> None:
        self.earlier, self.secrets, self._hide = earlier, secrets, secrets.hide
        earlier.values = [value for value in earlier.values if not secrets.reveals(value)]
        self.unsourced: Sequence[str] = ()
        """These spell the inventions of earlier summaries that still have no source."""
        self.calls: list[Call] = []
        self.lines: list[Line] = []
        self.todos = self._hide(earlier.lists.get(LineKind.TODO, ""))
        self.guides = dict.fromkeys(read_files(self._hide(earlier.lists.get(LineKind.GUIDES, ""))))
        self.files_read = set(read_files(earlier.lists.get(LineKind.READ, "")))
        self._context = context
        self._entries: list[Line | Call] = [self._hide_in(line) for line in earlier.lines]
        self._waiting: dict[str | None, Call] = {}
        quotes = [line for line in earlier.lines if isinstance(line, Quote)]
        self._unanswered = [quote for quote in quotes if quote.note == UNANSWERED]
        self._has_acted = bool(earlier.lines) and earlier.lines[-1].kind not in QUOTES
        self._reply: Passage | None = None
        self._turn = 0

    @cached_property
    def quotes(self) -> list[Quote]:
        """These are the messages among the lines."""
        return [line for line in self.lines if isinstance(line, Quote)]

    @cached_property
    def request(self) -> Quote | None:
        """This is the user's latest message."""
        return next((quote for quote in reversed(self.quotes) if quote.verbatim), None)

    @cached_property
    def topics(self) -> Counter[str]:
        """This counts the messages that have each topic."""
        return Counter(topic for quote in self.quotes for topic in quote.topics)

    def read(
        self, index: int, passage: Passage, speech: Speech | None, units: Sequence[Unit]
    ) -> None:
        """Takes in the next passage."""
        if passage.role is Role.SUMMARY:
            return
        if passage.role is Role.ASSISTANT:
            self._read_reply(passage)
        elif passage.role is Role.USER and (skill := _LOADED_SKILL.match(passage.text)):
            self._note_guide(skill[1] or skill[2])
        answered = [self._read_result(index, passage, result, units) for result in passage.results]
        if not (speech and speech.spoken) or (
            passage.role is Role.SYSTEM and not speech.statements
        ):
            return
        quote = make_quote(passage.text, *speech, self._hide)
        quote.passage = index
        if passage.role is Role.USER:
            self._note_request(quote)
        elif passage.role is Role.SYSTEM:
            quote.speaker, quote.verbatim, quote.kind = SYSTEM, "", LineKind.RULE
        else:
            call = next(filter(None, answered), None)
            name = show_value(call.name).strip('"`') if call else "a call"
            quote.note = f"{'refusing' if passage.failed else 'answering'} {name}"
            quote.verbatim = ""
            if quote.kind is LineKind.SAID:
                quote.kind = LineKind.WISH
            if call:
                call.is_answered_by_user = True
                call.effect = call.effect if passage.failed else Effect.UNKNOWN
        self._entries.append(quote)

    def finish(self, values: Iterable[IndexedFact]) -> None:
        """Merges the calls, and collects the lists. `values` are those of the index."""
        self._attach_ids(values)
        todos = self._context.todos
        for call in (call for call in self.calls if call.read_file or call.todos is not None):
            if call.verdict:
                continue
            if call.read_file:
                self.files_read.add(call.read_file)
                if _GUIDE.search(call.read_file):
                    self._note_guide(call.read_file)
            elif self._context.todos is None:
                todos = call.todos
        if isinstance(todos, list | tuple):
            self.todos = "; ".join(filter(None, map(self._write_todo, todos)))
        merged = make_call_lines(self.calls)
        lines = (merged.get(one) if isinstance(one, Call) else one for one in self._entries)
        self.lines = _drop_outdated(list(filter(None, lines)))

    def _attach_ids(self, values: Iterable[IndexedFact]) -> None:
        """Gives each result in plain text the first few IDs that no earlier passage held."""
        plain = {call.result_at: call for call in self.calls if call.may_name_ids}
        for value in values if plain else ():
            if (
                value.use > ValueUse.BULK
                and value.shape is Shape.IDENTIFIER
                and (seen := value.seen_in)
            ):
                call, text = plain.get(seen[0]), value.text
                is_wanted = call and len(call.ids) < _MOST_IDS and is_record_id(value)
                if not (call and is_wanted) or text in call.outcome or self._hide(text) != text:
                    continue
                if call.units or text in (call.result or ""):  # a reply holds more than a result
                    call.ids = [*call.ids, text]

    def _note_request(self, quote: Quote) -> None:
        if self._has_acted:  # the user cut in, so a later reply may be to this message alone
            self._mark_unanswered("")
        if self._reply:
            text, stretches = self._reply.text, self._reply.divide()
            own = (self._hide(text, *span) for *span, role in stretches if role is Role.ASSISTANT)
            quote.question = find_question("".join(own), quote.text)
        quote.note, self._has_acted, self._reply = UNANSWERED, False, None
        self._unanswered.append(quote)
        self._turn += 1

    def _mark_unanswered(self, note: str) -> None:
        for quote in self._unanswered:
            quote.note = note
        self._unanswered = []

    def _read_reply(self, passage: Passage) -> None:
        self._has_acted, self._reply = True, None
        # A tool that the provider runs has its result in the same reply.
        finished = {call_id for call_id, _, _ in passage.results}
        if all(call[0] in finished for call in passage.calls) and passage.own_text.strip():
            self._mark_unanswered(ANSWERED)
            self._reply = passage
        for call_id, name, given in passage.calls:
            arguments = self.secrets.hide_fields(given)
            effect = judge_effect(name, arguments, self._context.read_only.get(name))
            call = self._waiting[call_id] = Call(name, arguments, effect, self._turn)
            self.calls.append(call)
            self._entries.append(call)

    def _read_result(
        self, index: int, passage: Passage, result: tuple[str, Span, bool], units: Sequence[Unit]
    ) -> Call | None:
        call_id, span, failed = result
        if (call := self._waiting.pop(call_id, None)) is None:
            return None
        text = self._hide(passage.text, *span)
        if edit := _EDITED_BY_REVIEWER.match(text):
            try:
                call.name, call.arguments = (
                    edit[1],
                    {**json.loads(edit[2]), EDIT_NOTE: "reviewer"},
                )
                text = text[edit.end() :]
            except (ValueError, RecursionError):
                pass  # it only looks like the notice
        call.result, call.has_error_status = text, failed
        call.passage = None if passage.echo else index
        call.fold = index if passage.is_fold else None
        if not edit and span == (0, len(passage.text)):
            call.units = units if text == passage.text else self._fit_units(units, passage.text)
        call.is_recall = passage.is_recall
        return call

    def _fit_units(self, units: Sequence[Unit], text: str) -> list[Unit]:
        """Moves the units to their places in the masked text, so that a table is still read."""
        edges = move_past_masks(text, self.secrets.locate(text), [0, *(one.end for one in units)])
        return [
            Unit(unit.kind, start, end, unit.bulk)
            for unit, (start, end) in zip(units, pairwise(edges), strict=True)
        ]

    def _note_guide(self, path: str) -> None:
        if (shown := show_value(self._hide(path))) and " " not in shown:
            self.guides[shown] = None

    def _write_todo(self, todo: object) -> str:
        fields = todo if isinstance(todo, Mapping) else {"content": todo}
        status = str(fields.get("status", "")).lower()
        text = next(
            (fields[key] for key in ("content", "title", "task", "text") if key in fields), None
        )
        if not isinstance(text, str) or status in _FINISHED or fields.get("done") is True:
            return ""
        note = " (in progress)" if status == "in_progress" else ""
        return enquote(cut_at(flatten(self._hide(text)), _LONGEST_TODO)) + note

    def _hide_in(self, line: Line) -> Line:
        """A secret that an earlier generation quoted bare may have been recognized only now."""
        if isinstance(line, Quote):
            line.text, line.verbatim = self._hide(line.text), self._hide(line.verbatim)
            line.question = self._hide(line.question)
        line.forms = {detail: self._hide(text) for detail, text in line.forms.items()}
        return line


def _drop_outdated(lines: Sequence[Line]) -> list[Line]:
    """Keeps only the last of equal system messages, and of equal look-ups and edits."""
    calls = (line for line in lines if isinstance(line, CallLine))
    is_carried = any(type(line) is Line and line.kind in CALLS for line in lines)
    repeated = {
        line.write(1)
        for line in (calls if is_carried else ())
        if line.calls[-1].effect is Effect.LOOKUP or line.calls[-1].edited_file
    }
    systems = {
        line.text: line for line in lines if isinstance(line, Quote) and line.speaker == SYSTEM
    }

    def is_outdated(line: Line) -> bool:
        if isinstance(line, Quote):
            return line.speaker == SYSTEM and systems[line.text] is not line
        return not isinstance(line, CallLine) and line.write(1) in repeated

    return [line for line in lines if not is_outdated(line)]
