"""Finds API keys, tokens and passwords, so that they are never restated."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from contextsage.analysis.text.alternation import any_of

MASK = "[secret]"
_SHORTEST_KEY = 16


class Secret(NamedTuple):
    """Locates a span that must not be repeated."""

    start: int
    end: int
    guessable: bool
    """A password is guessable: with its fingerprint, a holder of the key could confirm guesses."""


_VALUE = (
    r"""(?:\\?"(?P<double>[^"\\\n]{1,4096}+)\\?"|'(?P<single>[^'\n]{1,4096}+)'"""
    r"""|`(?P<ticked>[^`\n]{1,4096}+)`|(?P<bare>[!#-&(-_a-~¡-ɏ]{1,4096}+))"""
)
_ASSIGNED = r"""(?:\\?["'])?[ \t]{0,3}(?:=>|[:=：](?!=))[ \t]{0,3}"""
_SAID = (
    r"(?: (?:for|of|on|to) [\w.@ -]{1,40}?)? (?:is now|is|was|to|ist|lautet|es|est|é):? "
    r"| ?[是为は][:：]? ?"
)
_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|(?<![a-z])(?:pass|pwd|pw|pin|cvv|senha)"
    r"|kennwort|contraseña|mot de passe|密码|パスワード"
)
_KEY = (
    r"(?:api|access|secret|private|signing|license|encryption|account)[ _-]?key|secret|credentials?"
    r"|(?<!page.)(?<!page)(?<!next.)(?<!next)(?<!continuation.)(?<!continuation)token|密钥"
)
_KEY_PREFIXES = (
    *("sk-", "sk_", "rk_", "whsec_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-"),
    *("xoxb-", "xoxp-", "xoxa-", "xapp-", "hf_", "npm_", "pypi-", "gsk_", "lsv2_", "shpat_"),
    *("AKIA", "ASIA", "AIza", "ya29.", "SG.", "eyJ"),
)
_PREFIXED = re.compile(
    rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt]))(?:{'|'.join(map(re.escape, _KEY_PREFIXES))})"
    r"(?=[\w.-]{0,40}?[\dA-Z])[\w-]{12,}+(?:\.[\w-]{8,}+){0,2}",
    re.ASCII,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*+(?:-----END[A-Z ]++-++)?")
_AUTHORIZATION = re.compile(r"(?:[Bb]earer|ion\W{1,4}(Basic|Token)) ([\w.+/=~-]{8,}+)", re.ASCII)
_IN_URL = re.compile(r"://[^\s/:@]{0,200}+:([^\s/]{1,200})@")
_LABELLED = re.compile(
    rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
    rf"(?:(?P<assigned>{_ASSIGNED})|{_SAID}|(?P<next> )){_VALUE}",
    re.IGNORECASE,
)
_LABEL = re.compile(rf"(?:{_PASSWORD}|{_KEY})(?![a-z])", re.IGNORECASE)
# Without one of these no pattern above can match, and looking for them is many times faster.
_CUES = (
    *("pass", "pw", "pin", "cvv", "senha", "kennwort", "contrase", "key", "secret", "credential"),
    *("token", "bearer", "basic", "://", "密", "パスワード"),
    *(prefix.lower() for prefix in _KEY_PREFIXES),
)
_ANY_CUE = re.compile(any_of(map(re.escape, _CUES)))
_OUTLINE = bytes.maketrans(b"123456789}", b"000000000\n")
_STATES = re.compile(
    r"none|null|true|false|not|no|the|an?|my|too|very|still|\w+(?:ed|ing)|(?:in)?(?:correct|valid)"
    r"|wrong|empty|weak|strong|fine|ok|set|reset|str|string|\*+|\[secret\]",
    re.IGNORECASE,
)
_CODE = re.compile(r"[A-Za-z_.]++[(\[]|(?:self|os|settings|config)\.|\$[{(A-Z]|[{<\[]")
_VERDICT = re.compile(r"(?<![\w.-])PASS: ")
_ACCOUNT = re.compile(r"user|login|account|mail|host:", re.IGNORECASE)
_ACCOUNT_REACH = 120
_REST_OF_WORD = re.compile(r"\S*+")
_SHORT_TEXT = 2_000
_REACH_BEFORE, _REACH_AFTER = 40, 4_400


