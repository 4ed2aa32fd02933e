"""A loopback relay in front of a test's own server, which can stop answering."""

import socket
import threading
from contextlib import suppress


class Relay:
    """Passes bytes on until a client sends `hang_at`, after which that connection gets no answer.

    The server still gets those bytes, and keeps its connection until the client closes its own.
    """

    def __init__(self, server_port):
        self.hang_at = None
        self._server_port, self._sockets = server_port, []
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self.port = self._listener.getsockname()[1]

    def __enter__(self):
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        for one in (self._listener, *self._sockets):
            with one, suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += [client, server]
                is_silent = threading.Event()
                for target in (self._forward, self._answer):
                    arguments = [client, server, is_silent]
                    threading.Thread(target=target, args=arguments, daemon=True).start()

    def _forward(self, client, server, is_silent):
        with suppress(OSError):
            while data := client.recv(65_536):
                if self.hang_at is not None and self.hang_at in data:
                    is_silent.set()
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def _answer(self, client, server, is_silent):
        with suppress(OSError):
            while data := server.recv(65_536):
                if not is_silent.is_set():
                    client.sendall(data)
