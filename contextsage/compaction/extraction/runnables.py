"""A LangChain runnable or agent in the role of a `GenerateObjectFn`."""

import json
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.runnables import Runnable
from pydantic import BaseModel

from contextsage._util.steps import Steps, arun, run
from contextsage.errors import ConfigurationError
from contextsage.pipeline.model import GenerateObjectFn, invoke_quietly

_INPUT_KEYS = frozenset({"messages", "system", "prompt"})


def generate_object_from(
    runnable: Runnable[Any, Any], prompt_id: str = "contextsage.extract_key_facts"
) -> GenerateObjectFn:
    """Lets `extract_key_facts` use a whole runnable or agent, with all that is attached to it.

    Args:
        runnable: Takes a list of messages, or a dict of `messages`, of `system` and `prompt`, or
            of one variable. Gives the object, an agent's state, or a reply that is JSON.
        prompt_id: The run's name, and its `prompt_id` metadata, in callbacks and traces.
    """
    if not isinstance(runnable, Runnable):
        kind = type(runnable).__name__
        raise ConfigurationError(f"runnable must be a LangChain runnable or agent, not {kind}")
    if not isinstance(prompt_id, str) or not prompt_id:
        raise ConfigurationError("prompt_id must be a str that is not empty")
    return RunnableGenerator(runnable, prompt_id)


class RunnableGenerator:
    """Ignores `model`: the runnable has its own."""

    def __init__(self, runnable: Runnable[Any, Any], prompt_id: str) -> None:
        self._keys = _input_keys(runnable)
        self._runnable = runnable.with_config(run_name=prompt_id, metadata={"prompt_id": prompt_id})

    def __call__(
        self, *, model: Any = None, system: str, prompt: str, schema: type[BaseModel]
    ) -> Any:
        """Invokes the runnable."""
        return run(self._generate(system, prompt, schema))

    async def acall(
        self, *, model: Any = None, system: str, prompt: str, schema: type[BaseModel]
    ) -> Any:
        """Awaits the runnable, so that its async middleware and tools run."""
        return await arun(self._generate(system, prompt, schema))

    def _generate(self, system: str, prompt: str, schema: type[BaseModel]) -> Steps[Any]:
        # The runnable may have no structured output of its own.
        described = json.dumps(schema.model_json_schema(), ensure_ascii=False)
        system += f"\n\nAnswer with one JSON object of this schema:\n{described}"
        output = yield from invoke_quietly(self._runnable, self._input(system, prompt))
        return _answer(output, schema)

    def _input(self, system: str, prompt: str) -> Any:
        chat = [SystemMessage(system), HumanMessage(prompt)]
        if not self._keys:
            return chat
        both = f"{system}\n\n{prompt}"
        known = {
            "messages": chat,
            "system": system,
            "prompt": prompt if "system" in self._keys else both,
        }
        return {key: known.get(key, known["prompt"]) for key in self._keys}


def _input_keys(runnable: Runnable[Any, Any]) -> set[str]:
    """Gives the keys to fill of the dict that the runnable takes, or none if it takes no dict."""
    schema = runnable.get_input_jsonschema()
    if reference := schema.get("$ref"):
        schema = schema["$defs"][reference.rpartition("/")[2]]
    offered = set(schema.get("properties", ()))
    if "messages" in offered:
        return {"messages"}
    keys = (offered & _INPUT_KEYS) | set(schema.get("required", offered))
    if len(keys - {"system"}) != 1 and offered:
        raise ConfigurationError(
            "runnable must take messages, or one variable for the prompt and at most one more "
            f"named system, not {', '.join(sorted(offered))}"
        )
    return keys


def _answer(output: Any, schema: type[BaseModel]) -> Any:
    """Finds the part of a runnable's output that holds the object."""
    if not isinstance(output, Mapping):
        return output
    # An agent's state, or the output of `with_structured_output(include_raw=True)`.
    wrapper = {key: value for key, value in output.items() if key not in schema.model_fields}
    if wrapper.get("structured_response") is not None:
        return wrapper["structured_response"]
    if "parsed" in wrapper and "raw" in wrapper:
        return wrapper["raw"] if wrapper["parsed"] is None else wrapper["parsed"]
    return wrapper["messages"][-1] if wrapper.get("messages") else output
