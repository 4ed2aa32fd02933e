"""Finds the keys that a store was given: in its arguments, the environment or its key files."""

import os
import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeAlias

from pydantic import SecretBytes, SecretStr

from contextsage.errors import ConfigurationError, StoreKeyError
from contextsage.formats.fingerprints import Fingerprinter

KEY_VARIABLE = "CONTEXTSAGE_KEY"
OLD_KEYS_VARIABLE = "CONTEXTSAGE_OLD_KEYS"

KeyValue: TypeAlias = str | bytes | SecretStr | SecretBytes
Key: TypeAlias = KeyValue | Callable[[], KeyValue]
OldKeys: TypeAlias = Iterable[Key] | Callable[[], Iterable[KeyValue]]

_Supplier = Callable[[], list[Fingerprinter]]


class KeySources:
    """Takes the key from `key=`, else from the environment, else from the database's key file.

    A function and a file are asked again each time, since they can have a newer key by then.
    """

    def __init__(self, key: Key | None, old_keys: OldKeys | None, key_file: Path | None) -> None:
        self.origin = KEY_VARIABLE if key is None else "key="
        """This names where the key comes from."""
        if key is None:
            key = os.environ.get(KEY_VARIABLE, "").strip() or None
        if old_keys is None:
            listed = re.split("[,\n]", os.environ.get(OLD_KEYS_VARIABLE, ""))
            old_keys = [one for one in listed if one.strip()]
        self.is_given = key is not None
        self._key = None if key is None else _make_supplier("key", key)
        self._old_keys = _make_old_suppliers(old_keys)
        self.file = key_file if key is None else None
        """This is the key file, if the key comes from there."""
        if self.file:
            self.origin = str(self.file)

    def load(self) -> list[Fingerprinter]:
        """Returns the key and then the old keys, or nothing if there is no key."""
        if self._key:
            found = self._key()
        elif self.file and self.file.exists():
            # In this order, since a rotation keeps the old key before it replaces it.
            texts = [_read_file(self.file), *self._read_old_file(self.file)]
            found = list(map(Fingerprinter, texts))
        else:
            return []
        return [*found, *(key for supply in self._old_keys for key in supply())]

    def make_key(self) -> None:
        """Makes a new key, and keeps the present one as an old key."""
        secret = secrets.token_hex(32)
        if self.file is None:
            self._old_keys += [self._key] if self._key else []
            self._key = _make_supplier("key", secret)
            return
        try:
            if self.file.exists():
                kept = [*self._read_old_file(self.file), _read_file(self.file)]
                _write_secrets(_old_file(self.file), list(dict.fromkeys(kept)))
            _write_secrets(self.file, [secret])
        except OSError as error:
            raise StoreKeyError(
                f"cannot write the key file {self.file}: {error.strerror}"
            ) from None

    @staticmethod
    def _read_old_file(key_file: Path) -> list[str]:
        file = _old_file(key_file)
        return list(filter(str.strip, _read_file(file).splitlines())) if file.exists() else []


def _make_old_suppliers(old_keys: OldKeys) -> list[_Supplier]:
    if callable(old_keys):
        return [lambda: [_read_key("old_keys", one) for one in _check_list(_call(old_keys))]]
    return [_make_supplier("old_keys", one) for one in _check_list(old_keys)]


def _check_list(keys: object) -> list[Key]:
    if isinstance(keys, KeyValue) or not isinstance(keys, Iterable):
        raise ConfigurationError(f"old_keys must be a list of keys, not {type(keys).__name__}")
    return list(keys)


def _make_supplier(argument: str, key: Key) -> _Supplier:
    if callable(key):
        return lambda: [_read_key(argument, _call(key))]
    found = _read_key(argument, key)
    return lambda: [found]


def _call(function: Callable[[], object]) -> object:
    try:
        return function()
    except Exception as error:  # its text may hold the key
        raise StoreKeyError(
            f"the function that gives a key raised {type(error).__name__}"
        ) from None


def _read_key(argument: str, key: object) -> Fingerprinter:
    if isinstance(key, SecretStr | SecretBytes):
        key = key.get_secret_value()
    if not isinstance(key, str | bytes):
        raise ConfigurationError(
            f"{argument} must be str or bytes, a SecretStr or a function that returns one, "
            f"not {type(key).__name__}"
        )
    return Fingerprinter(key)


def _old_file(key_file: Path) -> Path:
    return key_file.with_suffix(".old.key")


def _read_file(file: Path) -> str:
    cause = "it is empty or not UTF-8"
    try:
        if text := file.read_text("utf-8-sig").strip():
            return text
    except (OSError, ValueError) as error:
        cause = str(error.strerror) if isinstance(error, OSError) else cause
    raise StoreKeyError(f"cannot read the key file {file}: {cause}")


def _write_secrets(path: Path, lines: Sequence[str]) -> None:
    """Writes a key file, so that it is whole and on disk before any record depends on it."""
    draft = path.with_suffix(".draft.key")
    draft.unlink(missing_ok=True)
    with open(draft, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines(f"{line}\n" for line in lines)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
