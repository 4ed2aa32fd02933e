"""Finds the outcomes that an English summary states and the calls contradict."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from contextsage.analysis.claims.attempts import NOUNS, PARTICIPLES, TEST, Attempt, list_attempts
from contextsage.analysis.claims.evidence import Evidence
from contextsage.analysis.claims.holdings import Holdings, KnownRecord, spell
from contextsage.analysis.scan.tokens import find_identifiers
from contextsage.analysis.types import Flag, Span
from contextsage.records import FindingKind, Role


class _Wording(NamedTuple):
    """One way of saying that something was done, or was not."""

    pattern: re.Pattern[str]
    is_done: bool
    names_the_act: bool
    """It is true of "the return failed", and false of "the lamp was not returned"."""


def _compile(pattern: str, *, is_done: bool, names_the_act: bool = False) -> _Wording:
    return _Wording(re.compile(pattern, re.IGNORECASE), is_done, names_the_act)


def _name_each(forms: dict[str, str]) -> str:
    return "(?:{})".format("|".join(f"(?P<{verb}>{form})" for verb, form in forms.items()))


_DONE = "submitted|applied|made|done|executed|carried out|placed|issued|finali[sz]ed|successful"
_FINISHED = "processed|completed?"
_BEEN = r"(?:was|were|has been|have been|got|(?:is|are) now)(?: (?:now|then|also|both|all|later))*"
_NOT_BEEN = (
    r"(?:(?:was|were|is|are)(?: not|n't| never)|(?:has|have)(?: not|n't)(?: yet)? been|could not be"
    r"|(?:has|have|is|are) (?:yet|still) to be|(?:still )?needs? to be|not)(?: yet)?"
)
_NOUN = rf"(?:^\W*|\b(?:the|her|his|their|my|an?) ){_name_each(NOUNS)}(?: request| attempt)?:?"
_PARTICIPLE = _name_each(PARTICIPLES)
_WORDINGS = (
    _compile(
        rf"\b(?:{_BEEN}|(?:agent|assistant|I|we)(?: (?:then|also|has|have))*)(?: successfully)?"
        rf" {_PARTICIPLE}\b",
        is_done=True,
    ),
    # Without a verb before it, a participle may be an adjective, as in "Rebooked fare".
    _compile(
        rf"(?:^[^\w#]*|[:—–|] ?\**)(?:successfully |also |now )?{_PARTICIPLE}"
        r"(?=\W*$|[,.]| \|| successfully| (?:the|her|his|their)\b|(?: [a-z]+)? \W*[A-Z#]\S*\d)",
        is_done=True,
    ),
    _compile(
        rf"{_NOUN} (?:(?:{_BEEN} )?(?:successfully )?(?:{_DONE}|{_FINISHED}|accepted)"
        r"|(?:was tried and )?(?:went through|succeeded|worked))\b",
        is_done=True,
    ),
    _compile(
        rf"\b(?P<{TEST}>tests?(?: suite)?) (?:now |all |are |is )*(?:pass(?:e[sd]|ing)?|green)\b",
        is_done=True,
    ),
    _compile(rf"\b{_NOT_BEEN} {_PARTICIPLE}\b", is_done=False),
    _compile(
        rf"{_NOUN} (?:{_NOT_BEEN} (?:{_DONE}|(?P<finished>{_FINISHED}))|failed|did(?: not|n't) go"
        rf" through|{_BEEN} (?:rejected|refused|unsuccessful|only previewed))\b",
        is_done=False,
        names_the_act=True,
    ),
)
_CLAUSE = re.compile(r"(?:(?!,? (?:but|while|whereas|because|although|so|and then) )[^;])+")
# After one of these, a sentence tells of a plan, a belief, a condition or an earlier state.
_NOT_ASSERTED = re.compile(
    r"\b(?:if|once|until|unless|whether|when|before|will|would|should|must|may|might|can|wants?"
    r"|wanted|ask(?:ed|s)|request(?:ed|s) (?:that|to)|thinks?|thought|believe\w*|claim\w*|said|says"
    r"|told|reported|wrongly|mistakenly|incorrectly|expects?|assum\w+|first|initial\w*|originally"
    r"|earlier|previously|at that|ensure|verify|make sure|goal|to do|next)\b",
    re.IGNORECASE,
)
_QUALIFIED = re.compile(
    r"\b(?:if|unless|at first|at that|initially|earlier|previously|ago|last|until|before|by the"
    r"|because of)\b|\?",
    re.IGNORECASE,
)
_NEGATED = re.compile(r"\b(?:not?|never|nothing|none|neither|nor|only|without|cannot)\b|n't", re.I)
_ADMITTED = re.compile(
    r"\b(?:fail\w*|error\w*|reject\w*|refus\w*|den(?:y|ied)|declin\w*|preview\w*|dry.run"
    r"|unsuccessful\w*|blocked by|timed out|did(?: not|n't)|no effect|not really|in fact)\b",
    re.IGNORECASE,
)
_HYPOTHETICAL = re.compile(
    r"preview|option|dry.run|\bplan|\bwould\b|next step|to.?do", re.IGNORECASE
)
_JUST_NOW = re.compile(r"\b(?:then|now|successfully|been)\b")
_PRONOUN = re.compile(r"\W*(?:it|this|that)\b", re.IGNORECASE)
_BRACKETED = re.compile(r"\([^()]{0,200}\)")
_ENDINGS = frozenset({"cancel", "delete", "close", "return", "exchange"})


def check_outcomes(
    summary: str, sentences: Sequence[Span], evidence: Evidence, holdings: Holdings
) -> Iterator[Flag]:
    """Flags a clause that says that something was done, or was not, against all its calls."""
    outcomes = _Outcomes(evidence, holdings)
    has_calls = evidence.calls or evidence.earlier_calls
    texts = [summary[start:end] for start, end in sentences] if has_calls else []
    title = ""
    for at, sentence in enumerate(texts):
        is_title = sentence.rstrip("*").endswith(":") or sentence.startswith(
            "# ", sentence.count("#") - 1
        )
        title = sentence if is_title else title
        is_open = _ADMITTED.search(sentence) or _HYPOTHETICAL.search(title)
        for clause in _CLAUSE.finditer(sentence):
            text = clause[0].strip()
            targets = _find_targets(_BRACKETED.sub(" ", text)) or _find_targets(text)
            if not targets and is_title:
                targets = _find_targets("".join(texts[at + 1 : at + 2]))[:1]
            elif not targets and at and _PRONOUN.match(text):
                targets = _find_targets(texts[at - 1])
            for wording, claim in _find_claims(sentence, clause):
                if wording.is_done and (is_open or _NEGATED.search(sentence, 0, clause.end())):
                    continue
                if reason := outcomes.contradict(wording, claim, targets):
                    start = sentences[at][0] + clause.start() + clause[0].index(text)
                    yield Flag(FindingKind.OUTCOME, start, start + len(text), text, reason)


def _find_claims(sentence: str, clause: re.Match[str]) -> Iterator[tuple[_Wording, re.Match[str]]]:
    for wording in () if _QUALIFIED.search(clause[0]) else _WORDINGS:
        for claim in wording.pattern.finditer(clause[0]):
            if not _NOT_ASSERTED.search(sentence, 0, clause.start() + claim.end()):
                yield wording, claim


def _find_targets(text: str) -> list[str]:
    return list(dict.fromkeys(find_identifiers(text)))


def _may_stand_in(attempt: Attempt, verb: str) -> bool:
    """Tells whether another tool may have done what one could not. An update cancels nothing."""
    return verb not in _ENDINGS or not attempt.verbs or verb[:5] in attempt.arguments


class _Outcomes:
    """Knows what the calls did. Each method gives the reason why a claim is false, if it is."""

    def __init__(self, evidence: Evidence, holdings: Holdings) -> None:
        self._evidence, self._holdings = evidence, holdings
        self._attempts = list_attempts(evidence)

    def contradict(
        self, wording: _Wording, claim: re.Match[str], targets: Sequence[str]
    ) -> str | None:
        verb, *others = (name for name, text in claim.groupdict().items() if text)
        if not wording.is_done:
            is_clear = targets or wording.names_the_act
            return self._deny_failure(verb, targets, "finished" in others) if is_clear else None
        reason = self._deny_success(verb, targets, bool(_JUST_NOW.search(claim[0])))
        return None if reason is None or self._is_reported(verb, targets) else reason

    def _deny_success(self, verb: str, targets: Sequence[str], is_recent: bool) -> str | None:
        about = [one for one in self._attempts if not targets or one.is_about(targets)]
        tried = [at for at, one in enumerate(about) if verb in one.verbs]
        if not tried:
            if any(not one.shortfall for one in about):
                return None
            return self._deny_act(verb, targets, is_recent)
        later = [one for one in about[tried[-1] :] if _may_stand_in(one, verb)]
        if all(one.shortfall for one in (*(about[at] for at in tried), *later)):
            last = about[tried[-1]]
            return f"The call to {last.tool} {last.shortfall}, and no other call did it."
        return None

    def _deny_act(self, verb: str, targets: Sequence[str], is_recent: bool) -> str | None:
        """No call tried it, which proves something only if no call is missing from view."""
        summaries = [
            one.text.casefold() for one in self._evidence.replaced if one.role == "summary"
        ]
        if any(not targets or spell(one) in text for text in summaries for one in targets or [""]):
            return None
        done = [one for one in self._attempts if not one.shortfall]
        if is_recent and not done and verb != TEST:
            return "No call changed anything."
        known = self._holdings.records
        records = [known[name] for name in map(spell, targets) if name in known]
        if not records or verb not in _ENDINGS:
            return None
        kin = [name for name, one in known.items() if any(one.key == its.key for its in records)]
        if any(verb in one.verbs and one.is_about(kin) for one in done) or all(
            one.statuses and not self._is_touched(one, done) for one in records
        ):
            return f"No call did that to {' or '.join(targets)}."
        return None

    def _is_touched(self, record: KnownRecord, done: Sequence[Attempt]) -> bool:
        """What is done to a part of a record, or to its owner, may be done to the record."""
        names = [one for one in record.related if isinstance(one, str)]
        return any(one.is_about([*self._holdings.records.keys() & names]) for one in done)

    def _deny_failure(self, verb: str, targets: Sequence[str], is_finishing: bool) -> str | None:
        tried = [one for one in self._attempts if verb in one.verbs]
        groups = [[one for one in tried if one.is_about([target])] for target in targets] or [tried]
        for its in groups:
            if not (its and its[-1].has_worked) or (is_finishing and not its[-1].is_final):
                return None
            # The clause may be about an attempt that failed, or a preview that nothing followed.
            done = {one.subject for one in its if one.has_worked}
            if any(one.has_failed or one.subject not in done for one in its):
                return None
        return f"The call to {groups[0][-1].tool} succeeded."

    def _is_reported(self, verb: str, targets: Sequence[str]) -> bool:
        """Tells whether a tool, a user or an earlier summary says that it happened anyway."""
        said = re.compile(rf"\b(?:{PARTICIPLES.get(verb, 'passed|ok')})\b", re.IGNORECASE)
        names, known = list(map(spell, targets)), self._holdings.records
        texts = [one for name in names if name in known for one in known[name].related]
        if any(isinstance(one, str) and said.search(one) for one in texts or self._holdings.words):
            return True
        return any(
            role is not Role.ASSISTANT
            and passage.mark is None  # our own summary has the calls themselves
            and said.search(sentence)
            and not (_ADMITTED.search(sentence) or _NEGATED.search(sentence))
            and (
                (role is not Role.SYSTEM and not names)
                or any(map(sentence.casefold().count, names))
            )
            for passage, role, sentence in self._evidence.prose
        )
