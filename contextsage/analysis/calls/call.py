"""One tool call with its result, and how it ended."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from contextsage._util.cached import cached_property
from contextsage.analysis.calls.effects import (
    Effect,
    asks_the_user,
    edits_file,
    find_command,
    find_path,
    lists_files,
    split_name,
)
from contextsage.analysis.calls.failures import (
    DECLINE_START,
    ERROR_START,
    has_failed_part,
    quote_error,
    quote_reason,
    quote_trouble,
    reports_failure,
    unwrap,
)
from contextsage.analysis.calls.records import is_empty, read_records
from contextsage.analysis.text.brevity import (
    ERROR_WORDS,
    flatten,
    is_brief,
    show_amounts,
    show_start,
    show_value,
)
from contextsage.analysis.text.severity import COLOUR
from contextsage.analysis.types import ContentKind, Unit

FAILED, REFUSED, PREVIEW = "FAILED", "REFUSED by the user, not run", "PREVIEW only, nothing changed"
NO_RESULT, NOTHING_FOUND = "NO RESULT, so its effect is unknown", "nothing found"

_EDGE = 200
_LONGEST_HEADER, _HEADER_LINES = 10_000, 3
_SEARCHED = 200_000
_PREVIEW_STATUSES = frozenset({"preview", "dry_run", "dry-run", "dryrun", "simulated"})
_PREVIEW_WORD = re.compile(r"preview|confirm(?!ed|ation.(?:n|code))|\bwould\b", re.IGNORECASE)
_GOOD_CODE = re.compile(r"0|2\d\d")
_OPEN_STATUSES = ("requires", "needs", "awaiting", "queued")
_ENVELOPE_KEY = re.compile(
    r"\w*error\w*|ok|success|status|(?:status_?)?code|message|msg|details?|body|reason|type|hint"
    r"|warning|meta|data|retry\w*|(?:request|trace)_?id",
    re.IGNORECASE,
)
_EXIT_KEYS = ("exit_code", "exitCode", "returncode", "return_code")
_MARKUP = re.compile(r"</?[a-z_]{1,30}>")
_EXIT_CODE = re.compile(
    r"^(?:<returncode>|\W{0,2}(?:(?:command|process) [a-z ]{0,20})?"
    r"(?:exit(?:ed with)?|return) ?(?:code|status):? )"
    r"(-?\d{1,3})\b[^\n]{0,20}$",
    re.IGNORECASE | re.MULTILINE,
)
_REFUSAL = re.compile(
    r"(?:the )?user (?:rejected|declined|denied|does(?:n't| not) want)", re.IGNORECASE
)
_UNFINISHED = re.compile(r"Tool call \S+ with id \S+ (?:was cancelled|did not complete)")
_NO_MATCH = re.compile(r"no (?:\w+ ){0,2}(?:found|matches)\W*", re.IGNORECASE)
_ERROR_LABEL = re.compile(r"\A\s*[Ee]rror:\s*")
_DIFF = re.compile(r"^@@ -\d", re.MULTILINE)
_DRY_RUN = re.compile(r"\s--dry-?run\b")


@dataclass(eq=False)
class Call:
    """A tool call and its result, both without secrets."""

    name: str
    arguments: Mapping[str, Any]
    effect: Effect
    turn: int
    result: str | None = None
    has_error_status: bool = False
    is_answered_by_user: bool = False
    passage: int | None = None
    """This is the index of the passage that holds the result, unless that only repeats another."""
    fold: int | None = None
    """This is the index of the passage that holds the result, if that is a fold."""
    units: Sequence[Unit] = ()
    """These are the units of `result`, where they are known."""
    ids: Sequence[str] = ()
    """These identifiers stand in a result that is plain text."""
    is_recall: bool = False
    times: int = 1

    @property
    def result_at(self) -> int | None:
        """This is the index of the passage that holds the result, whole or folded."""
        return self.passage if self.fold is None else self.fold

    @cached_property
    def command(self) -> str | None:
        """This is the command line, if the call runs one."""
        return find_command(self.arguments)

    @cached_property
    def edited_file(self) -> str | None:
        """This is the file that the call writes to, if it does."""
        edits = self.effect is Effect.CHANGE and edits_file(self.name, self.arguments)
        return find_path(self.arguments) if edits else None

    @cached_property
    def read_file(self) -> str | None:
        """This is the file whose content the call returns, if it does."""
        words = {*split_name(self.name), str(self.arguments.get("command"))}
        reads = self.effect is not Effect.CHANGE and words & {"read", "view", "open", "cat"}
        return find_path(self.arguments) if reads else None

    @cached_property
    def is_about_files(self) -> bool:
        """This tells whether the result shows files, whose text is no record and no error."""
        if self.command:
            return lists_files(self.command)
        is_search = self.effect is Effect.LOOKUP and {"pattern", "glob"} & self.arguments.keys()
        return bool(self.read_file or is_search)

    @property
    def todos(self) -> Any:
        """This is the list of to-dos that the call writes, if it does."""
        todos = self.arguments.get("todos")
        is_plan = not {"todo", "todos"}.isdisjoint(split_name(self.name))
        return todos if is_plan and isinstance(todos, list) else None

    @property
    def is_question(self) -> bool:
        """This tells whether the tool asks the user something."""
        return asks_the_user(self.name)

    @cached_property
    def may_name_ids(self) -> bool:
        """This tells whether IDs in the result are likely to be records that the agent will use."""
        if self.verdict or self.is_about_files or self.edited_file or self.is_answered_by_user:
            return False
        return self.records is None and not self.command

    @cached_property
    def records(self) -> Any:
        """This is the result as dicts and lists, or None if it is other text or a file's."""
        if self.result is None or self.is_about_files or ERROR_START.match(self.result):
            return None
        return read_records(self.result, self.units)

    @cached_property
    def verdict(self) -> str:
        """This says how the call went wrong or fell short. It is empty if it did neither."""
        if self.result is None or _UNFINISHED.match(self.result):
            return NO_RESULT
        if self.has_error_status and _REFUSAL.match(self.result):
            return REFUSED
        if self.is_answered_by_user:
            return ""
        if self._finds_nothing():
            return NOTHING_FOUND
        if self.has_error_status or self._exit_code or self._reports_failure():
            return FAILED
        return PREVIEW if self._is_preview() else ""

    @cached_property
    def outcome(self) -> str:
        """This says how the call ended, without the values of its records."""
        if self.verdict == FAILED:
            code = f"exit {self._exit_code}" if self._exit_code else ""
            return ", ".join(filter(None, [FAILED, code, self._quote_reason()]))
        if self.verdict:
            return self.verdict
        if self.is_answered_by_user:
            return "the user answered"
        return self._describe_text() if self.records is None else self._describe_records()

    @cached_property
    def _fields(self) -> Mapping[str, Any]:
        return unwrap(self.records)

    @cached_property
    def _words(self) -> frozenset[str]:
        values = (one.lower() for one in self.arguments.values() if isinstance(one, str))
        return frozenset([*split_name(self.name), *values])

    @cached_property
    def _exit_code(self) -> int | None:
        if not self.command or self.result is None:
            return None
        for key in _EXIT_KEYS:
            if isinstance(code := self._fields.get(key), int):
                return code
        # Codex puts some lines about the run in front of the output.
        header, has_output, _ = self.result[:_LONGEST_HEADER].partition("\nOutput:\n")
        edges = (
            *(header.split("\n")[-_HEADER_LINES:] if has_output else ()),
            self.result[:_EDGE].partition("\n")[0],
            self.result[-_EDGE:].rstrip().rpartition("\n")[2],
        )
        return next((int(found[1]) for found in map(_EXIT_CODE.match, edges) if found), None)

    @cached_property
    def _output(self) -> str:
        """This is the result without the wrapping that a shell tool adds."""
        text = self.result or ""
        if len(text) > _SEARCHED:
            text = f"{text[: _SEARCHED // 2]}\n{text[-_SEARCHED // 2 :]}"
        if self._exit_code is not None:
            text = _EXIT_CODE.sub("", text)
        return _MARKUP.sub("", COLOUR.sub("", text)).strip()

    def _finds_nothing(self) -> bool:
        if self.effect is not Effect.LOOKUP or self.read_file:
            return False
        if self._exit_code == 1:  # as grep does
            return not self._output
        is_said = _NO_MATCH.fullmatch((self.result or "")[:_EDGE].strip())
        return not self.has_error_status and bool(is_said or is_empty(self.records))

    def _reports_failure(self) -> bool:
        result, fields = self.result or "", self._fields
        if self.effect is Effect.LOOKUP:
            # What was looked up may itself be about an error, as a log or a failed payment is.
            if fields:
                others = [key for key in fields if not _ENVELOPE_KEY.fullmatch(key)]
                if fields.get("error") and len(fields) <= 3 and "id" not in " ".join(others):
                    others = []
                is_envelope = not others and fields.keys() != {"status"}
                return is_envelope and reports_failure(fields, self._words)
            is_one_line = len(result) <= _EDGE and "\n" not in result.strip() and not self.command
            return len(result) <= _EDGE * 5 and bool(
                ERROR_START.match(result) or (is_one_line and DECLINE_START.match(result))
            )
        if fields:
            return reports_failure(fields, self._words)
        return self._exit_code is None and bool(
            ERROR_START.match(result) or DECLINE_START.match(result)
        )

    def _is_preview(self) -> bool:
        if self.effect is Effect.LOOKUP:
            return False
        asked, said = (
            {"".join(split_name(key)): value for key, value in fields.items()}
            for fields in (self.arguments, self._fields)
        )
        # A tool may have another use for these switches, so its result has to agree.
        is_switched = asked.get("confirm") is False or asked.get("preview") is True
        return (
            any({**asked, **said}.get(key) is True for key in ("dryrun", "simulate"))
            or said.get("preview") is True
            or str(said.get("status")).lower() in _PREVIEW_STATUSES
            or (is_switched and bool(_PREVIEW_WORD.search((self.result or "")[:_SEARCHED])))
            or bool(self.command and _DRY_RUN.search(self.command))
        )

    def _quote_reason(self) -> str:
        if reason := quote_reason(self._fields):
            return reason
        text = _ERROR_LABEL.sub("", self._output)
        if "\n" in text and (error := quote_error(text)):
            return error
        line = text.rpartition("\n")[2] if self.command else text
        return show_start(line, ERROR_WORDS) if line and not self._fields else ""

    def _describe_text(self) -> str:
        text, is_lookup = self._output, self.effect is Effect.LOOKUP
        if self.edited_file:
            return quote_trouble(text.partition("\n")[0]) or "ok"
        if self.is_about_files and is_lookup:
            return ""
        if text and is_brief(flatten(text[: _EDGE * 2])):
            return show_start(text) if " " in flatten(text) else show_value(text)
        if is_lookup:
            is_log = any(unit.kind is ContentKind.LOG for unit in self.units)
            # Once it is folded, a log may have too few lines left to look like one.
            if (is_log or self.fold is not None) and (error := quote_error(text)):
                return f"shows {error}"
            return show_amounts(text) if text else "no output"
        if self.command:
            return self._describe_command(text)
        return (quote_trouble(text) or show_start(text)) if text else "ok"

    def _describe_records(self) -> str:
        if self.effect is Effect.LOOKUP:
            return quote_trouble(self._fields) if len(self._fields) <= 2 else ""
        if has_failed_part(self.records, self._words):
            return "result reports a failure"
        is_open = str(self._fields.get("status")).lower().startswith(_OPEN_STATUSES)
        is_open |= (
            not _GOOD_CODE.fullmatch(str(self._fields.get("code", 0))) and "msg" in self._fields
        )
        said = self._fields if self._output.startswith(("{", "[")) else self._output
        return quote_trouble(said) or ("" if is_open else "ok")

    def _describe_command(self, text: str) -> str:
        is_diff = _DIFF.search(text)
        # Through a pipe, a command that fails still exits with 0.
        if not is_diff and (error := quote_error(text)):
            return f"ran, output has {error}"
        done = "ok" if self._exit_code == 0 or not text else "ran"
        last = flatten(text[-_EDGE * 2 :].rpartition("\n")[2])
        says_something = is_brief(last) and re.search(r"\w\w", last) and not is_diff
        return f"{done}, output ends {show_start(last)}" if says_something else done
