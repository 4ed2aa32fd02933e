"""The lines of the working state.

The letters of `LineKind` are stored in summaries for ever. docs/formats.md specifies them.
"""

from dataclasses import dataclass, field
from enum import StrEnum


class LineKind(StrEnum):
    """What a line holds, which decides when it goes as room runs out."""

    RULE = "R"  # a message with a standing instruction
    WISH = "W"  # one that may state a wish, a limit or a correction
    SAID = "S"  # any other message of the user
    CHANGE = "C"  # a call that changed something, or tried to
    ACTION = "A"  # a call that may have
    LOOKUP = "L"  # one that only read, with what it found
    MINOR = "M"  # look-ups of which nothing is shown but that they were made
    TODO = "T"
    GUIDES = "G"  # skills and instruction files
    READ = "F"  # files
    SEEN = "O"  # other files
    VALUES = "V"
    NAMES = "N"
    GAP = "_"
    ROOT = "P"  # the folder that `<root>` stands for
    HEADING = "H"  # or any other line that the next generation writes anew
    CONTINUED = "+"  # a further line of the latest request


QUOTES = frozenset({LineKind.RULE, LineKind.WISH, LineKind.SAID})
CALLS = frozenset({LineKind.CHANGE, LineKind.ACTION, LineKind.LOOKUP, LineKind.MINOR})


@dataclass(eq=False)
class Line:
    """One entry of the log."""

    kind: LineKind
    forms: dict[int, str] = field(default_factory=dict, kw_only=True)
    """These are its texts by their level of detail, as far as they have been written."""

    def write(self, detail: int) -> str:
        """Writes the line with more detail the higher `detail` is, from 0 to 3."""
        return self.forms[min(detail, max(self.forms))]
