"""A loopback server that plays OpenAI or Anthropic: their message rules, and their errors."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "The pages were read."


class RefusedError(Exception):
    """The request breaks one of the provider's rules."""


class Provider:
    """Has the agent read `pages` pages in one turn. A request without tools gets a summary."""

    def __init__(self):
        self.pages = 0
        self.window = 10**9
        self.summary_rate_limits = 0
        self.served = 0
        self.requests, self.statuses, self.refusals = [], [], []

    def respond(self, body):
        self.requests.append(body)
        tokens = len(json.dumps(body["messages"])) // 4
        try:
            self.check(body)
        except RefusedError as refusal:
            self.refusals.append(str(refusal))
            return 400, self.error("invalid_request_error", str(refusal))
        if "tools" not in body:
            if self.summary_rate_limits:
                self.summary_rate_limits -= 1
                return 429, self.rate_limited()
            return 200, self.reply(body, tokens, SUMMARY, None)
        if tokens > self.window:
            return 400, self.overflowed(tokens)
        if self.served >= self.pages:
            return 200, self.reply(body, tokens, "All read.", None)
        self.served += 2
        return 200, self.reply(body, tokens, None, [self.served - 2, self.served - 1])

    def __enter__(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, answer = provider.respond(body)
                provider.statuses.append(status)
                payload = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(payload)))
                self.end_headers()
                self.wfile.write(payload)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class OpenAI(Provider):
    """The Chat Completions API."""

    def check(self, body):
        waiting = set()
        for message in [*body["messages"], {"role": "end"}]:
            if unknown := set(message) - {"role", "content", "name", "tool_calls", "tool_call_id"}:
                raise RefusedError(f"unknown fields: {unknown}")
            if message["role"] == "tool":
                if message["tool_call_id"] not in waiting:
                    raise RefusedError("a tool message answers no preceding tool call")
                waiting.remove(message["tool_call_id"])
            elif waiting:
                raise RefusedError("a tool call has no tool message after it")
            else:
                waiting = {call["id"] for call in message.get("tool_calls", [])}

    def error(self, kind, message, code=None):
        return {"error": {"type": kind, "message": message, "param": None, "code": code}}

    def rate_limited(self):
        return self.error("tokens", "Rate limit reached.", "rate_limit_exceeded")

    def overflowed(self, tokens):
        message = f"This model's maximum context length is {self.window} tokens, not {tokens}."
        return self.error("invalid_request_error", message, "context_length_exceeded")

    def reply(self, body, tokens, text, pages):
        message = {"role": "assistant", "content": text}
        if pages:
            message["tool_calls"] = [
                {
                    "id": f"call_{page}",
                    "type": "function",
                    "function": {"name": "read", "arguments": json.dumps({"page": page})},
                }
                for page in pages
            ]
        finish = "tool_calls" if pages else "stop"
        return {
            "id": f"chatcmpl-{len(self.requests)}",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9},
        }


class Anthropic(Provider):
    """The Messages API with extended thinking, which comes once, at the start of a turn."""

    def __init__(self):
        super().__init__()
        self.signed = []

    def check(self, body):
        messages = body["messages"]
        if messages[0]["role"] != "user":
            raise RefusedError("the first message must be the user's")
        waiting = set()
        for message in messages:
            if set(message) != {"role", "content"} or not message["content"]:
                raise RefusedError("a message needs a role and content, and nothing else")
            blocks = self._blocks(message)
            leading = blocks[: len(waiting)]
            answered = {block["tool_use_id"] for block in blocks if "tool_use_id" in block}
            if answered != waiting or any(block["type"] != "tool_result" for block in leading):
                raise RefusedError("tool_result blocks must open the message after their tool_use")
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            if any(b["type"] == "thinking" and b not in self.signed for b in blocks):
                raise RefusedError("a thinking block does not match its signature")
        if waiting:
            raise RefusedError("a tool_use has no tool_result after it")
        turn = self._running_turn(messages)
        if "thinking" in body and turn and self._blocks(turn[0])[0]["type"] != "thinking":
            raise RefusedError("the final assistant turn must start with a thinking block")

    def error(self, kind, message):
        return {"type": "error", "error": {"type": kind, "message": message}}

    def rate_limited(self):
        return self.error("rate_limit_error", "The rate limit was exceeded.")

    def overflowed(self, tokens):
        message = f"prompt is too long: {tokens} tokens > {self.window} maximum"
        return self.error("invalid_request_error", message)

    def reply(self, body, tokens, text, pages):
        content = [{"type": "text", "text": text}]
        if pages:
            content = [
                {"type": "tool_use", "id": f"toolu_{page}", "name": "read", "input": {"page": page}}
                for page in pages
            ]
        if not self._running_turn(body["messages"]):
            signature = f"signature-{len(self.signed)}"
            self.signed.append({"type": "thinking", "thinking": "Hm.", "signature": signature})
            content.insert(0, self.signed[-1])
        return {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if pages else "end_turn",
            "usage": {"input_tokens": tokens, "output_tokens": 9},
        }

    def _blocks(self, message):
        content = message["content"]
        return [{"type": "text", "text": content}] if isinstance(content, str) else content

    def _running_turn(self, messages):
        """All after the last user message that is more than tool results."""
        asked = max(
            index
            for index, message in enumerate(messages)
            if message["role"] == "user" and self._blocks(message)[0]["type"] != "tool_result"
        )
        return messages[asked + 1 :]
