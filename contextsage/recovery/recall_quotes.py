"""What the recall tool answers: quotations of earlier messages that fit in a given room.

Room is counted in bytes of UTF-8, which follow tokens across scripts better than characters do.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from contextsage.recovery.ranking.index import Index, Match
from contextsage.recovery.ranking.spots import merged, spots, widened
from contextsage.recovery.ranking.terms import Term, terms_of
from contextsage.recovery.ranking.words import Span

_MESSAGES_READ = 500
_LESSER_FINDS = 6
_LESSER_SHARE = 0.5
_LABEL_BONUS = 1.5
# The characters after a find; half as many go before it. They shrink until the best finds fit.
_CONTEXTS = (400, 160, 60, 0)
_LEAST_PROSE_CONTEXT = 60
_LABEL_START = re.compile(r"(?<![\w-])")
_LABELLED_VALUE = re.compile(
    r"""\\?["'`*]{0,2}[ ]?[:=：][ *]{0,3}
    (?: \[[^\[\]{}]{0,600}\] | \\?"[^"\n]{0,300}" | '[^'\n]{0,300}'
      | [^\s,{}\[\]](?:[^\n,{}]|,(?=\d)){0,120} )""",
    re.VERBOSE,
)


class Quotable(NamedTuple):
    """A message as the tool may show it."""

    number: int
    speaker: str
    text: str


class Quotation(NamedTuple):
    """The passages that fitted, and how many as good did not."""

    text: str
    left_out: int


class _Find(NamedTuple):
    score: float
    message: Quotable
    span: Span
    labelled: bool


def size_of(text: str) -> int:
    """The room that `text` takes."""
    return len(text.encode("utf-8", "replace"))


def quote_matches(messages: Sequence[Quotable], query: str, room: int) -> Quotation:
    """The passages that best answer `query`, in the order said. Empty if there are none."""
    terms = terms_of(query)
    with Index([message.text for message in messages]) as index:
        ranked = index.ranked(terms)
        finds = [
            find
            for at in ranked[:_MESSAGES_READ]
            for find in _finds(index, at, messages[at], terms)
        ]
    if not finds:
        return Quotation("", 0)
    finds.sort(key=lambda find: (-find.score, -find.message.number))
    top = finds[0].score
    best = [find for find in finds if find.score == top]
    lesser = [find for find in finds if top * _LESSER_SHARE <= find.score < top]
    for context in _CONTEXTS:
        sheet = _Sheet(room)
        left_out = sheet.fill(best, context)
        if not left_out:
            sheet.fill(lesser[:_LESSER_FINDS], context)
            break
    return Quotation(sheet.text(), left_out + max(len(ranked) - _MESSAGES_READ, 0))


def quote_page(message: Quotable, offset: int, room: int) -> tuple[str, int]:
    """As much of the message from `offset` on as fits, and the offset of the rest."""
    text = message.text
    end = min(offset + room, len(text))
    while (size := size_of(_block(message, [(offset, end)]))) > room and end > offset + 1:
        end = offset + max((end - offset) * room // size, 1)
    if end < len(text):
        # Half an identifier would read as another identifier.
        half = (offset + end + 1) // 2
        end = widened(text, (offset, half), 0, end - half)[1]
    return _block(message, [(offset, end)]), end


def _finds(index: Index, at: int, message: Quotable, terms: Sequence[Term]) -> Iterator[_Find]:
    # The thing that is asked about and the field that is wanted can stand far apart in one record.
    in_message = index.weight(term for term in terms if at in index.holders(term))
    matches = index.matches(at, terms)
    for match, spot in zip(matches, spots(matches), strict=True):
        value_end = _value_end(message.text, match)
        score = (index.weight(spot.terms) + in_message) * (_LABEL_BONUS if value_end else 1)
        yield _Find(score, message, (spot.start, max(spot.end, value_end)), bool(value_end))


def _value_end(text: str, match: Match) -> int:
    """Where the value ends if the match is the whole of its label, as in `order_id: 7`; else 0."""
    value = _LABEL_START.match(text, match.start) and _LABELLED_VALUE.match(text, match.end)
    return value.end() if value else 0


class _Sheet:
    """Passages that together stay within a room."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._spans: defaultdict[Quotable, list[Span]] = defaultdict(list)
        self._sizes: dict[Quotable, int] = {}
        self._seen: set[str] = set()

    def fill(self, finds: Iterable[_Find], context: int) -> int:
        """Adds the finds up to the first that does not fit, and counts those that are left."""
        left_out = 0
        for find in finds:
            text = find.message.text
            after = context if find.labelled else max(context, _LEAST_PROSE_CONTEXT)
            start, end = widened(text, find.span, after // 2, after)
            if start and text[start - 1] in "\"'":
                start -= 1
            if text[start:end] in self._seen:
                continue
            self._seen.add(text[start:end])
            if left_out or not self._add(find.message, (start, end)):
                left_out += 1
        return left_out

    def text(self) -> str:
        """The passages, under their messages' headings."""
        spans: Mapping[Quotable, list[Span]] = self._spans
        return "\n".join(_block(message, spans[message]) for message in sorted(self._sizes))

    def _add(self, message: Quotable, span: Span) -> bool:
        spans = merged([*self._spans[message], span], gap=3)
        size = size_of(_block(message, spans)) + 1
        growth = size - self._sizes.get(message, 0)
        if growth > self._room:
            return False
        self._room -= growth
        self._spans[message], self._sizes[message] = spans, size
        return True


def _block(message: Quotable, spans: Sequence[Span]) -> str:
    """Every quoted line starts with `>`, so that none can pass for another speaker's heading."""
    offset = f", offset {spans[0][0]}" if spans[0][0] else ""
    passages = "\n".join(message.text[start:end] for start, end in spans)
    lines = (f"> {line}" for line in passages.splitlines())
    return "\n".join([f"[message {message.number}, {message.speaker}{offset}]", *lines])
