"""Makes the keyed hashes of facts and messages.

Stored rows depend on every function here for ever: a change to what one returns is a new format
version. docs/formats.md specifies them.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

from contextsage.errors import ConfigurationError
from contextsage.formats.messages import canonical_bytes

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

FINGERPRINT_VERSION = 1
HASH_BYTES = 16

_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")


def normalize(text: str) -> str:
    """Returns a fact's canonical spelling. Texts with the same one have the same fingerprint."""
    if text.isascii():
        text = text.lower()
        if text[:1].isalnum() and text[-1].isalnum() and " " not in text and text.isprintable():
            return _ungroup(text) if "," in text else text
    else:
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = text.replace("\N{MINUS SIGN}", "-")
    return _ungroup(_trim(" ".join(text.split())))


def _trim(text: str) -> str:
    start, end = 0, len(text)
    while start < end and _is_wrapping(text[end - 1]):
        end -= 1
    while start < end and _is_wrapping(text[start]):
        start += 1
    before, core = text[:start], text[start:end]
    if not core[:1].isdigit():
        return core
    # In front of a number, a decimal point and a sign are part of it: ".5", "-5", "-$5".
    if before.endswith(".") and not before.endswith(".."):
        before, core = before[:-1], f".{core}"
    if before and unicodedata.category(before[-1]) == "Sc":
        before = before[:-1]
    return f"-{core}" if before.endswith("-") else core


def _is_wrapping(character: str) -> bool:
    category = unicodedata.category(character)
    return category[0] == "P" or category == "Sc" or character in " `<>"


def _ungroup(text: str) -> str:
    return text.replace(",", "") if _GROUPED_NUMBER.fullmatch(text) else text


class Fingerprinter:
    """Computes HMAC-SHA-256 under a store's key, with a separate domain for each use."""

    def __init__(self, key: str | bytes) -> None:
        secret = key.strip().encode() if isinstance(key, str) else key
        if not secret:
            raise ConfigurationError("key must not be empty")
        # Copying this library's keyed object is twice as fast as copying that of `hmac`.
        self._keyed = HMAC(secret, SHA256())
        self._for_facts = self._begin("fact")
        self.key_id = self.sign("key-id", b"")[:8].hex()

    def __repr__(self) -> str:
        return f"Fingerprinter(key_id={self.key_id!r})"

    def sign(self, domain: str, data: bytes) -> bytes:
        """Returns all 32 bytes of the keyed hash of `data`."""
        signature = self._begin(domain)
        signature.update(data)
        return signature.finalize()

    def fact(self, normalized: str) -> bytes:
        """Returns the ID of the fact whose text `normalize` turned into `normalized`."""
        signature = self._for_facts.copy()
        signature.update(normalized.encode("utf-8", "replace"))
        return signature.finalize()[:HASH_BYTES]

    def secret(self, salt: str, words: str) -> str:
        """Returns the hash by which a summary knows a secret again. It never reaches the store."""
        return self.sign("secret", f"{salt}\0{words}".encode("utf-8", "replace")).hex()

    def digest(self, message: "BaseMessage") -> bytes:
        """Returns the digest that tells whether a message found later is the one compacted."""
        return self.sign("message", canonical_bytes(message))[:HASH_BYTES]

    def _begin(self, domain: str) -> HMAC:
        signature = self._keyed.copy()
        signature.update(f"contextsage/1/{domain}\0".encode())
        return signature


class KeySet:
    """Holds the key that a store writes with, and its old keys, newest first."""

    def __init__(self, current: Fingerprinter, *old: Fingerprinter) -> None:
        self.by_id = {key.key_id: key for key in (current, *old)}
        self.current, *self.old = self.by_id.values()

    def __iter__(self) -> Iterator[Fingerprinter]:
        return iter(self.by_id.values())

    def facts(self, normalized: str) -> tuple[bytes, ...]:
        """Returns a fact's ID under each key."""
        return tuple(key.fact(normalized) for key in self)

    def digests(self, message: "BaseMessage") -> list[str]:
        """Returns a message's digest under each key, in hex."""
        data = canonical_bytes(message)
        return [key.sign("message", data)[:HASH_BYTES].hex() for key in self]
