"""The templates of log lines: what is left of a line without its variables."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial
from itertools import groupby

VARIABLE = "*"
FIXED = "\0"
"""Begins a word that never becomes a variable, such as a status code."""
CALENDAR = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
# Dots join a piece (10.0.0.1), but a row of them leads from a label to its value.
_PIECE = r"(?:[A-Za-z0-9_+/\\@~%$-]|(?<!\.)\.(?!\.))"
_PIECE_START = r"(?<![A-Za-z0-9_+/\\@~%$-])(?<![^.]\.)"
# A piece with a digit, a name from the calendar, or hexadecimal that happens to have no digit.
# Kubernetes writes the level and the date as one piece, E0102; its letter stays.
_NUMBERED = re.compile(
    rf"(?<=^[IWEF])0000$|{_PIECE_START}(?!^[IWEF]0000$)"
    rf"(?:(?={_PIECE}*?0){_PIECE}++|(?:{CALENDAR}|[a-f]{{8,}}+)(?!{_PIECE}))"
)
_NAMED = re.compile(
    rf"{_PIECE_START}(?={_PIECE}*?(?:[/\\@][\w.]|\.[a-z]{{1,30}}\.[a-z])){_PIECE}++"
    r"|(?<![\w'])'[^' ]{1,100}'"
)
_IDENTIFIER = re.compile(r"(?:[A-Za-z_]++=)?(?![IWEF]0000$)[A-Za-z_-]*+0[A-Za-z0_-]*+")
_HOST = re.compile(r"^\* (?![A-Z]+ )[\w.-]{1,64} (?=[A-Za-z][^ :]{0,80}: )")
_LISTED = re.compile(r"\*(?:[:,;#]{1,2}\*)++")
_FEWEST_FIXED_WORDS = 3
_TERSE_VARIANTS = 4
_MOST_WORDS = 48


def shape_of(text: str) -> str:
    """`text` with every digit a zero. Most lines of a log share their shape with many others."""
    return text.encode("utf-8", "surrogatepass").translate(_ZEROS).decode("utf-8", "surrogatepass")


class _Masks(dict[str, str]):
    def __missing__(self, word: str) -> str:
        if _IDENTIFIER.fullmatch(word):  # the usual reason why a word is new
            masked = word[: word.rfind("=") + 1] + VARIABLE
        else:
            masked = _LISTED.sub(VARIABLE, _NUMBERED.sub(VARIABLE, word))
        self[word] = masked
        return masked


class Templates(dict[str, str]):
    """The template of each shape. Each word and each shape is worked out once."""

    def __init__(self) -> None:
        self._masks = _Masks()
        self._collapsed: dict[str, str] = {}

    def __missing__(self, shape: str) -> str:
        # Compact JSON has no spaces between its words.
        spaced = shape.replace('":', '": ').replace(',"', ', "') if shape[:1] == "{" else shape
        masked = " ".join(map(self._masks.__getitem__, spaced.split()))
        if masked not in self._collapsed:
            self._collapsed[masked] = _collapsed(masked)
        template = self[shape] = self._collapsed[masked]
        return template


def kindred(templates: Collection[str], variants: int) -> Iterator[tuple[str, list[str]]]:
    """Templates that could be one, with the general one; the surest and largest sets first.

    `templates` is read again for each rule, so the caller may join sets in it as they come.
    """
    rules: list[tuple[Callable[[str], Iterator[str]], int]] = [
        (_without_host, 2),
        (_without_names, max(2, variants // 2)),
        (partial(_without_one_word, _FEWEST_FIXED_WORDS), variants),
        # A terse line says less about its event, so it takes more variants to be sure.
        (partial(_without_one_word, 1), variants * _TERSE_VARIANTS),
    ]
    for rule, fewest in rules:
        families: defaultdict[str, list[str]] = defaultdict(list)
        for template in templates:
            for general in rule(template):
                families[general].append(template)
        taken: set[str] = set()
        for general, family in sorted(families.items(), key=lambda item: -len(item[1])):
            if len(family) < fewest:
                break
            members = [template for template in family if template not in taken]
            if len(members) >= fewest:
                taken.update(members)
                yield general, members


def _without_host(template: str) -> Iterator[str]:
    """Syslog writes the time, the host, and then "program: message"."""
    yield _HOST.sub("* ", template)


def _without_names(template: str) -> Iterator[str]:
    """Paths, addresses and quoted words become variables."""
    general = _collapsed(_NAMED.sub(VARIABLE, template))
    if _fixed_words(general.split()) >= 2:
        yield general


def _without_one_word(fewest_fixed: int, template: str) -> Iterator[str]:
    words = template.split()
    if len(words) <= _MOST_WORDS and (fixed := _fixed_words(words)) >= fewest_fixed:
        for at, word in enumerate(words):
            if fixed - _fixed_words([word]) >= fewest_fixed and not word.startswith(FIXED):
                label = word[: word.find("=") + 1]  # user=ann and host=web are no variants
                yield " ".join([*words[:at], label + VARIABLE, *words[at + 1 :]])


def _collapsed(template: str) -> str:
    """Lists of any length get one template."""
    return " ".join(word for word, _ in groupby(template.split()))


def _fixed_words(words: list[str]) -> int:
    return sum(VARIABLE not in word and any(map(str.isalpha, word)) for word in words)
