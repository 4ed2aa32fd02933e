"""Compaction without an agent: summarize, merge a later batch, and extract a typed object."""

from common import chat_model, support_chat
from pydantic import BaseModel

from contextsage.compaction import (
    CompactionResult,
    compact_conversation,
    extract_key_facts,
    generate_object_from,
    summarize_messages,
)


class Return(BaseModel):
    order_id: str
    return_id: str


model = chat_model(
    "The customer is returning ORD-4471 under RMA-2209, and asks about the refund.",
    "The customer is returning an order, and wants the refund as a gift card.",
    '{"order_id": "ORD-4471", "return_id": "RMA-2209"}',
)

first = summarize_messages(support_chat(), model, max_tokens=200, focus=["what is still open"])
print(f"summarized: {first.tokens_before} tokens to {first.tokens_after}")

# A stateless handler saves the result between requests. It carries the working state on.
saved = first.model_dump_json()
batch = [{"role": "user", "content": "Put the refund on gift card GC-5512."}]
merged = compact_conversation(batch, CompactionResult.model_validate_json(saved), model)
print(f"merged:\n{merged.summary}\n")

# For a model with structured output, `extract_key_facts(messages, Return, model)` is enough.
found = extract_key_facts(support_chat(), Return, generate=generate_object_from(model, "returns"))
print(f"extracted: {found}")
