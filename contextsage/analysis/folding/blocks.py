"""Splits a text into lines, finds its Markdown fences, and replaces its base64 data."""

import re
from collections.abc import Iterator
from itertools import accumulate

from contextsage._util.cached import cached_property
from contextsage.analysis.types import ContentKind, Unit

SHORTEST_BLOB = 256

_FENCE_MARK = re.compile(
    r"^[ \t\ufeff]{0,12}+(`{3,}+|~{3,}+)[ \t]*+([^\s`{,:]*+)([^`\n]*+)$", re.MULTILINE
)

_BASE64_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/_-"
_BASE64_AS_X = bytes(ord("x") if byte in _BASE64_ALPHABET else ord(" ") for byte in range(256))
_BASE64_LINE = b"x" * 60
_BLOB = re.compile(
    r"[\w+/-]++(?:\r?\n[\w+/-]{60,}+(?![^\r\n=]))*+(?:\r?\n[\w+/-]*+(?==))?={0,2}", re.A
)
_DATA_URL = re.compile(r"data:([\w.+/-]{1,80})(?:;[\w=-]{1,30}){0,3};base64,\Z")
_CHARACTER_CLASSES = [re.compile(rule) for rule in ("[a-z]", "[A-Z]", "[0-9]")]


class TextLines:
    """Holds the lines of `text[start:end]`, and maps them back to positions in `text`.

    Only a line feed ends a line. A carriage return before it is not part of the line.
    """

    def __init__(self, text: str, start: int, end: int) -> None:
        self.text = text[start:end]
        self.start = start
        self._raw = self.items = self.text.split("\n")
        self.newline = "\n"
        if "\r" in self.text:
            self.items = [line.removesuffix("\r") for line in self._raw]
            self.newline = "\r\n" if self._raw[0].endswith("\r") else "\n"

    def offset_of(self, index: int) -> int:
        """Returns the position in the whole text at which line `index` starts."""
        return self.start + self._lengths[index] + index

    def make_unit(
        self, kind: ContentKind, rows: range, bulk: bool = False, kept: list[str] | None = None
    ) -> Unit:
        """Builds the unit that covers `rows`. If they were folded, `kept` replaces them."""
        end = self.offset_of(rows[-1]) + len(self.items[rows[-1]])
        replacement = None if kept is None else self.newline.join(kept)
        return Unit(kind, self.offset_of(rows[0]), end, bulk, replacement)

    @cached_property
    def _lengths(self) -> list[int]:
        return [0, *accumulate(map(len, self._raw))]


def find_fences(text: str, start: int, end: int) -> Iterator[tuple[str, int, int]]:
    """Yields each fenced block's language, and the start and end of its content.

    The content lacks its last line break. An unclosed block runs to the end if it names a language.
    """
    # One character is found many times faster than three.
    if not any(text.find(one, start, end) >= 0 <= text.find(one * 3, start, end) for one in "`~"):
        return
    opening = None
    for mark in _FENCE_MARK.finditer(text, start, end):
        if opening is None:
            # Tildes with no language more often underline a heading or a traceback's line.
            opening = mark if mark[1][0] == "`" or mark[2][:1].isalpha() else None
        elif mark[1].startswith(opening[1]) and not (mark[2] + mark[3]).strip():
            yield from _make_fence(text, opening, mark.start() - 1)
            opening = None
    if opening and opening[2]:
        yield from _make_fence(text, opening, end)


def _make_fence(text: str, opening: re.Match[str], end: int) -> Iterator[tuple[str, int, int]]:
    end -= text.endswith("\r", 0, end)
    if opening.end() + 1 < end:
        yield opening[2].lower(), opening.end() + 1, end


def replace_blobs(text: str) -> str:
    """Replaces each long run of base64 with a placeholder. JSON stays valid."""
    if len(text) < SHORTEST_BLOB:
        return text
    runs = text.encode("ascii", "replace").translate(_BASE64_AS_X)
    parts = []
    done = 0
    start = runs.find(_BASE64_LINE)
    while start >= 0:
        if text.endswith("\\", 0, start):  # the run begins inside an escape
            start += 5 if text[start] == "u" else 1
        blob = _BLOB.match(text, start)
        end = blob.end() if blob else start + 1
        if end - start >= SHORTEST_BLOB:
            url = _DATA_URL.search(text, max(done, start - 200), start)
            if url or _is_encoded(text[start:end]):
                kind = f"{url[1]} data" if url else "base64"
                parts += [text[done : url.start() if url else start]]
                parts += [f"[{kind}, {end - start} characters]"]
                done = end
        start = runs.find(_BASE64_LINE, end)
    return "".join([*parts, text[done:]]) if parts else text


def _is_encoded(run: str) -> bool:
    """Tells base64 from paths, rulers, runs of letters and lists of hashes."""
    separators = sum(map(run.count, "/_-"))
    return separators * 12 < len(run) and all(kind.search(run) for kind in _CHARACTER_CLASSES)
