"""How much each policy folds, and the limits on the work."""

from typing import NamedTuple

from contextsage.analysis.units import Policy

MAX_MESSAGE_CHARACTERS = 256_000_000
MAX_JSON_DEPTH = 100
MAX_CODE_CHARACTERS = 2_000_000

BULK_ITEMS = 30
"""From this many lines, records or rows on, a unit is bulk output, under every policy."""


class Thresholds(NamedTuple):
    """Where folding sets in, and what it leaves."""

    repeats: int
    """Log lines of one template, and identical records, fold from this many on."""
    log_share: float
    """While a folded log is above this share of its size, its templates are made more general."""
    log_characters: int
    """A folded log of up to this size is small enough, whatever its share."""
    variants: int
    """A word of a template may become a variable if this many words stand in its place."""
    named_values: int
    """A marker names up to this many of the values that tell its errors or its wordings apart."""
    records: int
    """Similar records, rows and plain lines fold from this many on."""
    examples: int
    """The leading records that stay."""
    outliers: int
    """The most records that stay for being unusual. Distinct errors come on top."""
    code_lines: int | None
    """A listing shrinks to its signatures from this many lines on."""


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
