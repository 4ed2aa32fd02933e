"""Finding logs, and folding them to one line for each template."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from contextsage.analysis.severity import reports_error
from contextsage.analysis.templates import Masks, Template, shape_of
from contextsage.analysis.thresholds import BULK_ITEMS, Thresholds
from contextsage.analysis.units import ContentKind, Unit

_ENTRY = re.compile(r"(?![\s\"'#]).{0,100}?(?:0:00:00|\b(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b)")


def find_logs(thresholds: Thresholds, text: str, start: int, end: int) -> Iterator[Unit]:
    """The runs of log lines."""
    part = text[start:end]
    lines, shapes = part.split("\n"), shape_of(part).split("\n")
    kinds = {shape: "L" if _ENTRY.match(shape) else "T" for shape in set(shapes)}
    lengths = [0, *accumulate(map(len, lines))]
    masks = Masks()
    for run in re.finditer("L{3,}", "".join(map(kinds.__getitem__, shapes))):
        first, last = run.span()
        templates = {shape: masks.template(shape) for shape in set(shapes[first:last])}
        groups: defaultdict[Template, list[int]] = defaultdict(list)
        for at in range(first, last):
            groups[templates[shapes[at]]].append(at)
        kept = {}
        for members in groups.values():
            if len(members) < max(3, thresholds.repeats) or reports_error(lines[members[0]]):
                kept.update({at: lines[at] for at in members})
            else:
                marker = f"[+{len(members) - 1} similar, lines {members[1] + 1}-{members[-1] + 1}]"
                kept[members[0]] = f"{lines[members[0]]} {marker}"
        yield Unit(
            ContentKind.LOG,
            start + lengths[first] + first,
            start + lengths[last] + last - 1,
            last - first >= BULK_ITEMS,
            "\n".join(kept[at] for at in sorted(kept)),
        )
