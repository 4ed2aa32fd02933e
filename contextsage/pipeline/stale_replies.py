"""Frees the replies that a compaction kept from what ties them to the history before it."""

from typing import TypeVar

from langchain_core.messages import AIMessage, BaseMessage

from contextsage.formats.blocks import is_reasoning

Message = TypeVar("Message", bound=BaseMessage)


def without_response_id(message: Message) -> Message:
    """With that ID, OpenAI would go on from its own copy of the history, which has no summary."""
    metadata = message.response_metadata
    if not str(metadata.get("id")).startswith("resp_"):
        return message
    rest = {key: value for key, value in metadata.items() if key != "id"}
    return message.model_copy(update={"response_metadata": rest})


def without_reasoning(message: Message) -> Message:
    """Claude signs a thinking block together with all that came before it."""
    if not has_reasoning(message):
        return message
    rest = [block for block in message.content if not is_reasoning(block)]
    return message.model_copy(update={"content": rest or ""})


def has_reasoning(message: BaseMessage) -> bool:
    """Tells whether the message is a reply with a block of reasoning."""
    blocks = message.content if isinstance(message.content, list) else ()
    return isinstance(message, AIMessage) and any(map(is_reasoning, blocks))
