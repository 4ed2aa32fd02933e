"""Finds the secrets of one text.

A cue is a short string that may announce a secret, such as `password`, `ghp_`, `curl` or a run of
digits. One pass finds all cues, and the slower rules then read only what stands around them.
"""

import re
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate, compress, count

from contextsage.analysis.text.alternation import any_of
from contextsage.analysis.text.log_templates import zero_digits
from contextsage.analysis.text.outline import Outline, OutlineOf
from contextsage.analysis.text.secrets.commands import COMMAND_CUES, find_in_command
from contextsage.analysis.text.secrets.keys import KEY_CUES, find_key
from contextsage.analysis.text.secrets.labels import (
    LABEL_CUES,
    Kind,
    flatten_for_cues,
    kind_of_cue,
    read_label,
)
from contextsage.analysis.text.secrets.numbers import (
    NUMBER_CUES,
    find_code_after_card,
    find_number,
)
from contextsage.analysis.text.secrets.places import find_labelled
from contextsage.analysis.text.secrets.spans import Secret, merge_secrets, replace_secrets
from contextsage.analysis.text.secrets.tables import find_in_columns, read_table

_CUES = sorted([*LABEL_CUES, *KEY_CUES, *COMMAND_CUES, *NUMBER_CUES], key=len, reverse=True)
# Each first letter is tried at each position, so the other scripts have a pattern of their own.
_LATIN_CUE = re.compile(any_of(one for one in _CUES if one[0].isascii()))
_OTHER_CUE = re.compile(any_of(one for one in _CUES if not one[0].isascii()))
_SHORT_TEXT, _LONG_TEXT = 2_000, 100_000
_CONTEXT = 320

Scanned = dict[str, Sequence[tuple[int, str]]]
"""This holds the cues of each line that has been read."""


def find_secrets(
    text: str,
    others: Container[str] = (),
    scanned: Scanned | None = None,
    outline_of: OutlineOf = Outline.of,
) -> list[Secret]:
    """Returns the secrets of `text`, in order and without overlaps.

    `others` are numbers that are known to be something else, and so need a label to count.
    Texts that share lines are read faster if they are given the same `scanned`.
    """
    scanned = {} if scanned is None else scanned
    is_long = len(text) > _LONG_TEXT
    cues = _find_outlined_cues(outline_of(text), scanned) if is_long else _find_cues(text, scanned)
    return merge_secrets(_read_cues(text, cues, others)) if cues else []


def mask_secrets(text: str) -> str:
    """Replaces each secret in `text` with a placeholder."""
    return replace_secrets(text, find_secrets(text))


def _find_outlined_cues(outline: Outline, scanned: Scanned) -> list[tuple[int, str]]:
    forms = list(outline.counts)
    starts = list(accumulate((len(form) + 1 for form in forms), initial=0))
    by_form: dict[str, list[tuple[int, str]]] = {}
    for start, cue in _find_cues("\n".join(forms), scanned):
        number = bisect_right(starts, start) - 1
        by_form.setdefault(forms[number], []).append((start - starts[number], cue))
    lines = outline.find_lines(by_form) if by_form else ()
    return [(line + start, cue) for line, form in lines for start, cue in by_form[form]]


def _find_cues(text: str, scanned: Scanned) -> Sequence[tuple[int, str]]:
    flat = flatten_for_cues(text)
    if len(flat) <= _SHORT_TEXT:
        if flat not in scanned:  # the results of one tool mostly differ only in digits
            scanned[flat] = _scan(flat) or ()
        return scanned[flat]
    # No cue spans these marks. A log or an array has few distinct parts between them.
    lines = flat.replace("}", "\n").replace("=", "\n").split("\n")
    distinct = set(lines)
    scanned.update({line: _scan(line) or () for line in distinct.difference(scanned)})
    if not (cues := {line: its for line in distinct if (its := scanned[line])}):
        return []
    lengths_before = list(accumulate(map(len, lines), initial=0))
    return [
        (lengths_before[index] + index + start, cue)
        for index in compress(count(), map(cues.__contains__, lines))
        for start, cue in cues[lines[index]]
    ]


def _scan(flat: str) -> list[tuple[int, str]]:
    first = _LATIN_CUE.search(flat)
    matches = list(_LATIN_CUE.finditer(flat, first.start())) if first else []
    if not flat.isascii():
        matches += _OTHER_CUE.finditer(flat)
    return sorted((cue.start(), cue[0]) for cue in matches) if matches else []


def _read_cues(
    text: str, cues: Iterable[tuple[int, str]], others: Container[str]
) -> Iterator[Secret]:
    tables_end = 0
    # The records of an array repeat a label, and differ only in digits. Only labels are skipped so,
    # since no rule of theirs tells one digit from another or looks for a value beyond `_CONTEXT`.
    harmless: set[str] = set()
    for start, cue in cues:
        if cue.startswith("00"):
            yield from find_number(text, start, others)
            continue
        yield from find_key(text, cue, start)
        yield from find_in_command(text, cue, start)
        if kind_of_cue(cue) and (context := _read_context(text, start)) not in harmless:
            found: list[Secret] = []
            table = None
            if label := read_label(text, cue, start):
                found += (values := list(find_labelled(label, text)))
                if values and label.kind is Kind.CARD:
                    found += find_code_after_card(text, values[-1].end)
                if start >= tables_end and (table := read_table(text, label.start, label.end)):
                    tables_end = table.end
                    found += find_in_columns(table, text)
            if not (found or table):
                harmless.add(context)
            yield from found


def _read_context(text: str, start: int) -> str:
    before, after = text[max(start - _CONTEXT, 0) : start], text[start : start + _CONTEXT]
    return zero_digits(f"{before}\0{after}")
