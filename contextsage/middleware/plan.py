"""Decides what to replace and what to fold, so that the history fits."""

from bisect import bisect_right
from collections.abc import Container, Sequence
from itertools import accumulate
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from contextsage.pipeline.cuts import replaceable, safe_cuts
from contextsage.pipeline.fold_form import can_fold
from contextsage.tokens import TokenCounter

_SMALLEST_FOLD = 200
# Filling the window to the brim would bring the next compaction one message later.
_FILL = 0.6


class Plan(NamedTuple):
    """Lists the changes to make to one history."""

    replaced: list[int]
    folds: dict[int, int]
    """This maps the position of each tool result to shorten to the tokens that it may keep."""
    kept_tokens: int
    """This is the size of all that the summary does not replace, before any fold."""
    freed_tokens: int = 0
    """The folds save this many tokens."""


def plan(
    history: Sequence[BaseMessage],
    cut: int,
    room: int,
    counter: TokenCounter,
    pinned: Container[int] = (),
) -> Plan:
    """Keeps the messages from `cut` on as they are, unless they alone take more than `room`.

    Those at the `pinned` positions before `cut` then stay too.
    """
    cuts = safe_cuts(history)
    cut = cuts[bisect_right(cuts, cut) - 1]
    replaced = [position for position in replaceable(history, cut) if position not in pinned]
    kept_tokens = counter([history[position] for position in _others(history, replaced)])
    if kept_tokens <= room:
        return Plan(replaced, {}, kept_tokens)

    sizes = [counter([message]) for message in history]
    floors = [
        min(size, _SMALLEST_FOLD) if can_fold(message) else size
        for message, size in zip(history, sizes, strict=True)
    ]
    target = int(room * _FILL)
    if sum(floors[position] for position in _others(history, replaced)) > room:
        # No folding is enough, so keep fewer messages, but always the last exchange.
        floor_from = list(accumulate(reversed(floors)))[::-1]
        later = [at for at in cuts if cut <= at < len(history)] or [cut]
        cut = next((at for at in later[:-1] if floor_from[at] <= target), later[-1])
        replaced = replaceable(history, cut)

    kept = _others(history, replaced)
    kept_tokens = sum(sizes[position] for position in kept)
    if kept_tokens <= room:
        return Plan(replaced, {}, kept_tokens)
    results = {at: sizes[at] for at in kept if can_fold(history[at])}
    cap = _largest_cap(list(results.values()), target - kept_tokens + sum(results.values()))
    # A fold that saves little is not worth a result that is no longer exact.
    folds = {at: cap for at, size in results.items() if size > cap * 1.1}
    return Plan(replaced, folds, kept_tokens, sum(sizes[at] - cap for at in folds))


def _others(history: Sequence[BaseMessage], positions: Sequence[int]) -> list[int]:
    return sorted(set(range(len(history))).difference(positions))


def _largest_cap(sizes: list[int], total: int) -> int:
    """Gives the size that the largest results must shrink to for all of them to sum to `total`."""
    for index, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - index)
        if size > share:
            return max(share, _SMALLEST_FOLD)
        total -= size
    return max(sizes, default=0)
