"""The place of a secret in a text, and the ways to cover it."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

MASK = "[secret]"

_JSON_KEY = re.compile(r'(?<!\\)": ?\Z')


class Secret(NamedTuple):
    """Locates a span that must not be repeated."""

    start: int
    end: int
    guessable: bool
    """A password is guessable: with its fingerprint, a holder of the key could confirm guesses."""


def merge_secrets(found: Iterable[Secret]) -> list[Secret]:
    """Sorts the spans, and joins those that overlap."""
    secrets: list[Secret] = []
    for secret in sorted(found, key=lambda one: (one.start, -one.end, one.guessable)):
        if not secrets or secret.start >= secrets[-1].end:
            secrets.append(secret)
        elif secret.end > secrets[-1].end:
            secrets[-1] = secrets[-1]._replace(end=secret.end)
    return secrets


def spell_mask(text: str, secret: Secret) -> str:
    """Gives what stands for the secret. In place of a JSON number it is quoted, to stay JSON."""
    is_bare = _JSON_KEY.search(text, max(secret.start - 3, 0), secret.start)
    return f'"{MASK}"' if is_bare and text[secret.start : secret.end].isdigit() else MASK


def replace_secrets(
    text: str, secrets: Sequence[Secret], start: int = 0, end: int | None = None
) -> str:
    """Gives `text[start:end]` with a mask for each of the merged `secrets` that reaches into it."""
    end, pieces = len(text) if end is None else end, []
    for at in range(bisect_right(secrets, start, key=lambda one: one.end), len(secrets)):
        if (secret := secrets[at]).start >= end:
            break
        pieces += [text[start : secret.start], spell_mask(text, secret)]
        start = secret.end
    return "".join([*pieces, text[start:end]])


def move_past_masks(text: str, secrets: Sequence[Secret], positions: Iterable[int]) -> list[int]:
    """Gives the `positions` of `text` as they are once its merged `secrets` are replaced."""
    growth = (len(spell_mask(text, one)) - (one.end - one.start) for one in secrets)
    shifts = list(accumulate(growth, initial=0))
    return [at + shifts[bisect_right(secrets, at, key=lambda one: one.end)] for at in positions]


def overwrite_secrets(text: str, secrets: Iterable[Secret]) -> str:
    """Overwrites the merged `secrets` with spaces, so that positions in `text` stay valid."""
    pieces, position = [], 0
    for start, end, _ in secrets:
        pieces += [text[position:start], " " * (end - start)]
        position = end
    return "".join([*pieces, text[position:]])


def lower_in_place(text: str) -> str:
    """Puts `text` in small letters, and leaves every character in its position."""
    return text.replace("İ", "i").lower()
