"""A shop's agent files a return. Its tools really run, and only its models are scripted."""

import json

from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from contextsage import IntelligentSummarizationMiddleware, Recovery
from tests.support import call, scripted, thread

ORDER = {
    "order_id": "#W4417230",
    "status": "delivered",
    "items": [
        {"name": "Kettle", "item_id": "5520918734", "price": 64.25},
        {"name": "Desk lamp", "item_id": "8830127745", "price": 118.4},
    ],
    "payment_method_id": "gift_card_7100342",
    "note": "left at the porch, photo 48213 taken",
}
RULE = "Never refund to my credit card."
SUMMARIES = [
    "The customer wants to return the desk lamp of order #W4417230. It was left at the porch.",
    "The customer returns the desk lamp 8830127745 of order #W4417230. "
    "The refund goes to gift_card_7100999.",
]
FAREWELL = "Your return is filed, and a label is on its way."


def get_order(order_id: str) -> str:
    """Looks an order up."""
    return json.dumps(ORDER)


def return_items(order_id: str, item_ids: list[str], payment_method_id: str) -> str:
    """Files a return."""
    return json.dumps({"order_id": order_id, "status": "return requested"})


def file_a_return(store, thread_id="return-1", saver=None):
    """The first summary drops a rule. The second makes up a gift card, which the agent uses."""
    saver = saver or InMemorySaver()
    refund = {"item_ids": ["8830127745"], "payment_method_id": "gift_card_7100999"}
    model = scripted(
        call("look", "get_order", order_id="#W4417230"),
        AIMessage("It has a kettle and a desk lamp. Photo 48213 shows it.", id="listing"),
        AIMessage("The lamp cost $118.40.", id="price"),
        AIMessage("Shall I file the return?", id="question"),
        call("file", "return_items", order_id="#W4417230", **refund),
        AIMessage(FAREWELL, id="farewell"),
    )
    middleware = IntelligentSummarizationMiddleware(
        scripted(*SUMMARIES),
        trigger=("messages", 5),
        keep=("messages", 1),
        fact_budget=0,
        on_finding="record",
        provenance_store=store,
    )
    agent = create_agent(
        model, [get_order, return_items], middleware=[middleware], checkpointer=saver
    )
    for request in [
        f"I want to send back something from order #W4417230. {RULE}",
        "What did the desk lamp cost?",
        "It flickers, so I want my money back.",
        "Yes, go ahead.",
    ]:
        agent.invoke({"messages": [request]}, thread(thread_id))
    return Recovery(store, saver)
