"""Sets each sentence of a summary beside the passages that bear on it."""

from typing import NamedTuple

from contextsage.errors import CheckpointError
from contextsage.records import CompactionKind
from contextsage.recovery.results import Excerpt, Verdict
from contextsage.report.concerns import list_findings
from contextsage.report.conversation import Conversation, SummaryText
from contextsage.report.messages import Message
from contextsage.report.quoting import Quote, highlight
from contextsage.report.timeline import Step
from contextsage.search.words import Span


class Witness(NamedTuple):
    """Holds a passage of an earlier message that shares words with a sentence."""

    message: Message
    speaker: str
    quote: Quote


class Claim(NamedTuple):
    """Holds one sentence of a summary with its verdict."""

    number: int
    end: int
    """This is where it ends in the summary message."""
    quote: Quote
    verdict: Verdict
    reason: str
    witnesses: list[Witness]


class Reading(NamedTuple):
    """Holds a summary for showing. It has no `claims` unless its sentences were compared."""

    summary: SummaryText
    written: Quote
    """This is the model's text, with the findings highlighted."""
    appended: str
    """This is what ContextSage added after it."""
    claims: list[Claim]
    missing_messages: int = 0


def read_summary(conversation: Conversation, step: Step, *, compare: bool) -> Reading:
    """Reads a summary. To `compare` its sentences is to read every message behind it."""
    summary = conversation.read_summary(step)
    text, (start, end) = summary.text, summary.narrative
    flagged = [one.span for its, one in list_findings(conversation) if its is step]
    reading = Reading(summary, _cut(text, (start, end), flagged), text[end:].strip(), [])
    recovery, is_fold = conversation.recovery, step.record.kind is CompactionKind.FOLD
    if not (compare and recovery and text) or is_fold:
        return reading
    try:
        explanation = recovery.explain(step.record.summary_id, conversation.thread_id)
    except CheckpointError:  # it was lost since it was read
        return reading
    places = {
        (record.summary_id, one.ordinal): conversation.by_source.get(
            (record.summary_id, one.position)
        )
        for record in conversation.records
        for one in record.sources
        if not one.derived
    }
    for number, sentence in enumerate(explanation.sentences, 1):
        words = conversation.veil.cover(sentence.text, is_new=True)
        span = _align(text, words, start)
        start, quote = span[1], _cut(text, span, flagged)
        found = (
            (one, places.get((one.summary_id or "", one.ordinal))) for one in sentence.excerpts
        )
        witnesses = [_quote_witness(one, message) for one, message in found if message]
        reason = conversation.veil.cover(sentence.reason, is_new=True)
        reading.claims.append(Claim(number, start, quote, sentence.verdict, reason, witnesses))
    return reading._replace(missing_messages=explanation.missing_messages)


def _align(text: str, words: str, start: int) -> Span:
    """Finds where `words` stand in a text, even if either has masks that the other lacks."""
    if (at := text.find(words, start)) >= 0:
        return at, at + len(words)
    for at in range(start, len(text) - len(words) + 1):
        pairs = zip(words, text[at : at + len(words)], strict=True)
        if all(ours == theirs or "•" in (ours, theirs) for ours, theirs in pairs):
            return at, at + len(words)
    return start, start


def _cut(text: str, span: Span, marked: list[Span]) -> Quote:
    start, end = span
    return highlight(text[start:end], [(first - start, last - start) for first, last in marked])


def _quote_witness(excerpt: Excerpt, message: Message) -> Witness:
    """Cuts the passage from the masked text, since an excerpt shows secrets."""
    start = excerpt.start
    marked = [(start + first, start + last) for first, last in excerpt.highlights]
    speaker = message.speaker if excerpt.role is message.found.source.role else excerpt.role
    window = start, start + len(excerpt.text)
    return Witness(message, speaker, highlight(message.text, marked, window))
