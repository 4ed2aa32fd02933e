"""The values that no line of the log shows, and how they are listed."""

import heapq
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from contextsage.analysis.calls.arguments import OPTION
from contextsage.analysis.calls.details import MEASURE, show_key
from contextsage.analysis.facts.index import IndexedFact, ValueUse
from contextsage.analysis.scan.fields import KeyKind, kind_of_key
from contextsage.analysis.scan.tokens import Shape
from contextsage.analysis.state.files import NOT_THE_PROJECTS, find_file
from contextsage.analysis.text.brevity import is_brief
from contextsage.analysis.types import Passage
from contextsage.records import FactKind

_UNLABELLED = "other"
_MOST_RANKED = 3_000
_LONGEST_ID = 64
_NO_NAME = re.compile(r"\d+[a-z]+|[\d.:/-]+|.*\.\w+[:-]\d+.*|\w/.*|.{1,3}")
_ATTRIBUTE = re.compile(r"[^\W\d]+\d?")
_COMPOUND = re.compile(r"[^\W\d_]+[-‑][^\W\d_]+")
_DIFF_INDEX_OR_POINTER = re.compile(r"[\da-f]{7,}\.\.[\da-f]{7,}|0x[\da-f]{12}")
_NAME_WITH_DIGIT = re.compile(r"(?!.*\d{3})[A-Za-z_][\w.]*")
_SHAPE_WORTH = {Shape.IDENTIFIER: 2.0, Shape.SYMBOL: 1.5}
_WORTH_OF_REPEATS = (0, 0.4, 0.8, 1.2)
_NOUN_BEFORE = re.compile(
    r"(?<![\w./-])(?:([^\W\d]\w{1,30})=|([^\W\d_]{3,20}(?: (?i:id|number|code))?)"
    r"(?: (?:is|was|are|of|to|for|on|at|by|the|an?|my|be|from|under|about)){0,3}[ :*`\"'(]{1,5})$"
)
_NOT_A_NOUN = re.compile(
    r"the|and|for|with|from|that|this|but|not|was|are|your?|its|has|have|had|been|will|would|can"
    r"|could|should|must|may|might|also|then|than|only|just|about|into|use|using|both|please"
    r"|there|here|see|\w+(?:ed|ly)"
    r"|cancel|delete|remove|send|show|find|get|add|move|pay|book|open|close|check"
    r"|mon|tue|wed|thu|fri|sat|sun"
)


def rank_values(facts: Iterable[IndexedFact], passages: Sequence[Passage]) -> list[IndexedFact]:
    """Labels the values that may be listed, and sorts them by use, shape and recency."""

    def worth(fact: IndexedFact) -> float:
        total = fact.use + _SHAPE_WORTH.get(fact.shape, 0.5)
        if mentions := fact.mentions:
            total += (mentions[-1][0] + 1) / len(passages) + _WORTH_OF_REPEATS[len(mentions[:3])]
        return total + 100 if fact.must_keep else total

    ranked = heapq.nlargest(_MOST_RANKED, filter(_is_listable, facts), key=worth)
    for value in ranked:
        if value.mentions and not (value.label or value.shape is Shape.SYMBOL or is_name(value)):
            index, start, _ = value.mentions[0]
            value.label = find_label(passages[index].text, start)
    return ranked


def _is_listable(one: IndexedFact) -> bool:
    if one.kind is not FactKind.VALUE or one.superseded:
        return False
    if one.must_keep:
        return True
    if not one.use or not (one.mentions or one.placed):
        return False
    return (
        one.shape >= Shape.SYMBOL or (one.placed and one.use >= ValueUse.ASSISTANT) or one.inherited
    )


