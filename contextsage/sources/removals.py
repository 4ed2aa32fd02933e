"""Compares two histories, to see which messages a step took away."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from langchain_core.messages import BaseMessage

from contextsage.formats.marks import is_derived
from contextsage.formats.messages import canonical_bytes, role_of
from contextsage.records import Role
from contextsage.sources.histories import count_shared


def find_removed(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> list[int]:
    """Lists, in order, the positions of the messages of `before` that `after` lacks."""
    if count_shared(before, after) == len(before):
        return []
    old_ids, new_ids = ({message.id for message in side if message.id} for side in (before, after))
    missing = [at for at, message in enumerate(before) if message.id not in new_ids]
    if not missing:
        return []
    # A message without an ID may get one in the same step, so those are matched by content,
    # from the end, which is the part that a summarizer keeps.
    unnamed = Counter(canonical_bytes(message) for message in after if message.id not in old_ids)
    # So is a history that came back under other IDs. One equal message may be a coincidence.
    is_reissued = old_ids.isdisjoint(new_ids) and any(
        list(pair) == list(map(canonical_bytes, before[-2:]))
        for pair in pairwise(map(canonical_bytes, after))
    )
    removed = []
    for position in reversed(missing):
        message = before[position]
        # Nodes also write the system prompt anew, and the question that is to be answered.
        role, is_last = role_of(message), position == len(before) - 1
        is_renewed = is_reissued or role is Role.SYSTEM or (role is Role.USER and is_last)
        if (is_renewed or not message.id) and unnamed[content := canonical_bytes(message)]:
            unnamed[content] -= 1
        else:
            removed.append(position)
    return removed[::-1]


def find_vanished(before: Sequence[BaseMessage], after: Sequence[BaseMessage]) -> list[int]:
    """Lists the removed positions, unless a new message says that it stands for them."""
    if not (removed := find_removed(before, after)):
        return []
    old, new = ([one for one in side if is_derived(one)] for side in (before, after))
    known = {one.id for one in old if one.id} | {canonical_bytes(one) for one in old if not one.id}
    is_replaced = any(known.isdisjoint([one.id, canonical_bytes(one)]) for one in new)
    return [] if is_replaced else removed
