"""Finds a known secret where it stands bare, by its words or by their keyed hashes.

docs/formats.md specifies the words and the hashes, which summaries carry.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice

from contextsage._util.cached import cached_property
from contextsage.analysis.text.secrets.labels import list_words
from contextsage.analysis.text.secrets.spans import Secret, lower_in_place
from contextsage.analysis.text.secrets.values import is_common_word
from contextsage.formats.fingerprints import Fingerprinter, KeySet
from contextsage.formats.marks import SealedSecrets

MOST_SEALED = 200

Words = tuple[str, ...]

# Without a store, a secret is known again for as long as the process lives. An unkeyed hash of a
# PIN would give it away.
_PROCESS_KEY = Fingerprinter(os.urandom(32))
_MOST_SEALS = 4
_MOST_WORDS = 24
_LONGEST = 4_200
_WIDEST_GAP = 4
_SHORTEST = 4
_SHORTEST_NUMBER = 3
_LONG_NUMBER = 9
_SHORT_TEXT = 30
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[^\W_{_UNSPACED}]++|[{_UNSPACED}]")
_ESCAPE = re.compile(r"\\[nrt]|%[2-7][0-9a-f]|\x1b\[[0-9;]{0,20}m|\[secret\]|(?<!\S)-p(?=\w*\d)")
_JOINED_BEFORE = re.compile(r"(?:[A-Za-z0-9][-./]|\d[:,]|[_/$€£¥#])\Z")
_JOINED_AFTER = re.compile(r"[_/%]|[-.][A-Za-z0-9]|[:,]\d| ?(?:€|USD|EUR|ms\b)")
_SYMBOLS = "!$#@%^*+~"
# To hide these everywhere would cost many names and protect nothing.
_DEFAULTS = list_words(
    """admin administrator root user guest test testing demo example sample dummy fake password
    passwd pass token secret changeme postgres postgresql mysql mongo mongodb redis rabbitmq
    minio elastic grafana oracle ubuntu docker local localhost app value"""
)


def split_secret(secret: str) -> list[Words]:
    """Gives the ways to know a secret again. One that could be any word has none."""
    words = tuple(_WORD.findall(_prepare(secret[:_LONGEST])))
    joined = "".join(words)
    shortest = _SHORTEST_NUMBER if joined.isdigit() or not joined.isascii() else _SHORTEST
    if len(words) > _MOST_WORDS or len(joined) < shortest:
        return []
    if joined in _DEFAULTS or (is_common_word(joined) and not joined.endswith(("ing", "ly"))):
        return []
    return [words, (joined,)] if words[1:] and joined.isdigit() else [words]


class Recurrences:
    """Knows secrets by their words, and those of earlier generations by keyed hashes.

    `find_keys` gives the store's keys, if it has any. It is asked only if there are secrets.
    """

    def __init__(self, find_keys: Callable[[], KeySet | None] | None = None) -> None:
        self._find_keys = find_keys
        self._guessable: dict[Words, bool] = {}
        self._sizes: dict[str, set[int]] = {}
        """This gives, for a first word, how many words the secrets have that begin with it."""
        self._to_seal: dict[Words, None] = {}
        self._seals: dict[tuple[str, str], dict[str, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._guessable or self._seals)

    def add(self, words: Words, *, guessable: bool, lasting: bool = True) -> None:
        """Takes in a secret. Only a `lasting` one is carried to the next generation."""
        self._guessable[words] = guessable or self._guessable.get(words, False)
        self._sizes.setdefault(words[0], set()).add(len(words))
        if lasting:
            self._to_seal[words] = None

    def inherit(self, seals: Iterable[SealedSecrets]) -> None:
        """Takes in the hashes that a summary or a fold carries. Call it before `find`."""
        for seal in seals:
            self._seals.setdefault((seal.key_id, seal.salt), {}).update(dict.fromkeys(seal.hashes))

    def find(self, text: str) -> Iterator[Secret]:
        """Yields the places of the secrets in `text`."""
        prepared = _prepare(text)
        sizes_of = cache(self._list_sizes) if self._opened else self._sizes.get
        for first in _WORD.finditer(prepared):
            for size in sizes_of(first[0]) or ():
                start = first.start()
                found = list(islice(_WORD.finditer(prepared, start, start + _LONGEST), size))
                words, end = tuple(one[0] for one in found), found[-1].end()
                if end - start > sum(map(len, words)) + _WIDEST_GAP * (size - 1):
                    continue
                guessable = self._look_up(words)
                if guessable is not None and (span := _delimit(text, start, end, words)):
                    yield Secret(*span, guessable)

    def seal(self, thread_id: str) -> list[SealedSecrets]:
        """Gives the hashes for the next generation: the earlier ones, and then the new."""
        seals = {name: dict(hashes) for name, hashes in self._seals.items()}
        if self._to_seal:
            key = self._keys[0]
            # With a salt, the hashes of two threads do not show that they share a password.
            salts = (salt for key_id, salt in seals if key_id == key.key_id)
            salt = next(salts, None) or key.secret("", thread_id)[:16]
            hashes = seals[key.key_id, salt] = seals.pop((key.key_id, salt), {})
            for words in list(self._to_seal)[-MOST_SEALED:]:
                entry = _write_entry(key, salt, words, self._guessable[words])
                hashes[entry] = hashes.pop(entry, None)
        return [
            SealedSecrets(key_id=key_id, salt=salt, hashes=tuple(hashes)[-MOST_SEALED:])
            for (key_id, salt), hashes in list(seals.items())[-_MOST_SEALS:]
        ]

    @cached_property
    def _keys(self) -> list[Fingerprinter]:
        return [*((self._find_keys and self._find_keys()) or ()), _PROCESS_KEY]

    @cached_property
    def _opened(self) -> list[tuple[Fingerprinter, str, dict[str, set[int]]]]:
        """These are the seals whose key is at hand, with their sizes by the first word's hash."""
        opened = []
        for (key_id, salt), hashes in list(self._seals.items())[-_MOST_SEALS:]:
            sizes: dict[str, set[int]] = {}
            for _, size, first, _ in (entry.split(":") for entry in hashes):
                sizes.setdefault(first, set()).add(int(size))
            opened += [(key, salt, sizes) for key in self._keys if key.key_id == key_id]
        return opened

    def _list_sizes(self, word: str) -> set[int]:
        sealed = (sizes.get(key.secret(salt, word)[-4:], ()) for key, salt, sizes in self._opened)
        return set(self._sizes.get(word, ())).union(*sealed)

    def _look_up(self, words: Words) -> bool | None:
        """Tells whether the secret with these words is guessable. Gives None if there is none."""
        for key, salt, _ in () if words in self._guessable else self._opened:
            for guessable in (True, False):
                if _write_entry(key, salt, words, guessable) in self._seals[key.key_id, salt]:
                    self.add(words, guessable=guessable)  # so that it is the last to be forgotten
        return self._guessable.get(words)


