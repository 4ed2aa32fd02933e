"""A small real model writes the summaries, and our flags are checked against its text.

CONVERSATIONS names JSON Lines files in OpenAI chat format; the first few of each are used.
"""

import json
import os
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage, convert_to_messages

from contextsage.formats.fingerprints import normalize
from contextsage.formats.marks import mark_of
from contextsage.formats.messages import render
from tests.middleware.conftest import Rig
from tests.support import scripted

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERSATIONS_PER_FILE = 3
FILES = [Path(name).resolve() for name in os.environ.get("CONVERSATIONS", "").split()]

pytestmark = [pytest.mark.live, pytest.mark.filterwarnings("default")]


@pytest.fixture(scope="module")
def small_model():
    import transformers

    transformers.set_seed(0)
    generate = transformers.pipeline("text-generation", MODEL)

    def answer(prompt):
        chat = [{"role": "user", "content": prompt[0].text}]
        [result] = generate(chat, max_new_tokens=160, do_sample=True, temperature=0.8)
        return result["generated_text"][-1]["content"]

    return scripted(answer, profile={"max_input_tokens": 8_192})


def conversations():
    assert FILES, "Name the files: make test-live CONVERSATIONS='one.jsonl two.jsonl'"
    for path in FILES:
        with path.open(encoding="utf-8-sig") as lines:
            for line in islice(lines, CONVERSATIONS_PER_FILE):
                said = convert_to_messages(json.loads(line)["messages"])
                yield [message for message in said if message.type != "system"][:24]


def holds(text, value):
    return re.search(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", text) is not None


def test_the_flags_agree_with_what_the_model_wrote(small_model, store):
    totals = Counter()
    for number, said in enumerate(conversations()):
        agent = Rig(
            "sync", store, writer=small_model, trigger=("messages", 5), keep=("messages", 2)
        )
        last_reply = max(at for at, message in enumerate(said) if isinstance(message, AIMessage))
        summary = agent.send(said[:last_reply], f"live-{number}")[0]
        written = summary.text[slice(*mark_of(summary).narrative)]
        sources = [render(one.message) for one in agent.recovery.messages(summary.id)]
        source_text = "\n".join(sources).casefold()
        totals["summaries"] += 1

        for fact in store.compaction(summary.id).facts:
            if fact.disposition == "unsourced":
                value = summary.text[slice(*fact.summary_span)]
                print(f"invented in conversation {number}: {value}")
                assert value in written
                assert not holds(source_text, normalize(value))
                totals["invented"] += 1
                continue
            totals[f"must-keep, {fact.disposition}"] += 1
            spellings = {sources[at.position][at.start : at.end] for at in fact.mentions}
            if fact.kind == "value" and fact.disposition != "dropped":
                place = written if fact.disposition == "summarized" else summary.text
                assert any(holds(place, value) for value in spellings), spellings
            if fact.kind == "value" and fact.disposition != "summarized":
                assert not all(holds(written, value) for value in spellings), spellings

    print(json.dumps(totals, indent=2, sort_keys=True))
    assert totals["summaries"]
