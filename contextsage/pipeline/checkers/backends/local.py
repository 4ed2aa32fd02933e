"""Has an entailment model on this machine judge each claim.

Such a model is quick to see a contradiction between texts that are about different things, and it
does not know that a later message overrides an earlier one. The code here makes up for both.
"""

from collections.abc import Iterator, Sequence

from contextsage._util.steps import Steps
from contextsage.analysis.scan.tokens import find_identifiers
from contextsage.analysis.text.brevity import flatten
from contextsage.analysis.text.sentences import split_sentences
from contextsage.pipeline.checkers.backends.entailment import EntailmentModel
from contextsage.pipeline.checkers.consent import find_wishes
from contextsage.pipeline.checkers.evidence import is_prose
from contextsage.pipeline.checkers.outcomes import find_outcomes, find_reports, find_topic
from contextsage.pipeline.checkers.protocol import (
    UNDECIDED,
    Appetite,
    Claim,
    EvidencePiece,
    Judgement,
)
from contextsage.pipeline.checkers.sentences import strip_markup
from contextsage.pipeline.checkers.watchdog import detach
from contextsage.records import CheckerKind
from contextsage.search.index import SearchIndex
from contextsage.search.query import Term, TermWeight, parse_query

DEFAULT_LOCAL_MODEL = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

_LIKELY = 0.5
_SURE = 0.9
_LONGEST_CLAIM = 600
_CLOSEST_SENTENCES = 3
_SAME_SUBJECT_SHARE = 0.4


class LocalBackend:
    """Loads its model when it first judges a claim."""

    kind = CheckerKind.LOCAL
    appetite = Appetite(claims=1, characters=900, prose_only=True)

    def __init__(self, name: str) -> None:
        self._name = name
        self.model_name: str | None = name

    def judge(self, claims: Sequence[Claim]) -> Steps[list[Judgement]]:
        return detach(lambda: [_judge(EntailmentModel(self._name), one) for one in claims])


def _judge(model: EntailmentModel, claim: Claim) -> Judgement:
    """Reads the claim whole, and then its wishes or outcomes, which a long text would drown."""
    if len(claim.text) > _LONGEST_CLAIM or not is_prose(claim.text):
        return UNDECIDED
    whole = _judge_whole(model, claim)
    if whole.ruling == "supported":
        return whole
    closer = _find_refusals if claim.is_consent else _find_other_outcomes
    return max(closer(model, claim), key=lambda one: one.confidence, default=whole)


def _judge_whole(model: EntailmentModel, claim: Claim) -> Judgement:
    reports = (_find_last_report(one, claim.evidence) for one in find_outcomes(claim.text))
    pieces = claim.evidence[min((at for at, _ in filter(None, reports)), default=0) :]
    shown = [_show(one, one.text, claim.is_consent) for one in pieces]
    support, contradiction = model.score(" ".join(shown), claim.text)
    if support >= _SURE:
        return Judgement(ruling="supported", confidence=support)
    if contradiction <= _LIKELY or _is_restated(model, claim.text, pieces):
        return UNDECIDED
    scores = [model.score(one, claim.text) for one in shown]
    shares = _share_words(claim.text, [f"{one.asked} {one.text}" for one in pieces])
    best = max(
        range(len(pieces)),
        key=lambda at: (scores[at].contradiction > _LIKELY, shares[at], scores[at].contradiction),
    )
    is_pinned = (
        scores[best].contradiction > _LIKELY
        and shares[best] >= _SAME_SUBJECT_SHARE
        and _shares_record(claim.text, shown[best])
        and all(one.support <= _LIKELY for one in scores[best:])
    )
    # A long chat changes its subject and its facts, so there one piece must show it.
    if not (is_pinned or pieces[best].in_document or claim.sees_all):
        return UNDECIDED
    return _contradict(_find_quotation(model, claim.text, pieces[best].text), contradiction)


def _shares_record(claim: str, text: str) -> bool:
    """A text that has none of the claim's IDs may be about another order or booking."""
    ids = list(find_identifiers(claim))
    return not ids or any(one.casefold() in text.casefold() for one in ids)


