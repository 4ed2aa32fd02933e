"""Finds the cues of a text in one pass, and has each kind of rule read what stands around them."""

import re
from collections.abc import Container, Iterable, Iterator

from contextsage.analysis.text.alternation import any_of
from contextsage.analysis.text.secrets.commands import COMMAND_CUES, find_in_command
from contextsage.analysis.text.secrets.keys import KEY_CUES, find_key
from contextsage.analysis.text.secrets.labels import (
    LABEL_CUES,
    Kind,
    flatten_for_cues,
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

_CUE = re.compile(
    any_of(sorted([*LABEL_CUES, *KEY_CUES, *COMMAND_CUES, *NUMBER_CUES], key=len, reverse=True))
)
_SHORT_TEXT = 2_000


def find_secrets(text: str, others: Container[str] = ()) -> list[Secret]:
    """Returns the secrets of `text`, in order and without overlaps.

    `others` are numbers that are known to be something else, and so need a label to count.
    """
    cues = _find_cues(text)
    return merge_secrets(_read_cues(text, cues, others)) if cues else []


def mask_secrets(text: str) -> str:
    """Replaces each secret in `text` with a placeholder."""
    return replace_secrets(text, find_secrets(text))


def _find_cues(text: str) -> list[tuple[int, str]]:
    flat = flatten_for_cues(text)
    if len(flat) <= _SHORT_TEXT:
        return [(cue.start(), cue[0]) for cue in _CUE.finditer(flat)]
    # The distinct lines of a log or an array are few, and show which cues to look for.
    outline = "\n".join(set(flat.replace("}", "\n").split("\n")))
    if len(outline) * 2 > len(flat):
        return [(cue.start(), cue[0]) for cue in _CUE.finditer(flat)]
    if not (present := sorted(set(_CUE.findall(outline)), key=len, reverse=True)):
        return []
    places = re.finditer("|".join(map(re.escape, present)), flat)
    cues = (_CUE.match(flat, place.start()) for place in places)
    return [(cue.start(), cue[0]) for cue in cues if cue]


def _read_cues(
    text: str, cues: Iterable[tuple[int, str]], others: Container[str]
) -> Iterator[Secret]:
    tables_end = 0
    for start, cue in cues:
        if cue.startswith("00"):
            yield from find_number(text, cue, start, others)
            continue
        yield from find_key(text, cue, start)
        yield from find_in_command(text, cue, start)
        if not (label := read_label(text, cue, start)):
            continue
        for secret in find_labelled(label, text):
            yield secret
            yield from find_code_after_card(text, secret.end) if label.kind is Kind.CARD else ()
        if start >= tables_end and (table := read_table(text, label.start, label.end)):
            tables_end = table.end
            yield from find_in_columns(table, text)
