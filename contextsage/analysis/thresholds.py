"""How much each policy folds, and the limits on the work."""

from typing import NamedTuple

from contextsage.analysis.units import Policy

MAX_MESSAGE_CHARACTERS = 256_000_000
MAX_JSON_DEPTH = 100
MAX_CODE_CHARACTERS = 1_000_000

BULK_ITEMS = 20
"""From this many lines, records or rows on, a unit is bulk output."""


class Thresholds(NamedTuple):
    """Where folding sets in, and what it leaves."""

    repeats: int
    """Log lines of one template fold from this many on."""
    variants: int | None
    """A word of a template is a variable if this many words stand in its place."""
    error_values: int
    """How many values of a template's omitted errors its marker names."""
    records: int
    """Similar records fold from this many on."""
    examples: int
    """The leading records that stay."""
    outliers: int
    """The most records that stay for being unusual. Distinct errors come on top."""
    code_lines: int | None
    """A listing shrinks to its signatures from this many lines on."""


THRESHOLDS = {
    Policy.MAXIMUM_PRESERVATION: Thresholds(10, None, 100, 200, 20, 200, None),
    Policy.BALANCED: Thresholds(2, 4, 10, 30, 3, 30, 200),
    Policy.MAXIMUM_COMPRESSION: Thresholds(2, 3, 3, 10, 1, 10, 40),
}
