"""Runs a real agent with the middleware and the recall tool."""

from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import IntelligentSummarizationMiddleware, Recovery
from tests.support import call, new_call_id, scripted, thread


class Chat:
    """Compacts all but its last two messages, once it has five, and restates no fact."""

    def __init__(self, store, saver=None, *, tools=(), recall=None, **options):
        self.store, self.saver = store, saver or InMemorySaver()
        self.recovery = Recovery(store, self.saver)
        self.model, self.summarizer = scripted(), scripted("They talked.")
        defaults = {"trigger": ("messages", 5), "keep": ("messages", 2), "fact_budget": 0}
        middleware = IntelligentSummarizationMiddleware(
            self.model, summarizer=self.summarizer, provenance_store=store, **defaults | options
        )
        self.agent = create_agent(
            self.model,
            tools=[self.recovery.as_tool(**recall or {}), *tools],
            middleware=[middleware],
            checkpointer=self.saver,
        )

    def tell(self, *messages, thread_id="t", summary="They talked."):
        """Has the messages said and then compacted. Gives the summary's ID."""
        self.summarizer.replies = [summary]
        self.script("Fine.")
        said = [HumanMessage(one) if isinstance(one, str) else one for one in messages]
        small_talk = [
            AIMessage("Hm."),
            HumanMessage("Hi."),
            AIMessage("Yes?"),
            HumanMessage("Bye."),
        ]
        self.agent.invoke({"messages": [*said, *small_talk]}, thread(thread_id))
        return self.store.history(thread_id)[-1].summary_id

    def script(self, *replies):
        self.model.replies, self.model.prompts = list(replies), []

    def recall(self, thread_id="t", /, **arguments):
        """The result of one call, as the model gets it."""
        self.script(recall_call(**arguments), "Done.")
        self.agent.invoke({"messages": ["Continue."]}, thread(thread_id))
        return self.model.prompts[-1][-1]


def recall_call(**arguments):
    return call(new_call_id(), "recall", **arguments)


def tool_turn(result, name="lookup"):
    call_id = new_call_id()
    return [
        call(call_id, name),
        {"role": "tool", "content": result, "tool_call_id": call_id, "name": name},
    ]


def marked(excerpt):
    return [excerpt.text[start:end] for start, end in excerpt.highlights]
