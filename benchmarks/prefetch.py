"""The longest turn of a chat whose summary model takes two seconds.

    python -m benchmarks.prefetch contextsage|langchain [--turns 60] [--only sync]

A real agent with a tool and a checkpointer answers at once, and its user pauses between turns.
ContextSage runs with `prefetch=0.8`. Prints one JSON object. For a sync and an async run it holds
the longest and the median turn, the number of compactions and that of the summary model's calls.
The calls beyond the compactions were wasted, or were still unused when the chat ended.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import random
import statistics
import time
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.harness import FixedModel, middleware

SUMMARY_SECONDS = 2.0
PAUSE_SECONDS = 0.5
TRIGGER_TOKENS = 4_000
MODES = ("sync", "async")


class SlowModel(FixedModel):
    """Has both forms, as a provider's client does."""

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        result = super()._generate(messages)
        time.sleep(SUMMARY_SECONDS)
        return result

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        result = super()._generate(messages)
        await asyncio.sleep(SUMMARY_SECONDS)
        return result


class Clerk(FixedModel):
    """Looks up the order that the user names, and then answers."""

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage("It has shipped, and should reach you within two working days.")
        else:
            order = messages[-1].text.split()[4]
            call = {"id": f"call-{order}", "name": "status", "args": {"order": order}}
            reply = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def status(order: str) -> str:
    """Gives an order's status."""
    rng = random.Random(order)
    items = [{"sku": f"SKU-{rng.randrange(10**6)}", "count": rng.randint(1, 4)} for _ in range(3)]
    tracking = f"1Z{rng.getrandbits(48):012X}"
    return json.dumps({"order": order, "status": "shipped", "tracking": tracking, "items": items})


class Chat:
    """One thread of an agent, with the time of each turn."""

    def __init__(self, system: str) -> None:
        self._writer, self._rng = SlowModel(), random.Random(0)
        options: dict[str, Any] = {"trigger": ("tokens", TRIGGER_TOKENS), "keep": ("messages", 8)}
        self._events: list[Any] = []
        if system == "contextsage":
            options |= {"prefetch": 0.8, "observability_hook": self._events.append}
        summarizer = middleware(system, model=self._writer, **options)
        self._agent = create_agent(
            Clerk(), [status], middleware=[summarizer], checkpointer=InMemorySaver()
        )
        self._seconds: list[float] = []
        self._summaries: set[str] = set()

    def talk(self, turns: int) -> None:
        for _ in range(turns):
            asked, started = self._ask(), time.perf_counter()
            self._note(self._agent.invoke(*asked), started)
            time.sleep(PAUSE_SECONDS)

    async def atalk(self, turns: int) -> None:
        for _ in range(turns):
            asked, started = self._ask(), time.perf_counter()
            self._note(await self._agent.ainvoke(*asked), started)
            await asyncio.sleep(PAUSE_SECONDS)

    def report(self) -> dict[str, Any]:
        if not self._summaries:
            raise SystemExit("the history was never summarized")
        if not all(event.recorded for event in self._events):
            raise SystemExit("a compaction was not recorded")
        return {
            "ms": round(max(self._seconds) * 1000, 1),
            "median_ms": round(statistics.median(self._seconds) * 1000, 1),
            "compactions": len(self._summaries),
            "summary_calls": len(self._writer.prompts),
        }

    def _ask(self) -> tuple[Any, Any]:
        order = f"ORD-{self._rng.randrange(10**8):08d}"
        text = f"Where is my order {order} now? It was due last week and I need it soon."
        return {"messages": [text]}, {"configurable": {"thread_id": "chat"}}

    def _note(self, state: dict[str, Any], started: float) -> None:
        self._seconds.append(time.perf_counter() - started)
        first = state["messages"][0]
        if first.additional_kwargs.get("lc_source") == "summarization":
            self._summaries.add(first.id)


def measure(system: str, mode: str, turns: int) -> dict[str, Any]:
    chat = Chat(system)
    if mode == "sync":
        chat.talk(turns)
    else:
        asyncio.run(chat.atalk(turns))
    return chat.report()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["contextsage", "langchain"])
    parser.add_argument("--turns", type=int, default=60)
    parser.add_argument("--only", nargs="+", choices=MODES, default=MODES)
    args = parser.parse_args()
    print(json.dumps({mode: measure(args.system, mode, args.turns) for mode in args.only}))


if __name__ == "__main__":
    main()
