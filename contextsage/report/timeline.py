"""Names a thread's compactions, and says how they build on each other."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from string import ascii_uppercase

from contextsage.formats.making import OWN_PRODUCER
from contextsage.records import Compaction, CompactionKind, Limit
from contextsage.report.wording import KINDS

_BESIDE_THE_LINE = (CompactionKind.FOLD, CompactionKind.EXTRACTION)


@dataclass(eq=False)
class Step:
    """Gives one compaction's place in its thread."""

    number: int
    """Counts all the thread's compactions, from 1."""
    record: Compaction
    name: str
    """Reads like "Summary 3", "Summary 3B" or "Shortening 1". No two are the same."""
    parents: list["Step"]
    replaced: list[int] = field(default_factory=list)
    """Lists the numbers of the messages that it replaced itself, in order."""
    is_aside: bool = False
    """Says whether it is on a branch that was left behind, or in a subagent."""

    @property
    def replaces_history(self) -> bool:
        """Tells a summary or a trim from a fold or an extraction."""
        return self.record.kind not in _BESIDE_THE_LINE

    @property
    def adds_back(self) -> bool:
        """Tells whether ContextSage appended to it. Another producer's wrapping only looks so."""
        is_ours = self.record.producer in (None, OWN_PRODUCER)
        return is_ours and self.record.kind is not CompactionKind.FOLD

    @property
    def is_examined(self) -> bool:
        """Tells whether anything looked for findings in it, or there are none to look for."""
        is_written = self.record.kind not in (CompactionKind.FOLD, CompactionKind.TRIM)
        return not is_written or self.record.finding_count is not None

    @property
    def has_text(self) -> bool:
        """Tells whether it made a message that can be read."""
        is_readable = Limit.SUMMARY_UNREADABLE not in self.record.skipped
        return self.record.kind is not CompactionKind.TRIM and is_readable


def build_timeline(history: Iterable[Compaction]) -> dict[str, Step]:
    """Gives each compaction its step, by summary ID.

    A summary's first child goes on with its branch. Any other summary starts a new one.
    """
    steps: dict[str, Step] = {}
    branch_ends: dict[Step, int] = {}
    branches = 0
    uses: Counter[CompactionKind] = Counter()
    for number, record in enumerate(history, 1):
        parents = [steps[one] for one in record.parent_ids if one in steps]
        step = steps[record.summary_id] = Step(number, record, KINDS[record.kind].words, parents)
        if record.kind is not CompactionKind.SUMMARY:
            uses[record.kind] += 1
            step.name += f" {uses[record.kind]}"
            continue
        if continued := [one for one in parents if one in branch_ends]:
            branch = branch_ends.pop(continued[-1])
        else:
            branch, branches = branches, branches + 1
        branch_ends[step] = branch
        step.name += f" {record.generation}{_name_branch(branch) if branch else ''}"
    return steps


def _name_branch(branch: int) -> str:
    """Names a branch by letters: A to Z, then AA and so on."""
    rest, last = divmod(branch, len(ascii_uppercase))
    return (_name_branch(rest - 1) if rest else "") + ascii_uppercase[last]


def list_runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Gives the first and the last number of each run of consecutive ones."""
    runs: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
        runs.append((first, number))
    return runs
