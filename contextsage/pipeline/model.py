"""Calls whatever writes for us: a chat model, a runnable or the caller's own function."""

import asyncio
import inspect
import random
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, Protocol, TypeVar

from langchain_core import exceptions
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.base import coerce_to_runnable
from langchain_core.runnables.config import ensure_config, merge_configs
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphBubbleUp
from pydantic import BaseModel

from contextsage._util.background import call_in_own_form
from contextsage._util.steps import Steps, pause
from contextsage.errors import ConfigurationError, ModelError
from contextsage.pipeline.budget import DEFAULT_CONTEXT_TOKENS, ContextBudget
from contextsage.pipeline.chat_models import (
    find_chat_model,
    find_window,
    has_async_form,
    load_chat_model,
    structure_output,
)
from contextsage.pipeline.meter import ModelMeter, read_name
from contextsage.pipeline.provider_errors import is_overflow
from contextsage.pipeline.replies import UnusableReplyError, read_reply

T = TypeVar("T")

ATTEMPTS = 3
FIRST_PAUSE_SECONDS = 0.5

# These are not failures of the model, so they are neither retried nor replaced by a fallback.
_PASSED_THROUGH = (GraphBubbleUp, exceptions.ExpectedCancellation, ConfigurationError)


class GenerateTextFn(Protocol):
    """Your own call to a model. `model` is whatever you gave the primitive, untouched."""

    def __call__(self, *, model: Any, system: str, prompt: str) -> str | Awaitable[str]:
        """Returns the model's reply. Only the async twins can use an async function."""


class GenerateObjectFn(Protocol):
    """Your own call to a model for an object. It gets `model` as `GenerateTextFn` does."""

    def __call__(self, *, model: Any, system: str, prompt: str, schema: type[BaseModel]) -> Any:
        """Returns an instance of `schema`, or a dict or JSON text of one."""


class ModelCaller(NamedTuple):
    """Anything that answers a prompt, as a runnable."""

    runnable: Runnable[Any, Any]
    argument: str
    """This is the argument that the caller passed it as, for errors to name."""
    budget: ContextBudget
    takes_prompts: bool = True
    """It is false of a summarizer that is given the messages themselves."""
    model_name: str | None = None
    """This is the name that the caller gave beside a function of their own."""
    meter: ModelMeter | None = None

    @classmethod
    def from_summarizer(cls, summarizer: Any, argument: str = "summarizer") -> "ModelCaller":
        """Wraps a chat model, a model's name, or a runnable or function that takes messages."""
        if isinstance(summarizer, str) or find_chat_model(summarizer):
            model = load_chat_model(summarizer, argument)
            return cls(model, argument, _budget_of(model))
        if not (isinstance(summarizer, Runnable) or callable(summarizer)):
            kind = type(summarizer).__name__
            raise ConfigurationError(
                f"{argument} must be a model, runnable or function, not {kind}"
            )
        if inspect.iscoroutinefunction(summarizer):
            summarizer = RunnableLambda(
                _refuse_sync, summarizer, name=getattr(summarizer, "__name__", None)
            )
        return cls(coerce_to_runnable(summarizer), argument, _budget_of(None), takes_prompts=False)

    @classmethod
    def from_generate(
        cls, model: Any, generate: Callable[..., Any] | None, schema: type[BaseModel] | None = None
    ) -> "ModelCaller":
        """Wraps a primitive's `generate`, else its `model`. Either takes chat messages."""
        if generate is not None:
            extras = {"schema": schema} if schema else {}
            runnable = _wrap_generate(generate, model=model, **extras)
            name = model if isinstance(model, str) else None
            return cls(runnable, "generate", _budget_of(model), model_name=name)
        if model is None:
            raise ConfigurationError("pass a model, or a generate function")
        model = load_chat_model(model)
        try:
            runnable = structure_output(model, schema) if schema else model
        except NotImplementedError:
            raise ConfigurationError(
                f"{type(model).__name__} has no structured output; "
                "pass generate=generate_object_from(model) to ask it for JSON"
            ) from None
        return cls(runnable, "model", _budget_of(model))

    def with_meter(self, meter: ModelMeter, prompt: str | None) -> "ModelCaller":
        """Returns a caller whose calls `meter` hears of. They all follow the same `prompt`."""
        meter.model, meter.prompt = read_name(self.model_name), prompt
        return self._replace(meter=meter)

    def ask_for_text(self, prompt: Any) -> Steps[str]:
        """Makes one attempt at a reply. An empty or unusable one is a `ModelError`."""
        reply = yield from invoke_quietly(self.runnable, prompt, self.meter)
        if not isinstance(reply, BaseMessage | str | None):
            raise ConfigurationError(f"{self.argument} must return str, not {type(reply).__name__}")
        if not (text := read_reply(reply or "")):
            raise ModelError("it returned no text")
        return text


