"""Finding the logs in a text."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from contextsage.analysis.folding.code_hints import looks_like_code
from contextsage.analysis.folding.lines import Lines
from contextsage.analysis.folding.log_folding import FRAME, Log, folded_log
from contextsage.analysis.folding.reading import Reading
from contextsage.analysis.folding.tables import is_header_of
from contextsage.analysis.folding.thresholds import BULK_ITEMS
from contextsage.analysis.severity import COLOUR
from contextsage.analysis.templates import Templates, shape_of
from contextsage.analysis.units import ContentKind, Unit

# These patterns read shapes, in which every digit is a zero.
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
_LOG = re.compile(r"E(?:(?:C?X|[IB]{1,100}+(?![IB])|O{1,5}+(?!O))*+E)*+(?:[IOB]{0,4}+C?X)*+")
_REPETITION = re.compile(r"E(?:[OB]{0,2}+E)*+")


def find_logs(reading: Reading, start: int, end: int) -> Iterator[Unit]:
    """The runs of lines that have a time or a level, with their stack traces."""
    if reading.text.count("\n", start, end) < _FEWEST_LINES - 1:
        return
    lines = Lines(reading.text, start, end)
    plain, shapes = _plain_lines(lines)
    kinds = _kinds(shapes)
    log = Log(plain, shapes, kinds, Templates())
    for run in _LOG.finditer(kinds):
        rows = range(*run.span())
        entries = run[0].count("E")
        if entries + run[0].count("X") >= _FEWEST_LINES and not _is_table(plain, rows):
            yield _unit(reading, lines, log, rows)


def find_repetitions(reading: Reading, start: int, end: int) -> Iterator[Unit]:
    """The long runs of lines with no time or level that differ only in numbers: progress, say."""
    fewest = reading.thresholds.records
    if reading.text.count("\n", start, end) < fewest - 1:
        return
    lines = Lines(reading.text, start, end)
    plain, shapes = _plain_lines(lines)
    templates = Templates()
    counts = Counter(map(templates.__getitem__, shapes))
    kinds = {
        shape: _repetition_kind(shape, template, counts) for shape, template in templates.items()
    }
    log = Log(plain, shapes, "".join("E" if templates[one] else "B" for one in shapes), templates)
    for run in _REPETITION.finditer("".join(map(kinds.__getitem__, shapes))):
        written = len(run[0]) - run[0].count("B")
        if run[0].count("E") >= max(fewest, written * _REPEATED_SHARE):
            yield _unit(reading, lines, log, range(*run.span()))


def begins_as_log(text: str) -> bool:
    """Whether the first line opens with a time or a level."""
    return bool(_STAMPED.match(shape_of(text[:100])))


def is_json_entry(line: str) -> bool:
    """Whether `line` is a JSON object with a level or a log message."""
    return line.startswith("{") and line.rstrip().endswith("}") and bool(_JSON_ENTRY.search(line))


def _kinds(shapes: list[str]) -> str:
    counts = Counter(shapes)
    kinds = {shape: _kind(shape) for shape in counts}
    for shape, kind in kinds.items():
        if kind == "S" and counts[shape] >= _FEWEST_LINES:
            kinds[shape] = "O"  # a sentence that keeps coming back is the program's, not a person's
    return "".join(map(kinds.__getitem__, shapes))


def _kind(shape: str) -> str:
    if not shape or shape.isspace():
        return "B"
    if shape[0] == "{":
        return "E" if is_json_entry(shape) else "O" if len(shape) < _LONGEST_ENTRY else "S"
    if ("at " in shape or 'File "' in shape or ".go:" in shape) and FRAME.search(shape):
        return "X"
    if _STAMPED.match(shape):
        return "E"
    if _TRACE.match(shape):
        return "X"
    if shape[0] in " \t":
        return "I"
    if looks_like_code(shape):
        return "C"
    if _LATER_STAMP.match(shape):
        return "E"
    return "S" if len(shape) > _LONGEST_ENTRY or _SENTENCE.match(shape) else "O"


def _repetition_kind(shape: str, template: str, counts: Mapping[str, int]) -> str:
    if not template:
        return "B"
    if shape.startswith(("   ", "\t")) or _CODE_PUNCTUATION.search(shape) or looks_like_code(shape):
        return "S"
    if counts[template] >= _FREQUENT and " " in template and any(map(str.isalpha, template)):
        return "E"
    return "S" if _SENTENCE.match(shape) else "O"


def _plain_lines(lines: Lines) -> tuple[list[str], list[str]]:
    """The lines without colours, and their shapes."""
    text, plain = lines.text, lines.items
    if "\x1b" in text or "\r" in text:
        text = COLOUR.sub("", "\n".join(plain))
        plain = text.split("\n")
    return plain, shape_of(text.removeprefix("\ufeff")).split("\n")


def _is_table(lines: list[str], rows: range) -> bool:
    """The rows of a table may begin with a time as well."""
    above = lines[max(0, rows.start - 2) : rows.start]
    return any(is_header_of(header, lines[rows.start]) for header in above)


def _unit(reading: Reading, lines: Lines, log: Log, rows: range) -> Unit:
    first_number = reading.line_number(lines.offset(rows.start)) - rows.start
    kept = folded_log(log, rows, first_number, reading.thresholds)
    if kept is None and log.lines[rows.start] != lines.items[rows.start]:
        kept = log.lines[rows.start : rows.stop]  # the colours alone are worth leaving out
    return lines.unit(ContentKind.LOG, rows, len(rows) >= BULK_ITEMS, kept)