def find_secrets(text: str) -> list[Secret]:
    """Returns the secrets of `text`, in order and without overlaps."""
    if len(text) > _SHORT_TEXT:
        found = [
            one for span in _find_spans_near_cues(text) for one in _find_candidates(text, *span)
        ]
    elif _ANY_CUE.search(text.lower()):
        found = list(_find_candidates(text, 0, len(text)))
    else:
        return []
    if "PRIVATE KEY" in text:
        found += (Secret(*match.span(), guessable=False) for match in _PRIVATE_KEY.finditer(text))
    secrets: list[Secret] = []
    for secret in sorted(found, key=lambda one: (one.start, -one.end)):
        if not secrets or secret.start >= secrets[-1].end:
            secrets.append(secret)
        elif secret.end > secrets[-1].end:
            secrets[-1] = secrets[-1]._replace(end=secret.end)
    return secrets


def find_secret_label(text: str) -> str:
    """Returns the word of `text`, such as "password", that says a value is a secret, if any."""
    label = _LABEL.search(text)
    return label[0] if label else ""


def mentions_secret(text: str) -> bool:
    """Tells whether `text` has a word that could label a secret."""
    return any(start < end for start, end in _find_spans_near_cues(text))


def mask_secrets(text: str) -> str:
    """Replaces each secret in `text` with a placeholder."""
    return MASK.join(_split_around(text, find_secrets(text)))


def blank_secrets(text: str, secrets: list[Secret]) -> str:
    """Overwrites the `secrets` with spaces, so that positions in `text` stay valid."""
    blanks = [" " * (secret.end - secret.start) for secret in secrets]
    pieces = zip(_split_around(text, secrets), [*blanks, ""], strict=True)
    return "".join(piece for pair in pieces for piece in pair)


def _split_around(text: str, secrets: Iterable[Secret]) -> Iterator[str]:
    position = 0
    for secret in secrets:
        yield text[position : secret.start]
        position = secret.end
    yield text[position:]


def _find_spans_near_cues(text: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of a long text that can hold a secret, in order and without overlaps."""
    lowered = text.encode("ascii", "replace").lower()  # a byte for each character
    # The distinct lines of a log or an array are few, and show which cues to look for.
    outline = b"\n".join(set(lowered.translate(_OUTLINE).split(b"\n")))
    places: list[int] = []
    for cue in _CUES:
        if not cue.isascii():
            places += (match.start() for match in re.finditer(cue, text)) if cue in text else ()
        elif cue.encode().translate(_OUTLINE) in outline:
            places += (match.start() for match in re.finditer(re.escape(cue.encode()), lowered))
    start = end = 0
    for place in sorted(places):
        if place - _REACH_BEFORE > end:
            yield start, end
            start = place - _REACH_BEFORE
        line_end = text.find("\n", place, place + _REACH_AFTER)
        if (reach := place + _REACH_AFTER if line_end < 0 else line_end) > end:
            rest = _REST_OF_WORD.match(text, reach)
            end = rest.end() if rest else reach
    yield start, end


def _find_candidates(text: str, start: int, end: int) -> Iterator[Secret]:
    for match in _PREFIXED.finditer(text, start, end):
        yield Secret(*match.span(), guessable=False)
    for match in _AUTHORIZATION.finditer(text, start, end):
        if match[1] or not match[2].isalpha():
            yield Secret(*match.span(2), guessable=match[1] == "Basic")
    for match in _IN_URL.finditer(text, start, end):
        yield Secret(*match.span(1), guessable=True)
    for match in _LABELLED.finditer(text, start, end):
        if secret := _read_labelled_value(match):
            yield secret


def _read_labelled_value(match: re.Match[str]) -> Secret | None:
    """Returns the value after a word such as "password", unless it is prose or code."""
    if _is_verdict(match):
        return None
    group = match.lastgroup or "bare"
    value, start = match[group], match.start(group)
    if group == "bare":
        value = value.rstrip(".,;:)]}")
        if not match["password"]:
            value = re.split("[&,;]", value)[0]
        if not value or _STATES.fullmatch(value) or _CODE.match(value):
            return None
    random_looking = any(map(str.isdigit, value)) and not value.isdigit()
    if match["password"]:
        is_secret = not match["next"] or (random_looking and len(match["password"]) > 4)
    elif match["assigned"]:
        is_secret = random_looking or len(value) >= _SHORTEST_KEY // 2
    else:
        is_secret = random_looking and len(value) >= (_SHORTEST_KEY if match["next"] else 8)
    guessable = bool(match["password"]) or len(value) < _SHORTEST_KEY
    return Secret(start, start + len(value), guessable) if is_secret else None


def _is_verdict(match: re.Match[str]) -> bool:
    """Tells a test runner's `PASS: name` from a password, which follows an account's name."""
    text, start = match.string, match.start()
    before = text[max(start - _ACCOUNT_REACH, 0) : start]
    return bool(_VERDICT.match(text, start)) and ("PASS: " in before or not _ACCOUNT.search(before))
