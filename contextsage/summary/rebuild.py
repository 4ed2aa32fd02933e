"""The entry of a compaction that is known only by its result, for backfill."""

from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from langchain_core.messages import BaseMessage
from langchain_core.messages.utils import count_tokens_approximately

from contextsage.analysis.analyzer import Analyzer
from contextsage.analysis.passages import Passage
from contextsage.fingerprints import Fingerprinter
from contextsage.marks import Mark, mark_of
from contextsage.messages import content_text
from contextsage.records import CompactionKind, TriggerReason
from contextsage.store.entries import Entry
from contextsage.summary.compose import narrative_span
from contextsage.summary.drafts import Draft, Stamp, entry_of
from contextsage.summary.recorder import never_sourced
from contextsage.summary.sites import Site
from contextsage.summary.validation import inventions_in, presence, statuses


def rebuild_entry(
    analyzer: Analyzer,
    fingerprinter: Fingerprinter,
    *,
    history: Sequence[BaseMessage],
    positions: Sequence[int],
    made: BaseMessage,
    after: Sequence[BaseMessage],
    ordinals: Sequence[int],
    site: Site,
    generation: int,
    created_at: datetime,
    sourced: Callable[[Collection[bytes]], set[bytes]],
    read: Callable[[BaseMessage], Passage],
) -> Entry:
    """Audits `made`, which replaced `history` at `positions` and left `after`.

    Checkpoints do not say which sources the model was shown, so none is recorded as shown.
    """
    analysis = analyzer.analyze([read(history[position]) for position in positions])
    text = content_text(made)
    start, end = narrative_span(made)
    dispositions = presence(analysis, text[start:end], quoted=text)
    mark = mark_of(made)
    if mark is None:
        validation, recovery = statuses(analysis, dispositions)
        mark = Mark(
            kind=CompactionKind.SUMMARY,
            # Derived from the content, so that a second backfill finds the first one's record.
            summary_id=made.id or fingerprinter.digest(made).hex(),
            thread_id=site.thread_id,
            generation=generation,
            trigger_reason=TriggerReason.UNKNOWN,
            validation_status=validation,
            recovery_status=recovery,
            skipped=tuple(sorted(analysis.skipped)),
        )
    inventions = []
    if mark.kind is CompactionKind.SUMMARY:
        found = inventions_in(analysis, text, (start, end))
        inventions = never_sourced(found, fingerprinter, sourced)
    mark = mark.model_copy(update={"generation": generation})
    draft = Draft(history, ordinals, positions, made, mark, analysis, dispositions, inventions)
    tokens = count_tokens_approximately(history), count_tokens_approximately(after)
    return entry_of(draft, Stamp(site, created_at, *tokens, backfilled=True), fingerprinter)