def invoke_quietly(
    runnable: Runnable[Any, T], given: Any, meter: ModelMeter | None = None
) -> Steps[T]:
    """Calls `runnable`, keeping its tokens out of the agent's stream."""
    config: RunnableConfig = {"tags": [TAG_NOSTREAM], "metadata": {"lc_source": "summarization"}}
    if meter:  # on its own, it would replace the run's tracers
        config = merge_configs(
            config, {"callbacks": ensure_config().get("callbacks")}, {"callbacks": [meter]}
        )
    return call_in_own_form(
        lambda: runnable.invoke(given, config),
        lambda: runnable.ainvoke(given, config),
        is_async=has_async_form(runnable),
    )


def retry(attempt: Callable[[], Steps[T]], attempts: int = ATTEMPTS) -> Steps[T]:
    """Repeats `attempt` while its errors may pass. The last becomes the cause of a `ModelError`."""
    failures = 0
    while True:
        try:
            return (yield from attempt())
        except _PASSED_THROUGH:
            raise
        except Exception as error:
            failures += 1
            if failures == attempts or not _may_pass(error):
                # A provider's message can quote the prompt, so only ours is repeated.
                cause = error if isinstance(error, ModelError) else type(error).__name__
                raise ModelError(f"the model call failed: {cause}") from error
        yield from pause(FIRST_PAUSE_SECONDS * 2 ** (failures - 1) * random.uniform(0.5, 1))


def _may_pass(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelError | UnusableReplyError):
        return error.is_retryable
    return not is_overflow(error)


def _budget_of(model: object) -> ContextBudget:
    return ContextBudget.of(find_window(model) or DEFAULT_CONTEXT_TOKENS)


def _refuse_sync(_: object) -> None:
    raise ConfigurationError("summarizer is async, so run the agent with ainvoke or astream")


def _split_chat(chat: list[BaseMessage]) -> dict[str, str]:
    """A function takes one prompt, so the turns of a revision are joined."""
    system, *turns = (str(message.text) for message in chat)
    return {"system": system, "prompt": "\n\n".join(turns)}


def _wrap_generate(function: Callable[..., Any], **fixed: Any) -> Runnable[Any, Any]:
    """As a runnable, the function hands the tag that mutes streaming to the calls inside it."""
    keywords = list(dict.fromkeys(["model", "system", "prompt", *fixed]))
    try:
        inspect.signature(function).bind(**dict.fromkeys(keywords))
    except TypeError:
        raise ConfigurationError(
            f"generate must be a function that takes the keyword arguments {', '.join(keywords)}"
        ) from None

    def call(chat: list[BaseMessage]) -> Any:
        reply = function(**_split_chat(chat), **fixed)
        if inspect.isawaitable(reply):
            if inspect.iscoroutine(reply):
                reply.close()
            raise ConfigurationError(
                "generate is async, so await the twin whose name starts with `a`"
            )
        return reply

    async def acall(chat: list[BaseMessage]) -> Any:
        twin = getattr(function, "acall", None)
        chosen = twin if inspect.iscoroutinefunction(twin) else function
        # Only its result tells whether a function is async, and a plain one may block.
        reply = await asyncio.to_thread(chosen, **_split_chat(chat), **fixed)
        return await reply if inspect.isawaitable(reply) else reply

    return RunnableLambda(call, acall, name="generate")
