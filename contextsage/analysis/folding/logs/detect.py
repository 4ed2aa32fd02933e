"""Finds the logs in a text."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from contextsage.analysis.folding.blocks import TextLines
from contextsage.analysis.folding.code.detect import looks_like_code
from contextsage.analysis.folding.context import FoldContext
from contextsage.analysis.folding.logs.fold import FRAME, LogLines, fold_log
from contextsage.analysis.folding.tables import TableRows
from contextsage.analysis.folding.thresholds import BULK_ITEMS
from contextsage.analysis.text.log_templates import make_templater, zero_digits
from contextsage.analysis.text.outline import Outline
from contextsage.analysis.text.severity import COLOUR
from contextsage.analysis.types import ContentKind, Unit

# These patterns read zeroed lines, in which every digit is a zero.
_LEVEL = "TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|FATAL|CRITICAL|SEVERE|FINE|DBG|INF|WRN|ERR|LOG"
_SMALL_LEVEL = "trace|debug|info|notice|warn(?:ing)?|error|fatal"
_TIME = (
    r"0:00?:0|0000-00-00[ T-]00[:.]00[:.]0|(?<![\w.-])0{10}(?:000|\.0{1,9})?(?=\]? )"
    r"|(?<![\w./-])0{4,8}+[/T -]0{6}(?:[.,]0{3}|Z?\]?[ :])"  # a date and a time without colons
)
_TIMED = r"\[?(?:0000[-/.]00[-/.]00(?:\b|T0)|00?:00:00)|\[ {0,8}0{1,8}\.0{3,9}s?\]"
_LEVELLED = (
    rf"\[?(?:{_LEVEL})\b(?! ?[=,(])|[\[<](?i:{_SMALL_LEVEL})[\]>]"
    r"|[VDIWEF]/[\w.-]{1,60} {0,20}[(:]"
)
# Code and YAML have such keys too, but indented.
_KEYED = rf"(?:{_SMALL_LEVEL}): |(?:time|ts|t|timestamp|level|lvl|at)=\S++ |type=\w++ msg=audit"
_STAMPED = re.compile(rf" {{0,8}}(?:{_TIMED})|(?! .*[,;{{]$) {{0,3}}(?:{_LEVELLED})|{_KEYED}")
_LATER_STAMP = re.compile(
    rf"(?![#/*\s+•]|-(?! 0| - )|0{{1,3}}[.)] |\(.*\)[,;]$)"
    rf"(?:[^\s\"'`=]{{1,80}}+[ \t]{{1,20}}+){{0,7}}?"
    rf"(?:[^\s\"'`=(]{{0,60}}?(?:{_TIME})|[\[<]?(?:{_LEVEL})[\]>: ]|level="
    r"|[\w./-]{1,60}+\[0{2,7}\]: )"
)
_JSON_ENTRY = re.compile(r'"@?(?:level|lvl|severity|levelname|log\.level|msg|log)" ?: ?["\d]')
_TRACE = re.compile(
    r"Traceback \(most|Caused by: |During handling of|The above exception|goroutine 0|panic: "
    r"|Exception in thread|\s{1,20}\.\.\. 0{1,6} (?:more|common)"
    r"|[\w.$]{0,200}(?:Error|Exception|Interrupt|Exit|Timeout)(?::|$)"
    r"|(?:[a-z_]\w{0,40}\.){1,9}[A-Z]\w*: "
)
_SENTENCE = re.compile(
    r"(?:[^\W\d_][^\s=]{0,40} ){2}.*[.?!:]$|(?:[^\W\d_]{1,30}[,']? ){2}[^\d=]*$|.*[。？！：]$|```"
)
_CODE_PUNCTUATION = re.compile(r" = |[;{},(\\]$|^[\w.]{1,80}\(|^[-+*#<]|^0{1,4}[.)] ")
_LONGEST_ENTRY = 20_000
_FEWEST_LINES = 3
_FREQUENT = 5
_REPEATED_SHARE = 0.75

# A letter for each line: an Entry, part of a stack trace (X), Indented, Blank, Code, Other, or
# a Stop. Go's stack traces have lines that look like code.
_LOG = re.compile(r"E++(?:(?:C?X|[IB]{1,100}+(?![IB])|O{1,5}+(?!O))*+E++)*+(?:[IOB]{0,4}+C?X)*+")
_REPETITION = re.compile(r"E(?:[OB]{0,2}+E)*+")


def find_logs(context: FoldContext, start: int, end: int) -> Iterator[Unit]:
    """Yields a unit for each run of lines with a time or a level, stack traces included."""
    if context.text.count("\n", start, end) < _FEWEST_LINES - 1:
        return
    lines = TextLines(context.text, start, end)
    plain, zeroed_lines = _strip_and_zero(context, lines)
    kinds = _classify_lines(zeroed_lines)
    if "E" not in kinds:  # most texts have no entry, and need no caches
        return
    log = LogLines(plain, zeroed_lines, kinds, make_templater())
    tables = TableRows(plain)  # their rows can have a time too
    for run in _LOG.finditer(kinds):
        rows = range(*run.span())
        entries = run[0].count("E")
        if entries + run[0].count("X") >= _FEWEST_LINES and not tables.is_under_header(rows.start):
            yield _make_log_unit(context, lines, log, rows)


def find_repetitions(context: FoldContext, start: int, end: int) -> Iterator[Unit]:
    """Yields the long runs of unstamped lines that differ only in numbers, as progress lines do."""
    fewest = context.thresholds.records
    if context.text.count("\n", start, end) < fewest - 1:
        return
    lines = TextLines(context.text, start, end)
    plain, zeroed_lines = _strip_and_zero(context, lines)
    template_of = make_templater()
    templates = list(map(template_of, zeroed_lines))
    counts = Counter(templates)
    kinds = {
        zeroed: _classify_repetition(zeroed, template_of(zeroed), counts)
        for zeroed in set(zeroed_lines)
    }
    log = LogLines(
        plain, zeroed_lines, "".join("E" if one else "B" for one in templates), template_of
    )
    for run in _REPETITION.finditer("".join(map(kinds.__getitem__, zeroed_lines))):
        written = len(run[0]) - run[0].count("B")
        if run[0].count("E") >= max(fewest, written * _REPEATED_SHARE):
            yield _make_log_unit(context, lines, log, range(*run.span()))


def begins_as_log(text: str) -> bool:
    """Tells whether the first line opens with a time or a level."""
    return bool(_STAMPED.match(zero_digits(text[:100])))


def is_json_entry(line: str) -> bool:
    """Tells whether `line` is a JSON object with a level or a log message."""
    return line.startswith("{") and line.rstrip().endswith("}") and bool(_JSON_ENTRY.search(line))


def _classify_lines(zeroed_lines: list[str]) -> str:
    counts = Counter(zeroed_lines)
    kinds = {zeroed: _classify_line(zeroed) for zeroed in counts}
    for zeroed, kind in kinds.items():
        if kind == "S" and counts[zeroed] >= _FEWEST_LINES:
            kinds[zeroed] = (
                "O"  # a sentence that keeps coming back is the program's, not a person's
            )
    return "".join(map(kinds.__getitem__, zeroed_lines))


def _classify_line(zeroed: str) -> str:
    if not zeroed or zeroed.isspace():
        return "B"
    if zeroed[0] == "{":
        return "E" if is_json_entry(zeroed) else "O" if len(zeroed) < _LONGEST_ENTRY else "S"
    if ("at " in zeroed or 'File "' in zeroed or ".go:" in zeroed) and FRAME.search(zeroed):
        return "X"
    if _STAMPED.match(zeroed):
        return "E"
    if _TRACE.match(zeroed):
        return "X"
    if zeroed[0] in " \t":
        return "I"
    if looks_like_code(zeroed):
        return "C"
    if _LATER_STAMP.match(zeroed):
        return "E"
    return "S" if len(zeroed) > _LONGEST_ENTRY or _SENTENCE.match(zeroed) else "O"


def _classify_repetition(zeroed: str, template: str, counts: Mapping[str, int]) -> str:
    if not template:
        return "B"
    if (
        zeroed.startswith(("   ", "\t"))
        or _CODE_PUNCTUATION.search(zeroed)
        or looks_like_code(zeroed)
    ):
        return "S"
    if counts[template] >= _FREQUENT and " " in template and any(map(str.isalpha, template)):
        return "E"
    return "S" if _SENTENCE.match(zeroed) else "O"


def _strip_and_zero(context: FoldContext, lines: TextLines) -> tuple[list[str], list[str]]:
    """Returns the lines without colour codes, and their forms."""
    text = lines.text
    if "\x1b" not in text and "\r" not in text and not text.startswith("\ufeff"):
        return lines.items, context.read_forms(lines.start, lines.start + len(text))
    text = COLOUR.sub("", "\n".join(lines.items))
    return text.split("\n"), Outline.of(text.removeprefix("\ufeff")).coarse.forms


def _make_log_unit(context: FoldContext, lines: TextLines, log: LogLines, rows: range) -> Unit:
    first_number = context.count_lines_to(lines.offset_of(rows.start)) - rows.start
    kept = fold_log(log, rows, first_number, context.thresholds)
    if kept is None and log.lines[rows.start] != lines.items[rows.start]:
        kept = log.lines[rows.start : rows.stop]  # the colours alone are worth leaving out
    return lines.make_unit(ContentKind.LOG, rows, len(rows) >= BULK_ITEMS, kept)
