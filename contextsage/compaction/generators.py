"""The caller's `model` or `generate`, as steps that the pipeline can run."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from pydantic import BaseModel

from contextsage.errors import ConfigurationError
from contextsage.steps import Steps
from contextsage.summary.asking import chat_model, invoked
from contextsage.summary.window import DEFAULT_CONTEXT_TOKENS, Window, profile_tokens


class GenerateTextFn(Protocol):
    """Your own call to a model. `model` is whatever you gave the primitive, untouched."""

    def __call__(self, *, model: Any, system: str, prompt: str) -> str | Awaitable[str]:
        """The model's reply. Only the async twins can use an async function."""


class GenerateObjectFn(Protocol):
    """Like `GenerateTextFn`, for an object."""

    def __call__(self, *, model: Any, system: str, prompt: str, schema: type[BaseModel]) -> Any:
        """An instance of `schema`, or a dict or JSON text of one."""


class Generator:
    """Calls `generate` if there is one, and else the chat model."""

    def __init__(self, model: Any, generate: Callable[..., Any] | None, *extras: str) -> None:
        if generate is not None:
            _check_function(generate, ["model", "system", "prompt", *extras])
        elif model is None:
            raise ConfigurationError("pass a model, or a generate function")
        self._model = model if generate else chat_model(model)
        self._generate = generate

    @property
    def room(self) -> int:
        """The tokens that one prompt may take."""
        stated = profile_tokens(self._model) if isinstance(self._model, BaseChatModel) else None
        return Window.of(stated or DEFAULT_CONTEXT_TOKENS).available

    def text(self, system: str, prompt: str) -> Steps[str]:
        """One attempt at a reply."""
        if self._generate:
            reply = yield from self._called(self._generate, system=system, prompt=prompt)
        else:
            reply = yield from invoked(self._model, as_chat(system, prompt))
        if isinstance(reply, BaseMessage):
            return str(reply.text)
        if not isinstance(reply, str | None):
            raise ConfigurationError(f"generate must return str, not {type(reply).__name__}")
        return reply or ""

    def structured(self, system: str, prompt: str, schema: type[BaseModel]) -> Steps[Any]:
        """One attempt at an object, which is not validated yet."""
        if self._generate:
            return self._called(self._generate, system=system, prompt=prompt, schema=schema)
        try:
            model = self._model.with_structured_output(schema)
        except NotImplementedError:
            raise ConfigurationError(
                f"{type(self._model).__name__} has no structured output; "
                "pass generate=generate_object_from(model) to ask it for JSON"
            ) from None
        return invoked(model, as_chat(system, prompt))

    def _called(self, function: Callable[..., Any], **arguments: Any) -> Steps[Any]:
        def call(given: dict[str, Any]) -> Any:
            reply = function(model=self._model, **given)
            if inspect.isawaitable(reply):
                if inspect.iscoroutine(reply):
                    reply.close()
                raise ConfigurationError(
                    "generate is async, so await the twin whose name starts with `a`"
                )
            return reply

        async def acall(given: dict[str, Any]) -> Any:
            twin = getattr(function, "acall", None)
            chosen = twin if inspect.iscoroutinefunction(twin) else function
            # Only its result tells whether a function is async, and a plain one may block.
            reply = await asyncio.to_thread(chosen, model=self._model, **given)
            return await reply if inspect.isawaitable(reply) else reply

        # As a runnable, it hands the tag that mutes streaming to the LangChain calls inside it.
        return invoked(RunnableLambda(call, acall, name="generate"), arguments)


def as_chat(system: str, prompt: str) -> list[BaseMessage]:
    """The two texts for a chat model."""
    return [SystemMessage(system), HumanMessage(prompt)]


def _check_function(generate: Callable[..., Any], keywords: list[str]) -> None:
    try:
        inspect.signature(generate).bind(**dict.fromkeys(keywords))
    except TypeError:
        raise ConfigurationError(
            f"generate must be a function that takes the keyword arguments {', '.join(keywords)}"
        ) from None
