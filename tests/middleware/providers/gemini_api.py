"""The Gemini API, with the thought signatures that Gemini 3 checks."""

import base64

from tests.middleware.providers.server import Provider, require


class Gemini(Provider):
    messages_key = "contents"
    cut_off, filtered = "MAX_TOKENS", "SAFETY"

    def connect(self):
        from langchain_google_genai import ChatGoogleGenerativeAI

        return ChatGoogleGenerativeAI(
            model="gemini-3-pro-preview",
            api_key="test",
            base_url=self.url,
            vertexai=False,
            max_retries=1,
        )

    def check(self, body):
        role, waiting = None, 0
        for turn in body["contents"]:
            require(turn.get("parts"), "a turn needs parts")
            calls = [part for part in turn["parts"] if "functionCall" in part]
            responses = sum("functionResponse" in part for part in turn["parts"])
            require(responses == waiting, "function responses must match the calls before them")
            if calls:
                require(role == "user", "a function call must follow a user turn or a response")
                signature = _sign(calls[0]["functionCall"]["args"]["page"])
                require(
                    calls[0].get("thoughtSignature") == signature, "a thought signature is wrong"
                )
            role, waiting = turn["role"], len(calls)
        require(role == "user", "the last turn must be the user's")

    def error(self, message):
        return {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": message}}

    def overflowed(self, body, tokens):
        count = f"The input token count ({tokens})"
        return 400, self.error(f"{count} exceeds the maximum number of tokens allowed.")

    def reply(self, body, tokens, text, pages, stop):
        parts = [{"functionCall": {"name": "read", "args": {"page": page}}} for page in pages]
        if pages:
            parts[0]["thoughtSignature"] = _sign(pages[0])
        content = {"role": "model", "parts": parts or [{"text": text}]}
        return {
            "candidates": [{"content": content, "finishReason": stop or "STOP"}],
            "modelVersion": "gemini-3-pro-preview",
            "usageMetadata": {
                "promptTokenCount": tokens,
                "candidatesTokenCount": 9,
                "totalTokenCount": tokens + 9,
            },
        }


def _sign(page):
    return base64.b64encode(f"page{int(page):05}".encode()).decode()