def is_worth_listing(value: IndexedFact) -> bool:
    """Tells a name that the agent may use again from a line number or a library's name."""
    text = value.text
    if not is_brief(text) or OPTION.fullmatch(value.label) or NOT_THE_PROJECTS.search(text):
        return False
    if _is_attribute(value) or _is_word_of_prose(value):
        return False
    if value.use < ValueUse.ARGUMENT and _DIFF_INDEX_OR_POINTER.fullmatch(text):
        return False
    if value.shape in (Shape.DATE, Shape.AMOUNT):
        return bool(value.label)
    if value.shape is Shape.IDENTIFIER and text.replace(".", "").isdigit():
        return text.count(".") != 1  # an ID, an address or a version, but no measurement
    module, dot, _ = text.partition(".")
    is_library = dot and module in sys.stdlib_module_names and value.use < ValueUse.ARGUMENT
    return not (is_library or _NO_NAME.fullmatch(text))


def _is_attribute(value: IndexedFact) -> bool:
    """Tells a value such as "24MP" or "IPX4", which says nothing without its record."""
    if not value.keyed or value.use > ValueUse.ASSISTANT:
        return False
    kind = kind_of_key(value.label)
    if MEASURE.fullmatch(value.text):
        return kind is not KeyKind.ID
    return kind is KeyKind.PLAIN and bool(_ATTRIBUTE.fullmatch(value.text))


def _is_word_of_prose(value: IndexedFact) -> bool:
    """Tells a compound such as "Wi-Fi" in the assistant's prose from a name that a call used."""
    return (
        value.use == ValueUse.ASSISTANT
        and not value.placed
        and bool(_COMPOUND.fullmatch(value.text))
    )


def find_label(text: str, start: int) -> str:
    """Gives the key or the noun that stands before a value in prose, if one does."""
    found = _NOUN_BEFORE.search(text, max(start - 50, 0), start)
    noun = (found[1] or found[2].lower()) if found else ""
    return "" if _NOT_A_NOUN.fullmatch(noun) else noun


def write_values(values: Iterable[IndexedFact]) -> str:
    """Writes the values under their labels, as `label: a, b; other: c`."""
    groups: dict[str, list[str]] = {}
    for value in values:
        groups.setdefault(label_of(value), []).append(spell(value))
    labels = sorted(groups, key=lambda label: label == _UNLABELLED)
    if labels == [_UNLABELLED]:
        return ", ".join(groups[_UNLABELLED])
    return "; ".join(f"{label}: {', '.join(groups[label])}" for label in labels)


def read_values(text: str) -> Iterator[tuple[str, str]]:
    """Reads back the labels and values that `write_values` wrote."""
    for group in text.split("; "):
        label, _, values = group.rpartition(": ")
        yield from (("" if label == _UNLABELLED else label, value) for value in values.split(", "))


def is_record_id(value: IndexedFact) -> bool:
    """Tells an ID, an address or a link from a file, a name in code or an encoded token."""
    text = value.text
    if value.kind is not FactKind.VALUE or not is_worth_listing(value) or find_file(text):
        return False
    return "://" in text or (len(text) <= _LONGEST_ID and not is_name(value) and "::" not in text)


def is_name(value: IndexedFact) -> bool:
    """Tells a name in code or in a command from a value that needs its label."""
    if value.keyed or value.must_keep or (value.label and value.use == ValueUse.ARGUMENT):
        return False
    return value.shape in (Shape.SYMBOL, Shape.NAME) or bool(_NAME_WITH_DIGIT.fullmatch(value.text))


def label_of(value: IndexedFact) -> str:
    """Gives the label to list a value under. A name in code needs none."""
    label = "" if is_name(value) else show_key(value.label)
    return label if label and label[0] not in '"`' else _UNLABELLED


def spell(value: IndexedFact) -> str:
    """Writes a value. In code, letter case tells two names apart, so each spelling is kept."""
    texts = (value.text, *value.spellings)
    if len(texts) == 1 or value.shape is not Shape.SYMBOL:
        return max(texts, key=lambda text: (text.startswith("#"), text == value.text))
    return ", ".join(text for text in texts if not any(text in o and text != o for o in texts))
