"""Messages as the text of a prompt.

LangChain's own rendering passes an earlier summary off as the user's words, spends tokens on
call IDs, and takes three times as long.
"""

import json
from collections.abc import Iterable
from xml.sax.saxutils import escape

from langchain_core.messages import AIMessage, BaseMessage

from contextsage.messages import content_text, role_of

_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def transcript_text(messages: Iterable[BaseMessage]) -> str:
    """Escaped, so that a tool's output cannot pose as the user."""
    return "\n".join(map(_element, messages))


def _element(message: BaseMessage) -> str:
    text = escape(content_text(message))
    if isinstance(message, AIMessage):
        for call in message.tool_calls:
            text += f"<call>{escape(call['name'] + ' ' + _as_json(call['args']))}</call>"
    return f'<message type="{role_of(message)!s}">{text}</message>'
