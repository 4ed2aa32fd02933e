"""What was done: a line for each tool call, or for a run of calls that ended alike."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.arguments import write_calls
from contextsage.analysis.calls.call import NOTHING_FOUND, PREVIEW, Call
from contextsage.analysis.calls.details import write_records
from contextsage.analysis.calls.effects import Effect
from contextsage.analysis.calls.repeats import drop_repeats, prune_records
from contextsage.analysis.state.files import NOT_THE_PROJECTS, find_file
from contextsage.analysis.state.lines import Line, LineKind

_LONGEST_RUN = 12
_SMALL_RECORD = 80
_KINDS = {
    Effect.CHANGE: LineKind.CHANGE,
    Effect.UNKNOWN: LineKind.ACTION,
    Effect.LOOKUP: LineKind.LOOKUP,
}
_RESULT_START = re.compile(r"\): (?!.*\): )")
_DETAILS_START = re.compile(r"; |(?<=: )\w[\w ]*: |\[")


@dataclass(eq=False)
class CallLine(Line):
    """Calls to one tool that ended alike. Most lines have one."""

    calls: list[Call]
    records: Any = None
    """These are the result's records, without what the log says already."""

    def write(self, detail: int) -> str:
        call = self.calls[-1]
        if call.command:  # a command's wide tables are mostly settings that nobody asked about
            detail = min(detail, 1)
        if detail not in self.forms:
            # What a change cost, or would cost, is part of how it ended.
            values = write_records(
                self.records, detail + bool(detail and call.effect is not Effect.LOOKUP)
            )
            if detail and not (values or call.outcome or call.command):
                values = _write_few_fields(self.records)
            if detail and call.ids:
                values = f"IDs in the output: {', '.join(call.ids)}"
            ending = ", ".join(filter(None, [call.outcome, values]))
            self.forms[detail] = f"- {self._head}: {ending}" if ending else f"- {self._head}"
        return self.forms[detail]

    @cached_property
    def _head(self) -> str:
        return write_calls(self.calls)


def make_call_lines(calls: Sequence[Call]) -> dict[Call, CallLine]:
    """Gives each line under the last of its calls, which is where it stands in the log."""
    kept = drop_repeats(filterfalse(_is_listed_as_read, calls))
    records = prune_records(kept)
    fruitful = {(call.turn, call.name) for call in kept if not call.verdict}
    lines: dict[Call, CallLine] = {}
    runs: dict[tuple[object, ...], CallLine] = {}
    for call in kept:
        has_values = bool(call.ids or (records.get(call) and write_records(records[call], 3)))
        kind = _choose_kind(call, has_values, (call.turn, call.name) in fruitful)
        line, key = (
            CallLine(kind, [call], records.get(call)),
            (call.turn, call.name, kind, call.outcome),
        )
        if call.effect is not Effect.LOOKUP:  # no call is moved past one that may have an effect
            runs = {key: runs[key]} if key in runs and not has_values else {}
        if not has_values:
            run = runs.get(key)
            if run and len(run.calls) < _LONGEST_RUN and not _is_done_again(call, run):
                line.calls = [*lines.pop(run.calls[-1]).calls, call]
            runs[key] = line
        lines[call] = line
    return lines


def read_call_line(kind: LineKind, text: str) -> Line:
    """Reads back a line of an earlier summary. When room is short, its lists of records can go."""
    result = _RESULT_START.search(text)
    details = _DETAILS_START.search(text, result.end()) if result else None
    if details and kind is not LineKind.MINOR and text.count('"', 0, details.start()) % 2 == 0:
        return Line(kind, forms={0: text[: details.start()].rstrip(":, "), 1: text})
    return Line(kind, forms={0: text})


def _write_few_fields(records: Any) -> str:
    """A small record without an ID or a status, such as a balance, is all of the answer."""
    text = write_records(records, 3)
    return text if len(text) <= _SMALL_RECORD else ""


def _is_listed_as_read(call: Call) -> bool:
    path = call.read_file
    return bool(path and not call.verdict and (find_file(path) or NOT_THE_PROJECTS.search(path)))


def _is_done_again(call: Call, run: CallLine) -> bool:
    return call.effect is not Effect.LOOKUP and any(
        one.arguments == call.arguments for one in run.calls
    )


def _choose_kind(call: Call, has_values: bool, found_otherwise: bool) -> LineKind:
    if call.verdict == PREVIEW:
        return LineKind.ACTION
    if call.effect is Effect.LOOKUP and not (has_values or call.read_file):
        is_miss = call.verdict == NOTHING_FOUND and found_otherwise
        if is_miss or call.is_about_files or not call.outcome:
            return LineKind.MINOR
    return _KINDS[call.effect]
