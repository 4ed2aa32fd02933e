"""Recognizes English statements about how far some work has come, such as "not applied yet"."""

import re

from contextsage.analysis.text.sentences import split_sentences
from contextsage.pipeline.checkers.protocol import EvidencePiece
from contextsage.records import Role
from contextsage.search.query import Term, TermWeight, parse_query

_STAGES = (
    r"done|completed?|finished|success\w*|succeeded|failed|submitted|applied|processed|filed"
    r"|(?:went|gone|go) through|only (?:been |a )?preview\w*|preview(?:ed)? only"
)
_CHANGES = (
    r"changed|updated|cancell?ed|confirmed|booked|placed|sent|made|fixed|resolved|deployed|merged"
    r"|deleted|created|issued"
)
_OUTCOME = re.compile(
    rf"\b(?:{_STAGES}|(?:been|is|are|was|were)(?: not| now| never| also)? (?:{_CHANGES}))\b",
    re.IGNORECASE,
)
_OTHER_TIME = re.compile(
    r"\b(?:had|originally|initially|at first|earlier|before|at (?:that|the) (?:point|time)"
    r"|will|would|can|should|must|if|whether|once|until|when|to be)\b|['’]ll\b|\?",
    re.IGNORECASE,
)
_NO_TOPIC = re.compile(
    rf"\b(?:{_STAGES}|not?|nothing|never|only|still|now|yet|far|already|confirmed|made)\b",
    re.IGNORECASE,
)
_PHRASE_BREAK = re.compile(r":\s|,\s(?=with|and|but|so|leaving)|\s(?=with |for \$)")


def find_outcomes(statement: str) -> list[str]:
    """Gives the phrases of a statement that tell the present state of some work."""
    return list(filter(_tells_an_outcome, _PHRASE_BREAK.split(statement)))


def find_reports(piece: EvidencePiece) -> list[str]:
    """Gives the sentences in which an agent, a tool or a summary tells an outcome."""
    if piece.role in (Role.USER, Role.SYSTEM):
        return []
    return list(filter(_tells_an_outcome, split_sentences(piece.text)))


def find_topic(outcome: str) -> list[Term]:
    """Gives the words of the phrase that say which work it is about."""
    fillers = {one.spellings for one in parse_query(outcome) if one.weight is TermWeight.FILLER}
    terms = parse_query(_NO_TOPIC.sub(" ", outcome))
    return [one for one in terms if one.weight is TermWeight.WHOLE and one.spellings not in fillers]


def _tells_an_outcome(text: str) -> bool:
    return bool(_OUTCOME.search(text)) and not _OTHER_TIME.search(text)
