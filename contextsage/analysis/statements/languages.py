r"""Loads the languages that statements are found in. Each is a TOML file in `cues/`.

Cues are matched against a sentence's *plain form*: lower case, without accents, with single spaces
and with ` , ` for each edge of a clause, the sentence's two ends included. A cue is a regular
expression on a line of its own that matches whole words, with three shorthands: `~` is a few words
of the same clause, `#` a word that holds a digit, and `{name}` an entry of the file's `[terms]`.

    words        common words that tell the language; or `script`, for one that has its own
    spaced       false if words are written without spaces
    ignored      fillers and idioms ("please", "never mind"); each becomes a clause edge
    question     where a question begins
    request      a standing instruction put as a question
    instruction  a standing instruction
    general      one too, but common in pasted documents ("must", "at most")
    hint         perhaps one: kept while the budget lasts
    sign         a word that rules and tastes often hold: a hint, if the sentence is short
    report       what tells of an event, a fault or a single task, and so cancels a sign or a remark
    lasting      what shows that an instruction holds for later requests too
    passing      what shows that it is about one request, unless it is `lasting`
    withdrawal   what takes back an earlier instruction without naming its subject
    exception    what limits or takes back an earlier instruction on the same subject
    heading      what introduces a list of instructions
    correction   a correction
    contrast     "X, not Y", a correction by itself; `{old}` is Y
    negation     a word that every contrast holds; it spares the search for one
    replaced     other places for Y, read only in a correction
    stops        words that end Y

`contrast` and `replaced` give spans, so they are matched against the sentence as written.
"""

import re
import tomllib
import unicodedata
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import Any

from contextsage._util.cached import cached_property
from contextsage.analysis.text.alternation import any_of

_ACCENTS = re.compile("[\u0300-\u036f\u200b-\u200f\ufeff]")
_CLAUSE_EDGE = re.compile(r"[,;:.!?()\[\]*\"。、—–¿¡-](?:(?<![,:.-])|(?!\w)(?<!\w-)|(?<=[^\d],))")
_FOREIGN_LETTER = re.compile(r"[^\W\d\x00-\x7f]|[\u0300-\u036f]")
_GROUP = re.compile(r"(?<!\\)\((?!\?)")
_TERM = re.compile(r"\{([a-z]+)\}")
_WORDS_WITHOUT_A_COMMON_ONE = 3  # after the first; English rarely runs longer
_NO_MATCH = "(?!)"
# Punctuation inside a value, as in 1,819.92 or a URL, does not end it.
_WORD = r"(?:[^\s,;:.!?()—–]|[,:.?](?=\w|/))++"
_UNSPACED_CHARACTER = r"(?:[^,;:.!?()，；：。！？、（）]|[,:.](?=[0-9A-Za-z/]))"


def split_plain_words(sentence: str) -> list[str]:
    """Returns the words of the sentence's plain form."""
    if not sentence.isascii():
        sentence = _strip_accents(sentence).replace("’", "'")
    return _CLAUSE_EDGE.sub(" , ", sentence.lower()).split()


def join_plain_words(words: list[str]) -> str:
    """Joins the result of `split_plain_words` into the plain form."""
    return f" , {' '.join(words).removesuffix(' ,')} , "


def _strip_accents(text: str) -> str:
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).replace("ß", "ss")


