"""Gives each sentence of a summary a verdict, with the original passages that share its words."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from contextsage._util.steps import run
from contextsage.analysis.passages import read_passages
from contextsage.analysis.scan.amounts import find_amounts
from contextsage.analysis.scan.dates import find_moments
from contextsage.analysis.text.sentences import find_sentences
from contextsage.analysis.types import Flag
from contextsage.errors import CheckpointError
from contextsage.formats.messages import content_text
from contextsage.pipeline.checkers import ProseChecker, find_claims, split_evidence
from contextsage.pipeline.checkers.sentences import strip_markup
from contextsage.pipeline.compose import narrative_span
from contextsage.records import CheckerStatus, Compaction, FindingKind
from contextsage.recovery.flags import RULE_KINDS, recover_flags
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import Excerpt, Explanation, Recovered, Sentence, Verdict
from contextsage.recovery.search import highlight, render_original
from contextsage.search.index import Match, SearchIndex
from contextsage.search.query import MAX_QUERY_CHARACTERS, Term, TermWeight, parse_query
from contextsage.search.words import Span, widen_to_lines

_PASSAGES_PER_SENTENCE = 3
_CANDIDATES = 50
_ENOUGH_OVERLAP = 0.5
# A summary tells of the conversation in words that the conversation itself has no use for.
_NARRATION_TEXT = """
user users customer assistant agent ai tool conversation asked asks said says told tells stated
states mentioned mentions wants wanted requested requests replied explained provided reported
noted
"""
_NARRATION = frozenset(_NARRATION_TEXT.split())
_NEGATION = re.compile(
    r"\b(?:not?|never|nothing|cannot|nicht|kein\w*|nie|pas|jamais|nunca|não|non)\b|n['’]t\b",
    re.IGNORECASE,
)

_Piece = tuple[Recovered, str, Span]
"""Gives an original message, its whole text, and the span of one passage in that."""


def explain_summary(
    reader: ThreadReader, record: Compaction, checker: ProseChecker | None
) -> Explanation:
    """Explains what the model wrote. The rest of a summary is quoted from its sources."""
    found = reader.read_summary(record)
    if (summary := found.message) is None:
        raise CheckpointError(
            f"The summary {record.summary_id!r} is {found.status}. {found.reason}"
        )
    lineage, text, narrative = (
        reader.read_lineage(record),
        content_text(summary),
        narrative_span(summary),
    )
    flags, has_rules = recover_flags(reader, record, text, narrative, lineage)
    kind, status, confirmed = record.checker, record.checker_status, list[Span]()
    if checker:
        # An earlier summary that has no record is a model's words too, and so is no evidence.
        originals = (one.message for one in lineage if one.message and not one.source.derived)
        report = run(checker.check(text[slice(*narrative)], read_passages(originals)))
        kind, status = checker.kind, report.status
        confirmed = [(start + narrative[0], end + narrative[0]) for start, end in report.supported]
        # Only a checker that has just run can give its reason.
        fresh = [flag.move(narrative[0]) for flag in report.flags]
        flags = list({(one.kind, one.start): one for one in (*flags, *fresh)}.values())
    pieces = [piece for entry in lineage for piece in _split_into_pieces(entry)]
    texts = [whole[slice(*span)] for _, whole, span in pieces]
    # A later summary's lineage begins with an earlier one's, so a kept index only grows.
    with reader.open_index("explain").open(texts, str) as index:
        explainer = _Explainer(index, pieces, has_rules)
        sentences = tuple(
            explainer.explain(
                text[start:end],
                [flag for flag in flags if flag.start < end and start < flag.end],
                is_confirmed=(start, end) in confirmed,
            )
            for start, end in _list_sentences(text, narrative, flags)
        )
    has_prose = CheckerStatus.COMPLETE in (status, record.checker_status)
    return Explanation(
        summary_id=record.summary_id,
        sentences=sentences,
        missing_messages=sum(entry.message is None or entry.source.derived for entry in lineage),
        checked=tuple(
            one for one in FindingKind if (has_rules if one in RULE_KINDS else has_prose)
        ),
        checker=kind,
        checker_status=status,
    )


def _list_sentences(text: str, narrative: Span, flags: Sequence[Flag]) -> list[Span]:
    """A title claims nothing, unless it holds a finding."""
    titles = (
        (start, end)
        for start, end in find_sentences(text, *narrative)
        if end - start <= MAX_QUERY_CHARACTERS and any(start <= one.start < end for one in flags)
    )
    return sorted({*find_claims(text, narrative), *titles})


def _split_into_pieces(entry: Recovered) -> Iterator[_Piece]:
    text = "" if entry.source.derived else render_original(entry)
    return ((entry, text, span) for span in split_evidence(text))


@dataclass(frozen=True)
class _Explainer:
    index: SearchIndex
    pieces: Sequence[_Piece]
    has_rules: bool

    def explain(self, sentence: str, flags: Sequence[Flag], *, is_confirmed: bool) -> Sentence:
        index = self.index
        terms = parse_query(strip_markup(sentence))
        terms = [one for one in terms if one.spellings[0][0] not in _NARRATION or _is_name(one)]
        # The rules know a date or an amount in any spelling, which the words alone do not show.
        vouched = _list_figure_terms(sentence) if self.has_rules and not flags else set()
        # A hint that no source holds, such as two words run together, says nothing against it.
        claimed = {
            term
            for term in terms
            if (term.weight is TermWeight.WHOLE and term not in vouched)
            or (term.weight is not TermWeight.FILLER and index.find_holders(term))
        }
        chosen, lacking = self._choose_pieces(index.rank(terms)[:_CANDIDATES], claimed)
        overlap = 1 - index.weigh(lacking) / index.weigh(claimed) if chosen else 0.0
        # One wrong figure makes a sentence false, however many of its other words are right.
        has_odd_figure = any(_is_figure(term) and not index.find_holders(term) for term in lacking)
        excerpts = tuple(self._quote(at, terms) for at in chosen)
        doubt = _find_doubt(sentence, excerpts, overlap, has_odd_figure)
        verdict, reason = _decide(flags, is_confirmed, overlap, doubt)
        return Sentence(
            text=sentence,
            supported=verdict is Verdict.SUPPORTED,
            overlap=round(overlap, 3),
            excerpts=excerpts,
            unsourced=tuple(flag.text for flag in flags if flag.is_invention),
            verdict=verdict,
            reason=reason,
            findings=tuple(dict.fromkeys(flag.kind for flag in flags)),
        )

    def _choose_pieces(
        self, candidates: Sequence[int], claimed: set[Term]
    ) -> tuple[list[int], set[Term]]:
        """Picks passages greedily by the terms that they add, and gives the terms left over too."""
        index, chosen, lacking = self.index, list[int](), set(claimed)
        while candidates and len(chosen) < _PASSAGES_PER_SENTENCE:
            adds = {
                at: {term for term in lacking if at in index.find_holders(term)}
                for at in candidates
            }
            best = max(candidates, key=lambda at: index.weigh(adds[at]))
            if not adds[best]:
                break
            chosen.append(best)
            lacking -= adds[best]
        return chosen, lacking

    def _quote(self, position: int, terms: Sequence[Term]) -> Excerpt:
        """Quotes a passage from its first to its last line that shares a word with the sentence."""
        found, whole, (start, end) = self.pieces[position]
        matches = [
            Match(one.start + start, one.end + start, one.terms)
            for one in self.index.find_matches(position, terms)
        ]
        reach = (matches[0].start, max(one.end for one in matches))
        return highlight(found, whole, widen_to_lines(whole, reach, (start, end)), matches)


def _decide(
    flags: Sequence[Flag], is_confirmed: bool, overlap: float, doubt: str
) -> tuple[Verdict, str]:
    if flags:
        return Verdict.FLAGGED, " ".join(dict.fromkeys(flag.reason for flag in flags))
    if is_confirmed:
        return Verdict.SUPPORTED, "The checker found that the sources say this."
    if doubt:
        return Verdict.UNCONFIRMED, f"Nothing shows it wrong, but {doubt}."
    return Verdict.SUPPORTED, f"The passages have {overlap:.0%} of its words."


def _find_doubt(
    sentence: str, excerpts: Sequence[Excerpt], overlap: float, has_odd_figure: bool
) -> str:
    """Says why shared words do not support the sentence, if they do not."""
    if overlap < _ENOUGH_OVERLAP:
        return "no passage has most of its words"
    if has_odd_figure:
        return "no source has one of its figures"
    if _NEGATION.search(sentence):
        is_echoed = any(_NEGATION.search(one.text) for one in excerpts)
        return "" if is_echoed else "it has a negation that its passages lack"
    best = excerpts[0]
    start, end = max(
        find_sentences(best.text),
        key=lambda span: sum(span[0] <= at < span[1] for at, _ in best.highlights),
        default=(0, 0),
    )
    return (
        "its passage has a negation that it lacks"
        if _NEGATION.search(best.text, start, end)
        else ""
    )


def _list_figure_terms(sentence: str) -> set[Term]:
    dates = (one[:2] for one in find_moments(sentence) if one.is_certain)
    spans = [*dates, *(one[:2] for one in find_amounts(sentence))]
    return {term for start, end in spans for term in parse_query(sentence[start:end])}


def _is_name(term: Term) -> bool:
    """Says whether the term is like `user_id`, and not like "user" or "user's"."""
    return term.spellings[0][1:] not in ((), ("s",))


def _is_figure(term: Term) -> bool:
    """Says whether the term has several digits. A single one is often the summary's own tally."""
    return sum(character.isdigit() for word in term.spellings[0] for character in word) > 1
