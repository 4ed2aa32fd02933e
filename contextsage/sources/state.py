"""Reads the messages of a graph's state, and the summaries that it keeps beside them."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    convert_to_messages,
)

from contextsage.errors import ConfigurationError
from contextsage.formats.json_values import dump_json
from contextsage.formats.making import CUSTOM_PRODUCER
from contextsage.formats.messages import as_summary, content_text
from contextsage.sources.base import SideSummary

_DEEPAGENTS_KEY = "_summarization_event"
_DEEPAGENTS_NARRATIVE = re.compile(r"\n<summary>\n(.*)\n</summary>\s*\Z", re.DOTALL)
_LANGMEM_OPENING = "Summary of the conversation so far: "


@dataclass(frozen=True)
class StateKeys:
    """Names the keys of a graph's state that hold its messages and a hand-built summary."""

    messages: str = "messages"
    summary: str | None = "summary"

    def __post_init__(self) -> None:
        if not (isinstance(self.messages, str) and self.messages):
            raise ConfigurationError(f"messages_key must be a key's name, not {self.messages!r}")
        if not isinstance(self.summary, str | None):
            raise ConfigurationError(f"summary_key must be a key's name, not {self.summary!r}")

    def read_side_summary(
        self, values: Mapping[str, Any], messages: Sequence[BaseMessage], written: Collection[str]
    ) -> SideSummary | None:
        """Finds the summary among a state's `values`, of which the last step wrote `written`."""
        if side := _read_deepagents(values, messages) or _read_langmem(values, messages):
            return side
        kept = values.get(self.summary) if self.summary else None
        if not (text := _read_text(kept)).strip():
            return None
        summary = as_summary(HumanMessage(text, id=None))
        return SideSummary(summary, CUSTOM_PRODUCER, is_fresh=self.summary in written)


def as_messages(stored: object) -> list[BaseMessage]:
    """Returns no messages for other values, which another graph may keep under that name."""
    if not isinstance(stored, list):
        return []
    if all(issubclass(kind, BaseMessage) for kind in set(map(type, stored))):
        return _separate(stored)
    messages = [one if isinstance(one, BaseMessage) else _convert(one) for one in stored]
    found = [one for one in messages if one is not None]
    return _separate(found) if len(found) == len(messages) else []


def _separate(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """Equal messages without IDs may be decoded as one object, though they were said twice."""
    if len(set(map(id, messages))) == len(messages):
        return list(messages)
    first = {id(one): at for at, one in reversed(list(enumerate(messages)))}
    return [
        one if first[id(one)] == at else one.model_copy(deep=True)
        for at, one in enumerate(messages)
    ]


def _convert(stored: Any) -> BaseMessage | None:
    """A state without a reducer keeps whatever it is given, such as one provider's own dicts."""
    try:
        return convert_to_messages([stored])[0]
    except (AttributeError, LookupError, NotImplementedError, TypeError, ValueError):
        if not (isinstance(stored, dict) and "role" in stored):
            return None
    content = stored.get("content")
    text = content if isinstance(content, str) else dump_json(stored)
    return ChatMessage(content=text, role=str(stored["role"]), id=None)


def _read_text(kept: object) -> str:
    """A node may keep a reply's text, its content blocks, or the whole reply."""
    match kept:
        case str():
            return kept
        case BaseMessage():
            return content_text(kept)
        case list():
            return content_text(HumanMessage([one for one in kept if isinstance(one, str | dict)]))
    return ""


def _read_deepagents(
    values: Mapping[str, Any], messages: Sequence[BaseMessage]
) -> SideSummary | None:
    """Its summarizer changes no message. It shows the model a summary, and all after a cutoff."""
    match values.get(_DEEPAGENTS_KEY):
        case {"cutoff_index": int(cutoff), "summary_message": kept} if found := as_messages([kept]):
            wrapped = _DEEPAGENTS_NARRATIVE.search(content_text(found[0]))
            summary = as_summary(found[0], wrapped.span(1) if wrapped else None)
            covered = range(min(cutoff, len(messages)))
            return SideSummary(summary.model_copy(update={"id": None}), "deepagents", covered)
    return None


def _read_langmem(values: Mapping[str, Any], messages: Sequence[BaseMessage]) -> SideSummary | None:
    """Its node keeps a `RunningSummary` under `context`, and callers of its function anywhere."""
    for value in (_read_field(values.get("context"), "running_summary"), *values.values()):
        ids = _read_field(value, "summarized_message_ids")
        content = _read_field(value, "summary")
        if not (isinstance(ids, set | list) and isinstance(content, str | list)):
            continue
        summary, replaced = as_summary(HumanMessage(content, id=None)), set(ids)
        text = content_text(summary)
        # With `messages` as its output key, the node writes a new copy each time that it runs.
        copies = [
            at
            for at, one in enumerate(messages)
            if isinstance(one, SystemMessage)
            and (one.text.startswith(_LANGMEM_OPENING) or (text and text in one.text))
        ]
        covered = [at for at, one in enumerate(messages) if one.id in replaced]
        return SideSummary(summary, "langmem", covered, copies)
    return None


def _read_field(holder: object, name: str) -> object:
    """A dataclass comes back as a dict if its package is missing, or from a server."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
