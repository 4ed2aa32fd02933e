"""Loads a chat model, and finds out about it through whatever wraps it."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, cast

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import BaseOutputParser
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import (
    Runnable,
    RunnableLambda,
    RunnableSequence,
    RunnableWithFallbacks,
)
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.configurable import DynamicRunnable
from pydantic import BaseModel

from contextsage.errors import ConfigurationError

ChatModel: TypeAlias = Runnable[LanguageModelInput, AIMessage]
"""This is a chat model, bare or wrapped by the likes of `bind` and `with_fallbacks`."""


def load_chat_model(model: object, argument: str = "model") -> ChatModel:
    """Gives the model that the caller passed or named as `argument`."""
    if find_chat_model(model):
        return cast(ChatModel, model)
    if not isinstance(model, str):
        kind = type(model).__name__
        raise ConfigurationError(f"{argument} must be a chat model or its name, not {kind}")
    try:
        return init_chat_model(model)
    except Exception as error:  # each provider has its own error for a missing package or key
        raise ConfigurationError(f"{argument} {model!r} cannot be loaded: {error}") from error


def find_chat_model(model: object) -> BaseChatModel | None:
    """Gives the chat model that `model` calls first, if it is one."""
    *_, inner = _unwrap(model)
    # What `init_chat_model` makes configurable passes on the attributes of its default model.
    is_model = isinstance(inner, Runnable) and hasattr(inner, "_get_ls_params")
    return cast(BaseChatModel, inner) if is_model and hasattr(inner, "bind_tools") else None


def find_window(model: object) -> int | None:
    """Gives the tokens that the model takes in one request, if it says."""
    profile = getattr(find_chat_model(model), "profile", None) or {}
    stated = (profile.get("max_input_tokens"), find_silent_window(model))
    return min((tokens for tokens in stated if isinstance(tokens, int)), default=None)


def find_silent_window(model: object) -> int | None:
    """Gives Ollama's `num_ctx`, beyond which it cuts a request and reports no error."""
    bound = (one.kwargs for one in _unwrap(model) if isinstance(one, RunnableBindingBase))
    options: Any = next((one["options"] for one in bound if "options" in one), None)
    own = getattr(find_chat_model(model), "num_ctx", None)
    tokens = options.get("num_ctx") if isinstance(options, Mapping) else own
    return tokens if isinstance(tokens, int) and tokens > 0 else None


def has_async_form(runnable: object) -> bool:
    """Tells whether `ainvoke` does more than to run the sync form in the loop's executor."""
    *_, inner = _unwrap(runnable)
    if isinstance(inner, RunnableSequence):
        return any(map(has_async_form, inner.steps))
    if isinstance(inner, RunnableLambda):
        return hasattr(inner, "afunc")
    if isinstance(inner, BaseChatModel):
        return type(inner)._agenerate is not BaseChatModel._agenerate
    if isinstance(inner, BasePromptTemplate | BaseOutputParser):
        return False
    return isinstance(inner, Runnable) and type(inner).ainvoke is not Runnable.ainvoke


def structure_output(model: Any, schema: type[BaseModel]) -> Runnable[Any, Any]:
    """Asks the model for instances of `schema`. Not every wrapper passes that method on."""
    if isinstance(model, RunnableWithFallbacks):
        first, *others = (structure_output(one, schema) for one in model.runnables)
        return first.with_fallbacks(others, exceptions_to_handle=model.exceptions_to_handle)
    if isinstance(model, RunnableBindingBase):
        return structure_output(model.bound, schema).with_config(model.config)
    structured: Runnable[Any, Any] = model.with_structured_output(schema)
    return structured


def _unwrap(model: object) -> Iterator[object]:
    yield model
    if isinstance(model, RunnableBindingBase):
        yield from _unwrap(model.bound)
    elif isinstance(model, RunnableWithFallbacks):
        yield from _unwrap(model.runnable)
    elif isinstance(model, DynamicRunnable):
        yield from _unwrap(model.default)
