"""Needed-later recall: does a compacted history hold the values that the agent went on to use?

    python -m benchmarks.recall contextsage|langchain FILE.jsonl... [--generations 3] [--misses]

Each recorded conversation is cut at a third, a half and two thirds of its length, and the part
before the cut is compacted, keeping the last four messages. A value is *needed* if a later tool
call passes it and the replaced messages are the only place it could have come from. The summary
model writes nothing useful, so the result is what the middleware guarantees with any model.

recall   = needed values that the agent's model can still see / needed values
size     = characters left in place of the replaced messages / characters replaced
labelled = of the kept values that had a JSON key, the share with such a key earlier on their line

With --generations N the part before the cut arrives in N slices, each compacted in turn.
"""

from __future__ import annotations

import argparse
import json
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from benchmarks.harness import SYSTEMS, Probe, middleware

KEEP = 4
_RUN = re.compile(r"[\w#][\w./@#:-]*\w", re.ASCII)
_NOT_A_WORD = re.compile(r"[\d_/@]")


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    elif isinstance(value, str | int | float):
        yield str(value)


def arguments(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    return "\n".join(leaves([call["args"] for call in calls]))


def text(*messages: BaseMessage) -> str:
    return "\n".join(f"{message.text}\n{arguments(message)}" for message in messages)


def holds(haystack: str, value: str) -> bool:
    if value not in haystack:
        return False
    whole = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])){re.escape(value)}(?![A-Za-z0-9])"
    return re.search(whole, haystack) is not None


def needed(replaced: str, visible: str, later: list[BaseMessage]) -> set[str]:
    values = set()
    for message in later:
        for value in _RUN.findall(arguments(message)):
            is_identifier = len(value) >= 5 and _NOT_A_WORD.search(value)
            if is_identifier and holds(replaced, value) and not holds(visible, value):
                values.add(value)
        # What the agent says after the cut it also had to remember, so only others' words count.
        if not isinstance(message, AIMessage):
            visible += "\n" + text(message)
    return values


def conversations(path: Path) -> Iterator[list[BaseMessage]]:
    return (messages for _, messages in numbered(path))


def numbered(path: Path) -> Iterator[tuple[int, list[BaseMessage]]]:
    """Yields each conversation with the number of its line."""
    with path.open(encoding="utf-8-sig") as lines:
        for number, line in enumerate(lines, start=1):
            try:
                if line.strip():
                    yield number, convert_to_messages(json.loads(line)["messages"])
            except (ValueError, KeyError, TypeError, NotImplementedError) as error:
                raise SystemExit(
                    f'{path}, line {number}: not {{"messages": [...]}} in OpenAI chat format'
                ) from error


def cases(path: Path) -> Iterator[tuple[list[BaseMessage], int, set[str]]]:
    """Yields (history, number of messages replaced, needed values)."""
    for whole in conversations(path):
        system = text(*(m for m in whole if m.type == "system"))
        messages = [m for m in whole if m.type != "system"]
        for cut in sorted({len(messages) * sixths // 6 for sixths in (2, 3, 4)}):
            while cut < len(messages) and not isinstance(messages[cut], AIMessage):
                cut += 1
            old = cut - KEEP
            while old > 0 and isinstance(messages[old], ToolMessage):
                old -= 1
            if old < 2 or cut == len(messages):
                continue
            visible = system + text(*messages[old:cut])
            values = needed(text(*messages[:old]), visible, messages[cut:])
            if values:
                yield [m.model_copy() for m in messages[:cut]], old, values


def compact(probe: Probe, history: list[BaseMessage], generations: int) -> list[BaseMessage]:
    ends = [i for i, message in enumerate(history) if i and isinstance(message, AIMessage)]
    cuts = {ends[len(ends) * n // generations] for n in range(1, generations)}
    seen: list[BaseMessage] = []
    start, thread_id = 0, uuid.uuid4().hex
    for end in [*sorted(cuts), len(history)]:
        seen, start = probe.seen([*seen, *history[start:end]], thread_id), end
    return seen


def is_labelled(value: str, replaced: str, visible: str) -> bool | None:
    """None when the value never had a JSON key."""
    keys = set(re.findall(rf'"(\w+)":\s*"?{re.escape(value)}[",}}]', replaced))
    if not keys:
        return None
    starts = [line.partition(value)[0] for line in visible.splitlines() if value in line]
    return any(key in start for key in keys for start in starts)


def measure(
    probe: Probe, path: Path, generations: int = 1, show_misses: bool = False
) -> dict[str, float | None]:
    wanted = found = before = after = 0
    labels: list[bool | None] = []
    for history, old, values in cases(path):
        kept = len(history) - old
        replaced = text(*history[:old])
        before += len(replaced)
        seen = compact(probe, history, generations)
        after += len(text(*seen[:-kept]))
        visible = text(*seen)
        misses = sorted(value for value in values if not holds(visible, value))
        wanted += len(values)
        found += len(values) - len(misses)
        labels += [is_labelled(value, replaced, visible) for value in values.difference(misses)]
        if show_misses and misses:
            print(path.stem, *misses)
    if not wanted:
        raise SystemExit(f"{path}: no tool call uses a value from earlier in its conversation")
    keyed = [label for label in labels if label is not None]
    return {
        "needed": wanted,
        "recall": round(found / wanted, 3),
        "size": round(after / before, 3),
        "labelled": round(sum(keyed) / len(keyed), 3) if keyed else None,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=SYSTEMS)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--generations", type=int, default=1)
    parser.add_argument("--misses", action="store_true", help="print the values that were lost")
    args = parser.parse_args()

    probe = Probe(middleware(args.system, trigger=("messages", KEEP + 1), keep=("messages", KEEP)))
    results = {
        path.stem: measure(probe, path, args.generations, args.misses) for path in args.files
    }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
