"""Recognizes values by their shape. Repetitions are possessive or bounded, so scans are linear."""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

MAX_VALUE_CHARACTERS = 1_000


class Shape(IntEnum):
    """Classifies a value by its form, from the least to the most distinctive."""

    SMALL = 1  # a number below 1,000, or a measure such as 38s
    TIME = 2
    NAME = 3  # it may be an ordinary word: user-service, PayPal, JFK
    NUMBER = 4
    DATE = 5
    AMOUNT = 6
    SYMBOL = 7  # a path, a host or a name in code
    IDENTIFIER = 8


# Scripts that are written without spaces are left out, so that they end a value.
_LETTER = r"A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f\u0300-\u052f\uff21-\uff3a\uff41-\uff5a"
WORD = rf"{_LETTER}0-9_\uff10-\uff19"
_JOINER = r"./@#:+\-\u2011\uff0d"
_CURRENCY = "$€£¥₹₩￥"
_START = rf"(?<![{WORD}])"
_END = rf"(?![{WORD}]|[{_JOINER}]{{1,3}}[{WORD}])"
_OPENER = r"""(?<![^\s(\[,:="'`])"""

_SIGIL = rf"[#@]|{_OPENER}(?:-(?=\d)|\.(?=[a-z]))|(?<![</])(?:~|\.|(?:\.\./){{0,4}}\.\.)?/\.?"
_RUN = rf"(?:{_SIGIL})?[{WORD}]++(?:[{_JOINER}]{{1,3}}+[{WORD}]++)*+"
_URL = rf"[a-z][a-z0-9+]{{1,15}}://(?:[.,;:!?]{{0,3}}+[{WORD}/@#%&=+~*$-])++"
_WINDOWS_FOLDERS = rf"(?:\\{{1,2}}+[{WORD}$-]*+(?:\.[{WORD}-]++)*+)++"
_WINDOWS_PATH = rf"[A-Za-z]:{_WINDOWS_FOLDERS}"
_PHONE = (
    r"(?:\+\d{1,3}(?:[ .-]\(?\d{1,5}\)?){2,5}|\(\d{2,4}\) ?\d{3,5}[ -]\d{3,4}|\d{3} \d{3} \d{4})"
    r"(?!\d)"
)
_GROUPED = r"\d{1,3}(?:,\d{3}){1,5}(?:\.\d{1,8})?(?!,?\d)"
_FIGURE = rf"(?:{_GROUPED}|\d{{1,3}}(?:\.\d{{3}}){{0,4}},\d\d(?!\d)|\d{{1,15}}(?:\.\d{{1,8}})?)"
_AMOUNT = (
    rf"-?[{_CURRENCY}]{_FIGURE}[kKmM]?(?![{WORD}])"
    rf"|{_FIGURE} ?(?:[€円元]|(?:USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|INR|dollars|euros)(?![{WORD}]))"
)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_WRITTEN_DATE = (
    rf"(?:{_MONTH} {_DAY}|{_DAY} {_MONTH})(?:,? \d{{4}})?{_END}|(?:\d{{4}}年)?\d\d?月\d\d?[日号]"
)
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{4}"
_TIME = (
    rf"(?:(?:{_DATE})[T_:-]|\d\d/{_MONTH}/\d{{4}}:)?\d\d?:\d\d(?::\d\d?)?(?:[.,:]\d{{1,9}})?"
    r"(?:Z|[-+]\d\d:?\d\d|[aApP][mM])?"
    rf"|(?:{_DATE})[T_-]\d\d[.-]\d\d[.-]\d\d(?:\.\d{{1,9}})?"
)
_SMALL = (
    r"-?\d{1,3}(?:\.\d{1,30})?(?:e[-+]?\d{1,3})?"
    r"|(?![0-9a-f]{7})-?\d{1,4}(?:\.\d{1,9})?(?:(?:-[a-z]{2,12}){1,3}|[a-z]{1,5}|[KMGT]i?B?|[AP]M)"
    r"|(?:\d{1,3}[dhms]){1,3}\d{1,3}(?:\.\d{1,9})?[dhms]|[a-z][-+]\d|(?!\d{3}-\d{4})\d{1,4}[-/x]\d{1,4}"
)
_NUMBER = rf"-?(?:\d{{4}}|\d{{4,30}}\.\d{{1,30}}|{_GROUPED})"
_NAME = (
    rf"[#@/.]?[{_LETTER}]++(?:-[{_LETTER}]++)*+(?:[/:+][{_LETTER}-]++)?"
    r"|[a-z]{1,20}\d\d?|[A-Z]{1,2}\d|\d{1,3}[A-Z]"
)
_NOTHING = r"[A-Z]?[a-z]++|[A-Z]{1,2}|(?:[A-Za-z]\.){1,3}[A-Za-z]|_++|[^\x00-\x7f]++(?<!\d)"

