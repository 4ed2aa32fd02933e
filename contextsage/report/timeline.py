"""A thread's compactions in order, each with its branch and a short name."""

from collections import Counter
from collections.abc import Sequence
from string import ascii_uppercase
from typing import NamedTuple

from contextsage.records import Compaction, CompactionKind


class Stop(NamedTuple):
    """One compaction's place in the report."""

    column: int
    record: Compaction
    label: str
    """Such as `3`, `3B` or `3 fold`. No two are the same."""
    branch: int | None
    """Only summaries have one."""
    parent: int | None
    """The column of the summary that it builds on."""


def timeline(history: Sequence[Compaction]) -> list[Stop]:
    """A summary's first child goes on with its branch. Any other summary starts a new one."""
    stops: list[Stop] = []
    summaries: dict[str, Stop] = {}
    continued: set[int] = set()
    branches = 0
    uses: Counter[str] = Counter()
    for column, record in enumerate(history):
        if record.kind is not CompactionKind.SUMMARY:
            label = f"{record.generation} {record.kind.value}"
            uses[label] += 1
            label += f" {uses[label]}" if uses[label] > 1 else ""
            stops.append(Stop(column, record, label, None, None))
            continue
        parents = [summaries[one] for one in record.parent_ids if one in summaries]
        parent = parents[-1] if parents else None
        if parent and parent.branch is not None and parent.column not in continued:
            branch = parent.branch
            continued.add(parent.column)
        else:
            branch, branches = branches, branches + 1
        label = f"{record.generation}{branch_name(branch) if branch else ''}"
        stops.append(Stop(column, record, label, branch, parent.column if parent else None))
        summaries[record.summary_id] = stops[-1]
    return stops


def branch_name(branch: int) -> str:
    """A to Z, then AA."""
    rest, last = divmod(branch, len(ascii_uppercase))
    return (branch_name(rest - 1) if rest else "") + ascii_uppercase[last]
