"""The templates of log lines: what is left of a line without its variables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

VARIABLE = "*"
CALENDAR = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_PIECE = r"[A-Za-z0-9_.+/\\@~%$-]"
# A piece with a digit, a name from the calendar, or hexadecimal that happens to have no digit.
# Kubernetes writes the level and the date as one piece, E0102; its letter stays.
_NUMBERED = re.compile(
    rf"(?<=^[IWEF])0000$|(?<!{_PIECE})(?!^[IWEF]0000$)"
    rf"(?:(?={_PIECE}*?0){_PIECE}++|(?:{CALENDAR}|[a-f]{{8,}}+)(?!{_PIECE}))"
)
_NAMED = re.compile(
    rf"(?<!{_PIECE})(?={_PIECE}*?(?:[/\\@][\w.]|\.[a-z]{{1,30}}\.[a-z])){_PIECE}++"
    r"|(?<![\w'])'[^' ]{1,100}'"
)
_LISTED = re.compile(r"\*(?:[:,;#]{1,2}\*)++")
_FEWEST_FIXED_WORDS = 3
_MOST_WORDS = 48


def shape_of(text: str) -> str:
    """`text` with every digit a zero. Most lines of a log share their shape with many others."""
    return text.encode("utf-8", "surrogatepass").translate(_ZEROS).decode("utf-8", "surrogatepass")


class _Masks(dict[str, str]):
    def __missing__(self, word: str) -> str:
        masked = _NUMBERED.sub(VARIABLE, word)
        self[word] = masked = _LISTED.sub(VARIABLE, masked) if len(masked) > 2 else masked
        return masked


class Templates(dict[str, str]):
    """The template of each shape. Each word and each shape is worked out once."""

    def __init__(self) -> None:
        self._masks = _Masks()
        self._collapsed: dict[str, str] = {}

    def __missing__(self, shape: str) -> str:
        masked = " ".join(map(self._masks.__getitem__, shape.split()))
        if masked not in self._collapsed:
            self._collapsed[masked] = _collapsed(masked)
        template = self[shape] = self._collapsed[masked]
        return template


def without_names(template: str) -> str:
    """A more general template, in which paths, hosts and quoted words are variables too."""
    general = _collapsed(_NAMED.sub(VARIABLE, template))
    return general if _fixed_words(general.split()) >= 2 else template


def families(templates: Iterable[str], variants: int) -> Iterator[list[str]]:
    """The sets of at least `variants` templates that differ in one word, largest first."""
    found: defaultdict[str, list[str]] = defaultdict(list)
    for template in templates:
        words = template.split()
        if len(words) <= _MOST_WORDS and _fixed_words(words) > _FEWEST_FIXED_WORDS:
            for at, word in enumerate(words):
                label = word[: word.find("=") + 1]  # user=ann and host=web are no variants
                found[" ".join([*words[:at], f"{label}\n", *words[at + 1 :]])].append(template)
    taken: set[str] = set()
    for family in sorted(found.values(), key=len, reverse=True):
        members = [template for template in family if template not in taken]
        if len(members) >= variants:
            taken.update(members)
            yield members


def _collapsed(template: str) -> str:
    """Lists of any length get one template."""
    return " ".join(word for word, _ in groupby(template.split()))


def _fixed_words(words: list[str]) -> int:
    return sum(VARIABLE not in word and any(map(str.isalpha, word)) for word in words)