def _write_entry(key: Fingerprinter, salt: str, words: Words, guessable: bool) -> str:
    """The first word's short hash lets a reader pass over most words with one hash each."""
    first, whole = key.secret(salt, words[0])[-4:], key.secret(salt, " ".join(words))[:12]
    return f"{'g' if guessable else 'k'}:{len(words)}:{first}:{whole}"


def _prepare(text: str) -> str:
    return _ESCAPE.sub(lambda escape: " " * len(escape[0]), lower_in_place(text))


def _delimit(text: str, start: int, end: int, words: Words) -> tuple[int, int] | None:
    """A word or a short number is no secret as part of a name, a path, a date or an amount."""
    joined = "".join(words)
    if joined.isalpha() or (joined.isdigit() and len(joined) < _LONG_NUMBER):
        if _JOINED_BEFORE.search(text, max(start - 2, 0), start) or _JOINED_AFTER.match(text, end):
            return None
        # Three digits are too common to hide, unless they are all that is said or passed.
        is_alone = len(text) <= _SHORT_TEXT and not text[end:].strip(" .!")
        return (start, end) if len(joined) >= _SHORTEST or joined.isalpha() or is_alone else None
    before, after = text[max(start - _WIDEST_GAP, 0) : start], text[end : end + _WIDEST_GAP]
    symbols = _SYMBOLS.replace("*", "") if before.endswith("**") else _SYMBOLS
    # The symbols at a password's ends are not among its words.
    trailing = "" if after.startswith(("@", "%")) else after[: -len(after.lstrip(symbols)) or None]
    return start - len(before) + len(before.rstrip(symbols)), end + len(trailing)
