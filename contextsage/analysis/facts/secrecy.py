"""Keeps the secrets of a conversation out of its facts and its working state."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from contextsage.analysis.facts.index import FactIndex, IndexedFact, ValueUse
from contextsage.analysis.facts.recurrence import Recurrences, split_secret
from contextsage.analysis.text.outline import Outline, OutlineOf
from contextsage.analysis.text.secrets import (
    MASK,
    Secret,
    find_secrets,
    overwrite_secrets,
    replace_secrets,
)
from contextsage.analysis.text.secrets.answers import find_answer
from contextsage.analysis.text.secrets.fields import judge_field, name_fields
from contextsage.analysis.text.secrets.find import Scanned
from contextsage.analysis.text.secrets.labels import is_name_of_a_secret
from contextsage.analysis.text.secrets.numbers import find_other_numbers
from contextsage.analysis.text.secrets.spans import merge_secrets
from contextsage.analysis.types import SENTENCE_KINDS, Passage
from contextsage.formats.fingerprints import KeySet, normalize
from contextsage.formats.marks import SealedSecrets
from contextsage.records import FactKind, Role

_DEEPEST = 8
# A table of accounts must not push the user's own password out of the summary's record.
_MOST_LASTING_OF_A_TEXT = 20
_LONGEST_SPLIT = 100
_SHORTEST_OTHER_NUMBER = 7


class KnownSecrets:
    """A secret that was recognized in one place may stand bare in another, earlier or later.

    Call `learn` once, with the whole conversation, before the other methods. `find_keys` gives
    the store's keys, under which a summary carries its secrets' hashes.
    """

    def __init__(self, find_keys: Callable[[], KeySet | None] | None = None) -> None:
        self.has_learned = False
        self._recurrences = Recurrences(find_keys)
        self._other_numbers: set[str] = set()
        self._recognized: dict[str, list[Secret]] = {}
        """These are the secrets that each text of the conversation shows by itself."""
        self._located: dict[str, list[Secret]] = {}
        self._scanned: Scanned = {}
        self._guessable_keys: set[str] = set()
        self._has_any = False

    def learn(
        self,
        passages: Sequence[Passage],
        seals: Iterable[SealedSecrets] = (),
        outline_of: OutlineOf = Outline.of,
    ) -> None:
        """Recognizes the secrets of the passages. `seals` are those of earlier generations."""
        self._recurrences.inherit(seals)
        self.has_learned, self._has_any = True, bool(self._recurrences)
        self._recognize(dict.fromkeys(passage.text for passage in passages), outline_of)
        asked = ""
        for passage in passages:
            for start, end in passage.sent if asked else ():
                if answer := find_answer(asked, reply := passage.text[start:end]):
                    self._note(reply, [answer])
                    place = answer._replace(start=start + answer.start, end=start + answer.end)
                    found = self._recognized[passage.text]
                    self._recognized[passage.text] = merge_secrets([*found, place])
            asked = passage.text if passage.role is Role.ASSISTANT else ""
            for _, _, arguments in passage.calls:
                self._learn_fields(arguments, "", 0)
            for fields in passage.mark.facts if passage.mark else ():
                self._learn_carried(fields)
        for text, secrets in self._recognized.items():
            if secrets:
                self._note(text, secrets)
        self._scanned.clear()

    def locate(self, text: str) -> list[Secret]:
        """Gives the places of all the secrets in `text`, labelled or bare, in order."""
        if not self._has_any:
            return []
        if (secrets := self._located.get(text)) is None:
            if (shown := self._recognized.get(text)) is None:
                shown = find_secrets(text, self._other_numbers)
            bare = self._recurrences.find(text) if self._recurrences else ()
            secrets = self._located[text] = merge_secrets([*shown, *bare])
        return secrets

    def blank(self, text: str, index: FactIndex) -> str:
        """Indexes the keys, so that a leak can be traced, and blanks every secret."""
        if not (secrets := self.locate(text)):
            return text
        for start, end, guessable in secrets:
            if not guessable and (key := index.note(text[start:end], start, ValueUse.ASIDE)):
                key.kind = FactKind.SECRET
        return overwrite_secrets(text, secrets)

    def hide(self, text: str, start: int = 0, end: int | None = None) -> str:
        """Gives `text[start:end]` with every secret masked."""
        if not (self._has_any and (secrets := self.locate(text))):
            return text[start:end]
        return replace_secrets(text, secrets, start, end)

    def hide_in_new(self, text: str) -> str:
        """Masks a model's text, which may label a secret that the conversation did not."""
        self._note(text, find_secrets(text, self._other_numbers))
        return self.hide(text)

    def hide_fields(self, value: Any, name: str = "", depth: int = 0) -> Any:
        """Masks the secrets in arguments, where a key may be all that gives one away."""
        if depth > _DEEPEST:
            return None
        if isinstance(value, Mapping):
            return {
                self.hide(str(key)): self.hide_fields(item, its_name, depth + 1)
                for key, its_name, item in name_fields(value, name)
            }
        if isinstance(value, list | tuple):
            return [self.hide_fields(item, name, depth + 1) for item in value]
        if not self._has_any or isinstance(value, bool) or not isinstance(value, str | int):
            return value
        if judge_field(name, value):
            return MASK
        if isinstance(value, str):
            return self.hide(value)
        return MASK if value.bit_length() < _LONGEST_SPLIT and self.locate(str(value)) else value

    def reveals(self, fact: IndexedFact) -> bool:
        """Tells whether a value or a conflict holds a secret, or is one."""
        if not self._has_any:
            return False
        return fact.key in self._guessable_keys or (
            (fact.inherited or fact.kind is FactKind.CONFLICT or fact.must_keep)
            and any(self.locate(one) for one in (fact.text, *fact.spellings, *fact.terms))
        )

    def remove_from(self, index: FactIndex) -> None:
        """Takes the secrets out of the facts that were not read from a blanked text."""
        for key in self._guessable_keys:
            index.bulk.remove(key)
        for key, fact in list(index.by_key.items()) if self._has_any else ():
            if fact.kind is FactKind.SECRET and key not in self._guessable_keys:
                fact.must_keep = False
            elif fact.kind in SENTENCE_KINDS:
                if (masked := self.hide(fact.text)) != fact.text:
                    del index.by_key[key]
                    fact.text, fact.key = masked, normalize(masked)
                    index.by_key.setdefault(fact.key, fact)
            elif self.reveals(fact):
                del index.by_key[key]

    def seal(self, thread_id: str) -> list[SealedSecrets]:
        """Gives the keyed hashes by which the next generation knows the secrets again."""
        return self._recurrences.seal(thread_id)

    def _recognize(self, texts: Iterable[str], outline_of: OutlineOf) -> None:
        """Finds each text's secrets, except the numbers that some text calls an order's."""
        scanned = self._scanned
        found = self._recognized = {
            text: find_secrets(text, (), scanned, outline_of) for text in texts
        }
        values = {text[start:end] for text, its in found.items() for start, end, _ in its}
        numbers = {one for one in values if sum(map(str.isdigit, one)) >= _SHORTEST_OTHER_NUMBER}
        if numbers and any(find_secrets(one) for one in numbers):
            named = (number for text in found for number in find_other_numbers(text))
            if others := numbers.intersection(named):
                self._other_numbers = others
                found |= {text: find_secrets(text, others) for text, its in found.items() if its}

    def _learn_fields(self, value: Any, name: str, depth: int) -> None:
        if depth > _DEEPEST or value is None:
            return
        if isinstance(value, str | int):
            if secret := judge_field(name, value):
                self._note(str(value), [secret])
        elif isinstance(value, Mapping):
            for _, its_name, item in name_fields(value, name):
                self._learn_fields(item, its_name, depth + 1)
        elif isinstance(value, list | tuple):
            for item in value:
                self._learn_fields(item, name, depth + 1)

    def _learn_carried(self, fields: Mapping[str, Any]) -> None:
        """Recognizes the secrets in a fact that an earlier release carried unmasked."""
        text, terms = fields.get("text"), fields.get("terms")
        if isinstance(text, str):
            self._note(text, find_secrets(text, self._other_numbers, self._scanned))
            self._learn_fields(text, str(fields.get("label", "")), 0)
        if isinstance(terms, list) and terms[2:]:
            self._learn_fields(terms[2:], str(terms[1]), 0)
        self._learn_fields(fields.get("state"), "", 0)

    def _note(self, text: str, secrets: Iterable[Secret]) -> None:
        """Remembers the secrets of a text, so that they are found where they stand bare."""
        for count, (start, end, guessable) in enumerate(secrets):
            self._has_any = True
            self._located.clear()
            if is_name_of_a_secret(value := text[start:end]):
                continue
            for words in split_secret(value):
                lasting = count < _MOST_LASTING_OF_A_TEXT
                self._recurrences.add(words, guessable=guessable, lasting=lasting)
                if guessable:
                    self._guessable_keys.add(normalize(value))