def _is_restated(model: EntailmentModel, claim: str, pieces: Sequence[EvidencePiece]) -> bool:
    """Tells whether the closest sentence says the same. Its neighbour may be a contrast."""
    sentences = [one for piece in pieces for one in split_sentences(piece.text)]
    shares = _share_words(claim, sentences)
    closest = max(range(len(sentences)), key=lambda at: (shares[at], at))
    return model.score(strip_markup(sentences[closest]), claim).support >= _SURE


def _find_other_outcomes(model: EntailmentModel, claim: Claim) -> Iterator[Judgement]:
    """Sets each outcome of the claim against the last sentence that reports on the same work."""
    for outcome in find_outcomes(claim.text):
        if found := _find_last_report(outcome, claim.evidence):
            score = model.score(strip_markup(found[1]), outcome)
            if score.contradiction >= _SURE:
                yield _contradict(found[1], score.contradiction)


def _find_last_report(outcome: str, pieces: Sequence[EvidencePiece]) -> tuple[int, str] | None:
    """Gives the report and the position of its piece. It must name each ID that `outcome` has."""
    reports = [(at, one) for at, piece in enumerate(pieces) for one in find_reports(piece)]
    topic = find_topic(outcome)
    ids = {term for term in topic if any(map(str.isdigit, "".join(term.spellings[0])))}
    held = _find_held(topic, [one for _, one in reports])
    pairs = zip(reports, held, strict=True)
    on_topic = [report for report, terms in pairs if terms >= ids and (terms or not topic)]
    return on_topic[-1] if on_topic else None


def _find_refusals(model: EntailmentModel, claim: Claim) -> Iterator[Judgement]:
    """Sets each wish against the user's sentences about it. One that bears it out is enough."""
    said = [(piece, one) for piece in claim.evidence for one in split_sentences(piece.text)]
    texts = [f"{piece.asked * piece.text.startswith(one)} {one}" for piece, one in said]
    for wish in find_wishes(claim.text):
        shares = _share_words(wish.split(maxsplit=3)[-1], texts, least=1)
        closest = sorted(range(len(said)), key=lambda at: (shares[at], at))[-_CLOSEST_SENTENCES:]
        scores = {at: model.score(_show(*said[at], True), wish) for at in closest if shares[at]}
        if all(one.support <= _LIKELY for one in scores.values()):
            for at, (_, contradiction) in scores.items():
                if contradiction >= _SURE and shares[at] >= _SAME_SUBJECT_SHARE:
                    yield _contradict(said[at][1], contradiction)


def _find_quotation(model: EntailmentModel, claim: str, text: str) -> str:
    """Gives the sentence of `text` that contradicts the claim by itself, or else all of it."""
    sentences = split_sentences(text)
    ranked = sorted(zip(_share_words(claim, sentences), sentences, strict=True), reverse=True)
    for share, sentence in ranked[:_CLOSEST_SENTENCES]:
        if share and model.score(strip_markup(sentence), claim).contradiction >= _SURE:
            return sentence
    return text


def _contradict(quotation: str, confidence: float) -> Judgement:
    return Judgement(ruling="contradicted", quotation=quotation, confidence=confidence)


def _show(piece: EvidencePiece, text: str, names_speakers: bool) -> str:
    """Writes `text`, which is a part of the piece, with the question that its start answers."""
    asked = piece.asked if piece.text.startswith(text) else ""
    text = flatten(strip_markup(text))
    if not names_speakers:
        return f"{asked} {text}".strip()
    return f'The assistant asked: "{asked}" ' * bool(asked) + f'The user said: "{text}"'


def _share_words(claim: str, texts: Sequence[str], least: int = 2) -> list[float]:
    """Gives for each text the share of the claim's words that it holds, if they are enough."""
    terms = [term for term in parse_query(claim) if term.weight is TermWeight.WHOLE]
    counts = map(len, _find_held(terms, texts))
    return [count / len(terms) if count >= least else 0.0 for count in counts]


def _find_held(terms: Sequence[Term], texts: Sequence[str]) -> list[set[Term]]:
    """Gives for each text the terms that it holds, in any inflection."""
    with SearchIndex(texts) as index:
        return [{one for one in terms if at in index.find_holders(one)} for at in range(len(texts))]
