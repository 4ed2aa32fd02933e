"""What does ContextSage add to summaries that a strong model really wrote?

    python -m benchmarks.real_summaries FILE.jsonl[.gz] [--show]

Each line is one compaction from an agent's log. It has the replaced `messages` and those `after`
them in OpenAI chat format, the `summary` that was written, an optional `id`, and `earlier_summary`,
which is true if the first message is itself a summary. The summary model returns that summary.

added       This is the median of the characters that ContextSage adds, less the user's quoted
            latest request, over the characters of the real summary.
files       Of the files that the next tool calls use and the replaced messages held, this is the
            share whose name is in view.
validation  This is the share of the summaries in each validation status.
must-keep   This is the median number of must-keep facts.
"""

import argparse
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, median
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from benchmarks.harness import FixedModel, Probe, middleware
from benchmarks.recall import holds, text
from contextsage import SummarizationEvent, ValidationStatus

Row = dict[str, Any]
FILE_NAME = re.compile(r"(?<![\w.-])[\w-]{4,}\.(?:go|ts|py|exs?|md|json|toml|ya?ml)\b")


def compactions(path: Path) -> Iterator[Row]:
    """Reads the file, which may be compressed."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        yield from (json.loads(line) for line in lines if line.strip())


def replaced_messages(case: Row) -> list[BaseMessage]:
    """Makes reasoning a content block, as the providers' clients do, and marks a summary as one."""
    rows = [dict(row) for row in case["messages"]]
    for row in rows:
        if thought := row.pop("reasoning_content", None):
            said = {"type": "text", "text": row["content"] or ""}
            row["content"] = [{"type": "reasoning", "reasoning": thought}, said]
    messages = convert_to_messages(rows)
    if case.get("earlier_summary"):
        messages[0].additional_kwargs["lc_source"] = "summarization"
    return messages


def compact(case: Row) -> tuple[str, SummarizationEvent]:
    """Gives the text that stands in place of the replaced messages, and the event about it."""
    kept = [
        AIMessage("", tool_calls=[{"id": "z", "name": "wait", "args": {}}]),
        ToolMessage("ok", tool_call_id="z"),
    ]
    events: list[SummarizationEvent] = []
    layer = middleware(
        "contextsage",
        model=FixedModel(reply=case["summary"]),
        trigger=("messages", len(kept) + 1),
        keep=("messages", len(kept)),
        maximum_context_tokens=2_000_000,
        observability_hook=events.append,
    )
    seen = Probe(layer).seen([*replaced_messages(case), *kept])
    if not events:
        raise SystemExit(f"a compaction of {len(case['messages'])} messages was not summarized")
    return text(*seen[: -len(kept)]), events[-1]


def added(case: Row, visible: str) -> float:
    """Gives the size of the addition over that of the summary, less the latest quoted request."""
    summary = case["summary"]
    requests = [m.text.strip() for m in replaced_messages(case) if m.type == "human"]
    quoted = next((one for one in reversed(requests) if one in visible and one not in summary), "")
    return (len(visible) - len(quoted)) / len(summary) - 1


def needed_files(case: Row) -> set[str]:
    """Gives the file names that the replaced messages held and a later tool call used."""
    source = text(*replaced_messages(case))
    later = json.dumps([row.get("tool_calls") for row in case["after"]]).replace("\\n", " ")
    return {name for name in set(FILE_NAME.findall(later)) if holds(source, name)}


def measure(path: Path, show: bool = False) -> dict[str, Any]:
    """Gives the figures. A share of files is None if no later call uses one."""
    sizes, events, in_view, in_summary = [], [], [], []
    for number, case in enumerate(compactions(path), start=1):
        visible, event = compact(case)
        names = needed_files(case)
        sizes.append(added(case, visible))
        events.append(event)
        in_view += [holds(visible, name) for name in names]
        in_summary += [holds(case["summary"], name) for name in names]
        if show:
            lost = sorted(name for name in names if not holds(visible, name))
            print(f"===== {case.get('id', number)}: added {sizes[-1]:.2f}, files lost: {lost}")
            print(visible.replace(case["summary"].strip(), "<the summary>"))
    if not events:
        raise SystemExit(f"{path} has no compactions")
    return {
        "summaries": len(events),
        "added": round(median(sizes), 2),
        "files": round(fmean(in_view), 3) if in_view else None,
        "files in the summary alone": round(fmean(in_summary), 3) if in_summary else None,
        "validation": {
            status.value: round(share, 3)
            for status in ValidationStatus
            if (share := fmean(event.validation_status == status for event in events))
        },
        "must-keep": median(event.must_preserve_facts for event in events),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="compactions, one a line")
    parser.add_argument("--show", action="store_true", help="print what ContextSage added")
    args = parser.parse_args()
    print(json.dumps(measure(args.file, args.show)))


if __name__ == "__main__":
    main()
