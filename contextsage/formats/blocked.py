"""Makes and recognizes the result that answers a blocked tool call.

Such results live in users' checkpoints, so the mark must stay readable. docs/formats.md has it.
"""

from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from contextsage.formats.marks import MARK_KEY

_BLOCKED = "blocked"


def make_blocked_result(call: ToolCall, text: str) -> ToolMessage:
    """Answers `call` with an error that is marked as blocked."""
    # In `additional_kwargs`, this key would make every release take the result for a fold.
    artifact = {MARK_KEY: _BLOCKED}
    return ToolMessage(
        text, tool_call_id=call["id"], name=call["name"], status="error", artifact=artifact
    )


def is_blocked(message: BaseMessage) -> bool:
    """Tells whether the middleware gave this result in a tool's place. Its text plays no part."""
    return (
        isinstance(message, ToolMessage)
        and message.status == "error"
        and isinstance(message.artifact, dict)
        and message.artifact.get(MARK_KEY) == _BLOCKED
    )
