"""Compacts a whole conversation in one step, so that none of it is among the kept messages."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from benchmarks.harness import Probe, middleware
from benchmarks.recall import KEEP


def dialogue(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Leaves out the system prompt, which an agent keeps outside its history."""
    return [message for message in messages if message.type != "system"]


def eager_probe(system: str) -> Probe:
    """Gives an agent that compacts whenever it has more messages than it keeps."""
    return Probe(middleware(system, trigger=("messages", KEEP + 1), keep=("messages", KEEP)))


def small_talk() -> list[BaseMessage]:
    """Gives a new exchange each time, since an agent merges messages that have the same ID."""
    return [HumanMessage("Go on."), AIMessage("Yes.")]


def summary_in(seen: Sequence[BaseMessage]) -> BaseMessage | None:
    """Finds the summary by the mark that LangChain gives it."""
    return next((m for m in seen if m.additional_kwargs.get("lc_source") == "summarization"), None)


def summarize(probe: Probe, messages: Sequence[BaseMessage]) -> BaseMessage:
    """Gives the summary that replaces all the messages, when small talk fills the kept ones."""
    history = [message.model_copy() for message in messages]
    for _ in range(KEEP // 2):
        history += small_talk()
    summary = summary_in(probe.seen(history))
    if summary is None:
        raise SystemExit(f"a conversation of {len(messages)} messages was not summarized")
    return summary
