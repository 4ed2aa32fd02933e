"""A plain chat loop with a sliding window and a token budget. Pass `-` to type the lines."""

import sys
import uuid

from common import chat_model
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.store.memory import InMemoryStore

from contextsage import ProvenanceStore, Recovery
from contextsage.compaction import BudgetManager, SlidingWindow

SCRIPT = [
    "My booking is BK-20417. I am allergic to peanuts.",
    "Can I have a window seat?",
    "How much luggage can I bring?",
    "Is there a meal on board?",
]
lines = sys.stdin if sys.argv[1:] == ["-"] else SCRIPT
model = chat_model("Noted.", "Yes, I have reserved one.", "One suitcase.", "Yes, without peanuts.")

storage = InMemoryStore()  # with a SqliteStore or PostgresStore, the window survives a restart
thread_id = f"example-{uuid.uuid4()}"
budget = BudgetManager(limit=1000)

with ProvenanceStore() as store:
    window = SlidingWindow(
        4,
        chat_model("A traveller is asking about a flight."),
        summary_budget=200,
        storage=storage,
        provenance_store=store,
        thread_id=thread_id,
    )
    for line in filter(None, map(str.strip, lines)):
        window.push({"role": "user", "content": line})
        reply = model.invoke(window.get_messages())
        window.push(reply)
        budget.report("history", count_tokens_approximately(window.get_messages()))
        print(f"user: {line}\nassistant: {reply.text} (budget: {budget.check().level})")

    stats = window.get_stats()
    print(f"\n{stats.total_messages} messages, {stats.evictions} evicted")
    if stats.evictions:
        print(window.get_messages()[0].text)
    transcript = Recovery(store, storage=storage).transcript(thread_id)
    print(f"\n{sum(one.message is not None for one in transcript)} messages can be read back")
