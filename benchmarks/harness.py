"""Runs a summarization middleware inside a real agent and returns what the agent's model saw.

The measurements beside this file use only `create_agent` and the constructor arguments that all
three systems share, so one script measures this project, its PyPI namesake and stock LangChain.
"""

from __future__ import annotations

import atexit
import importlib.metadata
import os
import shutil
import sys
import tempfile
import uuid
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from pydantic import Field

SYSTEMS = ("contextsage", "namesake", "langchain")
BLANK_SUMMARY = "Earlier messages were summarized."


class FixedModel(BaseChatModel):
    """Always gives the same reply, and remembers its prompts."""

    reply: str = BLANK_SUMMARY
    prompts: list[list[BaseMessage]] = Field(default_factory=list)

    @property
    def _llm_type(self) -> str:
        return "fixed"

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        self.prompts.append(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(self.reply))])

    def bind_tools(self, *_: Any, **__: Any) -> FixedModel:
        return self


def middleware(system: str, **options: Any) -> Any:
    """One of `SYSTEMS`. This project and its namesake each need their own interpreter."""
    options.setdefault("model", FixedModel())
    if system == "langchain":
        return SummarizationMiddleware(**options)
    if system != _installed_system():
        raise SystemExit(f"{sys.executable} does not have {system} installed")

    if system == "namesake":
        options["code_languages"] = ()  # or it downloads grammars
    else:
        # A real SQLite file, and never the store that the environment names.
        folder = tempfile.mkdtemp()
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["CONTEXTSAGE_DATABASE_URL"] = f"sqlite:///{folder}/bench.db"
    import contextsage

    if system == "namesake" and Path(contextsage.__file__).parents[1] == Path(__file__).parents[1]:
        raise SystemExit("the checkout hides the namesake here; run benchmarks.compare instead")
    return contextsage.IntelligentSummarizationMiddleware(**options)


def _installed_system() -> str | None:
    try:
        requirements = importlib.metadata.requires("contextsage") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    # Both have one name, but only the namesake depends on this package.
    is_namesake = any(requirement.startswith("langgraph-xai") for requirement in requirements)
    return "namesake" if is_namesake else "contextsage"


class Probe:
    """An agent whose model only records its input."""

    def __init__(self, *middlewares: Any) -> None:
        self._model = FixedModel(reply="ok")
        self._agent = create_agent(model=self._model, tools=[], middleware=list(middlewares))

    def seen(self, history: list[BaseMessage], thread_id: str | None = None) -> list[BaseMessage]:
        config = {"configurable": {"thread_id": thread_id or uuid.uuid4().hex}}
        self._agent.invoke({"messages": history}, config)
        return self._model.prompts.pop()

    async def aseen(self, history: list[BaseMessage]) -> list[BaseMessage]:
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        await self._agent.ainvoke({"messages": history}, config)
        return self._model.prompts.pop()
