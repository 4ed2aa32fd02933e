"""Standing instructions and corrections, as spans of the sentences that state them."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from contextsage.analysis.statements.languages import (
    Language,
    join_plain_words,
    load_languages,
    split_plain_words,
)
from contextsage.analysis.statements.prose import OwnSentence, own_sentences
from contextsage.analysis.types import Span
from contextsage.records import FactKind, Role

MAX_STATEMENT_CHARACTERS = 400
_SHORT_SENTENCE_CHARACTERS = 200
_SIGNED_CHARACTERS = 110
# A longer text is mostly a pasted document, whose "must" and "at most" are not the user's rules.
TYPED_CHARACTERS = 1_500
_BARE_CORRECTION_CHARACTERS = 26

_QUOTATION = re.compile(r'"[^"]++"|`[^`]++`|“[^“”]++”|„[^„“]++“|«[^«»]++»|「[^「」]++」')
# The first and the last sentence of a longer quotation.
_HALF_QUOTATION = re.compile(r'(?<= )["“]\w[^"“”]*+\Z|\A[^"“”]*+(?<=[.!?])["”]\Z')
_QUOTE = re.compile(r'["`“”„«「]')
_QUESTION_END = re.compile(r"[?？؟][!！\"'”’)）*]{0,3}\Z")
_DIGIT = re.compile(r"\d")


class Statement(NamedTuple):
    """An instruction, a correction or a remark."""

    kind: FactKind
    start: int
    end: int
    must_keep: bool
    replaced: tuple[Span, ...] = ()
    """What a correction withdraws: the Y of "X, not Y". Empty if it names nothing."""


def find_statements(text: str, role: Role, start: int, end: int) -> list[Statement]:
    """The statements of `text[start:end]`, in order and without overlap.

    Users and system messages give instructions; only users correct.
    """
    if role is not Role.USER and role is not Role.SYSTEM:
        return []
    if end - start <= TYPED_CHARACTERS and _has_no_cue(text[start:end]):
        return []
    from_user = role is Role.USER
    typed = not from_user or end - start <= TYPED_CHARACTERS
    found: list[Statement] = []
    lead: Statement | None = None  # says little without the sentences that follow it
    for sentence in own_sentences(text, start, end, MAX_STATEMENT_CHARACTERS):
        if lead and _completes(text, lead, sentence):
            rest = _read(text, sentence, from_user, typed)
            _attach(found, lead, sentence, rest.replaced if rest else ())
            lead = lead if sentence.listed else None
            continue
        statement = _read(text, sentence, from_user, typed)
        if statement:
            found.append(statement)
        lead = _lead(text, sentence, statement, typed)
    return found


def is_lasting(instruction: str) -> bool:
    """Tells a rule or a taste, which holds for later requests, from a limit on just one."""
    return says_it_lasts(instruction) or not (_DIGIT.search(instruction) or is_passing(instruction))


def says_it_lasts(text: str) -> bool:
    """Tells whether `text` has a word such as "always"."""
    plain, languages = _read_plain(text)
    return any(language.lasting.search(plain) for language in languages)


def is_passing(text: str) -> bool:
    """Tells whether `text` has a word such as "today", which ties it to one request."""
    plain, languages = _read_plain(text)
    return any(language.passing.search(plain) for language in languages)


def seems_to_lift(message: str) -> int:
    """Gives 2 if a message takes back what was said earlier, 1 if it may, and else 0."""
    plain, languages = _read_plain(message)
    if any(language.withdrawal.search(plain) for language in languages):
        return 2
    return int(any(language.exception.search(plain) for language in languages))


def _read_plain(text: str) -> tuple[str, Iterable[Language]]:
    words = split_plain_words(text)
    return join_plain_words(words), load_languages().detect(text, words)


def _has_no_cue(message: str) -> bool:
    """Settles most short messages in one pass, before they are split into sentences."""
    known, words = load_languages(), split_plain_words(message)
    if "\n" in message or not known.is_english(message, words):
        return False
    return known.english.any_cue.search(known.english.remove_fillers(words)) is None


def _lead(
    text: str, sentence: OwnSentence, found: Statement | None, typed: bool
) -> Statement | None:
    """The sentence as a statement, if it heads a list or is a bare "Scratch that."."""
    start, end, _ = sentence
    if text[end - 1] in ":：":
        if found and found.must_keep:
            return found
        plain = join_plain_words(split_plain_words(text[start:end]))
        if any(language.heading.search(plain) for language in load_languages().by_name.values()):
            return Statement(FactKind.INSTRUCTION, start, end, typed)
    elif found and found.kind is FactKind.CORRECTION and not found.replaced:
        bare = end - start <= _BARE_CORRECTION_CHARACTERS and not _DIGIT.search(text, start, end)
        return found if bare else None
    return None


def _completes(text: str, lead: Statement, sentence: OwnSentence) -> bool:
    if text[lead.end - 1] in ":：":
        return sentence.listed
    return not sentence.listed and sentence.start - lead.end <= len("\r\n")


def _attach(
    found: list[Statement], lead: Statement, sentence: OwnSentence, replaced: tuple[Span, ...]
) -> None:
    """Lengthens the lead's statement by the sentence, or starts another when that one is full."""
    last = found.pop() if found and found[-1].start >= lead.start else lead
    if sentence.end - last.start > MAX_STATEMENT_CHARACTERS:
        found.append(last)
        last = lead._replace(start=sentence.start, replaced=())
    if lead.kind is not FactKind.CORRECTION:
        replaced = ()
    found.append(last._replace(end=sentence.end, replaced=last.replaced + replaced))


