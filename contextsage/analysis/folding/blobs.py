"""Encoded binary data, which tells a summary model nothing."""

import re

SHORTEST_BLOB = 256

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/_-"
_RUNS = bytes(ord("x") if byte in _ALPHABET else ord(" ") for byte in range(256))
_LINE = b"x" * 60
_BLOB = re.compile(
    r"[\w+/-]++(?:\r?\n[\w+/-]{60,}+(?![^\r\n=]))*+(?:\r?\n[\w+/-]*+(?==))?={0,2}", re.A
)
_DATA_URL = re.compile(r"data:([\w.+/-]{1,80})(?:;[\w=-]{1,30}){0,3};base64,\Z")
_CLASSES = [re.compile(rule) for rule in ("[a-z]", "[A-Z]", "[0-9]")]


def without_blobs(text: str) -> str:
    """`text` with a placeholder for each long stretch of base64. JSON stays valid."""
    if len(text) < SHORTEST_BLOB:
        return text
    runs = text.encode("ascii", "replace").translate(_RUNS)
    parts = []
    done = 0
    start = runs.find(_LINE)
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
        start = runs.find(_LINE, end)
    return "".join([*parts, text[done:]]) if parts else text


def _is_encoded(run: str) -> bool:
    """Paths, rulers, sequences of letters and lists of hashes are not."""
    separators = sum(map(run.count, "/_-"))
    return separators * 12 < len(run) and all(kind.search(run) for kind in _CLASSES)
