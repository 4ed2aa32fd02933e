"""Search with the real reranker. `make test-models` downloads it first."""

import subprocess
import sys
from pathlib import Path

import pytest

from contextsage import ModelError
from tests.live.entailment_model import MODEL
from tests.recovery.agents import Chat

pytestmark = [pytest.mark.models, pytest.mark.filterwarnings("default")]

QUESTION = "Which instrument does my daughter play?"
ANSWER = "My daughter has violin lessons on Fridays."
SAID = [
    "My daughter plays outside, so I have time for the plumbing.",
    *["Hm.", "Well.", "So."],
    ANSWER,
    *["Hm.", "Well.", "So."],
    "Ticket TKT-4471 is closed.",
]


@pytest.fixture
def chat(store):
    chat = Chat(store, recall={"reranker": "local"})
    chat.tell(*SAID)
    return chat


async def test_it_finds_by_meaning_what_the_words_rank_lower(chat):
    assert chat.recovery.search("t", QUESTION)[0].text == SAID[0]
    found = chat.recovery.search("t", QUESTION, reranker="local")
    assert found[0].text == ANSWER
    assert await chat.recovery.asearch("t", QUESTION, reranker="local") == found


def test_an_exact_identifier_still_comes_first(chat):
    assert chat.recovery.search("t", f"{QUESTION} TKT-4471", reranker="local")[0].text == SAID[-1]


def test_the_recall_tool_uses_it(chat, caplog):
    assert ANSWER in chat.recall(query=QUESTION).text
    assert "reranker" not in caplog.text


def test_another_kind_of_model_or_a_missing_one_is_named(chat, tmp_path):
    for name, error in ((MODEL, "is no reranker"), (tmp_path, "cannot be loaded")):
        with pytest.raises(ModelError, match=error):
            chat.recovery.search("t", QUESTION, reranker=f"local:{name}")


def test_choosing_it_imports_no_pytorch():
    code = (
        "import sys; from contextsage.search.rerankers import choose_reranker;"
        "choose_reranker('local'); print({'torch', 'transformers'} & {*sys.modules})"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert printed.decode().strip() == "set()"
