"""Sets each sentence of a summary beside the original passages that share its words."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.analysis.statements.sentences import sentence_spans
from contextsage.errors import CheckpointError
from contextsage.messages import content_text
from contextsage.records import Compaction
from contextsage.recovery.excerpts import lines_around
from contextsage.recovery.library import Library
from contextsage.recovery.ranking.index import Index, Match
from contextsage.recovery.ranking.spots import pieces
from contextsage.recovery.ranking.terms import MAX_QUERY_CHARACTERS, Need, Term, terms_of
from contextsage.recovery.ranking.words import Span, words
from contextsage.recovery.results import Excerpt, Explanation, Recovered, Sentence
from contextsage.recovery.search import highlighted, original_text
from contextsage.steps import Steps, blocking
from contextsage.summary.compose import narrative_span

_PASSAGE_CHARACTERS = 300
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
_TITLE = re.compile(r"#+ [^\d\n]{1,30}|\*\*[^\d\n*]{1,30}\*\*:?")
_LIST_MARKER = re.compile(r"\A(?:[-*•]|\d{1,2}[.)])(?:\s+|\Z)")


class _Passage(NamedTuple):
    found: Recovered
    whole: str
    span: Span


def explain(library: Library, summary_id: str, thread_id: str | None) -> Steps[Explanation]:
    """See `Recovery.explain`."""
    record = yield from blocking(library.store.compaction, summary_id, thread_id)
    summary = yield from library.summary(summary_id, record.thread_id)
    if summary.message is None:
        raise CheckpointError(f"The summary {summary_id!r} is {summary.status}. {summary.reason}")
    lineage = yield from library.messages(summary_id, record.thread_id, lineage=True)
    return (yield from blocking(_explanation, record, summary.message, lineage))


def _explanation(
    record: Compaction, summary: BaseMessage, lineage: Sequence[Recovered]
) -> Explanation:
    """Covers what the model wrote. The rest of a summary is quoted from its sources."""
    text = content_text(summary)
    passages = [passage for entry in lineage for passage in _passages(entry)]
    inventions = sorted(fact.summary_span for fact in record.facts if fact.summary_span)
    with Index([whole[slice(*span)] for _, whole, span in passages]) as index:
        sentences = tuple(
            _explained(
                text[start:end],
                tuple(text[slice(*span)] for span in inventions if start <= span[0] < end),
                index,
                passages,
            )
            for start, end in _claims(text, narrative_span(summary))
        )
    missing = sum(entry.message is None or entry.source.derived for entry in lineage)
    return Explanation(summary_id=record.summary_id, sentences=sentences, missing_messages=missing)


def _passages(entry: Recovered) -> Iterator[_Passage]:
    # An earlier summary that has no record is a model's words too, and so is no evidence.
    text = "" if entry.source.derived else original_text(entry)
    for start, end in pieces(text, _PASSAGE_CHARACTERS):
        if piece := text[start:end].lstrip():
            yield _Passage(entry, text, (end - len(piece), start + len(text[start:end].rstrip())))


def _claims(text: str, narrative: Span) -> Iterator[Span]:
    """The sentences, without the titles of sections."""
    for start, end in sentence_spans(text, *narrative):
        line = text[text.rfind("\n", 0, start) + 1 : end]
        if not _TITLE.fullmatch(line) and words(_LIST_MARKER.sub("", text[start:end])):
            for first, last in pieces(text[start:end], MAX_QUERY_CHARACTERS):
                yield start + first, start + last


def _explained(
    sentence: str, unsourced: tuple[str, ...], index: Index, passages: Sequence[_Passage]
) -> Sentence:
    terms = terms_of(_LIST_MARKER.sub("", sentence))
    terms = [term for term in terms if term.spellings[0][0] not in _NARRATION or _is_name(term)]
    # A hint that no source holds, such as two words run together, says nothing against it.
    claimed = {
        term
        for term in terms
        if term.need is Need.WHOLE or (term.need is Need.PART and index.holders(term))
    }
    chosen, lacking = _cover(index, index.ranked(terms)[:_CANDIDATES], claimed)
    overlap = 1 - index.weight(lacking) / index.weight(claimed) if chosen else 0.0
    # One wrong figure makes a sentence false, however many of its other words are right.
    wrong_figure = any(_is_figure(term) and not index.holders(term) for term in lacking)
    return Sentence(
        text=sentence,
        supported=overlap >= _ENOUGH_OVERLAP and not unsourced and not wrong_figure,
        overlap=round(overlap, 3),
        excerpts=tuple(_excerpt(passages[at], index, at, terms) for at in chosen),
        unsourced=unsourced,
    )


def _cover(
    index: Index, candidates: Sequence[int], claimed: set[Term]
) -> tuple[list[int], set[Term]]:
    """The passages that each add most to those before, and the terms that none of them holds."""
    chosen: list[int] = []
    lacking = set(claimed)
    while candidates and len(chosen) < _PASSAGES_PER_SENTENCE:
        adds = {at: {term for term in lacking if at in index.holders(term)} for at in candidates}
        best = max(candidates, key=lambda at: index.weight(adds[at]))
        if not adds[best]:
            break
        chosen.append(best)
        lacking -= adds[best]
    return chosen, lacking


def _excerpt(passage: _Passage, index: Index, position: int, terms: Sequence[Term]) -> Excerpt:
    """Without the passage's first and last lines that share no word with the sentence."""
    found, whole, (start, end) = passage
    matches = [
        Match(m.start + start, m.end + start, m.terms) for m in index.matches(position, terms)
    ]
    span = lines_around(whole, (matches[0].start, max(m.end for m in matches)), (start, end))
    return highlighted(found, whole, span, matches)


def _is_name(term: Term) -> bool:
    """Whether it is like `user_id`, and not like "user" or "user's"."""
    return term.spellings[0][1:] not in ((), ("s",))


def _is_figure(term: Term) -> bool:
    """A single digit does not count: it is often the summary's own tally."""
    return sum(character.isdigit() for word in term.spellings[0] for character in word) > 1
