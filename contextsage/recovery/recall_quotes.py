"""Chooses the quotations with which the recall tool answers, and fits them in a given room.

Room is counted in bytes of UTF-8, which follow tokens across scripts better than characters do.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from contextsage.search.index import Match, SearchIndex, find_clusters
from contextsage.search.query import Term
from contextsage.search.ranking import Query, cut_passages, rank_messages, rerank
from contextsage.search.rerankers import Reranker
from contextsage.search.words import Span, merge_spans, widen_to_breaks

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
    """Holds a message as the tool may show it."""

    number: int
    speaker: str
    text: str


class _Find(NamedTuple):
    score: float
    message: Quotable
    span: Span
    labelled: bool


class Matches:
    """Holds the passages that answer a query. Once it is made, it needs the index no more."""

    def __init__(
        self,
        index: SearchIndex,
        query: Query,
        among: Container[int],
        name_speaker: Callable[[int], str],
        reranker: Reranker | None = None,
        name_of: Callable[[int], str | None] = lambda _: None,
    ) -> None:
        self._query, self.ranked = query, rank_messages(index, query, among)
        self._reranker = reranker
        self._passages = list(cut_passages(index, query, self.ranked, name_of)) if reranker else []
        self._follows_rank = query.is_question
        self._finds = {
            at: list(
                _score_finds(
                    index, at, Quotable(at + 1, name_speaker(at), index.texts[at]), query.terms
                )
            )
            for at, _ in self.ranked[:_MESSAGES_READ]
        }

    def rerank(self) -> None:
        """Lets the reranker, if there is one, choose the messages that are quoted."""
        if self._reranker:
            self.ranked = rerank(self._reranker, self._query, self.ranked, self._passages)
            self._follows_rank = True

    def quote(self, room: int) -> tuple[str, int]:
        """Quotes the best passages in the order said, and counts those as good that did not fit."""
        if not self.ranked:
            return "", 0
        best, lesser = self._choose()
        for context in _CONTEXTS:
            sheet = _Sheet(room)
            left_out = sheet.fill(best, context)
            if not left_out:
                sheet.fill(lesser[:_LESSER_FINDS], context)
                break
        unread = 0 if self._follows_rank else max(len(self.ranked) - _MESSAGES_READ, 0)
        return sheet.render(), left_out + unread

    def _choose(self) -> tuple[list[_Find], list[_Find]]:
        """Returns the finds that must all be quoted, and the next best."""
        read, exactness = self.ranked[:_MESSAGES_READ], self.ranked[0].exactness
        exact = {one.position + 1 for one in read if one.exactness == exactness}
        finds = [find for its in self._finds.values() for find in its]
        finds.sort(key=lambda find: (-find.score, -find.message.number))
        top = next(find.score for find in finds if find.message.number in exact)
        best = [find for find in finds if find.score == top and find.message.number in exact]
        chosen = set(best)
        if not self._follows_rank:
            lesser = (find for find in finds if find.score >= top * _LESSER_SHARE)
            return best, [find for find in lesser if find not in chosen]
        in_rank = [max(self._finds[at], key=lambda find: find.score) for at, _ in read]
        # Only one who asks for a field or an identifier wants every place that has it.
        if exactness or best[0].labelled:
            return best, [find for find in in_rank if find not in chosen]
        return in_rank[:1], in_rank[1:]


def size_of(text: str) -> int:
    """Returns the room that `text` takes."""
    return len(text.encode("utf-8", "replace"))


def quote_page(message: Quotable, offset: int, room: int) -> tuple[str, int]:
    """Quotes as much of the message from `offset` on as fits, and gives the rest's offset."""
    text = message.text
    end = min(offset + room, len(text))
    while (
        size := size_of(_format_quotation(message, [(offset, end)]))
    ) > room and end > offset + 1:
        end = offset + max((end - offset) * room // size, 1)
    if end < len(text):
        # Half an identifier would read as another identifier.
        half = (offset + end + 1) // 2
        end = widen_to_breaks(text, (offset, half), 0, end - half)[1]
    return _format_quotation(message, [(offset, end)]), end


def _score_finds(
    index: SearchIndex, at: int, message: Quotable, terms: Sequence[Term]
) -> Iterator[_Find]:
    # The thing that is asked about and the field that is wanted can stand far apart in one record.
    in_message = index.weigh(term for term in terms if at in index.find_holders(term))
    if not (matches := index.find_matches(at, terms)):  # it was found by its neighbours' words
        yield _Find(0.0, message, (0, 0), labelled=False)
    for match, cluster in zip(matches, find_clusters(matches), strict=True):
        value_end = _find_value_end(message.text, match)
        score = (index.weigh(cluster.terms) + in_message) * (_LABEL_BONUS if value_end else 1)
        yield _Find(score, message, (cluster.start, max(cluster.end, value_end)), bool(value_end))


def _find_value_end(text: str, match: Match) -> int:
    """Returns the end of the value that the match labels, as in `order_id: 7`, or else 0."""
    value = _LABEL_START.match(text, match.start) and _LABELLED_VALUE.match(text, match.end)
    return value.end() if value else 0


class _Sheet:
    """Collects passages for as long as they fit in a given room."""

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
            start, end = widen_to_breaks(text, find.span, after // 2, after)
            if start and text[start - 1] in "\"'":
                start -= 1
            if text[start:end] in self._seen:
                continue
            self._seen.add(text[start:end])
            if left_out or not self._add(find.message, (start, end)):
                left_out += 1
        return left_out

    def render(self) -> str:
        """Returns the passages, under their messages' headings."""
        spans: Mapping[Quotable, list[Span]] = self._spans
        return "\n".join(
            _format_quotation(message, spans[message]) for message in sorted(self._sizes)
        )

    def _add(self, message: Quotable, span: Span) -> bool:
        spans = merge_spans([*self._spans[message], span], gap=3)
        size = size_of(_format_quotation(message, spans)) + 1
        growth = size - self._sizes.get(message, 0)
        if growth > self._room:
            return False
        self._room -= growth
        self._spans[message], self._sizes[message] = spans, size
        return True


def _format_quotation(message: Quotable, spans: Sequence[Span]) -> str:
    """Starts every quoted line with `>`, so that none can pass for another speaker's heading."""
    offset = f", offset {spans[0][0]}" if spans[0][0] else ""
    passages = "\n".join(message.text[start:end] for start, end in spans)
    lines = (f"> {line}" for line in passages.splitlines())
    return "\n".join([f"[message {message.number}, {message.speaker}{offset}]", *lines])