class Language:
    """Holds one language's cues, each section compiled when it is first used."""

    def __init__(self, source: dict[str, Any]) -> None:
        self._source = source
        self._spaced: bool = source.get("spaced", True)
        self.words = frozenset(_strip_accents(source.get("words", "")).split())
        self.script = re.compile(source["script"]) if "script" in source else None

    @cached_property
    def _ignored(self) -> re.Pattern[str]:
        return self._compile_cues("ignored")

    @cached_property
    def question(self) -> re.Pattern[str]:
        return self._compile_cues("question")

    @cached_property
    def request(self) -> re.Pattern[str]:
        return self._compile_cues("request")

    @cached_property
    def instruction(self) -> re.Pattern[str]:
        return self._compile_cues("instruction")

    @cached_property
    def hint(self) -> re.Pattern[str]:
        return self._compile_cues("hint")

    @cached_property
    def sign(self) -> re.Pattern[str]:
        return self._compile_cues("sign")

    @cached_property
    def report(self) -> re.Pattern[str]:
        return self._compile_cues("report")

    @cached_property
    def negation(self) -> re.Pattern[str]:
        return self._compile_cues("negation")

    @cached_property
    def any_cue(self) -> re.Pattern[str]:
        sections = "request instruction general hint sign heading correction negation"
        return self._compile_cues(*sections.split())

    @cached_property
    def lasting(self) -> re.Pattern[str]:
        return self._compile_cues("lasting")

    @cached_property
    def passing(self) -> re.Pattern[str]:
        return self._compile_cues("passing")

    @cached_property
    def withdrawal(self) -> re.Pattern[str]:
        return self._compile_cues("withdrawal")

    @cached_property
    def exception(self) -> re.Pattern[str]:
        return self._compile_cues("exception")

    @cached_property
    def heading(self) -> re.Pattern[str]:
        return self._compile_cues("heading")

    @cached_property
    def correction(self) -> re.Pattern[str]:
        return self._compile_cues("correction")

    @cached_property
    def general(self) -> re.Pattern[str]:
        return self._compile_cues("general")

    @cached_property
    def contrast(self) -> re.Pattern[str]:
        return self._compile_span_patterns("contrast")

    @cached_property
    def replaced(self) -> re.Pattern[str]:
        return self._compile_span_patterns("contrast", "replaced")

    def matches_script(self, sentence: str) -> bool:
        """Tells whether the sentence uses a script that is this language's own."""
        return self.script is not None and self.script.search(sentence) is not None

    def remove_fillers(self, words: list[str]) -> str:
        """Returns the plain form of `words`, with a clause edge for each filler and idiom."""
        return self._ignored.sub(" ," if self._spaced else " , ", join_plain_words(words))

    def _expand_terms(self, sections: tuple[str, ...]) -> list[str]:
        terms = self._source.get("terms", {})

        def expand(term: re.Match[str]) -> str:
            if term[1] == "old":
                return term[0]
            return "(" + _TERM.sub(expand, "|".join(terms[term[1]].strip().splitlines())) + ")"

        text = "\n".join(self._source.get(section, "") for section in sections)
        return [_GROUP.sub("(?:", _TERM.sub(expand, line)) for line in text.splitlines() if line]

    def _compile_cues(self, *sections: str) -> re.Pattern[str]:
        cues = _strip_accents("\n".join(self._expand_terms(sections))) or _NO_MATCH
        if not self._spaced:
            cues = cues.replace("~", "[^,]{0,24}").replace("#", r"\d")
            return re.compile(any_of(cues.splitlines()))
        cues = cues.replace("~ ", "(?:[^ ,]++ ){0,6}").replace("#", r"[^ \d]*+\d[^ ]*+")
        return re.compile(f" {any_of(cues.splitlines())}(?= )")

    def _compile_span_patterns(self, *sections: str) -> re.Pattern[str]:
        stops = "|".join(self._source.get("stops", "").split()) or _NO_MATCH
        if self._spaced:
            word = rf"(?!(?:{stops})\b){_WORD}"
            old = f"({word}(?: {word}){{0,4}})"
        else:
            old = f"((?:(?!{stops}){_UNSPACED_CHARACTER}){{1,60}})"
        places = "|".join(self._expand_terms(sections)).replace("{old}", old)
        return re.compile(places or _NO_MATCH, re.IGNORECASE)


class Languages:
    """Holds all the languages, and detects which of them a sentence is in."""

    def __init__(self) -> None:
        folder = files(__package__) / "cues"
        self.by_name = {
            file.name.removesuffix(".toml"): Language(tomllib.loads(file.read_text("utf-8")))
            for file in sorted(folder.iterdir(), key=lambda file: file.name)
            if file.name.endswith(".toml")
        }
        self.english, self._other = self.by_name["english"], self.by_name["other"]
        self._scripted = [language for language in self.by_name.values() if language.script]
        self._speakers: dict[str, list[Language]] = {}
        for language in self.by_name.values():
            for word in language.words:
                self._speakers.setdefault(word, []).append(language)
        self._foreign_words = frozenset(self._speakers) - self.english.words
        self._english_only = {word for word in self.english.words if len(self._speakers[word]) == 1}

    def is_english(self, text: str, words: list[str]) -> bool:
        """Tells whether the text shows signs of English and of no other language."""
        return (
            (text.isascii() or not _FOREIGN_LETTER.search(text))
            and self._foreign_words.isdisjoint(words)
            and not self._english_only.isdisjoint(words)
        )

    def detect(self, sentence: str, words: list[str]) -> list[Language]:
        """Returns the likeliest languages, at least one, of a sentence with these plain words."""
        if self.is_english(sentence, words):
            return [self.english]
        votes = Counter(language for word in words for language in self._speakers.get(word, ()))
        most = max(votes.values(), default=0)
        likeliest = [language for language, count in votes.items() if count == most]
        if written := [
            language for language in self._scripted if language.matches_script(sentence)
        ]:
            return written + likeliest
        if most < 2 and _looks_foreign(sentence, has_known_word=most == 1):
            likeliest.append(self._other)
        return likeliest or [self.english]


def _looks_foreign(sentence: str, *, has_known_word: bool) -> bool:
    # Capitalized words may be names, which any language borrows.
    words = [word for word in sentence.rstrip(".!").split() if not word[0].isupper()]
    if any(_FOREIGN_LETTER.search(word) for word in words):
        return True
    return not has_known_word and sum(map(str.isalpha, words)) >= _WORDS_WITHOUT_A_COMMON_ONE


@cache
def load_languages() -> Languages:
    """Reads the cue files, once for the process."""
    return Languages()
