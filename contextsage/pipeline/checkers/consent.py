"""Recognizes English statements about what the user wanted, allowed or refused."""

import re
from collections.abc import Iterable

from contextsage.pipeline.checkers.protocol import EvidencePiece
from contextsage.records import Role

_WILLS = (
    r"agree[sd]?|accept(?:s|ed)?|approve[sd]?|authori[sz]e[sd]?|consent(?:s|ed)?|confirm(?:s|ed)?"
    r"|allow(?:s|ed)?|permit(?:s|ted)?|okayed|signed off|ask(?:s|ed)?|request(?:s|ed)?"
    r"|want(?:s|ed)?|wish(?:es|ed)?|would like|prefer(?:s|red)?|cho(?:se|sen|oses?)|pick(?:s|ed)"
    r"|opt(?:s|ed)|decide[sd]|select(?:s|ed)|insist(?:s|ed)|demand(?:s|ed)|instruct(?:s|ed)"
    r"|told (?:the (?:agent|assistant)|us|me)|decline[sd]?|refuse[sd]?|reject(?:s|ed)?"
    r"|forb(?:ade|ids)|object(?:s|ed)|turned down|said (?:yes|no|to)|(?:ok|okay|fine|happy) with"
)
_ASSENT = r"(?:approval|consent|permission|go-ahead|confirmation|agreement|request|sign-off)"
_WILL = re.compile(
    rf"\b(?:{_WILLS}|(?:gave|gives|given|granted) (?:\w{{1,12}} ){{0,2}}{_ASSENT})\b", re.IGNORECASE
)
_PERSON = r"user|customer|client|caller"
_BY_PERSON = re.compile(
    rf"\b(?P<owner>{_PERSON}|his|her|their)(?:['’]s)? (?:\w{{1,12}} )?{_ASSENT}\b"
    rf"|\b(?:{_WILLS}|{_ASSENT}) (?:by|from) (?:the )?(?P<giver>{_PERSON}|him|her)\b",
    re.IGNORECASE,
)
_STANDS_FOR_USER = re.compile(rf"{_PERSON}|user_\w+|s?he|they", re.IGNORECASE)
_OTHER_PARTY = re.compile(r"agent|assistant|system|tool|model|server|it|we|i|was|were|been|be|is")
_PHRASE_BREAK = re.compile(rf"[,:] |[()]| (?:and|but|then) (?=(?:\w+ly )?(?:{_WILLS})\b)")
_QUALIFIER = re.compile(
    r"\b(?:not?|never|first|initially|originally|had|if|whether|may|might|will|to|is|are|was|were"
    r"|been|agent|assistant|his|her|their)\b|n['’]t|['’]s",
    re.IGNORECASE,
)
_WORD = re.compile(r"\w+")
_SUBJECT_REACH = 120
_NAME = r"([A-Z][^\W\d]{1,30}+(?: [A-Z][^\W\d]{1,30}+)?)"
_NAMING = {
    Role.USER: re.compile(rf"\b(?i:my name(?: is|['’]s)|I am|I['’]m|this is) {_NAME}"),
    Role.ASSISTANT: re.compile(rf"\b(?:Thank you|Thanks|Hi|Hello|Dear),? {_NAME}"),
}
_NAMED_IN_SUMMARY = re.compile(rf"\b(?i:{_PERSON})[:,* \n]{{1,6}}{_NAME}|{_NAME} \((?:{_PERSON})")


def find_user_names(summary: str, evidence: Iterable[EvidencePiece]) -> set[str]:
    """Finds the names by which the user introduced themselves, was greeted, or is summarized."""
    found = [first or second for first, second in _NAMED_IN_SUMMARY.findall(summary)]
    for one in evidence:
        if one.role in _NAMING and not one.pasted:
            found += _NAMING[one.role].findall(one.text)
    return {part for name in found for part in name.split()}


def find_consenter(statement: str, user_names: set[str]) -> str | None:
    """Gives the word for the user, such as "she", in a statement about what the user wanted."""
    if found := _BY_PERSON.search(statement):
        return found["owner"] or found["giver"]
    for verb in _WILL.finditer(statement):
        before = _WORD.findall(statement, max(verb.start() - _SUBJECT_REACH, 0), verb.start())
        # The nearest party before the verb is its subject.
        for word in reversed(before):
            if word in user_names or _STANDS_FOR_USER.fullmatch(word):
                return str(word)
            if _OTHER_PARTY.fullmatch(word.lower()):
                break
    return None


def find_wishes(statement: str) -> list[str]:
    """Gives each wish of a statement of consent as a short sentence about "the user"."""
    wishes = []
    for phrase in _PHRASE_BREAK.split(statement):
        verb = _WILL.search(phrase)
        # A word such as "never" or "first" before the verb changes what is claimed.
        if (
            verb
            and phrase[verb.end() :].strip(" .")
            and not _QUALIFIER.search(phrase, 0, verb.start())
        ):
            wishes.append(f"The user {phrase[verb.start() :].rstrip('.')}.")
    return wishes
