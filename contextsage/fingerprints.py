"""Keyed hashes of facts and messages.

Stored rows depend on every function here for ever: a change to what one returns is a new format
version. docs/formats.md specifies them.
"""

import re
import unicodedata
from hashlib import sha256
from typing import TYPE_CHECKING

from contextsage.errors import ConfigurationError
from contextsage.messages import canonical_bytes

if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage

FINGERPRINT_VERSION = 1
HASH_BYTES = 16

_BLOCK = sha256().block_size
_GROUPED_NUMBER = re.compile(r"[-+]?\d{1,3}(?:,\d{3})+(?:\.\d+)?")


def normalize(text: str) -> str:
    """The one spelling of a fact. Two texts have the same fingerprint if these are equal."""
    if text.isascii():
        text = text.lower()
        if text[:1].isalnum() and text[-1].isalnum() and " " not in text and text.isprintable():
            return _ungrouped(text) if "," in text else text
    else:
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = text.replace("\N{MINUS SIGN}", "-")
    return _ungrouped(_trimmed(" ".join(text.split())))


def _trimmed(text: str) -> str:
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


def _ungrouped(text: str) -> str:
    return text.replace(",", "") if _GROUPED_NUMBER.fullmatch(text) else text


class Fingerprinter:
    """HMAC-SHA-256 under a store's key, with a separate domain for each use."""

    def __init__(self, key: str | bytes) -> None:
        secret = key.strip().encode() if isinstance(key, str) else key
        if not secret:
            raise ConfigurationError("key must not be empty")
        # RFC 2104, section 4: the padded key is hashed once. Through `hmac`, a fingerprint takes
        # nearly three times as long, and one message can hold a million.
        padded = (sha256(secret).digest() if len(secret) > _BLOCK else secret).ljust(_BLOCK, b"\0")
        self._inner = sha256(bytes(byte ^ 0x36 for byte in padded))
        self._outer = sha256(bytes(byte ^ 0x5C for byte in padded))
        self.key_id = self.sign("key-id", b"")[:8].hex()

    def __repr__(self) -> str:
        return f"Fingerprinter(key_id={self.key_id!r})"

    def sign(self, domain: str, data: bytes) -> bytes:
        """All 32 bytes of the keyed hash of `data`."""
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(f"contextsage/1/{domain}\0".encode() + data)
        outer.update(inner.digest())
        return outer.digest()

    def fact(self, normalized: str) -> bytes:
        """The ID of the fact whose text `normalize` turned into `normalized`."""
        return self.sign("fact", normalized.encode("utf-8", "replace"))[:HASH_BYTES]

    def digest(self, message: "BaseMessage") -> bytes:
        """Tells whether a message found later is the one that was compacted."""
        return self.sign("message", canonical_bytes(message))[:HASH_BYTES]
