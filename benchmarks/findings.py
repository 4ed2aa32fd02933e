"""Is a wrong statement in a summary flagged, and a right summary left alone?

    python -m benchmarks.findings FILE.jsonl[.gz] [--conversations FOLDER] [--checker local]

Each line has a faithful `summary`, and its `messages` in OpenAI chat format. In place of those it
may name a `set` and a `line`: that line of FOLDER/<set>.jsonl has them. Each of its `errors` has a
`kind`, and makes the summary false by replacing the text `old` with `new`. In a line without
`errors`, one file name, one hash and one symbol are each changed in a part.

An agent compacts the messages into the summary, and `explain` gives the verdicts.

false alarms   These are the faithful summaries that have a flagged sentence.
flagged        These are the sentences of the faithful summaries that are flagged.
unconfirmed    These are the sentences of the faithful summaries that are unconfirmed.
caught         By kind, these are the errors for which a sentence that they changed is flagged,
               where more sentences are flagged than in the faithful summary.
seconds        This is the time to explain a sentence, once any model is loaded.
"""

import argparse
import json
import random
import re
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.harness import FixedModel
from benchmarks.real_summaries import FILE_NAME, Row, compactions, replaced_messages
from benchmarks.recall import holds, text
from contextsage import (
    Checker,
    CheckerStatus,
    IntelligentSummarizationMiddleware,
    ProvenanceStore,
    Recovery,
    Sentence,
    Verdict,
)

_CHANGES: dict[str, tuple[re.Pattern[str], Callable[[str], str]]] = {
    "file": (FILE_NAME, lambda name: name.replace(".", "_helpers.", 1)),
    "hash": (
        re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,40}\b"),
        lambda digits: f"{digits[:3]}{int(digits[3], 16) ^ 1:x}{digits[4:]}",
    ),
    "symbol": (
        re.compile(r"(?<=`)[A-Za-z][a-z]+(?:[A-Z][a-z]+){2,}(?=[`(])"),
        lambda name: re.sub(r"[A-Z][a-z]+$", "Registry", name),
    ),
}


def read_sources(case: Row, conversations: Path | None) -> list[BaseMessage]:
    """Reads the case's own messages, or those of the conversation that it names."""
    if "messages" not in case:
        if conversations is None:
            raise SystemExit("a line has no messages, so --conversations is needed")
        rows = compactions(conversations / f"{case['set']}.jsonl")
        case = next(islice(rows, case["line"] - 1, None))
    return replaced_messages(case)


def falsify(case: Row, sources: Sequence[BaseMessage]) -> Iterator[tuple[str, str]]:
    """Yields the kind of each error, and the summary that has it."""
    summary = case["summary"]
    if "errors" in case:
        yield from (
            (one["kind"], summary.replace(one["old"], one["new"])) for one in case["errors"]
        )
        return
    said, rng = text(*sources), random.Random(summary)
    for kind, (pattern, change) in _CHANGES.items():
        values = pattern.finditer(summary)
        if real := [one for one in values if holds(said, one[0]) and change(one[0]) not in said]:
            chosen = rng.choice(real)
            yield kind, summary[: chosen.start()] + change(chosen[0]) + summary[chosen.end() :]


def explain(
    store: ProvenanceStore, sources: Sequence[BaseMessage], summary: str, checker: Checker | None
) -> tuple[Sequence[Sentence], float]:
    """Gives the summary's sentences, and the seconds that it took to explain them."""
    saver, thread_id = InMemorySaver(), uuid.uuid4().hex
    layer = IntelligentSummarizationMiddleware(
        FixedModel(reply=summary),
        trigger=("messages", 3),
        keep=("messages", 1),
        maximum_context_tokens=2_000_000,
        provenance_store=store,
    )
    agent = create_agent(FixedModel(), middleware=[layer], checkpointer=saver)
    history = [*sources, AIMessage("Yes."), HumanMessage("Go on.")]
    agent.invoke({"messages": history}, {"configurable": {"thread_id": thread_id}})
    [record], started = store.history(thread_id), time.perf_counter()
    explanation = Recovery(store, saver).explain(record.summary_id, checker=checker)
    # A check that was cut short would pass for a precise one.
    if checker and explanation.checker_status is not CheckerStatus.COMPLETE:
        raise SystemExit("the checker did not finish")
    return explanation.sentences, time.perf_counter() - started


def measure(
    cases: Iterable[Row],
    checker: Checker | None = None,
    conversations: Path | None = None,
    show: bool = False,
) -> dict[str, Any]:
    """Gives each count as [count, out of]."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])

    def count(name: str, hits: int, among: int = 1) -> None:
        counts[name] = [counts[name][0] + hits, counts[name][1] + among]

    def tell(title: str, sentences: Iterable[Sentence]) -> None:
        for one in sentences if show else ():
            print(f"{title}: {one.text}\n    {one.reason}", flush=True)

    def having(verdict: Verdict, sentences: Iterable[Sentence]) -> list[Sentence]:
        return [one for one in sentences if one.verdict is verdict]

    seconds = 0.0
    with tempfile.TemporaryDirectory() as folder, ProvenanceStore(Path(folder, "x.db")) as store:
        explain(store, [HumanMessage("Load the model.")], "The model is loaded.", checker)
        for case in cases:
            summary, sources = case["summary"], read_sources(case, conversations)
            right, taken = explain(store, sources, summary, checker)
            alarms, seconds = having(Verdict.FLAGGED, right), seconds + taken
            count("false alarms", bool(alarms))
            count("flagged", len(alarms), len(right))
            count("unconfirmed", len(having(Verdict.UNCONFIRMED, right)), len(right))
            tell("false alarm", alarms)
            for kind, wrong in falsify(case, sources):
                flagged = having(Verdict.FLAGGED, explain(store, sources, wrong, checker)[0])
                new = [one for one in flagged if one.text not in summary]
                count(f"caught, {kind}", len(flagged) > len(alarms) and bool(new))
                tell(kind, new)
    if not counts:
        raise SystemExit("there are no summaries")
    return {**counts, "seconds": round(seconds / max(counts["flagged"][1], 1), 3)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="summaries, one a line")
    parser.add_argument("--conversations", type=Path, help="the folder of the sets")
    parser.add_argument("--checker", help="local, local:NAME or PROVIDER:MODEL; by default none")
    parser.add_argument("--show", action="store_true", help="print the flagged sentences")
    args = parser.parse_args()
    checker = Checker(args.checker, timeout=3_600, max_sentences=10_000) if args.checker else None
    print(json.dumps(measure(compactions(args.file), checker, args.conversations, args.show)))


if __name__ == "__main__":
    main()
