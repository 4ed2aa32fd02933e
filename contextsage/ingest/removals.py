"""Reads the steps that took messages out of the model's view and left no marked summary.

That is how deepagents, langmem and hand-built nodes compact. Nothing in the history leads to such a
compaction, so its record is named after the checkpoint that its step wrote.
"""

from typing import NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage

from contextsage.formats.fingerprints import KeySet
from contextsage.formats.making import CUSTOM_PRODUCER, Making
from contextsage.formats.messages import (
    as_summary,
    canonical_bytes,
    content_text,
    role_of,
)
from contextsage.ingest.survey import Removal
from contextsage.ingest.unmarked import find_summary_message, is_named_summarizer
from contextsage.lineage import ThreadRecords, list_live
from contextsage.pipeline.observed import ObservedCompaction, count_ordinals
from contextsage.records import Compaction, CompactionKind, Limit, Role
from contextsage.sources.base import Snapshot


class Branch(NamedTuple):
    """Holds what the earlier removals of a branch have left."""

    summary: BaseMessage | None = None
    """This is the last summary, under the ID of its record."""
    side_text: str | None = None
    """This was the text of the side summary at that time."""
    removed: int = 0
    """This counts the original messages that are gone."""

    def leads_to(self, snapshot: Snapshot) -> bool:
        """Tells whether the snapshot has this branch's summary, as a subgraph's next run does."""
        if snapshot.side:
            return content_text(snapshot.side.message) == self.side_text
        held = map(canonical_bytes, snapshot.in_view)
        return self.summary is not None and canonical_bytes(self.summary) in held

    @classmethod
    def resume(cls, snapshot: Snapshot) -> "Branch":
        """Starts on a branch whose earlier checkpoints are lost."""
        side = snapshot.side
        return cls(side.message, content_text(side.message)) if side else cls()


def list_unexplained(removal: Removal, records: ThreadRecords, keys: KeySet | None) -> list[int]:
    """Lists the removed positions that no record accounts for."""
    before, after = removal.before, removal.after
    # Backfill gives each branch of a fork its own record, though they remove the same messages.
    for name in (after.pointer.checkpoint_id, *(one.id for one in after.in_view)):
        record = records.by_id.get(name or "")
        if record and record.checkpoint_id == before.pointer.checkpoint_id:
            return []
    live = list_live(before.in_view, keys, records)
    summaries = records.mark_summaries(before.in_view, keys)
    since, until = before.pointer.checkpoint_id or "", after.pointer.checkpoint_id or ""

    def explains(record: Compaction) -> bool:
        """A subgraph that ran in this step may have handed its own compaction up."""
        return not record.backfilled or since < (record.checkpoint_id or "") < until

    return [
        at
        for at in removal.positions
        if at not in summaries and not any(map(explains, records.list_replacers(live[at])))
    ]


def read_removal(removal: Removal, branch: Branch) -> tuple[ObservedCompaction, Branch]:
    """Works out which summary, if any, stands for the messages, and what the branch has then."""
    before, after, positions, location = removal
    history, replaced = list(before.in_view), set(positions)
    if earlier := branch.summary:
        content = canonical_bytes(earlier)
        history = [earlier if canonical_bytes(one) == content else one for one in history]
    made, left, step_id = _find_summary(removal, branch), after.in_view, after.pointer.checkpoint_id
    skipped = frozenset([] if after.follows(before) else [Limit.MISSING_SOURCES])
    making = Making(CUSTOM_PRODUCER, skipped=skipped)
    if made is None:
        made, making = HumanMessage("", id=step_id), making._replace(kind=CompactionKind.TRIM)
    else:
        # A node may write its summary over a message, to keep that one's place in the list.
        overwritten = {at for at, one in enumerate(before.in_view) if made.id and one.id == made.id}
        replaced |= overwritten
        if after.side and made is after.side.message:
            making, left = making._replace(producer=after.side.producer), [made, *left]
            earlier = earlier or _find_given_summary(before, made)
        has_own_id = made.id and not overwritten and not (earlier and earlier.id == made.id)
        made = as_summary(made).model_copy(update={"id": made.id if has_own_id else step_id})
        if earlier and not any(one is earlier for one in history):
            history, replaced = [earlier, *history], {0, *(at + 1 for at in replaced)}
    originals = sum(role_of(history[at]) is not Role.SUMMARY for at in replaced)
    observed = ObservedCompaction(
        history,
        sorted(replaced),
        made,
        left,
        after.created_at,
        location,
        after.metadata,
        making,
        count_ordinals(history, branch.removed),
    )
    if making.kind is CompactionKind.SUMMARY:
        side_text = after.side and content_text(after.side.message)
        branch = branch._replace(summary=made, side_text=side_text)
    return observed, branch._replace(removed=branch.removed + originals)


def _find_summary(removal: Removal, branch: Branch) -> BaseMessage | None:
    side, earlier = removal.after.side, removal.before.side
    if side is None:
        return find_summary_message(removal, branch.summary)
    text = content_text(side.message)
    # One node may write the summary, and the next one remove the messages.
    is_new = side.is_fresh or text != branch.side_text
    if side.producer == CUSTOM_PRODUCER:
        message = find_summary_message(removal, branch.summary)
        has_key_priority = is_new and not (message and text in content_text(message))
        return side.message if has_key_priority and (side.is_fresh or not message) else message
    has_grown = len(side.covered) > len(earlier.covered if earlier else ())
    return side.message if is_new or has_grown or is_named_summarizer(removal) else None


def _find_given_summary(before: Snapshot, made: BaseMessage) -> BaseMessage | None:
    """Finds a summary that came with the thread's input, and so replaced nothing here."""
    return before.side.message if before.side and before.side.message != made else None