PLAIN_IDENTIFIER = (
    r"[A-Za-z](?=(?:[A-Za-z_-]*+[0-9]){3})[A-Za-z0-9]*+(?:[-_][A-Za-z0-9]++)*+"
    r"|[0-9][0-9a-f]{7,}+(?:-[0-9a-f]++)*+|[0-9]++[A-Z]++[0-9][0-9A-Z]{4,}+"
)
"""Matches the commonest identifiers, which have no parts and are normalized by lowercasing."""

_RANDOM_ID = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z0-9]{7})"
    # The decimals of 1.2345678e9 and 0.1234567f are no hash.
    r"(?!(?<=[0-9]\.)[0-9]++(?i:e[0-9]{0,3}|[df])(?![A-Za-z0-9])|(?<=[0-9],)[0-9]++[eE][-+][0-9])(?:"
    r"(?i:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    # 24DEC26 and 1500CAD are hexadecimal only by chance.
    r"|(?![0-9]*+(?:feb|dec|aed|cad)?[0-9]*+(?![0-9a-z]))(?=[a-f]*+[0-9])[0-9a-f]++)"
    r"|(?=[A-Za-z0-9]{20})(?:[A-Za-z]*+[0-9]++(?=[A-Za-z])){2}[A-Za-z0-9]++"
    r")(?![A-Za-z0-9])"
)

_SHAPES = re.compile(
    rf"(?:{_NOTHING})|(?P<PLAIN>{PLAIN_IDENTIFIER})|(?P<SMALL>{_SMALL})|(?P<NUMBER>{_NUMBER})"
    rf"|(?P<TIME>{_TIME})"
    rf"|(?P<DATE>{_DATE}|{_WRITTEN_DATE})|(?P<AMOUNT>{_AMOUNT})|(?P<NAME>{_NAME})"
    r"|(?P<SYMBOL>(?![a-z]{2,16}://)[^\d@]++)|(?P<IDENTIFIER>.++)"
)
_SHAPE_OF_GROUP = {
    index: Shape.__members__.get(name, Shape.IDENTIFIER)
    for name, index in _SHAPES.groupindex.items()
}
_FIRST = rf"{WORD}{_CURRENCY}#@~./(+-"
_PLAIN_WORD = rf"[A-Z]?[a-z]++(?![{WORD}]|[{_JOINER}]{{1,3}}[{WORD}]| \d|:///)"
# Most of any text is plain words. Running over them is faster than failing at each letter.
_TOKEN = re.compile(
    rf"(?:[A-Z]?[a-z]++[,.?!]? (?!\d)|[^{_FIRST}]++|{_PLAIN_WORD})*+"
    rf"(?:{_START}([A-Z]++-\d++{_END}"
    rf"|{_URL}|{_WINDOWS_PATH}|{_PHONE}|{_AMOUNT}|{_WRITTEN_DATE}|-?{_GROUPED}{_END}|{_RUN})"
    rf"|[{WORD}]++|.|\Z)",
    re.DOTALL,
)
# A colon that ends a file name or a key, as in grep's output or `id:ORD-1`, parts two values.
_PARTING_COLON = re.compile(
    r"[^:]*/[^:]*\.[A-Za-z]{1,5}(?=:)|[^:]*\.[A-Za-z]{1,5}(?=:+[^\d:])|[A-Za-z_]+(?=:[A-Z#/][^:]*$)"
    r"|\d{1,6}(?=:[A-Za-z_][A-Za-z_.]*$)"
)
_SEPARATOR = re.compile(r"[/\\:@#?&=]++|(?<!\d)\.|\.(?!\d)")
BULK_NOISE = re.compile(rf"[^{WORD}]*+(?:{_TIME}|[A-Z]?[a-z]++|{_SMALL})?[^{WORD}]*+")
"""Matches all of a stretch between spaces that is not worth indexing in bulk output."""
# Each alternative begins with one fixed character, to which `re` then skips.
_NOT_A_VALUE = re.compile(
    rf":(?<={_START}[A-Za-z]:)(?<!\\[nrt]:)({_WINDOWS_FOLDERS})"
    rf"|\\(?:u[0-9a-fA-F]{{4}}|[nrt])|\x1b\[[0-9;]{{0,20}}[A-Za-z]"
)
_MAX_SEPARATORS = 16
_AFTER_KEY = ('":', "':", "=")


def _compile_identifier_pattern(holding: str) -> re.Pattern[str]:
    lesser = "|".join((_NOTHING, _SMALL, _NUMBER, _TIME, _DATE, _NAME))
    return re.compile(
        rf"{_START}(?<![{WORD}][{_JOINER}])(?=[{WORD}{_JOINER}~]{{0,200}}?{holding})"
        rf"(?!(?=\S{{1,200}}+(?!\S))(?:{lesser}){_END}){_RUN}"
    )


