"""A real agent whose first summary invents a ticket, and whose tools note that they ran."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import IntelligentSummarizationMiddleware, Recovery
from tests.support import call, new_call_id, scripted, thread

INVENTED = "TX-77123"
SENTENCE = f"Ticket {INVENTED} is open."
SUMMARY = f"The user wants a refund. {SENTENCE} Nothing else happened."
LONG = 30
"""A history of this many messages is summarized."""


def calling(name, **arguments):
    return call(new_call_id(), name, **arguments)


def together(*replies):
    return AIMessage("", tool_calls=[one for reply in replies for one in reply.tool_calls])


def small_talk(count=LONG):
    return [kind("Hm.") for _ in range(count // 2) for kind in (AIMessage, HumanMessage)]


class Desk:
    """`results` says by tool what it returns. By default a tool echoes its arguments."""

    def __init__(
        self,
        driver,
        store,
        saver=None,
        *,
        build=create_agent,
        outer=(),
        inner=(),
        tools=(),
        middleware=None,
        thread_id="t",
        **options,
    ):
        self.store, self.thread_id = store, thread_id
        self.saver = InMemorySaver() if saver is None else saver
        self.model, self.writer = scripted(), scripted(SUMMARY, "Notes.")
        self.ran, self.results = [], {}
        options = {"trigger": ("messages", LONG), "keep": ("messages", 2), **options}
        if middleware:
            self.middleware = middleware(self.writer, **options)
        else:
            self.middleware = IntelligentSummarizationMiddleware(
                self.writer, provenance_store=store, **options
            )
        names = ("close_ticket", "list_tickets", "refund", "ask_user")
        self.graph = build(
            self.model,
            tools=[*map(self._make_tool, names), *tools],
            middleware=[*outer, self.middleware, *inner],
            checkpointer=self.saver or None,
        )
        self.agent = driver(self.graph)
        self.recovery = driver(Recovery(store, self.saver or None))

    def _make_tool(self, name):
        def run(**arguments):
            self.ran.append((name, arguments))
            return self.results.get(name, f"Done: {arguments}")

        schema = {"type": "object", "properties": {}}
        return StructuredTool.from_function(run, name=name, description=name, args_schema=schema)

    def script(self, *replies):
        self.model.replies, self.model.prompts = [*replies, "Done."], []

    def turn(self, *replies, said="Go on.", config=None, **options):
        """The history after the user said something and the model gave `replies`."""
        self.script(*replies)
        messages = said if isinstance(said, list) else [HumanMessage(said)]
        config = config or thread(self.thread_id)
        return self.agent.invoke({"messages": messages}, config, **options)["messages"]

    def summarize(self, *replies, said=(), **options):
        """Gives the ID of a summary that is made before `replies`."""
        self.turn(*replies, said=[*said, *small_talk()], **options)
        return self.store.history(self.thread_id)[-1].summary_id

    @property
    def head(self):
        return self.agent.get_state(thread(self.thread_id)).config

    @property
    def uses(self):
        found = self.recovery.uses(self.thread_id)
        assert found.gaps == ()
        return [(use.value, use.tool, use.outcome) for use in found]