def _read(text: str, sentence: OwnSentence, from_user: bool, typed: bool) -> Statement | None:
    start, end, _ = sentence
    written = text[start:end]
    words = split_plain_words(_unquoted(written))
    asks = _QUESTION_END.search(written[-4:]) is not None
    hinted = remarked = False
    known = load_languages()
    readings = {
        language: language.remove_fillers(words) for language in known.detect(written, words)
    }
    if not all(cleared.strip(" ,") for cleared in readings.values()):
        return None  # an idiom in one of them
    for language, cleared in readings.items():
        if language is known.english and not language.any_cue.search(cleared):
            continue
        stated = _before_question(language, cleared, asks)
        if stated != cleared and language.request.search(cleared):
            return Statement(FactKind.INSTRUCTION, start, end, True)
        if not stated.strip(" ,"):
            return None
        if found := _match(language, stated, written, start, from_user, typed):
            return found
        hinted = hinted or (typed and _hints(language, stated, words, readings))
        remarked = remarked or (language is not known.english and _says_much(stated))
    if hinted:
        return Statement(FactKind.INSTRUCTION, start, end, False)
    if remarked and from_user and not asks and _may_state_a_wish(written, words, readings):
        return Statement(FactKind.REMARK, start, end, False)
    return None


def _match(
    language: Language, stated: str, written: str, start: int, from_user: bool, typed: bool
) -> Statement | None:
    end = start + len(written)
    firm = language.instruction.search(stated) is not None
    instructs = firm or language.general.search(stated) is not None
    contrast = language.contrast.search(written) if language.negation.search(stated) else None
    # "Always use tabs, not spaces" is a rule; "at most 5, not 6" withdraws a value.
    withdraws = typed and contrast and (not instructs or _DIGIT.search(contrast[0]))
    if from_user and (withdraws or language.correction.search(stated)):
        replaced = tuple(_replaced(language, written, start))
        return Statement(FactKind.CORRECTION, start, end, typed or bool(replaced), replaced)
    if instructs or withdraws:
        return Statement(FactKind.INSTRUCTION, start, end, firm or typed)
    return None


def _replaced(language: Language, written: str, offset: int) -> Iterator[Span]:
    for place in language.replaced.finditer(written):
        if place.lastindex and (old := place[place.lastindex].strip()):
            start = offset + written.index(old, place.start(place.lastindex))
            yield start, start + len(old)


def _unquoted(written: str) -> str:
    """Quoted words are someone else's, unless they are the whole sentence."""
    if not _QUOTE.search(written) or _QUOTATION.fullmatch(written):
        return written
    return _HALF_QUOTATION.sub(" _ ", _QUOTATION.sub(" _ ", written))


def _before_question(language: Language, plain: str, asks: bool) -> str:
    """What is stated before any question: "I'm vegan, what can I eat?" holds a constraint."""
    if question := language.question.search(plain):
        edge = plain.rfind(" , ", 0, question.start() + len(" , "))
    elif asks:
        before, _, last_clause = plain.rstrip(" ,").rpartition(" , ")
        edge = len(before) if " " in last_clause else 0  # ", right?" asks about all of it
    else:
        return plain
    return plain[: max(edge, 0)] + " , "


def _hints(language: Language, stated: str, words: list[str], facts: Iterable[Language]) -> bool:
    if language.hint.search(stated):
        return True
    if len(stated) > _SIGNED_CHARACTERS or not language.sign.search(stated):
        return False
    return not _reports(words, facts)


def _may_state_a_wish(written: str, words: list[str], facts: Collection[Language]) -> bool:
    """Outside English the cues are fewer, so a short sentence gets the benefit of the doubt."""
    may_be_english = written.isascii() and load_languages().english in facts
    is_short = len(written) <= _SHORT_SENTENCE_CHARACTERS
    return is_short and not may_be_english and not _reports(words, facts)


def _reports(words: list[str], facts: Iterable[Language]) -> bool:
    return any(fact.report.search(join_plain_words(words)) for fact in facts)


def _says_much(plain: str) -> bool:
    """More than a greeting or a name. Scripts without spaces take more bytes for each letter."""
    words = [word for word in plain.split() if word != "," and not _DIGIT.search(word)]
    return len(words) >= 3 or len("".join(words).encode(errors="replace")) >= 18