DEFAULT_IDENTIFIER_PATTERNS: tuple[re.Pattern[str], ...] = (
    _compile_identifier_pattern(
        r"\d"
    ),  # ticket and order IDs, UUIDs, hashes, pods, IP addresses, versions
    _compile_identifier_pattern("@"),  # e-mail addresses
    _compile_identifier_pattern(rf"[./_][{WORD}]"),  # paths, hosts and names in code
    re.compile(f"{_START}{_URL}"),
    re.compile(f"{_START}{_WINDOWS_PATH}"),
    re.compile(f"{_START}{_PHONE}"),
)


def shape_of(value: str) -> Shape | None:
    """Returns the value's shape, or None for a plain word or a text too long to be a value."""
    return _match_shape(value) if len(value) <= MAX_VALUE_CHARACTERS else None


@lru_cache(maxsize=10_000)  # the parts of paths recur
def _match_shape(value: str) -> Shape | None:
    match = _SHAPES.fullmatch(value)
    return _SHAPE_OF_GROUP.get(match.lastindex or 0) if match else None


def blank_escapes(text: str) -> str:
    """Overwrites `\\n`, colour codes and the like with spaces, so they do not stick to a value."""
    if "\\" not in text and "\x1b" not in text:
        return text
    return _NOT_A_VALUE.sub(lambda match: match[0] if match[1] else " " * len(match[0]), text)


def blank_random_ids(text: str) -> str:
    """Overwrites UUIDs, hashes and long keys, whose parts spell numbers and dates by chance."""
    return _RANDOM_ID.sub(lambda match: "_" * len(match[0]), text)


def find_tokens(text: str, start: int, end: int) -> Iterator[tuple[str, int]]:
    """Yields each token that may be a value, with its start."""
    for match in _TOKEN.finditer(text, start, end):
        if not (token := match[1]):
            continue
        at = match.start(1)
        if ":" in token and "://" not in token and (head := _PARTING_COLON.match(token[:300])):
            yield head[0], at
            for rest in _TOKEN.finditer(text, at + head.end() + 1, match.end()):
                if rest[1]:
                    yield rest[1], rest.start(1)
        else:
            yield token, at


def is_key(text: str, token: str, start: int) -> bool:
    """Tells whether the token at `start` is the key of a value, and no value itself."""
    is_followed = text.startswith(_AFTER_KEY, start + len(token))
    return is_followed and shape_of(token) in (Shape.SYMBOL, Shape.NAME)


def find_identifiers(text: str) -> Iterator[str]:
    """Yields the tokens that have an identifier's shape, in order."""
    tokens = (token for token, _ in find_tokens(text, 0, len(text)))
    return (token for token in tokens if shape_of(token) is Shape.IDENTIFIER)


def parts_of(value: str, shape: Shape) -> list[tuple[str, int]]:
    """Returns the parts that a compound value can be looked up by, with their offsets.

    A path's file name is one such part, and a timestamp's date is another.
    """
    if shape is Shape.TIME:
        date = re.match(_DATE, value)
        return [(date[0], 0)] if date else []
    if shape is Shape.AMOUNT:
        figure = re.match(_FIGURE, value)
        return [(figure[0], 0)] if figure else []
    if shape < Shape.SYMBOL or not _SEPARATOR.search(value, 1):
        return []
    gaps = [gap.span() for gap in _SEPARATOR.finditer(value, 1)][-_MAX_SEPARATORS:]
    starts, ends = [0, *(end for _, end in gaps)], [*(start for start, _ in gaps), len(value)]
    spans = {
        *zip(starts, ends, strict=True),
        *((0, end) for end in ends),
        *((start, len(value)) for start in starts),
    } - {(0, len(value))}
    return [
        (value[start:end], start)
        for start, end in sorted(spans)
        if (shape_of(value[start:end]) or Shape.SMALL) >= Shape.NUMBER
        or "/" in value[start + 1 : end]
    ]


_WORD = re.compile(f"[{WORD}]")
# `ORD-1` is not in `ORD-1-B`, nor `1.2` in `1.2.3`, but both are in `ORD-1/1.2`.
_JOINED_BEFORE = re.compile(rf"(?<=[{WORD}])|(?<=[{WORD}][-.@+])|(?<=\d,)(?=\d{{3}}(?!\d))")
_JOINED_AFTER = re.compile(rf"[-.@+]?[{WORD}]|(?<=\d),\d{{3}}(?!\d)")
_PATH_GOES_ON = re.compile(rf"/[{WORD}]")


def find_whole(text: str, value: str, *, as_part: bool = False) -> int:
    """Returns the first position of `value` as a whole value, matching case, or else -1.

    With `as_part`, it may also be one part of a compound such as a path.
    """
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        joined: object
        if as_part:
            joined = (start and _WORD.match(text, start - 1)) or _WORD.match(text, end)
        else:
            joined = (
                (_WORD.match(value) and _JOINED_BEFORE.match(text, start))
                or (_WORD.match(value[-1]) and _JOINED_AFTER.match(text, end))
                or ("/" in value and _PATH_GOES_ON.match(text, end))
            )
        if not joined:
            return start
        start = text.find(value, end)
    return -1
