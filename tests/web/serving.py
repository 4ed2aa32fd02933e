"""Runs an ASGI application in a real server on loopback, and reads its pages."""

import html
import re
import socket
import threading
import time
from contextlib import contextmanager

import httpx
import uvicorn


@contextmanager
def running(app, **settings):
    """Yields the address of the server."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, ws="none", log_config=None, **settings))
        thread = threading.Thread(target=server.run, args=[[listener]])
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


class Reader(httpx.Client):
    """Follows redirects, and waits for the parts of a page that take a while."""

    def __init__(self, address, **options):
        super().__init__(
            base_url=address, follow_redirects=True, trust_env=False, timeout=120, **options
        )

    def open(self, address, **parameters):
        while is_pending(response := self.get(address, params=parameters or None)):
            time.sleep(0.05)
        return response

    def read(self, address, **parameters):
        response = self.open(address, **parameters)
        assert response.status_code == 200, text_of(response)
        return text_of(response)

    def search(self, words, **fields):
        return self.open(self.post("search", data={"q": words, **fields}).url)

    def crawl(self):
        """Gives the answer at each address that links lead to from the overview."""
        found, waiting = {}, [self.base_url.path]
        while waiting:
            if (address := waiting.pop()) not in found:
                found[address] = response = self.open(self.base_url.join(address))
                waiting += links_in(response)
        return found


def is_pending(response):
    return " data-pending>" in response.text


def links_in(response):
    return [html.unescape(one) for one in re.findall(r'<a [^>]*href="(/[^"#]*)', response.text)]


def text_of(response):
    """Gives the words of the page's main part."""
    main = re.search(r"<main.*</main>", response.text, re.DOTALL)
    blocks = re.sub(r"</?(?:a|mark|code|bdi|q)\b[^>]*>", "", main[0] if main else response.text)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", blocks)).split())
