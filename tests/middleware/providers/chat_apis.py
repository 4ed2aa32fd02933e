"""The APIs with OpenAI's list of messages: OpenAI's own, Mistral's and Ollama's."""

import json
import re
from itertools import pairwise

from tests.middleware.providers.server import Provider, require


class OpenAI(Provider):
    """The Chat Completions API."""

    filtered = "content_filter"
    fields = frozenset({"role", "content", "name", "tool_calls", "tool_call_id"})

    def connect(self):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model="gpt-4o", api_key="test", base_url=self.url, max_retries=0)

    def check(self, body):
        waiting = set()
        for message in [*body["messages"], {"role": "end"}]:
            require(set(message) <= self.fields, "a message has unknown fields")
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message answers no call")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "a tool call has no tool message after it")
                waiting = {call["id"] for call in message.get("tool_calls", [])}

    def error(self, message, code=None):
        return {"error": {"type": "invalid_request_error", "message": message, "code": code}}

    def overflowed(self, body, tokens):
        message = f"The limit is {self.window} tokens, not {tokens}."
        return 400, self.error(message, "context_length_exceeded")

    def reply(self, body, tokens, text, pages, stop):
        message = {"role": "assistant", "content": text}
        if pages:
            message["tool_calls"] = [
                {
                    "id": f"call{page:05}",
                    "type": "function",
                    "function": {"name": "read", "arguments": json.dumps({"page": page})},
                }
                for page in pages
            ]
        finish = stop or ("tool_calls" if pages else "stop")
        return {
            "id": f"chatcmpl-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }


class Vllm(OpenAI):
    def overflowed(self, body, tokens):
        message = f"This model's maximum context length is {self.window} tokens. You sent {tokens}."
        return 400, {"object": "error", "message": message, "type": "BadRequestError", "code": 400}


class OpenRouter(OpenAI):
    def overflowed(self, body, tokens):
        message = f"This endpoint's maximum context length is {self.window} tokens."
        return 400, {"error": {"message": message, "code": 400}}


class Mistral(OpenAI):
    filtered = None

    def connect(self):
        from langchain_mistralai import ChatMistralAI

        return ChatMistralAI(
            model="mistral-large-latest", api_key="test", base_url=self.url, max_retries=1
        )

    def check(self, body):
        super().check(body)
        messages = body["messages"]
        roles = [message["role"] for message in messages]
        require(roles[-1] in ("user", "tool"), "the last role must be user or tool")
        out_of_order = {("tool", "user"), ("tool", "system"), ("assistant", "system")}
        require(out_of_order.isdisjoint(pairwise(roles)), "a role may not follow the one before")
        for message in messages:
            calls = message.get("tool_calls", [])
            require(message.get("content") or calls, "a message needs content or tool calls")
            for call in calls:
                require(re.fullmatch("[a-zA-Z0-9]{9}", call["id"]), "a call ID has 9 characters")

    def error(self, message):
        return {"object": "error", "message": message, "type": "invalid_request_error"}

    def overflowed(self, body, tokens):
        message = f"{tokens} tokens, too large for model with {self.window} maximum context length"
        return 400, self.error(message)


class Ollama(Provider):
    """It cuts a prompt that is longer than `num_ctx`, and reports the length after the cut."""

    def __init__(self):
        super().__init__()
        self.cut_prompts = 0

    def connect(self):
        from langchain_ollama import ChatOllama

        return ChatOllama(model="qwen3", base_url=self.url, num_ctx=min(self.window, 100_000))

    def check(self, body):
        waiting = 0
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "content must be a string")
            # Ollama passes this to the chat template, which then shows a result of nothing.
            require(waiting or message["role"] != "tool", "a tool message answers no call")
            waiting = (
                waiting - 1 if message["role"] == "tool" else len(message.get("tool_calls", []))
            )

    def error(self, message):
        return {"error": message}

    def overflowed(self, body, tokens):
        self.cut_prompts += 1
        return self.act(body, self.window // 2, "")

    def reply(self, body, tokens, text, pages, stop):
        calls = [{"function": {"name": "read", "arguments": {"page": page}}} for page in pages]
        if not self.has_tools(body):
            text = f"<think>Was there a ticket MUSE-404? No.</think>\n\n{text}"
        return {
            "model": body["model"],
            "created_at": "2026-01-01T00:00:00Z",
            "message": {"role": "assistant", "content": text, "tool_calls": calls},
            "done": True,
            "done_reason": stop or "stop",
            "prompt_eval_count": tokens,
            "eval_count": 9,
        }
