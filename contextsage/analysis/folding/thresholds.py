"""Sets how much each policy folds, and the limits on the work."""

from typing import NamedTuple

from contextsage.analysis.types import Policy

MAX_MESSAGE_CHARACTERS = 256_000_000
MAX_JSON_DEPTH = 100
MAX_CODE_CHARACTERS = 2_000_000

BULK_ITEMS = 30
"""A unit with this many lines, records or rows is bulk output, under every policy."""


class Thresholds(NamedTuple):
    """Says at which sizes a policy starts to fold, and how much it keeps."""

    repeats: int
    """Log entries of one template, or identical records, fold if there are this many."""
    log_share: float
    """Templates are merged while a folded log exceeds this fraction of its original size."""
    log_characters: int
    """Merging also stops once a folded log has no more than this many characters."""
    variants: int
    """Templates that differ in one word can be merged if there are this many of them."""
    named_values: int
    """A marker lists up to this many of the values or words in which omitted entries differ."""
    records: int
    """Similar records, rows and plain lines fold if there are this many."""
    examples: int
    """This many leading records are always kept."""
    outliers: int
    """At most this many records are kept for being unusual. Distinct errors do not count."""
    code_lines: int | None
    """A listing of this many lines shrinks to its signatures. With None, no listing does."""


THRESHOLDS = {
    Policy.MAXIMUM_PRESERVATION: Thresholds(
        repeats=10,
        log_share=1.0,
        log_characters=20_000,
        variants=20,
        named_values=200,
        records=200,
        examples=20,
        outliers=200,
        code_lines=None,
    ),
    Policy.BALANCED: Thresholds(
        repeats=2,
        log_share=0.08,
        log_characters=2_000,
        variants=6,
        named_values=20,
        records=40,
        examples=3,
        outliers=30,
        code_lines=200,
    ),
    Policy.MAXIMUM_COMPRESSION: Thresholds(
        repeats=2,
        log_share=0.0,
        log_characters=0,
        variants=3,
        named_values=5,
        records=10,
        examples=1,
        outliers=10,
        code_lines=40,
    ),
}
