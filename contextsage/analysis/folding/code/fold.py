"""Finds listings of code, and shrinks long ones to their signatures."""

import re
from collections.abc import Iterator

from contextsage.analysis.folding.blocks import TextLines
from contextsage.analysis.folding.code.detect import HINT, LINE_NUMBER, guess_languages
from contextsage.analysis.folding.code.grammars import find_function_bodies, is_written_in
from contextsage.analysis.folding.context import FoldContext
from contextsage.analysis.folding.thresholds import MAX_CODE_CHARACTERS
from contextsage.analysis.types import ContentKind, Unit
from contextsage.records import Limit

_NUMBERED = re.compile(LINE_NUMBER)
_STATEMENT = re.compile(
    r"[ \t]|[#@)\]}{]|//|/\*|--|\"\"\"|'''|[\w.\[\]\"', ]{1,100} [-+|:]?= "
    r"|\w{1,80}=|.*[;{(\[,\\]$"
    r"|(?:if|elif|else|for|while|try|except|finally|with)\b.*:$|(?:end|fi|done|esac|then|do|else)$"
    r"|(?:FROM|WHERE|(?:LEFT |RIGHT |INNER )?JOIN|GROUP|ORDER|HAVING|LIMIT|VALUES|SET)\b"
    r"|(?:AND|OR|UNION)\b"
)
_WORDS = re.compile(r"[^\W\d_]{1,30},? [^\W\d_]{1,30},? [^\W\d_]{1,30}[ ,]")
# A letter for each line: a Hint of a language, other Code, Blank, or Text.
_LISTING = re.compile(r"[HC](?:B{0,3}+[HC])*+")
_SAMPLE_CHARACTERS = 2_000
_MOST_GUESSES = 4
_LONGEST_LINE = 5_000


def find_code(
    languages: frozenset[str], context: FoldContext, start: int, end: int
) -> Iterator[Unit]:
    """Yields a unit for each listing that is not inside a fence."""
    if not languages:
        return
    forms = context.read_forms(start, end)
    hints = {
        form: HINT.match(form.removeprefix("\ufeff").removesuffix("\r")) for form in set(forms)
    }
    if not any(hints.values()):
        return
    lines = TextLines(context.text, start, end)
    letters = {one: "H" if hints[one] else _classify_line(one.removesuffix("\r")) for one in hints}
    kinds = "".join(map(letters.__getitem__, forms))
    for run in _LISTING.finditer(kinds):
        if "H" not in run[0]:
            continue
        rows = range(*run.span())
        listing = lines.items[rows.start : rows.stop]
        found = filter(None, map(hints.__getitem__, forms[rows.start : rows.stop]))
        guesses = dict.fromkeys(name for hint in found for name in guess_languages(hint))
        allowed = [name for name in guesses if name in languages][:_MOST_GUESSES]
        sample = "\n".join(_strip_line_numbers(listing))[:_SAMPLE_CHARACTERS] + "\n"
        if language := next((name for name in allowed if is_written_in(name, sample)), None):
            yield _fold_listing(language, context, lines, rows)


def make_code_unit(language: str, context: FoldContext, start: int, end: int) -> Unit:
    """Builds the unit for a listing whose language is already known."""
    lines = TextLines(context.text, start, end)
    return _fold_listing(language, context, lines, range(len(lines.items)))._replace(end=end)


def _classify_line(line: str) -> str:
    if not line or line.isspace():
        return "B"
    if _NUMBERED.match(line):
        return "C"
    is_sentence = _WORDS.match(line) and line[0].isupper() and not line[:2].isupper()
    return "C" if not is_sentence and _STATEMENT.match(line) else "T"


def _strip_line_numbers(listing: list[str]) -> list[str]:
    if not _NUMBERED.match(listing[0]):
        return listing
    return [line[number.end() :] if (number := _NUMBERED.match(line)) else line for line in listing]


def _fold_listing(language: str, context: FoldContext, lines: TextLines, rows: range) -> Unit:
    listing = lines.items[rows.start : rows.stop]
    fewest = context.thresholds.code_lines
    kept = None
    if fewest is not None and len(listing) >= fewest and language not in ("sql", "bash"):
        bare = _strip_line_numbers(listing)
        fits = sum(map(len, bare)) <= MAX_CODE_CHARACTERS and max(map(len, bare)) <= _LONGEST_LINE
        bodies = find_function_bodies(language, bare) if fits else None
        if bodies is None:
            context.skipped.add(Limit.CODE_SIZE)
        else:
            kept = _omit_bodies(language, listing, bare, bodies)
    return lines.make_unit(ContentKind.CODE, rows, kept=kept)


def _omit_bodies(
    language: str, listing: list[str], bare: list[str], bodies: list[range]
) -> list[str] | None:
    comment = {"python": "...  #", "ruby": "#"}.get(language, "//")
    kept = []
    done = 0
    for body in bodies:
        if body.start >= done:
            first = bare[body.start]
            indent = first[: len(first) - len(first.lstrip())]
            kept += [*listing[done : body.start], f"{indent}{comment} {len(body)} lines left out"]
            done = body.stop
    return [*kept, *listing[done:]] if kept else None
