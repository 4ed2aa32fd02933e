"""Claude behind Anthropic's Messages API and behind Bedrock's Converse API."""

import hashlib
import json
from itertools import pairwise

from tests.middleware.providers.server import Provider, require

STALE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
MISSING = "When `thinking` is enabled, a final `assistant` message must start with a thinking block"


class Anthropic(Provider):
    """An older model: it thinks once, at the start of a turn, and needs that block to the end."""

    cut_off, filtered = "max_tokens", "refusal"
    binds_thinking = False

    def connect(self, **settings):
        from langchain_anthropic import ChatAnthropic

        return ChatAnthropic(
            model="claude-sonnet-4-5",
            api_key="test",
            base_url=self.url,
            max_retries=0,
            max_tokens=2048,
            thinking={"type": "enabled", "budget_tokens": 1024},
            **settings,
        )

    def read_messages(self, body):
        """Gives each message's role and blocks, in the form of the Messages API."""
        for message in body["messages"]:
            require(set(message) == {"role", "content"}, "a message has unknown fields")
            content = message["content"]
            blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
            yield message["role"], blocks

    def check(self, body):
        messages = list(self.read_messages(body))
        require(messages[0][0] == "user", "the first message must be the user's")
        waiting, server_calls = set(), set()
        for _, blocks in messages:
            require(blocks, "a message needs content")
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(
                {one["tool_use_id"] for one in results} == waiting
                and blocks[: len(results)] == results,
                "tool_result blocks must open the message after their tool_use",
            )
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            for block in blocks:
                server_calls |= {block["id"]} if block["type"] == "server_tool_use" else set()
                is_result = block["type"].endswith("_tool_result")
                named = (
                    block["tool_use_id"] if is_result else block.get("caller", {}).get("tool_id")
                )
                require(named is None or named in server_calls, "a server_tool_use is missing")
        require(not waiting, "a tool_use has no tool_result after it")
        self._check_thinking(messages)

    def _check_thinking(self, messages):
        if not self.binds_thinking:
            turn = _running_turn(messages)
            require(not turn or turn[0][1][0]["type"] == "thinking", MISSING)
            return
        for at, (_, blocks) in enumerate(messages):
            for block in blocks:
                require(
                    block["type"] != "thinking" or block["signature"] == _sign(messages[:at]), STALE
                )

    def signature_for(self, body):
        """Gives the signature of the next reply's thinking, if it is to have any."""
        messages = list(self.read_messages(body))
        return _sign(messages) if self.binds_thinking or not _running_turn(messages) else None

    def error(self, message):
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}

    def overflowed(self, body, tokens):
        return 400, self.error(f"prompt is too long: {tokens} tokens > {self.window} maximum")

    def reply(self, body, tokens, text, pages, stop):
        content = [
            {"type": "tool_use", "id": f"toolu_{page}", "name": "read", "input": {"page": page}}
            for page in pages
        ] or [{"type": "text", "text": text}]
        if signature := self.signature_for(body):
            content.insert(0, {"type": "thinking", "thinking": "Hm.", "signature": signature})
        return {
            "id": f"msg_{len(self.requests)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": stop or ("tool_use" if pages else "end_turn"),
            "usage": {"input_tokens": tokens, "output_tokens": 9},
        }


class NewerAnthropic(Anthropic):
    """It thinks in each reply, and refuses a block once anything before it has changed."""

    binds_thinking = True


class AnthropicWithCode(Anthropic):
    """Code on the server makes the calls of a turn, and its result comes in the last reply."""

    running = None

    def reply(self, body, tokens, text, pages, stop):
        reply = super().reply(body, tokens, text, pages, stop)
        content = reply["content"]
        if pages and not self.running:
            self.running = f"srvtoolu_{pages[0]}"
            code = {"name": "code_execution", "input": {"code": "await read_all()"}}
            content.insert(1, {"type": "server_tool_use", "id": self.running, **code})
        for block in content[-len(pages) :] if pages else ():
            block["caller"] = {"type": "code_execution_20250825", "tool_id": self.running}
        if self.running and not pages and self.has_tools(body):
            ran = {"stdout": f"Saved as OUT-{self.served}771.", "stderr": "", "return_code": 0}
            result = {"type": "code_execution_result", "content": [], **ran}
            block = {"type": "code_execution_tool_result", "tool_use_id": self.running}
            content.insert(-1, {**block, "content": result})
            self.running = None
        return reply


class Bedrock(NewerAnthropic):
    filtered = "guardrail_intervened"

    def connect(self):
        import boto3
        from botocore.config import Config
        from langchain_aws import ChatBedrockConverse

        settings = {
            "region_name": "us-east-1",
            "endpoint_url": self.url,
            "aws_access_key_id": "test",
            "aws_secret_access_key": "test",
            "config": Config(retries={"total_max_attempts": 1}, defaults_mode="legacy"),
        }
        return ChatBedrockConverse(
            model="anthropic.claude-sonnet-4-6",
            client=boto3.client("bedrock-runtime", **settings),
            bedrock_client=boto3.client("bedrock", **settings),
            **settings,
        )

    def has_tools(self, body):
        return "toolConfig" in body

    def read_messages(self, body):
        for message in body["messages"]:
            yield message["role"], list(map(_translate, message["content"]))

    def check(self, body):
        roles = [message["role"] for message in body["messages"]]
        require(all(one != other for one, other in pairwise(roles)), "the roles must alternate")
        super().check(body)

    def error(self, message):
        return {"message": f"The model returned the following errors: {message}"}

    def error_headers(self, status):
        return {
            "x-amzn-ErrorType": "ValidationException" if status == 400 else "ThrottlingException"
        }

    def overflowed(self, body, tokens):
        return 400, {"message": "Input is too long for requested model."}

    def reply(self, body, tokens, text, pages, stop):
        thought = {"reasoningText": {"text": "Hm.", "signature": self.signature_for(body)}}
        content = [
            {"toolUse": {"toolUseId": f"tooluse_{page}", "name": "read", "input": {"page": page}}}
            for page in pages
        ] or [{"text": text}]
        return {
            "output": {
                "message": {
                    "role": "assistant",
                    "content": [{"reasoningContent": thought}, *content],
                }
            },
            "stopReason": stop or ("tool_use" if pages else "end_turn"),
            "usage": {"inputTokens": tokens, "outputTokens": 9, "totalTokens": tokens + 9},
            "metrics": {"latencyMs": 1},
        }


def _translate(block):
    [(kind, body)] = block.items()
    if kind == "toolUse":
        return {"type": "tool_use", "id": body["toolUseId"], **body}
    if kind == "toolResult":
        return {"type": "tool_result", "tool_use_id": body["toolUseId"], **body}
    if kind == "reasoningContent":
        return {"type": "thinking", **body["reasoningText"]}
    require(kind != "text" or body.strip(), "a text block may not be blank")
    return {"type": kind, kind: body}


def _sign(messages):
    """The earlier thinking blocks are signed too, so none may come back once it was left out."""
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()[:16]


def _running_turn(messages):
    """Gives all after the last user message that is more than tool results."""
    asked = max(
        at
        for at, (role, blocks) in enumerate(messages)
        if role == "user" and blocks[-1]["type"] != "tool_result"
    )
    return messages[asked + 1 :]
