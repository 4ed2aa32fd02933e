"""Does search find a message from eight of its words, and the recall tool a value from its label?

    python -m benchmarks.search FILE.jsonl... [--samples 20] [--misses]

Each recorded conversation goes through a real agent that restates no fact (`fact_budget=0`), and
whose summary model writes nothing useful.

top three = searches that put the message among the first three / searches. A query is eight
            distinct words (runs of letters, digits and _) drawn from one message, in random order.
or equal  = the same, but counting another message that holds all eight words as well.
recalled  = needed values that one call with their label brings back / needed values with a label.
            The cases, "needed" and "label" (a JSON key) are those of benchmarks/recall.py. A value
            with several keys is asked for by the first that it had.
tokens    = the mean size of the tool's answers.
"""

import argparse
import random
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.utils import count_tokens_approximately
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.harness import FixedModel
from benchmarks.recall import KEEP, cases, conversations, holds, text
from contextsage import IntelligentSummarizationMiddleware, ProvenanceStore, Recovery
from contextsage.formats.marks import is_recalled
from contextsage.formats.messages import render

_WORDS = 8


class AskingModel(FixedModel):
    """Calls the recall tool once for each of `queries`, all in its next reply."""

    queries: Sequence[str] = ()

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        calls = [
            {"id": uuid.uuid4().hex, "name": "recall", "args": {"query": query}}
            for query in self.queries
        ]
        self.queries = ()
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])


class Session:
    """Runs one thread of an agent that has the recall tool."""

    def __init__(self, store: ProvenanceStore, reranker: str | None = None) -> None:
        self.thread_id, self._model, saver = uuid.uuid4().hex, AskingModel(), InMemorySaver()
        self.recovery = Recovery(store, saver)
        middleware = IntelligentSummarizationMiddleware(
            FixedModel(),
            trigger=("messages", KEEP + 1),
            keep=("messages", KEEP),
            fact_budget=0,
            provenance_store=store,
        )
        self._agent = create_agent(
            self._model,
            [self.recovery.as_tool(reranker=reranker)],
            middleware=[middleware],
            checkpointer=saver,
        )

    def run(
        self, messages: Sequence[BaseMessage], queries: Sequence[str] = ()
    ) -> list[BaseMessage]:
        """Has `messages` compacted, and gives the tool's answer to each of `queries`."""
        self._model.queries = queries
        config = {"configurable": {"thread_id": self.thread_id}}
        state = self._agent.invoke({"messages": messages}, config)
        results = [one for one in state["messages"] if isinstance(one, ToolMessage)]
        answers = [one for one in results if is_recalled(one)]
        if len(answers) != len(queries):
            raise SystemExit("a call of the recall tool failed")
        return answers


def measure_search(store: ProvenanceStore, path: Path, samples: int) -> Counter[str]:
    rng, counts = random.Random(0), Counter()
    for messages in conversations(path):
        words = {}
        for number, message in enumerate(messages):
            message.id = f"m{number}"
            words[message.id] = set(re.findall(r"\w+", render(message).lower()))
        session = Session(store)
        session.run(messages)
        eligible = [name for name, its in words.items() if len(its) >= _WORDS]
        for name in rng.sample(eligible, min(samples, len(eligible))):
            query = rng.sample(sorted(words[name]), _WORDS)
            found = session.recovery.search(session.thread_id, " ".join(query), limit=3)
            counts["searches"] += 1
            counts["top three"] += any(one.message_id == name for one in found)
            counts["or equal"] += any(words[one.message_id].issuperset(query) for one in found)
    return counts


def measure_tool(store: ProvenanceStore, path: Path, show_misses: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for history, old, values in cases(path):
        replaced = text(*history[:old])
        keys = {v: re.search(rf'"(\w+)":\s*"?{re.escape(v)}[",}}]', replaced) for v in values}
        labels = {value: key[1] for value, key in sorted(keys.items()) if key}
        if not labels:
            continue
        queries = sorted(set(labels.values()))
        answers = dict(zip(queries, Session(store).run(history, queries), strict=True))
        counts.update(calls=len(answers), tokens=count_tokens_approximately(answers.values()))
        for value, label in labels.items():
            recalled = holds(answers[label].text, value)
            counts.update(labelled=1, recalled=int(recalled))
            if show_misses and not recalled:
                print(path.stem, label, value)
    return counts


def row(name: str, counts: Counter[str]) -> str:
    def ratio(part: str, whole: str, form: str = ".1%") -> str:
        return format(counts[part] / counts[whole], form) if counts[whole] else "-"

    cells = [
        name,
        f"{counts['searches']:,}",
        ratio("top three", "searches"),
        ratio("or equal", "searches"),
        f"{counts['labelled']:,}",
        ratio("recalled", "labelled"),
        ratio("tokens", "calls", ".0f"),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--samples", type=int, default=20, help="searches in each conversation")
    parser.add_argument("--misses", action="store_true", help="print the values not recalled")
    args = parser.parse_args()
    print("| file | searches | top three | or equal | labelled values | recalled | tokens |")
    print(f"|---|{'--:|' * 6}")
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, ProvenanceStore(f"{folder}/bench.db") as store:
        for path in args.files:
            counts = measure_search(store, path, args.samples)
            counts += measure_tool(store, path, args.misses)
            print(row(path.stem, counts), flush=True)
            total += counts
    print(row("all", total))


if __name__ == "__main__":
    main()
