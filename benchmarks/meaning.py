"""Does a compacted history still say which value belongs to what, and what has been done?

    python -m benchmarks.meaning contextsage|langchain|none FILE.jsonl... [--misses]

`recall.py` asks only whether a value is somewhere in view. These measures ask whether it is of use
there. The summary model writes nothing useful, and `none` measures the history uncompacted, as a
check of the measures. One short exchange is added and four messages are kept, so the last two of
those measured stay in view with any system. Each measure is printed as [count, out of].

owned    A needed value (see `recall.py`) came from one of several calls to the same tool, such as
         one of three orders. It counts if, of those calls' IDs, the nearest before it is its own.
done     A call that changed something counts if its tool's name and its first ID share a line, and
         that line speaks of an error, failure, rejection or refusal just if the call failed.
changes  These are the conflicts recorded for the openings of the conversations, before anything
         was changed. All are false, so the count should be 0. Only ContextSage records conflicts.

The verbs below only label the data, and the library must not depend on them.
"""

import argparse
import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from benchmarks.harness import Probe
from benchmarks.recall import cases, holds, leaves, numbered
from benchmarks.whole import dialogue, eager_probe, small_talk
from contextsage import FactKind, ProvenanceStore

_CHANGING_VERB = re.compile(
    r"add|apply|book|cancel|create|enable|exchange|modify|process|redeem|refuel|remove|resume"
    r"|return|send|set|update"
)
_ID = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w#-]{4,}|\d{6,}")
_FAILED_RESULT = re.compile(r'Error|\{"error"|\{[^{}]*"status": "rejected"')
_SAYS_FAILED = re.compile(r"error|fail|reject|refus", re.IGNORECASE)


class Call(NamedTuple):
    """Describes a tool call that has a result."""

    name: str
    ids: list[str]
    result: str
    position: int

    @property
    def is_write(self) -> bool:
        return _CHANGING_VERB.fullmatch(self.name.partition("_")[0]) is not None

    @property
    def is_preview(self) -> bool:
        return '"preview"' in self.result

    @property
    def failed(self) -> bool:
        return _FAILED_RESULT.match(self.result) is not None


class Ownership(NamedTuple):
    """Holds the IDs of the calls that gave a value, and those of all calls to the same tool."""

    owners: set[str]
    candidates: set[str]


def calls(messages: Sequence[BaseMessage]) -> Iterator[Call]:
    """Pairs each result with its call in the latest assistant message."""
    position, waiting = 0, {}
    for at, message in enumerate(messages):
        if isinstance(message, AIMessage):
            position, waiting = at, {call["id"]: call for call in message.tool_calls}
        elif isinstance(message, ToolMessage) and (call := waiting.get(message.tool_call_id)):
            ids = [value.lstrip("#") for value in leaves(call["args"]) if _ID.fullmatch(value)]
            yield Call(call["name"], ids, message.text, position)


def view(probe: Probe, messages: Sequence[BaseMessage], thread_id: str | None = None) -> str:
    """Gives what the model sees one exchange later, with any call and its result on one line."""
    seen = probe.seen([*(message.model_copy() for message in messages), *small_talk()], thread_id)
    said = [message.text for message in seen if not isinstance(message, ToolMessage)]
    done = [" ".join([call.name, *call.ids, *call.result.split()]) for call in calls(seen)]
    return "\n".join([*said, *done])


def ownership(replaced: Sequence[BaseMessage], value: str) -> Ownership | None:
    """Gives None unless the value came from only some of the calls to one tool."""
    results: dict[str, dict[str, str]] = defaultdict(dict)
    for call in calls(replaced):
        if len(call.ids) == 1:
            results[call.name][call.ids[0]] = call.result
    for by_id in results.values():
        owners = {one for one, result in by_id.items() if holds(result, value)}
        if 0 < len(owners) < len(by_id) and value.lstrip("#") not in by_id:
            return Ownership(owners, set(by_id))
    return None


def is_owned(visible: str, value: str, found: Ownership) -> bool:
    """Says whether the value stands somewhere after an owner, with no other candidate between."""
    # The longest comes first, so that an ID is not taken for another that it begins with.
    candidates = sorted(found.candidates, key=len, reverse=True)
    nearest = None
    for word in re.findall("|".join(map(re.escape, [value, *candidates])), visible):
        if word != value:
            nearest = word
        elif nearest in found.owners:
            return True
    return False


def is_done(visible: str, call: Call) -> bool:
    """Says whether some line shows the call with its true outcome."""
    return any(
        bool(_SAYS_FAILED.search(line)) == call.failed
        for line in visible.splitlines()
        if call.name in line and holds(line, call.ids[0])
    )


def owned(probe: Probe, path: Path) -> Iterator[tuple[bool, str]]:
    """Yields whether each needed value that has an owner is still with it, and a description."""
    for history, old, values in cases(path):
        replaced = history[:old]
        wanted = {value: found for value in values if (found := ownership(replaced, value))}
        visible = view(probe, replaced) if wanted else ""
        for value, found in sorted(wanted.items()):
            yield is_owned(visible, value, found), f"{value} of {', '.join(sorted(found.owners))}"


def done(probe: Probe, path: Path) -> Iterator[tuple[bool, str]]:
    """Yields whether each call that changed something is shown, and a description."""
    for number, whole in numbered(path):
        messages = dialogue(whole)
        wanted = [one for one in calls(messages) if one.is_write and one.ids and not one.is_preview]
        visible = view(probe, messages) if wanted else ""
        for call in wanted:
            yield is_done(visible, call), f"line {number}, {call.name} {call.ids[0]}"


def changes(probe: Probe, path: Path) -> Iterator[tuple[int, str]]:
    """Yields the number of conflicts in each opening, and a description."""
    with ProvenanceStore() as store:  # The harness has named the probe's store in the environment.
        for number, whole in numbered(path):
            messages, thread_id = dialogue(whole), uuid.uuid4().hex
            if first := next((call for call in calls(messages) if call.is_write), None):
                view(probe, messages[: first.position], thread_id)
                records = store.history(thread_id)
                facts = [fact for record in records for fact in store.facts(record.summary_id)]
                yield sum(fact.kind == FactKind.CONFLICT for fact in facts), f"line {number}"


def measure(system: str, path: Path, show_misses: bool = False) -> dict[str, list[int]]:
    """Gives each measure as [count, out of]."""
    probe = Probe() if system == "none" else eager_probe(system)
    results = {
        "owned": list(owned(probe, path)),
        "done": list(done(probe, path)),
        "changes": list(changes(probe, path)) if system == "contextsage" else [],
    }
    for name, found in results.items():
        for count, about in found:
            is_miss = count > 0 if name == "changes" else not count
            if show_misses and is_miss:
                print(f"{path.stem}, {name}: {about}")
    return {name: [sum(n for n, _ in found), len(found)] for name, found in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("system", choices=["contextsage", "langchain", "none"])
    parser.add_argument("files", nargs="+", type=Path, help="conversations in OpenAI chat format")
    parser.add_argument("--misses", action="store_true", help="print what did not count")
    args = parser.parse_args()
    print(json.dumps({path.stem: measure(args.system, path, args.misses) for path in args.files}))


if __name__ == "__main__":
    main()
