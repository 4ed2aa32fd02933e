"""Finds the conversations in a JSON or JSON Lines file in OpenAI chat format."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langchain_core.messages import BaseMessage

from contextsage.cli.files import STANDARD_STREAM, read_json_values
from contextsage.errors import ConfigurationError
from contextsage.formats.openai import read_id, read_message
from contextsage.sources.logs.catalog import Catalog

_ID_FIELDS = ("thread_id", "conversation_id", "id", "custom_id")

_Item = tuple[str, Any]
"""An item is a place in the file, for an error to name, and the JSON value found there."""


def read_conversations(path: Path) -> list[tuple[str, list[BaseMessage]]]:
    """Reads every conversation in a file, or raises an error that names the first fault.

    Each is a name for its thread, and messages whose IDs are unique in it.
    """
    _refuse_log(path)
    stem = "conversation" if path == STANDARD_STREAM else path.stem
    conversations = [
        (name or f"{stem}-{number}", _read_with_unique_ids(items))
        for number, (name, items) in enumerate(_find_conversations(list(read_json_values(path))), 1)
    ]
    if not any(messages for _, messages in conversations):
        raise ConfigurationError(f"{path} holds no messages")
    return conversations


def _refuse_log(path: Path) -> None:
    """A coding agent's log has compactions of its own, which `import` records."""
    if path == STANDARD_STREAM or not path.exists():
        return
    if session := next(iter(Catalog(path).scan().sessions.values()), None):
        raise ConfigurationError(
            f"{path} {'holds' if path.is_dir() else 'is'} a log of "
            f"{session.files[0].format.NAME}: audit its compactions with "
            f"`{shlex.join(['contextsage', 'import', str(path)])}`"
        )


def _find_conversations(items: list[_Item]) -> Iterator[tuple[str | None, list[_Item]]]:
    """Yields each conversation's name and messages.

    `items` are the messages of one conversation, or conversations, or lists of either.
    """
    match items:
        case [(_, {"role": _}), *_]:
            yield None, items
            return
    for place, value in items:
        match value:
            case {"messages": list(messages)} | {"body": {"messages": list(messages)}}:
                yield _name_of(value), _number_items(place, "message", messages)
            case [{"role": _}, *_]:
                yield None, _number_items(place, "message", value)
            case [dict() | [dict(), *_], *_] | []:
                yield from _find_conversations(_number_items(place, "item", value))
            case {"conversations": list(inner)} | {"data": list(inner)}:
                yield from _find_conversations(_number_items(place, "item", inner))
            case _:
                raise ConfigurationError(
                    f"{place}: not a conversation in OpenAI chat format, which is "
                    '{"messages": [{"role": ..., "content": ...}, ...]} or that list alone'
                )


def _number_items(place: str, noun: str, values: list[Any]) -> list[_Item]:
    return [(f"{place}, {noun} {number}", value) for number, value in enumerate(values, 1)]


def _name_of(conversation: dict[str, Any]) -> str | None:
    return next(filter(None, (read_id(conversation.get(name)) for name in _ID_FIELDS)), None)


def _read_with_unique_ids(items: list[_Item]) -> list[BaseMessage]:
    messages: dict[str, BaseMessage] = {}
    for number, (place, fields) in enumerate(items, 1):
        message = read_message(fields, place, from_log=True)
        # LangGraph would let a message overwrite an earlier one that has the same ID.
        message.id = message.id or f"m{number}"
        while message.id in messages:
            message.id += f"-{number}"
        messages[message.id] = message
    return list(messages.values())
