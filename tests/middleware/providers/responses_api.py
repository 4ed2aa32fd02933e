"""OpenAI's Responses API, which can go on from its own copy of a conversation."""

import json

from tests.middleware.providers.chat_apis import OpenAI
from tests.middleware.providers.server import require


class OpenAIResponses(OpenAI):
    cut_off = "max_output_tokens"

    def __init__(self):
        super().__init__()
        self.stored = {None: []}
        self.has_custom_tool = False

    def connect(self):
        from langchain_openai import ChatOpenAI

        settings = {"api_key": "test", "base_url": self.url, "max_retries": 0}
        return ChatOpenAI(model="gpt-5", use_previous_response_id=True, **settings)

    def context(self, body):
        return [*self.stored[body.get("previous_response_id")], *body["input"]]

    def check(self, body):
        require(body.get("previous_response_id") in self.stored, "no such previous response")
        waiting, items = {}, self.context(body)
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                is_followed = following.get("type", "").endswith("_call")
                require(is_followed, "a reasoning item lacks its required following item")
            elif kind.endswith("_call"):
                waiting[item["call_id"]] = f"{kind}_output"
            elif kind.endswith("_output"):
                require(waiting.pop(item["call_id"], None) == kind, f"no call found for a {kind}")
        require(not waiting, "no tool output found for a call")

    def reply(self, body, tokens, text, pages, stop):
        response_id = f"resp_{len(self.requests)}"
        said = {
            "type": "message",
            "id": f"msg_{response_id}",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        thought = {"type": "reasoning", "id": f"rs_{response_id}", "summary": []}
        output = [thought, *map(self._call, pages)] if pages else [said]
        self.stored[response_id] = [*self.context(body), *output]
        return {
            "id": response_id,
            "object": "response",
            "created_at": 0,
            "model": body["model"],
            "status": "incomplete" if stop else "completed",
            "incomplete_details": stop and {"reason": stop},
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "output": output,
            "usage": {
                "input_tokens": tokens,
                "output_tokens": 9,
                "total_tokens": tokens + 9,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": 0},
            },
        }

    def _call(self, page):
        call = {"id": f"fc_{page}", "call_id": f"call_{page}", "name": "read"}
        if self.has_custom_tool:
            return {**call, "type": "custom_tool_call", "input": str(page)}
        return {**call, "type": "function_call", "arguments": json.dumps({"page": page})}
