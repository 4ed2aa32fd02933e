"""Keeps the secrets of a batch of passages out of its facts and its working state."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from contextsage.analysis.facts.index import FactIndex, ValueUse
from contextsage.analysis.scan.tokens import find_tokens
from contextsage.analysis.text.secrets import (
    MASK,
    blank_secrets,
    find_secret_label,
    find_secrets,
    mask_secrets,
)
from contextsage.analysis.types import SENTENCE_KINDS
from contextsage.formats.fingerprints import normalize
from contextsage.records import FactKind

_SHORTEST_HIDDEN = 4
_MOST_HIDDEN = 200
_DEEPEST = 8
_NAMING_KEYS = ("name", "key", "label", "field", "element", "selector")
_NAMED_KEYS = frozenset({"value", "text"})


class KnownSecrets:
    """A secret that was recognized in one place may stand bare in another.

    Call `blank` on every passage before the other methods.
    """

    def __init__(self) -> None:
        self._texts: set[str] = set()
        self._parts: set[str] = set()
        """These were indexed before the secret that they are part of was known."""
        self._has_any = False

    def blank(self, text: str, index: FactIndex) -> str:
        """Indexes the keys, so that a leak can be traced, and blanks them and the passwords."""
        if not (secrets := find_secrets(text)):
            return text
        self._has_any = True
        for start, end, guessable in secrets:
            if end - start >= _SHORTEST_HIDDEN:
                self._texts.add(text[start:end])
            if not guessable and (key := index.note(text[start:end], start, ValueUse.ASIDE)):
                key.kind = FactKind.SECRET
        return blank_secrets(text, secrets)

    def expect_more(self) -> None:
        """Notes that a passage was too large to be searched."""
        self._has_any = True

    def hide(self, text: str) -> str:
        """Masks every secret in `text`."""
        return self._anywhere.sub(MASK, mask_secrets(text)) if self._has_any else text

    def hide_fields(self, value: Any, label: str = "", depth: int = 0) -> Any:
        """Masks the secrets in arguments or records, where a key may be all that gives one away."""
        if depth > _DEEPEST:
            return None
        if isinstance(value, Mapping):
            # A form or a list of settings names its value in another field.
            names = (value.get(key) for key in _NAMING_KEYS)
            name = find_secret_label(" ".join(one[:100] for one in names if isinstance(one, str)))
            return {
                str(key): self.hide_fields(
                    item, name if name and key in _NAMED_KEYS else str(key), depth + 1
                )
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.hide_fields(item, label, depth + 1) for item in value]
        if isinstance(value, bool) or not isinstance(value, str | int):
            return value
        if find_secret_label(label) and self._learn(label, str(value)):
            return MASK
        return self.hide(value) if isinstance(value, str) else value

    def note_answer(self, question: str, answer: str) -> None:
        """Takes a single word for a secret if it answers a question that asks for one."""
        if " " not in answer and not answer.rstrip(".!").isalpha():
            self._learn(find_secret_label(question), answer)

    def _learn(self, label: str, text: str) -> bool:
        found = find_secrets(f"{label}: {text[:100]}") if label else []
        is_secret = any(one.start <= len(label) + 3 for one in found)
        is_new = text not in self._texts and len(self._texts) < _MOST_HIDDEN
        if is_secret and is_new and len(text) >= _SHORTEST_HIDDEN and text != MASK:
            self._texts.add(text)
            self._parts.update(token for token, _ in find_tokens(text, 0, len(text)))
            self._parts.update(re.findall("[A-Za-z0-9]{4,}", text))  # split at an escape
            self._has_any = True
            vars(self).pop("_anywhere", None)
        return is_secret

    def remove_from(self, index: FactIndex) -> None:
        """Masks the secrets in statements, and drops the values that hold one."""
        if not self._texts:
            return
        keys = set(map(normalize, self._texts))
        for key, fact in list(index.by_key.items()):
            if fact.kind is FactKind.SECRET:
                fact.must_keep = False
            elif fact.kind in SENTENCE_KINDS:
                masked = self._anywhere.sub(MASK, fact.text)
                if masked != fact.text:
                    del index.by_key[key]
                    fact.text, fact.key = masked, normalize(masked)
                    index.by_key.setdefault(fact.key, fact)
            elif key in keys or self._anywhere.search(fact.text) or fact.text in self._parts:
                del index.by_key[key]

    @cached_property
    def _anywhere(self) -> re.Pattern[str]:
        """A password that is a plain word is no secret as part of a longer name or a path."""
        longest = sorted(self._texts, key=len, reverse=True)[:_MOST_HIDDEN]
        patterns = [
            rf"(?<![A-Za-z0-9_./-]){text}(?![A-Za-z0-9_/-]|\.[a-z])"
            if text.isalpha()
            else re.escape(text)
            for text in longest
        ]
        return re.compile("|".join(patterns) or "(?!)")
