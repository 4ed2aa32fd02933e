"""The templates of log lines: what is left of a line without its variables."""

import re
from collections import defaultdict
from collections.abc import Collection

Template = tuple[str, ...]

VARIABLE = "*"

_ZEROS = bytes.maketrans(b"123456789", b"000000000")
_CALENDAR = "Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
_PIECE = re.compile(r"[^=:,;|()\[\]{}<>\"']+")
_VARIABLE_PIECE = re.compile(rf"0|[/\\@]|^(?:{_CALENDAR}|[a-f]{{8,}})$")
_VARIABLES = re.compile(r"\*(?:[:,;]{1,2}\*)++")
_FEWEST_FIXED_WORDS = 3
_MOST_WORDS = 64


def shape_of(text: str) -> str:
    """`text` with every digit a zero. Most lines of a log share their shape with many others."""
    return text.encode("utf-8", "surrogatepass").translate(_ZEROS).decode("utf-8", "surrogatepass")


class Masks(dict[str, str]):
    """Each word with its variable pieces masked, worked out once."""

    def __missing__(self, word: str) -> str:
        masked = self[word] = _VARIABLES.sub(VARIABLE, _PIECE.sub(_masked, word))
        return masked

    def template(self, shape: str) -> Template:
        """The template of the lines of that shape."""
        return tuple(map(self.__getitem__, shape.split()))


def _masked(piece: re.Match[str]) -> str:
    return VARIABLE if _VARIABLE_PIECE.search(piece[0]) else piece[0]


def generalized(templates: Collection[Template], variants: int) -> dict[Template, Template]:
    """Joins the templates that differ in one word, where that word has many variants."""
    families: defaultdict[Template, list[Template]] = defaultdict(list)
    for template in templates:
        if len(template) <= _MOST_WORDS and _fixed_words(template) > _FEWEST_FIXED_WORDS:
            for at in range(len(template)):
                families[(*template[:at], "", *template[at + 1 :])].append(template)
    joined: dict[Template, Template] = {}
    for family, members in families.items():
        if len(members) >= variants:
            for member in members:
                joined.setdefault(member, family)
    return joined


def _fixed_words(template: Template) -> int:
    return sum(VARIABLE not in word for word in template)
