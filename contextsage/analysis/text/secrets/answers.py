"""Finds the secret in a short reply, where only the question says what it is."""

import re

from contextsage.analysis.text.secrets.labels import Kind, Label, find_labels
from contextsage.analysis.text.secrets.spans import Secret
from contextsage.analysis.text.secrets.values import Bond, is_common_word, judge_value

_LONGEST_REPLY = 120
_MOST_WORDS = 10
_REACH = 300
_SENTENCE = re.compile(r"[^.!?？。\n]++[?？]?")
_ASKS = re.compile(
    r"[?？:：]\s*\Z|\b(?:please|provide|enter|send|give|tell|share|type|paste|need|bitte|favor)\b",
    re.IGNORECASE,
)
_ASKS_FOR_ANOTHER = re.compile(
    r"\b(?:which|whose|who|where|when|how|order|user ?name|e-?mail|zip|phone|(?:user|account) id"
    r"|account number|last (?:4|four))\b",
    re.IGNORECASE,
)
# An offer, or a question that wants a yes or a no, may be answered with any word.
_OFFERS = re.compile(
    r"\b(?:shall|should|would you like|do you want|did|have you|forg[oe]t\w*|reset)\b"
    r"|\A\s*(?:is|are|was|does|has|ready|want|(?:can|may) I(?! have| get))\b",
    re.IGNORECASE,
)
_SECURITY_QUESTION = re.compile(
    r"your (?:security|secret) question|(?:security|secret) question(?::| is)|first pet"
    r"|sicherheitsfrage|pregunta de seguridad|密保问题",
    re.IGNORECASE,
)
_ANSWER = Label(Kind.PHRASE)
_REPLY = re.compile(
    r"\s*(?:(?:sure|yes|yeah|ok|okay|oh|here|of course|ja|sí|oui)[,.!:]? )*"
    r"(?:(?:it(?:'s|’s| is| was)|that(?:'s| is)"
    r"|the (?:code|answer|number) is|use|try|es ist|es|c'est):? )?"
    r"""["'`]?(.+?)["'`]?\.?(?:,? (?:thanks|thank you)[.!]?)?\s*""",
    re.IGNORECASE,
)


def find_answer(asked: str, reply: str) -> Secret | None:
    """Finds the secret in a `reply` that is little more than what the end of `asked` asks for."""
    if len(reply) > _LONGEST_REPLY or reply.endswith(("?", "？")):
        return None
    if reply.count(" ") >= _MOST_WORDS or not (said := _REPLY.fullmatch(reply)):
        return None
    for label, is_offer in _list_asked(asked[-_REACH:]):
        is_word = said[1].replace(" ", "").isalpha()
        if is_word and (is_offer or is_common_word(said[1])):
            continue
        if " " in said[1] and label.kind is Kind.PASSWORD:
            continue
        bond = Bond.NEAR if is_offer else Bond.SAID
        if secret := judge_value(label, reply, *said.span(1), bond):
            return secret
    return None


def _list_asked(asked: str) -> list[tuple[Label, bool]]:
    """Gives each label that is asked for, and whether the question may only be about it."""
    if _SECURITY_QUESTION.search(asked):
        return [(_ANSWER, False)]
    if not any(find_labels(asked)):
        return []
    return [
        (label, bool(_OFFERS.search(sentence)))
        for sentence in _SENTENCE.findall(asked)
        if _ASKS.search(sentence) and not _ASKS_FOR_ANOTHER.search(sentence)
        for label in find_labels(sentence)
    ]
