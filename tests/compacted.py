"""A real agent that summarizes at every turn, for tests of what a summary holds."""

import uuid

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage

from contextsage import IntelligentSummarizationMiddleware
from contextsage.formats.fingerprints import normalize
from contextsage.store.internal import RecordLog
from tests.support import call, new_call_id, scripted, thread


def output(text, **fields):
    """A tool's call and its result."""
    call_id = new_call_id()
    return [call(call_id), ToolMessage(text, tool_call_id=call_id, **fields)]


class Compacted:
    """A thread of a real agent, in which each `send` summarizes all that came before."""

    def __init__(self, store, summary, **options):
        self.store, self.events, self.thread_id = store, [], uuid.uuid4().hex
        self.writer = scripted(summary)
        middleware = IntelligentSummarizationMiddleware(
            self.writer,
            trigger=[("messages", 2), ("tokens", options.pop("trigger_tokens", 100_000))],
            keep=("messages", 1),
            provenance_store=store,
            observability_hook=self.events.append,
            **options,
        )
        self.agent = create_agent(scripted(), middleware=[middleware])
        self.history = []

    def send(self, *messages):
        said = [HumanMessage(one) if isinstance(one, str) else one for one in messages]
        given = {"messages": [*self.history[:1], *said, HumanMessage("Go on.")]}
        self.history = self.agent.invoke(given, thread(self.thread_id))["messages"]
        return self

    @property
    def text(self):
        return self.history[0].text

    @property
    def event(self):
        return self.events[-1]

    def trace(self, text):
        """The trace of exactly that fact, if it was indexed."""
        fact_id = RecordLog(self.store).fingerprinter().fact(normalize(text)).hex()
        return next(iter(self.store.trace(fact_id, self.thread_id)), None)

    def fact(self, text):
        """What the latest compaction recorded about it."""
        trace = self.trace(text)
        facts = self.store.facts(self.history[0].id)
        return next((one for one in facts if trace and one.fact_id == trace.fact_id), None)
