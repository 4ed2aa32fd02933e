"""Makes a tool's text safe to show to a model: on one line, and no more than a few words."""

import re

from contextsage.analysis.text.severity import COLOUR

VALUE_WORDS = 6
ERROR_WORDS = 8
CUT = "…"

_LONGEST_VALUE = 200
_LONGEST_PHRASE = 140
# A path or an ID is joined from many words, but so is a sentence that hides as one.
_WORDS_IN_A_TOKEN = 10
_WORDS_IN_A_PATH = 20
_WORD_IN_A_PATH = VALUE_WORDS / _WORDS_IN_A_PATH
_INVISIBLE = re.compile(
    "[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_UNSPACED}]{{1,2}}|(?<!\d)[A-Z]?+[^\W\d_A-Z{_UNSPACED}]++(?!\d)|(?<!\d)[A-Z]{{2,}}+(?![\da-z]|-\d)"
)
_SHORT_TOKEN = re.compile(rf"[\w.#@/-]{{1,{2 * _WORDS_IN_A_TOKEN}}}", re.ASCII)
_SEPARATOR = re.compile(r'[,;|="(){}]|: ')
_AMOUNT = re.compile(r"[$€£¥₹] ?\d(?:[\d,.]*\d)?|\d[\d,.]* ?(?:[€£]|(?:USD|EUR|GBP|CHF)\b)")
_NEGATION = re.compile(r"\b(?:not?|never|cannot|unless|if|nicht|kein\w*|pas)\b|n't", re.IGNORECASE)
_MOST_AMOUNTS = 3


def flatten(text: str) -> str:
    """Puts `text` on one line, without control characters or any kind of line break."""
    return " ".join(
        (text if text.isprintable() else _INVISIBLE.sub(" ", COLOUR.sub("", text))).split()
    )


def is_brief(text: str) -> bool:
    """Tells whether `text` is a value, and too short to carry an instruction in prose."""
    if len(text) > _LONGEST_VALUE:
        return False
    most = VALUE_WORDS
    if text.isascii() and " " not in text:
        most = _WORDS_IN_A_PATH if "/" in text or "\\" in text else _WORDS_IN_A_TOKEN
    return len(text) <= 2 * most or len(_WORD.findall(text)) <= most


def show_value(text: str) -> str:
    """Gives a tool's value as it may stand in a line, or nothing if it is prose."""
    if _SHORT_TOKEN.fullmatch(text):
        return text
    flat = flatten(text[: _LONGEST_VALUE * 2])
    if not is_brief(flat):
        return ""
    return enquote(flat) if _SEPARATOR.search(flat) else flat


def show_start(text: str, words: int = VALUE_WORDS) -> str:
    """Quotes the first few words of a tool's text."""
    flat, left = flatten(text[: _LONGEST_PHRASE * 4]), float(words)
    for token in re.finditer(r"\S+", flat):
        weight = _WORD_IN_A_PATH if "/" in token[0] and token[0].isascii() else 1
        for word in _WORD.finditer(flat, *token.span()):
            if (left := left - weight) < 0:
                return enquote(cut_at(flat, min(word.start(), _LONGEST_PHRASE)))
    return enquote(cut_at(flat, _LONGEST_PHRASE))


def show_amounts(text: str) -> str:
    """Quotes each amount of a short text with the few words before it, which say what it is."""
    if len(text) > _LONGEST_VALUE * 2 or _NEGATION.search(text):  # a cut could reverse its sense
        return ""
    quotes = []
    for sentence in re.split(r"\n|(?<=[.!?]) ", text):
        start = 0
        for amount in _AMOUNT.finditer(sentence):
            phrase, cut = flatten(sentence[start : amount.end()]), bool(start)
            while not is_brief(phrase):
                phrase, cut = phrase.partition(" ")[2], True
            quotes += [enquote(f"{CUT} {phrase}" if cut else phrase)] if phrase else []
            start = amount.end()
    return ", ".join(quotes) if len(quotes) <= _MOST_AMOUNTS else ""


def cut_at(text: str, size: int) -> str:
    """Cuts `text` to `size` characters and marks the cut."""
    if len(text) <= size:
        return text
    # Half an identifier would read as another identifier.
    space = text.rfind(" ", 0, size + 1)
    kept = text[:space] if space > 0 else "" if text[:size].isascii() else text[:size]
    return f"{kept} {CUT}".lstrip()


def enquote(text: str) -> str:
    """Puts `text` in quotes that nothing in it can close."""
    if '"' not in text:
        return f'"{text}"'
    return f"`{text}`" if "`" not in text else '"{}"'.format(text.replace('"', "'"))
