"""Checks the sentences of a summary with a backend, and turns its judgements into flags."""

import logging
import re
import time
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple, Self

from langchain_core.exceptions import ExpectedCancellation
from langgraph.errors import GraphBubbleUp

from contextsage._util.steps import Steps
from contextsage.analysis.text.brevity import cut_at, enquote, flatten
from contextsage.analysis.types import Flag, Passage, Span
from contextsage.errors import ModelError
from contextsage.pipeline.checkers.claims import PlacedClaim, gather_claims
from contextsage.pipeline.checkers.options import Checker, CheckerLike, make_backend
from contextsage.pipeline.checkers.protocol import UNDECIDED, EvidencePiece, Judgement
from contextsage.pipeline.checkers.sentences import find_claims
from contextsage.pipeline.checkers.watchdog import detach, limit_time
from contextsage.records import CheckerKind, CheckerStatus, FindingKind, Role

logger = logging.getLogger("contextsage")

_LONGEST_QUOTATION = 300
_LOWEST_THRESHOLD = 0.5
# Each sentence is a chance of a false alarm, so the sentences of a summary share this much doubt.
_DOUBT_PER_SUMMARY = 1.5
_SPEAKERS = {
    Role.USER: "the user",
    Role.ASSISTANT: "the assistant",
    Role.TOOL: "a tool",
    Role.SYSTEM: "a system message",
    Role.SUMMARY: "an earlier summary",
}
# Models retype quotation marks and leave out Markdown.
_RETYPED = str.maketrans("“”‘’", "\"\"''", "*`")


class ProseReport(NamedTuple):
    """What a checker found in one summary. The spans point into the text that it was given."""

    flags: Sequence[Flag]
    supported: Sequence[Span]
    """The checker confirmed these sentences whole."""
    status: CheckerStatus


class _Outcome(NamedTuple):
    """A judgement whose quotation was verified, with the piece that holds it."""

    judgement: Judgement = UNDECIDED
    source: EvidencePiece | None = None


class ProseChecker:
    """Holds settings alone, so one instance serves any number of threads at once."""

    def __init__(self, settings: Checker) -> None:
        self._settings, self._backend = settings, make_backend(settings)
        self.kind: CheckerKind = self._backend.kind
        self.model_name: str | None = self._backend.model_name

    @classmethod
    def from_option(cls, option: CheckerLike) -> Self:
        """Makes the checker that a caller passed as `checker=`. It loads no local model yet."""
        return cls(option if isinstance(option, Checker) else Checker(option))

    def check(self, text: str, passages: Sequence[Passage]) -> Steps[ProseReport]:
        """Checks `text` against the `passages`. A failure is logged, and shows in the status."""
        deadline, most = time.monotonic() + self._settings.timeout, self._settings.max_sentences
        sentences = list(islice(find_claims(text, (0, len(text))), most + 1))
        fault = f"the summary has more than {most} sentences" if len(sentences) > most else ""
        claims: list[PlacedClaim] = []
        outcomes: dict[int, _Outcome] = {}
        try:
            gathering = detach(
                lambda: gather_claims(text, sentences[:most], passages, self._backend.appetite)
            )
            claims = yield from limit_time(gathering, deadline - time.monotonic())
            for batch in self._make_batches(claims):
                asked = [claims[at].claim for at in batch]
                judging = self._backend.judge(asked)
                judgements = yield from limit_time(judging, deadline - time.monotonic())
                shown = [piece for claim in asked for piece in claim.evidence]
                for at, claim, judgement in zip(batch, asked, judgements, strict=True):
                    outcomes[at] = _verify(judgement, [*reversed(claim.evidence), *shown])
        except (GraphBubbleUp, ExpectedCancellation):
            raise
        except Exception as error:
            fault = _describe(error)
        status = CheckerStatus.COMPLETE
        if fault:
            status = CheckerStatus.PARTIAL if outcomes else CheckerStatus.NOT_RUN
            ending = "checked only a part of a summary" if outcomes else "did not check a summary"
            logger.warning("The %s checker %s: %s", self.kind.value, ending, fault)
        return self._report(text, claims, outcomes, status)

    def _make_batches(self, claims: Sequence[PlacedClaim]) -> Iterator[list[int]]:
        """Keeps claims of consent apart, so that nobody else's words stand beside them."""
        size = self._backend.appetite.claims
        for is_consent in (True, False):
            alike = [
                at
                for at, (_, claim) in enumerate(claims)
                if claim.evidence and claim.is_consent is is_consent
            ]
            yield from (alike[start : start + size] for start in range(0, len(alike), size))

    def _report(
        self,
        text: str,
        claims: Sequence[PlacedClaim],
        outcomes: dict[int, _Outcome],
        status: CheckerStatus,
    ) -> ProseReport:
        """Flags a sentence if one of its claims is false, and confirms it if all are true."""
        threshold = self._settings.threshold
        if threshold is None:
            count = len({span for span, _ in claims}) or 1
            threshold = max(1 - _DOUBT_PER_SUMMARY / count, _LOWEST_THRESHOLD)
        flags, supported = [], []
        for span, places in groupby(range(len(claims)), lambda at: claims[at].span):
            judged = [(claims[at].claim, *outcomes.get(at, _Outcome())) for at in places]
            if all(judgement.ruling == "supported" for _, judgement, _ in judged):
                supported.append(span)
            for claim, judgement, source in judged:
                if judgement.ruling == "contradicted" and judgement.confidence >= threshold:
                    kind = FindingKind.CONSENT if claim.is_consent else FindingKind.CLAIM
                    reason = _write_reason(kind, judgement.quotation, source)
                    start, end = span
                    flags.append(Flag(kind, start, end, text[start:end], reason, self.kind))
                    break
        return ProseReport(flags, supported, status)


def _verify(judgement: Judgement, evidence: Sequence[EvidencePiece]) -> _Outcome:
    """Finds the quotation as whole words of one piece, or else voids the judgement."""
    if not judgement.quotation:
        return _Outcome(judgement)
    words = _simplify(judgement.quotation).strip("\"'.… ")
    if any(map(str.isalnum, words)):
        pattern = re.compile(rf"(?<![a-z0-9]){re.escape(words)}(?![a-z0-9])")
        for piece in evidence:
            if pattern.search(_simplify(piece.text)):
                return _Outcome(judgement, piece)
    return _Outcome()


def _simplify(text: str) -> str:
    return flatten(text).translate(_RETYPED).casefold()


def _write_reason(kind: FindingKind, quotation: str, source: EvidencePiece | None) -> str:
    if source is None:
        against = "the user's own words" if kind is FindingKind.CONSENT else "the conversation"
        return f"The checker found this at odds with {against}."
    quoted = enquote(cut_at(flatten(quotation), _LONGEST_QUOTATION) or "…")
    if source.in_document:
        return f"A text that the user sent says otherwise: {quoted}."
    speaker = _SPEAKERS.get(source.role, "a message")
    asked = f", when asked {enquote(flatten(source.asked))}" if source.asked else ""
    return f"This is at odds with what {speaker} said{asked}: {quoted}."


def _describe(error: Exception) -> str:
    """Another's error can quote the conversation, so only its type is told."""
    if isinstance(error, TimeoutError):
        return "it timed out"
    return str(error) if isinstance(error, ModelError) else f"it raised {type(error).__name__}"
