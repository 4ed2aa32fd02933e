"""Rows as public values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from contextsage.records import Compaction, Fact, Mention, Source
from contextsage.store import codes
from contextsage.store.tables import AnyRow, compactions

_RECORD_FIELDS = [*compactions.columns.keys(), "thread_id", "superseded"]


def compaction_of(
    record: AnyRow,
    parents: Sequence[AnyRow],
    sources: Iterable[AnyRow] = (),
    facts: Iterable[Fact] = (),
) -> Compaction:
    """From rows of `history.RECORDS`, `history.PARENTS` and the table of sources."""
    # Reading a row by name is several times slower than making a dict of it.
    fields = dict(zip(_RECORD_FIELDS, record, strict=True))
    fields.update(
        location=codes.LOCATIONS.member(fields["location"]),
        kind=codes.KINDS.member(fields["kind"]),
        created_at=codes.from_microseconds(fields["created_at"]),
        trigger_reason=codes.TRIGGER_REASONS.member(fields["trigger_reason"]),
        validation_status=codes.VALIDATION_STATUSES.member(fields["validation_status"]),
        recovery_status=codes.RECOVERY_STATUSES.member(fields["recovery_status"]),
        skipped=codes.limits_in(codes.stored(int, fields["skipped"])),
        summary_digest=codes.stored(bytes, fields["summary_digest"]).hex(),
        parent_ids=[parent.parent_id for parent in parents],
        missing_parent_ids=[parent.parent_id for parent in parents if not parent.recorded],
        sources=[source_of(fields["summary_id"], row) for row in sources],
        facts=facts,
    )
    return Compaction.model_validate(fields)


def source_of(summary_id: str, row: AnyRow) -> Source:
    """From a row of the table of sources."""
    _, _, position, ordinal, message_id, role, digest, shown, derived = row
    return Source(
        summary_id=summary_id,
        message_id=message_id,
        role=codes.ROLES.member(role),
        position=position,
        ordinal=ordinal,
        digest=codes.stored(bytes, digest).hex(),
        shown=shown,
        derived=derived,
    )


def mention_of(record: tuple[str, str, str | None], place: Sequence[Any]) -> Mention:
    """From a record's summary ID, namespace and checkpoint ID, and the columns `facts.PLACE`."""
    position, start, end, ordinal, message_id, role = place
    return Mention(
        summary_id=record[0],
        checkpoint_ns=record[1],
        checkpoint_id=record[2],
        message_id=message_id,
        role=codes.ROLES.member(role),
        position=position,
        ordinal=ordinal,
        start=start,
        end=end,
    )


def facts_of(record: AnyRow, facts: Iterable[AnyRow], mentions: Iterable[AnyRow]) -> list[Fact]:
    """From rows of `history.RECORDS`, `facts.FACTS` and `facts.MENTIONS`."""
    whereabouts = (record.summary_id, record.checkpoint_ns, record.checkpoint_id)
    by_number = defaultdict(list)
    for _, _, number, *place in mentions:
        by_number[number].append(mention_of(whereabouts, place))
    return [
        Fact(
            fact_id=codes.stored(bytes, fact_id).hex(),
            kind=codes.FACT_KINDS.member(kind),
            disposition=codes.DISPOSITIONS.member(disposition),
            must_keep=must_keep,
            superseded=superseded,
            mentions=tuple(by_number.get(number, ())),
            summary_span=None if start is None else (start, end),
        )
        for _, _, number, fact_id, kind, disposition, must_keep, superseded, start, end in facts
    ]
