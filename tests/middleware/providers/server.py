"""A loopback server that plays a provider. A subclass has one API's rules, replies and errors."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SUMMARY = "The pages were read."
ANSWER = "All read."


class RefusedError(Exception):
    """The request breaks one of the provider's rules."""


def require(condition, rule):
    if not condition:
        raise RefusedError(rule)


class Provider:
    """Has the agent read up to page `pages`, two at a time. A request without tools gets a summary.

    A subclass has `connect`, `check`, `error`, `overflowed` and `reply`.
    """

    messages_key = "messages"
    cut_off = "length"
    filtered = None

    def __init__(self):
        self.pages = 0
        self.window = 10**9
        self.characters_per_token = 4
        self.summary_rate_limits = 0
        self.summary_stops = []
        """The next summaries end for these reasons."""
        self.served = 0
        self.requests, self.statuses, self.refusals = [], [], []
        self.read = []
        """This is all that the model read for each of the agent's requests that was answered."""

    def context(self, body):
        return body[self.messages_key]

    def has_tools(self, body):
        return bool(body.get("tools"))

    def respond(self, body):
        self.requests.append(body)
        try:
            self.check(body)
        except RefusedError as refusal:
            self.refusals.append(str(refusal))
            return 400, self.error(str(refusal))
        text = json.dumps(self.context(body), ensure_ascii=False)
        tokens = int(len(text) / self.characters_per_token)
        if not self.has_tools(body):
            return self._summarize(body, tokens)
        if tokens > self.window:
            return self.overflowed(body, tokens)
        return self.act(body, tokens, text)

    def act(self, body, tokens, text):
        self.read.append(text)
        if self.served >= self.pages:
            return 200, self.reply(body, tokens, ANSWER, [], None)
        self.served += 2
        return 200, self.reply(body, tokens, "", [self.served - 2, self.served - 1], None)

    def _summarize(self, body, tokens):
        if self.summary_rate_limits:
            self.summary_rate_limits -= 1
            return 429, self.error("The rate limit was exceeded.")
        if self.summary_stops:
            return 200, self.reply(body, tokens, "The pages we", [], self.summary_stops.pop(0))
        return 200, self.reply(body, tokens, SUMMARY, [], None)

    def error_headers(self, status):
        return {}

    def __enter__(self):
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, answer = provider.respond(body)
                provider.statuses.append(status)
                payload = json.dumps(answer).encode() + b"\n"
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(payload)))
                for header in provider.error_headers(status).items() if status >= 400 else ():
                    self.send_header(*header)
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
