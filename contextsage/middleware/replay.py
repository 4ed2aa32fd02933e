"""Sends the replies that predate a compaction in a form that the provider still accepts."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain_core.messages import AnyMessage, BaseMessage

from contextsage._util.steps import Steps
from contextsage.formats.marks import count_stale, is_derived
from contextsage.pipeline.provider_errors import is_missing_reasoning, is_stale_reasoning
from contextsage.pipeline.stale_replies import has_reasoning, without_reasoning, without_response_id

CallModel = Callable[[ModelRequest[Any]], Steps[ModelResponse[Any]]]


class Replay:
    """Changes requests alone, so the saved replies keep their digests.

    Some of Claude's models refuse old thinking blocks and others need them. Only the error tells
    which, since that also depends on the account.

    Attributes:
        refused: None until the provider refuses old reasoning, and then the ID of the last reply
            that had any, or "". The thread remembers it.
    """

    def __init__(self, refused: Any) -> None:
        self.refused: str | None = refused

    def send(
        self, request: ModelRequest[Any], history: Sequence[BaseMessage], call: CallModel
    ) -> Steps[ModelResponse[Any]]:
        """Calls the model, and once more if it wants the reasoning the other way."""
        sent = self._adapt(request, history)
        try:
            return (yield from call(sent))
        except Exception as error:
            if is_stale_reasoning(error) and any(map(is_derived, history)):
                self.refused = next((m.id for m in history[::-1] if has_reasoning(m)), "") or ""
            elif is_missing_reasoning(error):  # the thread has moved to another model
                self.refused = None
            else:
                raise
            again = self._adapt(request, history)
            if _count_reasoning(again) == _count_reasoning(sent):
                raise
        return (yield from call(again))

    def _adapt(
        self, request: ModelRequest[Any], history: Sequence[BaseMessage]
    ) -> ModelRequest[Any]:
        stale = count_stale(history)
        request = _change(request, history[:stale], without_response_id)
        if self.refused is None:
            return request
        # Another system's summary does not say which replies predate it.
        refused = next((at + 1 for at, one in enumerate(history) if one.id == self.refused), 0)
        return _change(request, history[: max(stale, refused)], without_reasoning)


def _change(
    request: ModelRequest[Any],
    messages: Sequence[BaseMessage],
    change: Callable[[AnyMessage], AnyMessage],
) -> ModelRequest[Any]:
    """Other middleware may have added to the request, so the messages are not found by position."""
    if not messages:
        return request
    keys = {message.id or id(message) for message in messages}
    return request.override(
        messages=[change(one) if (one.id or id(one)) in keys else one for one in request.messages]
    )


def _count_reasoning(request: ModelRequest[Any]) -> int:
    return sum(map(has_reasoning, request.messages))
