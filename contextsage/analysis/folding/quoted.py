"""Folds a message part by part, and sets off the words that are not its author's."""

from collections.abc import Callable

from contextsage.analysis.types import Folded, Passage, Unit
from contextsage.records import Limit

QUOTE_HEADING = "[A tool or a document gave the lines that start with |]"


def fold_passage(passage: Passage, fold: Callable[[str], Folded]) -> Folded:
    """Folds the passage's content, so that no unit holds the words of two speakers."""
    if not passage.quoted:
        return fold(passage.text[: passage.content_end])
    texts, units, skipped = [QUOTE_HEADING], list[Unit](), set[Limit]()
    for start, end, role in passage.divide():
        part = fold(passage.text[start:end])
        units += (one._replace(start=one.start + start, end=one.end + start) for one in part.units)
        skipped |= part.skipped
        # With a mark on each line, a quoted text cannot pretend to have ended.
        if role is not passage.role:
            texts += (f"| {line}" for line in part.text.splitlines())
        elif own := part.text.strip("\n"):
            texts.append(own)
    return Folded("\n".join(texts), tuple(units), frozenset(skipped))
