"""Does search find the message that answers a natural question about a long chat?

    python -m benchmarks.chat_search FILE.json [--reranker local] [--no-names] [--recall]

The file has the form of LoCoMo's: a list of chats, each with `conversation`, whose `session_N` list
turns with `speaker`, `dia_id` and `text`, and with `qa`, whose questions name their `evidence`.
Each chat goes through a real agent that compacts it, and a turn is written as "Speaker: text".

top five = questions with any of their evidence among the first five results / questions. One that
           names no turn of its chat is left out.
recalled = questions with any of their evidence quoted in one answer of the recall tool / questions.
ms       = the mean CPU time of a search, after the first of its chat.
"""

import argparse
import json
import re
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from benchmarks.search import Session
from contextsage import ProvenanceStore

_SESSION = re.compile(r"session_\d+")


def read_turns(conversation: dict[str, Any], has_names: bool) -> list[BaseMessage]:
    """Makes the first speaker the user, and the other the assistant."""
    sessions = sorted(filter(_SESSION.fullmatch, conversation), key=lambda one: int(one[8:]))
    turns = [turn for name in sessions for turn in conversation[name]]
    return [
        (HumanMessage if turn["speaker"] == turns[0]["speaker"] else AIMessage)(
            f"{turn['speaker']}: {turn['text']}" if has_names else turn["text"], id=turn["dia_id"]
        )
        for turn in turns
    ]


def measure(
    chats: list[dict[str, Any]], reranker: str | None, *, has_names: bool, with_tool: bool
) -> dict[str, Counter[str]]:
    """Returns the counts of each category of question."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder, ProvenanceStore(f"{folder}/bench.db") as store:
        for chat in chats:
            messages = read_turns(chat["conversation"], has_names)
            numbers = {message.id: number for number, message in enumerate(messages, 1)}
            asked = [one for one in chat["qa"] if numbers.keys() & one.get("evidence", ())]
            session = Session(store, reranker)
            session.run(messages)
            session.recovery.search(session.thread_id, "hello", reranker=reranker)
            for one in asked:
                started = time.process_time()
                found = session.recovery.search(
                    session.thread_id, one["question"], limit=5, reranker=reranker
                )
                its = counts[str(one.get("category", "-"))]
                its["microseconds"] += round((time.process_time() - started) * 1e6)
                its["questions"] += 1
                its["top five"] += any(hit.message_id in one["evidence"] for hit in found)
            questions = [one["question"] for one in asked]
            answers = session.run([HumanMessage("Look these up.")], questions) if with_tool else []
            for one, answer in zip(asked, answers, strict=False):
                headings = (f"\n[message {numbers.get(name)}," for name in one["evidence"])
                counts[str(one.get("category", "-"))].update(
                    calls=1, recalled=int(any(heading in answer.text for heading in headings))
                )
    return counts


def row(name: str, counts: Counter[str]) -> str:
    questions = counts["questions"]
    recalled = f"{counts['recalled'] / counts['calls']:.1%}" if counts["calls"] else "-"
    return (
        f"| {name} | {questions:,} | {counts['top five'] / questions:.1%} | {recalled} "
        f"| {counts['microseconds'] / questions / 1000:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--reranker", help="local, or local:MODEL")
    parser.add_argument("--no-names", action="store_true", help="leave the speakers' names out")
    parser.add_argument("--recall", action="store_true", help="ask the recall tool too")
    args = parser.parse_args()
    chats = json.loads(args.file.read_text(encoding="utf-8"))
    counts = measure(chats, args.reranker, has_names=not args.no_names, with_tool=args.recall)
    if not counts:
        parser.error("no question names a turn of its chat as evidence")
    print("| category | questions | top five | recalled | ms |\n|---|--:|--:|--:|--:|")
    for name in sorted(counts):
        print(row(name, counts[name]))
    print(row("all", sum(counts.values(), Counter())))


if __name__ == "__main__":
    main()
