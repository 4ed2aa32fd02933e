"""Finds passages of a thread's messages, by ranked search or by a fact's recorded mentions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from contextsage.analysis.passages import read_passage
from contextsage.formats.marks import is_recalled
from contextsage.formats.messages import render
from contextsage.records import Role
from contextsage.recovery.locate import Wanted
from contextsage.recovery.logged import read_unfolded
from contextsage.recovery.memory import RememberingReader
from contextsage.recovery.reader import ThreadReader
from contextsage.recovery.results import Excerpt, Recovered
from contextsage.search.index import Match, SearchIndex
from contextsage.search.ranking import (
    Query,
    cut_passages,
    find_best_span,
    rank_messages,
    read_query,
    rerank,
    widen_to_size,
)
from contextsage.search.rerankers import Reranker
from contextsage.search.words import Span, merge_spans, widen_to_lines
from contextsage.sources.base import Pointer

DEFAULT_SEARCH_LIMIT = 10

_EXCERPT_CHARACTERS = 300
_MENTION_CONTEXT_CHARACTERS = 160


def search_thread(
    reader: RememberingReader, words: str, limit: int, reranker: Reranker | None
) -> list[Excerpt]:
    """Returns the best excerpt of each of the messages that best answer a query."""
    query, kept = read_query(words), reader.open_index("search")
    _, transcript = read_unfolded(reader, reader.thread_id, Pointer("", None))
    with kept.open(transcript, render_original) as index:
        ranked = rank_messages(index, query)
        passages = (
            list(cut_passages(index, query, ranked, partial(name_of, transcript)))
            if reranker
            else []
        )
        excerpts = {
            at: _cut_best(index, query, at, transcript[at])
            for at, _ in ranked[: max(limit, len(passages))]
        }
    if reranker:
        ranked = rerank(reranker, query, ranked, passages)
    return [excerpts[at] for at, _ in ranked[:limit]]


def quote_mentions(reader: ThreadReader, text: str, thread_id: str) -> list[Excerpt]:
    """Returns the passages that mention the facts in `text`, in the order said."""
    spans: dict[tuple[str, int], dict[Span, Role]] = defaultdict(dict)
    for trace in reader.store.trace(text, thread_id):
        for mention in trace.mentions:
            spans[mention.summary_id, mention.position][mention.start, mention.end] = mention.role
    if not spans:
        return []
    # Two branches can each have replaced the same message.
    distinct = {
        (source.message_id or source.ordinal, source.digest): Wanted(source, record)
        for record in reversed(list(reader.load_records(thread_id)))
        for source in record.sources
        if (record.summary_id, source.position) in spans
    }
    wanted = sorted(distinct.values(), key=lambda one: one.source.ordinal)
    return [
        excerpt
        for (source, record, _), found in zip(wanted, reader.find(wanted), strict=True)
        for excerpt in _cut_lines_around(
            found, spans[record.summary_id, source.position], record.rendering_version
        )
    ]


def render_original(entry: Recovered) -> str:
    """Renders the message. One that is lost, or is the recall tool's quotation, gives no text."""
    message = entry.message
    return "" if message is None or is_recalled(message) else render(message)


def name_of(transcript: Sequence[Recovered], position: int) -> str | None:
    """Gives the name that a message has for its speaker or its tool."""
    message = transcript[position].message
    return message.name if message else None


def highlight(found: Recovered, text: str, span: Span, matches: Iterable[Match]) -> Excerpt:
    """Cuts `span` out of a message's `text`, and highlights the matches in it."""
    start, end = span
    inside = ((match.start, min(match.end, end)) for match in matches if start <= match.start < end)
    marked, role = list(merge_spans(inside)), found.source.role
    if found.message and not isinstance(found.message.content, str):
        role = read_passage(found.message, {}).role_at(marked[0][0] if marked else start)
    return _cut_excerpt(found, text, span, marked, role)


def _cut_best(index: SearchIndex, query: Query, position: int, entry: Recovered) -> Excerpt:
    text, matches = index.texts[position], index.find_matches(position, query.terms)
    span = widen_to_size(text, find_best_span(index, matches), _EXCERPT_CHARACTERS)
    return highlight(entry, text, span, matches)


def _cut_lines_around(found: Recovered, spans: Mapping[Span, Role], version: int) -> list[Excerpt]:
    """Cuts out the line around each span, shortened if it is long. Close spans share one."""
    if found.message is None:
        return [_cut_excerpt(found, "", (0, 0), (), found.source.role)]
    text = render(found.message, version)
    passages: list[tuple[Span, list[Span]]] = []
    for span in sorted(spans):
        bounds = span[0] - _MENTION_CONTEXT_CHARACTERS, span[1] + _MENTION_CONTEXT_CHARACTERS
        start, end = widen_to_lines(text, span, bounds)
        highlights = [span]
        if passages and start < passages[-1][0][1]:
            (start, earlier_end), earlier = passages.pop()
            end, highlights = max(end, earlier_end), [*earlier, span]
        passages.append(((start, end), highlights))
    return [_cut_excerpt(found, text, span, marked, spans[marked[0]]) for span, marked in passages]


def _cut_excerpt(
    found: Recovered, text: str, span: Span, highlights: Iterable[Span], role: Role
) -> Excerpt:
    """Cuts `span` out of `text`, the message's rendering, which `highlights` also point into."""
    start, end = span
    source = found.source
    return Excerpt(
        text=text[start:end],
        message_id=source.message_id,
        role=role,
        ordinal=source.ordinal,
        summary_id=source.summary_id,
        start=start,
        highlights=tuple((first - start, last - start) for first, last in highlights),
        status=found.status,
        reason=found.reason,
    )
