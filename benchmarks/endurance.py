"""Does a summary's record stay small, and does a preference last, as a thread grows long?

    python -m benchmarks.endurance FILE.jsonl... [--only record preferences] [--misses]

The summary model writes nothing useful. A long thread is an agent that is given one conversation
after another, takes a step before each assistant message, compacts at 6,000 tokens and keeps four
messages.

record       This is the characters of the summary's `additional_kwargs` as JSON, over those of its
             text. The median and the worst are those of the conversations, each compacted whole.
             Then all go through one long thread in turn, repeated as needed, to generation 300.
preferences  Each instruction of `statements_data/held_out.tsv`, which is model-written and
             model-labelled, is stated once in the middle of a conversation drawn with a fixed
             seed. It is kept if the summary has it word for word. The first share is taken with
             that conversation compacted whole. For the second, ten such conversations open a long
             thread, and others follow for 30 generations. So the last preference must outlive
             about 30 generations, and the earlier ones more.

Cues must not be tuned on the held-out set. To study losses, pass `--statements` the development
set, or another file with the same columns.
"""

import argparse
import csv
import itertools
import json
import random
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from benchmarks.harness import Probe, middleware
from benchmarks.recall import KEEP, conversations
from benchmarks.whole import dialogue, eager_probe, summarize, summary_in

HELD_OUT = Path(__file__).with_name("statements_data") / "held_out.tsv"
TRIGGER_TOKENS = 6_000

Conversation = Sequence[BaseMessage]


class LongThread:
    """Plays conversations through one thread, and collects the summary of each generation."""

    def __init__(self, system: str, trigger: int) -> None:
        self.summaries: list[BaseMessage] = []
        self._probe = Probe(
            middleware(system, trigger=("tokens", trigger), keep=("messages", KEEP))
        )
        self._id = uuid.uuid4().hex
        self._history: list[BaseMessage] = []
        self._played = 0

    def play(self, conversation: Conversation, last_generation: int | None = None) -> None:
        """Plays the conversation to its end, or until that generation is written."""
        self._played += 1
        for message in conversation:
            if isinstance(message, AIMessage) and self._history:
                self._step()
                if len(self.summaries) == last_generation:
                    return
            self._history.append(_fresh(message, f"{self._played}-"))

    def go_on(self, others: Iterable[Conversation], generations: int) -> None:
        """Plays the conversations in turn, over and over, for that many more generations."""
        last = len(self.summaries) + generations
        for conversation in itertools.cycle(others):
            if len(self.summaries) >= last:
                return
            self.play(conversation, last)

    def _step(self) -> None:
        self._history = self._probe.seen(self._history, self._id)
        summary = summary_in(self._history)
        if summary is not None and (not self.summaries or summary.id != self.summaries[-1].id):
            self.summaries.append(summary)


def _fresh(message: BaseMessage, prefix: str) -> BaseMessage:
    """Copies a message with new IDs, since recorded conversations use the same ones."""
    update: dict[str, Any] = {"id": None}
    if isinstance(message, AIMessage):
        update["tool_calls"] = [{**one, "id": f"{prefix}{one['id']}"} for one in message.tool_calls]
    elif isinstance(message, ToolMessage):
        update["tool_call_id"] = prefix + message.tool_call_id
    return message.model_copy(update=update)


def record_ratio(summary: BaseMessage) -> float:
    """Gives the size of a summary's `additional_kwargs` over that of its text."""
    return len(json.dumps(summary.additional_kwargs, ensure_ascii=False)) / len(summary.text)


def measure_record(
    given: Sequence[Conversation], generations: int, trigger: int = TRIGGER_TOKENS
) -> dict[str, float]:
    """Gives the record's size for single conversations, and in one long thread."""
    probe = eager_probe("contextsage")
    single = [record_ratio(summarize(probe, conversation)) for conversation in given]
    thread = LongThread("contextsage", trigger)
    thread.go_on(given, generations)
    return {
        "conversations": len(single),
        "median": round(median(single), 2),
        "worst": round(max(single), 2),
        "generations": len(thread.summaries),
        "at the last generation": round(record_ratio(thread.summaries[-1]), 2),
        "worst of any generation": round(max(map(record_ratio, thread.summaries)), 2),
    }


def read_preferences(path: Path) -> list[str]:
    """Gives the messages that are labelled as instructions."""
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row["text"] for row in rows if row["label"] == "instruction"]


def with_preference(conversation: Conversation, preference: str) -> Conversation:
    """States the preference as near the middle as it can without parting a turn from its answer."""
    places = [
        at
        for at, message in enumerate(conversation)
        if not isinstance(message, ToolMessage)
        and not (at and isinstance(conversation[at - 1], HumanMessage))
    ]
    at = min(places, key=lambda place: abs(place - len(conversation) / 2))
    exchange = [HumanMessage(preference), AIMessage("Understood.")]
    return [*conversation[:at], *exchange, *conversation[at:]]


def measure_preferences(
    system: str,
    given: Sequence[Conversation],
    preferences: Sequence[str],
    *,
    generations: int,
    per_thread: int,
    trigger: int = TRIGGER_TOKENS,
    show_misses: bool = False,
) -> dict[str, float]:
    """Gives the shares of the preferences kept after one compaction, and after a long run."""
    rng, probe = random.Random(0), eager_probe(system)
    stated = [(one, with_preference(rng.choice(given), one)) for one in preferences]
    rng.shuffle(stated)
    lost_at_once = [one for one, host in stated if one not in summarize(probe, host).text]
    lost_later = []
    for start in range(0, len(stated), per_thread):
        thread, group = LongThread(system, trigger), stated[start : start + per_thread]
        for _, host in group:
            thread.play(host)
        thread.go_on(rng.sample(given, len(given)), generations)
        lost_later += [one for one, _ in group if one not in thread.summaries[-1].text]

    figures: dict[str, float] = {"stated": len(stated)}
    for when, lost in (("one compaction", lost_at_once), ("the long run", lost_later)):
        figures[f"kept after {when}"] = round(1 - len(lost) / len(stated), 3)
        if show_misses:
            for one in sorted(lost):
                print(f"lost after {when}: {one}")
    return figures


def _positive(value: str) -> int:
    if int(value) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(value)


def main() -> None:
    parts = ["record", "preferences"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path, help="conversations in OpenAI chat format")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--record-generations", type=_positive, default=300)
    parser.add_argument("--preference-generations", type=_positive, default=30)
    parser.add_argument("--per-thread", type=_positive, default=10, help="preferences in a thread")
    parser.add_argument("--statements", type=Path, default=HELD_OUT, metavar="FILE.tsv")
    parser.add_argument("--misses", action="store_true", help="print the lost preferences")
    args = parser.parse_args()

    found = [dialogue(whole) for path in args.files for whole in conversations(path)]
    given = [one for one in found if any(isinstance(message, AIMessage) for message in one)]
    if not given:
        parser.error("no conversation has an assistant message")
    if not (preferences := read_preferences(args.statements)):
        parser.error(f"{args.statements} has no instruction")
    results = {}
    if "record" in args.only:
        results["record"] = measure_record(given, args.record_generations)
    if "preferences" in args.only:
        results["preferences"] = measure_preferences(
            "contextsage",
            given,
            preferences,
            generations=args.preference_generations,
            per_thread=args.per_thread,
            show_misses=args.misses,
        )
    print(json.dumps(results))


if __name__ == "__main__":
    main()
