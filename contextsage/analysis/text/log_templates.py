"""Reduces log lines to templates, in which variables such as times and IDs are masked."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, partial
from itertools import groupby

VARIABLE = "*"
FIXED = "\0"
"""This prefix marks a word that never becomes a variable, such as a status code."""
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
_TERSE_VARIANTS_FACTOR = 4
_MOST_WORDS = 48


def zero_digits(text: str) -> str:
    """Replaces every digit with a zero, after which most lines of a log equal many others."""
    return text.encode("utf-8", "surrogatepass").translate(_ZEROS).decode("utf-8", "surrogatepass")


def make_templater() -> Callable[[str], str]:
    """Returns a function that gives the template of a line whose digits are zeroed.

    The function caches every line and word that it sees, so make a new one for each text.
    """
    mask_word, collapse_repeats = cache(_mask_word), cache(_collapse_repeats)

    @cache
    def template_of(zeroed: str) -> str:
        # Compact JSON has no spaces between its words.
        spaced = zeroed.replace('":', '": ').replace(',"', ', "') if zeroed[:1] == "{" else zeroed
        return collapse_repeats(" ".join(map(mask_word, spaced.split())))

    return template_of


def group_similar(templates: Collection[str], variants: int) -> Iterator[tuple[str, list[str]]]:
    """Yields a general template with the templates it could replace, surest and largest first.

    `templates` is read again for each rule, so the caller may join sets in it as they come.
    """
    rules: list[tuple[Callable[[str], Iterator[str]], int]] = [
        (_mask_host, 2),
        (_mask_names, max(2, variants // 2)),
        (partial(_mask_each_word, _FEWEST_FIXED_WORDS), variants),
        # A terse line says less about its event, so it takes more variants to be sure.
        (partial(_mask_each_word, 1), variants * _TERSE_VARIANTS_FACTOR),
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


def _mask_word(zeroed: str) -> str:
    """Masks the variables in one word."""
    if _IDENTIFIER.fullmatch(zeroed):  # the usual reason why a word is new
        return zeroed[: zeroed.rfind("=") + 1] + VARIABLE
    return _LISTED.sub(VARIABLE, _NUMBERED.sub(VARIABLE, zeroed))


def _mask_host(template: str) -> Iterator[str]:
    """Drops the host from a syslog line: the time, the host, and then "program: message"."""
    yield _HOST.sub("* ", template)


def _mask_names(template: str) -> Iterator[str]:
    """Turns paths, addresses and quoted words into variables."""
    general = _collapse_repeats(_NAMED.sub(VARIABLE, template))
    if _count_fixed_words(general.split()) >= 2:
        yield general


def _mask_each_word(fewest_fixed: int, template: str) -> Iterator[str]:
    """Yields the template once for each word that could be a variable, with that word masked."""
    words = template.split()
    if len(words) <= _MOST_WORDS and (fixed := _count_fixed_words(words)) >= fewest_fixed:
        for at, word in enumerate(words):
            if fixed - _count_fixed_words([word]) >= fewest_fixed and not word.startswith(FIXED):
                label = word[: word.find("=") + 1]  # user=ann and host=web are no variants
                yield " ".join([*words[:at], label + VARIABLE, *words[at + 1 :]])


def _collapse_repeats(template: str) -> str:
    """Collapses runs of one word, so that lists of any length get the same template."""
    return " ".join(word for word, _ in groupby(template.split()))


def _count_fixed_words(words: list[str]) -> int:
    return sum(VARIABLE not in word and any(map(str.isalpha, word)) for word in words)
