"""Follows the values that summaries made up through the messages after them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from contextsage.analysis.calls.effects import Effect, judge_effect, split_name
from contextsage.analysis.calls.failures import ERROR_START
from contextsage.analysis.facts.index import FactIndex
from contextsage.analysis.scan.amounts import Amount, find_amounts
from contextsage.analysis.scan.spellings import Identifier, find_values, read_value
from contextsage.analysis.scan.tokens import blank_escapes
from contextsage.analysis.types import Passage
from contextsage.formats.messages import render_arguments
from contextsage.records import FactKind

_MONEY_WORD = re.compile(
    r"(?:amount|price|cost|fee|refund|balance|budget|cent|credit|charge|pay|paid|payment|payout"
    r"|fare|salary|discount|tax|deposit|usd|eur|gbp|montant|prix|importe|monto|precio|valor)s?"
    r"|\w*(?:betrag|preis)"
)
_SUM_WORDS = frozenset({"total", "subtotal", "sum"})
_FRACTIONAL = re.compile(r"(?<![\d.,])\d[\d,.]{0,24}[.,]\d\d?(?!\d)")
_KEYED_INTEGER = re.compile(
    r"""\b([A-Za-z_]\w{0,40}+)["']? ?[:=] ?["']?\d++(?![.,]\d| ?[^\s,;"'}\]])"""
)
_SERIAL_NUMBER = re.compile(r"\d{4,}")
_OF_A_RECORD = re.compile(r"@|^[^/.]*\d{3}[^/.]*$")


def is_about_money(key: str) -> bool:
    """Tells whether a field's name says that it holds money. `total_rows` does not."""
    words = split_name(key)
    return any(map(_MONEY_WORD.fullmatch, words)) or not _SUM_WORDS.isdisjoint(words[-1:])


class Inventions:
    """An invention stands until a user or a tool gives the value independently.

    Give `read` the passages in order. Iterating yields the inventions that stand so far. Dates and
    amounts are recognized in any spelling.

    Attributes:
        written: The inventions that a call may have saved. Any tool could read such a value back,
            so only a user can give it.
    """

    def __init__(self, texts: Iterable[str] = (), written: Iterable[str] = ()) -> None:
        self._standing = dict.fromkeys(filter(None, texts))
        self.written = set(written)
        self._passed: dict[str | None, tuple[list[str], list[str]]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._standing)

    def __bool__(self) -> bool:
        return bool(self._standing)

    def read(self, passage: Passage) -> None:
        """Takes in a summary's inventions, or lets go of those that the passage gives."""
        self._standing |= dict.fromkeys(filter(None, passage.unsourced))
        if not self._standing or passage.is_recall:
            return
        self.written.update(passage.mark.written if passage.mark else ())
        for call_id, tool, arguments in passage.calls:
            self._note_call(call_id, tool, arguments)
        given = [one for span in passage.sent for one in self.find(passage.text[slice(*span)])]
        for call_id, span, failed in passage.results:
            given += self._read_result(call_id, passage.text[slice(*span)], failed)
        self.forget(given)

    def forget(self, texts: Iterable[str]) -> None:
        """Lets go of these inventions."""
        for text in texts:
            self._standing.pop(text, None)
        self.written.intersection_update(self._standing)

    def find_passed(self, arguments: Mapping[str, Any]) -> list[str]:
        """Lists the standing inventions that a call's arguments hold, at any depth.

        A whole number is taken for an invented amount only where something speaks of money.
        """
        if not self._standing:
            return []
        text = blank_escapes(render_arguments(arguments))
        priced = (part for line in text.split("\n") for part in _list_priced_parts(line))
        return find_values(self._standing, text, "\n".join(priced))

    def find(self, text: str) -> list[str]:
        """Lists the standing inventions that `text` holds."""
        return find_values(self._standing, text) if self._standing and text else []

    def _note_call(self, call_id: str | None, tool: str, arguments: Mapping[str, Any]) -> None:
        text = render_arguments(arguments)
        # Asked for 77123, a tool may answer with TX-77123.
        numbers = set(_SERIAL_NUMBER.findall(text))
        numbered = (one for one in self if numbers.intersection(_SERIAL_NUMBER.findall(one)))
        echoes = [*self.find(text), *(one for one in numbered if _is_identifier(one))]
        may_save = bool(echoes) and judge_effect(tool, arguments, None) is not Effect.LOOKUP
        self._passed[call_id] = echoes, self.find_passed(arguments) if may_save else []

    def _read_result(self, call_id: str, text: str, failed: bool) -> list[str]:
        """Gives the inventions that a tool's result holds independently."""
        echoes, saved = self._passed.pop(call_id, ([], []))
        if not (failed or ERROR_START.match(text)):
            # A file or a function that the agent has made is real from then on.
            self.written.update(
                one for one in saved if not _is_identifier(one) or _OF_A_RECORD.search(one)
            )
        wanted = [one for one in self if one not in echoes and one not in self.written]
        has_amounts = any(isinstance(read_value(one), Amount) for one in wanted)
        priced = _KEYED_INTEGER.sub(_keep_money, blank_escapes(text)) if has_amounts else None
        return find_values(wanted, text, priced) if wanted else []


def withhold_inventions(
    inventions: Inventions, passages: Sequence[Passage], index: FactIndex
) -> list[str]:
    """Reads the passages, and takes each repeat of an invention out of their index.

    Gives the spellings of the inventions that still stand.
    """
    repeats = {}
    for at, passage in enumerate(passages):
        inventions.read(passage)
        if found := inventions.find(passage.text):
            repeats[at] = Inventions(found)
    spellings = list(inventions)
    for key in list(index.bulk.find_keys_in(repeats.keys())) if repeats else ():
        index.find(key)
    for key, fact in list(index.by_key.items()) if repeats else ():
        if fact.kind is not FactKind.VALUE:
            continue
        seen = fact.seen_in
        given = [at for at in seen if not (at in repeats and repeats[at].find(fact.text))]
        is_invented = len(given) < len(seen) if seen else bool(inventions.find(fact.text))
        if is_invented and not given:
            del index.by_key[key]
            spellings += [fact.text] if inventions.find(fact.text) else []
        elif is_invented:
            fact.mentions = [one for one in fact.mentions if one[0] >= given[0]]
    return list(dict.fromkeys(spellings))


def _is_identifier(text: str) -> bool:
    return isinstance(read_value(text), Identifier)


def _list_priced_parts(line: str) -> list[str]:
    """Gives the parts of an argument's `key: value` line that may be money."""
    if is_about_money(line.partition(": ")[0]):
        return [line]
    return [*(line[one.start : one.end] for one in find_amounts(line)), *_FRACTIONAL.findall(line)]


def _keep_money(field: re.Match[str]) -> str:
    return field[0] if field[1] == "value" or is_about_money(field[1]) else ""
