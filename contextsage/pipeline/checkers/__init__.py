"""The opt-in checkers for prose: a local entailment model, a chat model, or a function."""

from contextsage.pipeline.checkers.checker import ProseChecker, ProseReport
from contextsage.pipeline.checkers.evidence import split_evidence
from contextsage.pipeline.checkers.options import Checker, CheckerLike
from contextsage.pipeline.checkers.protocol import Claim, EvidencePiece, Judgement
from contextsage.pipeline.checkers.sentences import find_claims

__all__ = [
    "Checker",
    "CheckerLike",
    "Claim",
    "EvidencePiece",
    "Judgement",
    "ProseChecker",
    "ProseReport",
    "find_claims",
    "split_evidence",
]
