"""Finds the identifiers of a summary that none of its passages holds."""

import re
from collections.abc import Container, Sequence
from functools import cached_property

from contextsage.analysis.facts.presence import find_whole
from contextsage.analysis.facts.secrets import blanked, find_secrets
from contextsage.analysis.facts.values import Shape, shape_of, tokens, without_escapes
from contextsage.analysis.passages import Invention, Passage
from contextsage.fingerprints import normalize

_PHONE = re.compile(r"\+?[\d(][\d ().-]{7,24}\d")
_NOT_DIGITS = re.compile(r"\D")
_LOCAL_DIGITS = 9
_JOINED_VALUES = re.compile(r"[/:+]|\.(?=[A-Z][a-z])|(?<=\d)-(?=[a-z]{4,}$)")
_LETTERS_ONLY_PATH = re.compile(r"[A-Za-z-]+(?:/[A-Za-z-]+)+")


class Sources:
    """What a summary may draw on. The index answers most questions, and the text the rest."""

    def __init__(self, passages: Sequence[Passage], keys: Container[str]) -> None:
        self._passages = passages
        self._keys = keys

    def inventions(self, summary: str) -> list[Invention]:
        """Each once, at its first place. Dates, amounts and small numbers are not checked."""
        text = without_escapes(blanked(summary, find_secrets(summary)))
        found: dict[str, Invention | None] = {}
        for token, start in tokens(text, 0, len(text)):
            key = normalize(token)
            if key not in found:
                invention = Invention(key, token, start, start + len(token))
                found[key] = invention if self._is_invented(token) else None
        return [invention for invention in found.values() if invention]

    def _is_invented(self, token: str) -> bool:
        if (shape_of(token) or Shape.SMALL) < Shape.SYMBOL or self._holds(token):
            return False
        if _PHONE.fullmatch(token) and not token.isdigit() and token.count(".") != 3:
            return _NOT_DIGITS.sub("", token)[-_LOCAL_DIGITS:] not in self._phones
        if _LETTERS_ONLY_PATH.fullmatch(token):  # "read/write/delete" is prose
            return False
        # Prose glues values together, as in "ORD-1/ORD-2". A path or a URL is one value.
        pieces = _JOINED_VALUES.split(token)
        is_location = token[0] in "/.~" or "://" in token or shape_of(pieces[-1]) is Shape.SYMBOL
        return len(pieces) == 1 or is_location or any(map(self._is_invented, filter(None, pieces)))

    def _holds(self, token: str) -> bool:
        key = normalize(token)
        if key in self._keys:
            return True
        if key[:1] == "v" and key[1:2].isdigit():
            key = key[1:]
        spellings = [key, f"v{key}"] if key[:1].isdigit() else [key]
        return any(find_whole(self._text, one, as_part=True) >= 0 for one in spellings) or (
            key != (spaced := key.replace("_", " ")) and find_whole(self._text, spaced) >= 0
        )

    @cached_property
    def _text(self) -> str:
        texts = []
        for passage in self._passages:
            text = passage.text
            for invention in passage.unsourced:
                text = re.sub(rf"(?i)(?<![a-z\d]){re.escape(invention)}(?![a-z\d])", " ", text)
            texts += [without_escapes(text), *passage.names]
        text = "\n".join(texts).casefold()
        # With spaces for underscores as well, the 123456 of `card_123456` is a token of its own.
        return f"{text}\n{text.replace('_', ' ')}"

    @cached_property
    def _phones(self) -> set[str]:
        numbers = _PHONE.findall(self._text)
        return {_NOT_DIGITS.sub("", number)[-_LOCAL_DIGITS:] for number in numbers}
