"""Finds the signs of a failure in a tool's result, and quotes a few words of its reason."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from contextsage.analysis.text.brevity import CUT, ERROR_WORDS, show_start
from contextsage.analysis.text.severity import find_error_positions

ERROR_START = re.compile(
    r"\s*(?:(?:[Ee]rror|Fehler|Erreur|Erro|错误|エラー)"
    r"(?:[:：](?!\s*(?i:none|null|false|0)\s*(?:\n|\Z))| from | executing | invoking | calling )"
    r"|<\w{0,20}error>|\w{1,40}(?:Error|Exception)[:(]|\([\w.]{1,60}[Ee]rror[\w.]{0,40}\) "
    r"|Traceback \(most)"
)
# "Invalid rows removed" and "Failed logins reset" report a success.
DECLINE_START = re.compile(
    r"\W{0,3}(?:(?:error|failed|failure|denied|rejected|declined)"
    r"(?:[.!]|\Z|:(?!\s*(?:none|null|false|0)\b)| (?:to|while|when|by|because|due|\w+ing)\b)"
    r"|invalid(?![\w ]{0,40} (?:removed|deleted|cleared|fixed|skipped))\b"
    r"|(?:cannot|can't|could(?: not|n't)|unable|sorry|forbidden|unauthori[sz]ed|insufficient"
    r"|no such|(?:\w+ ){0,2}(?:not found|not allowed)|(?:access|permission) denied)\b)",
    re.IGNORECASE,
)

_READ_CHARACTERS = 600
_DEEPEST = 3
_MOST_FIELDS = 60
_FAILED_STATUSES = frozenset(
    {"error", "fail", "failed", "failure", "rejected", "denied", "refused", "declined"}
)
_NEGATIVE_VERBS = frozenset({"reject", "deny", "refuse", "decline", "fail"})
_NOTHING = frozenset({"none", "null", "false", "no", "0"})
_ERROR_KEY = re.compile(r"(?:is|user)?errors?(?:message|msg|code|description)?")
_REASON_KEY = re.compile(rf"{_ERROR_KEY.pattern}|reason|message|msg|detail|description|body|stderr")
_TROUBLE = re.compile(
    r"(?<![\w./-])(?:fail(?:ed|ure)|declined|denied|rejected|refused|exceeded|expired|unable"
    r"|cannot|can't|could(?: not|n't)|(?:was|were|is|been|did) not|nothing was|not found|timed out"
    r"|fehlgeschlagen|abgelehnt|rechazad[oa]|échoué)(?![\w/-]|\.\w)|失败|失敗",
    re.IGNORECASE,
)
_CLAUSE_START = re.compile(r".*(?:[.,;:!\n] *| (?=but ))", re.DOTALL)


def reports_failure(record: Mapping[str, Any], asked: frozenset[str]) -> bool:
    """Tells whether a record's own fields report a failure. `asked` has the words of the call."""
    for key, value in _list_fields(record):
        said = str(value).lower() if isinstance(value, str | int) else ""
        if _ERROR_KEY.fullmatch(key):
            failed = bool(value) and said not in _NOTHING
        elif key in ("ok", "success", "succeeded"):
            failed = said in _NOTHING
        elif key in ("status", "result", "outcome") and said in _FAILED_STATUSES:
            # To reject or deny something may be just what was asked for.
            failed = said not in asked and asked.isdisjoint(_NEGATIVE_VERBS)
        else:
            is_code = key in ("code", "status", "statuscode", "httpstatus")
            failed = is_code and isinstance(value, int) and 400 <= value < 600
        if failed:
            return True
    return False


def unwrap(records: Any) -> Mapping[str, Any]:
    """Gives the one record inside wrappers such as `{"data": {"cancel": {...}}}`, or nothing."""
    for _ in range(_DEEPEST):
        if not (isinstance(records, dict | list) and len(records) == 1):
            break
        [(key, inner)] = records.items() if isinstance(records, dict) else [("", records[0])]
        if not isinstance(inner, dict) or _ERROR_KEY.fullmatch(key.lower()):
            break
        records = inner
    return records if isinstance(records, dict) else {}


def has_failed_part(value: Any, asked: frozenset[str], depth: int = 0) -> bool:
    """Tells whether any record in `value` reports a failure, as one item of a batch may."""
    if depth > _DEEPEST or not isinstance(value, dict | list):
        return False
    if isinstance(value, dict) and reports_failure(value, asked):
        return True
    parts = value.values() if isinstance(value, dict) else value
    return any(has_failed_part(part, asked, depth + 1) for part in parts)


def quote_reason(record: Mapping[str, Any]) -> str:
    """Quotes what a record that reports a failure says about it."""
    for key, reason in _list_fields(record):
        reason = reason[0] if isinstance(reason, list) and reason else reason
        reason = reason.get("message") if isinstance(reason, dict) else reason
        if _REASON_KEY.fullmatch(key) and isinstance(reason, str) and reason:
            return show_start(reason, ERROR_WORDS)
    return ""


def quote_trouble(result: str | Mapping[str, Any]) -> str:
    """Quotes the clause of a text, or of a record's message, that says something went wrong."""
    if isinstance(result, str):
        text = result[:_READ_CHARACTERS]
    else:
        notes = (one for key, one in _list_fields(result) if _REASON_KEY.fullmatch(key))
        text = "\n".join(one[:_READ_CHARACTERS] for one in notes if isinstance(one, str))
    if not (trouble := _TROUBLE.search(text)):
        return ""
    before = _CLAUSE_START.match(text, 0, trouble.start())
    words = text[before.end() if before else 0 : trouble.start()].split()
    kept = words[-ERROR_WORDS // 2 :]
    start = [CUT] if before or kept != words else []
    clause = " ".join([*start, *kept, text[trouble.start() :].partition("\n")[0]])
    return show_start(clause, ERROR_WORDS)


def quote_error(text: str) -> str:
    """Quotes the first line of output that reports an error, or after a traceback the last."""
    if not (places := find_error_positions(text)):
        return ""
    if "Traceback (most" in text:
        last = text.rfind("Traceback (most")
        raised = re.search(r"^[A-Za-z_][\w.]*(?::|$)", text[last:], re.MULTILINE)
        places = [last + raised.start()] if raised else places
    start = text.rfind("\n", 0, places[0]) + 1
    if places[0] - start > _READ_CHARACTERS // 9 or text[start] == "{":
        start = max(text.rfind(mark, start, places[0]) for mark in ' "\t') + 1 or start
    return show_start(text[start : start + _READ_CHARACTERS].partition("\n")[0], ERROR_WORDS)


def _list_fields(record: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in islice(record.items(), _MOST_FIELDS):
        yield key.lower().replace("_", "").replace(" ", ""), value
