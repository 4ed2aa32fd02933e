"""Notes which model wrote a compaction's text, and the tokens that it reported."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult


class ModelMeter(BaseCallbackHandler):
    """Hears of every LangChain model that is called for one compaction, however it is wrapped.

    Attributes:
        model: The name under which the last model that answered was asked, else the first's.
        response_model: The name that the provider gave in that answer.
        prompt: The prompt's template or instructions, if they are ours to know.
    """

    run_inline = True

    def __init__(self) -> None:
        self.model: str | None = None
        self.provider: str | None = None
        self.response_model: str | None = None
        self.prompt: str | None = None
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self._asked: dict[UUID, tuple[str | None, str | None]] = {}

    def copy_from(self, other: "ModelMeter") -> None:
        """Takes over what another heard, for a text that was written ahead of time."""
        vars(self).update(vars(other))

    def on_chat_model_start(
        self, *_: Any, run_id: UUID, metadata: dict[str, Any] | None = None, **__: Any
    ) -> None:
        """Notes whom the call asks."""
        known = metadata or {}
        asked = read_name(known.get("ls_model_name")), read_name(known.get("ls_provider"))
        if not self._asked:
            self.model, self.provider = asked[0] or self.model, asked[1]
        self._asked[run_id] = asked

    on_llm_start = on_chat_model_start

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        """Adds the reply's usage. One that is not used afterwards was paid for all the same."""
        replies = (getattr(one, "message", None) for its in response.generations for one in its[:1])
        for reply in filter(None, replies):
            names = (reply.response_metadata.get(field) for field in ("model_name", "model"))
            self.response_model = next(filter(None, map(read_name, names)), None)
            if usage := getattr(reply, "usage_metadata", None):
                self.input_tokens = (self.input_tokens or 0) + usage["input_tokens"]
                self.output_tokens = (self.output_tokens or 0) + usage["output_tokens"]
        name, self.provider = self._asked.get(run_id, (None, None))
        self.model = name or self.response_model or self.model


def read_name(name: object) -> str | None:
    """Returns a model's or a provider's name, if it is text that a store can hold."""
    return name if isinstance(name, str) and name and name.isprintable() else None
