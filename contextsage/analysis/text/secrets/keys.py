"""Finds the credentials that need no label: by a vendor's prefix, or by a protocol's frame."""

import re
from collections.abc import Iterator

from contextsage.analysis.text.secrets.labels import flatten_for_cues, list_words
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import looks_random

_PREFIXES = list_words(
    """sk- sk_ rk_ whsec_ ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- xoxb- xoxp- xoxa- xoxs-
    xapp- hf_ npm_ pypi- gsk_ lsv2_ shpat_ shpss_ sq0atp- sq0csp- dop_v1_ xai- pplx- tvly-
    lin_api_ hvs. GOCSPX- AGE-SECRET-KEY- AKIA ASIA AIza ya29. SG. eyJ"""
)
_PREFIXED = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(map(re.escape, sorted(_PREFIXES)))})"
    r"(?=[\w.-]{0,40}?[\dA-Z])[\w-]{12,4096}+(?:\.[\w-]{8,4096}+){0,2}",
    re.ASCII,
)
# A name with a key's prefix, such as `hf_hub_download_v2`, has only short words.
_UNBROKEN = re.compile(r"[A-Za-z\d]{16}|\d{8}")
_BEGIN = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----")
_END = re.compile(r"-----END[A-Z ]{1,40}+-{1,5}")
_LONGEST_PRIVATE_KEY = 16_000
_BASE64 = re.compile(r"[A-Za-z0-9+/]{16}")
_CUT_SHORT = re.compile(
    r"(?:\s|\\[nr]|(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]*+|[A-Za-z0-9+/=]{16,}+)*+"
)
_AUTHORIZATION = re.compile(
    r"(?:[Bb]earer|[Aa]uthorization\W{1,6}(?:(Basic)|[Tt]oken|Api-?Key)) ([\w.+/=~-]{8,4096}+)",
    re.ASCII,
)
_IN_URL = re.compile(r"://[^\s/:@]{0,200}+:(?![$<{*\[]|%s@)([^\s/]{1,200})@")
_WEBHOOK = re.compile(r"hooks\.slack\.com/services/\w+/\w+/(\w{16,})|api/webhooks/\d+/([\w-]{30,})")

_PREFIX_CUES = frozenset(map(flatten_for_cues, _PREFIXES))
_FRAME_CUES = ("-----begin", "bearer", "authorization", "://", "hooks.slack", "api/webhooks")
KEY_CUES = list(map(re.escape, sorted([*_PREFIX_CUES, *_FRAME_CUES])))


def find_key(text: str, cue: str, start: int) -> Iterator[Secret]:
    """Yields the credential that the `cue` at `start` begins, if it does."""
    if cue in _PREFIX_CUES:
        found = _PREFIXED.match(text, start)
        if found and (looks_random(found[0]) or _UNBROKEN.search(found[0])):
            yield Secret(*found.span(), guessable=False)
    elif cue not in _FRAME_CUES:
        return
    elif found := _BEGIN.match(text, start):
        yield from _read_private_key(text, found)
    elif found := _AUTHORIZATION.match(text, start):
        if found[1] or not re.fullmatch(r"[A-Za-z_-]{0,30}\.?", found[2]):
            yield Secret(start := found.start(2), start + len(found[2].rstrip(".")), bool(found[1]))
    elif found := _IN_URL.match(text, start):
        yield Secret(*found.span(1), guessable=True)
    elif found := _WEBHOOK.match(text, start):
        yield Secret(*found.span(found.lastindex or 0), guessable=False)


def _read_private_key(text: str, begin: re.Match[str]) -> Iterator[Secret]:
    """Up to the last line anything goes, since a listing or a diff puts marks before each one."""
    edge = text.find("-----", begin.end(), begin.end() + _LONGEST_PRIVATE_KEY)
    rest = (edge >= 0 and _END.match(text, edge)) or _CUT_SHORT.match(text, begin.end())
    if rest and _BASE64.search(body := text[begin.end() : rest.end()].rstrip()):
        yield Secret(begin.start(), begin.end() + len(body), guessable=False)
