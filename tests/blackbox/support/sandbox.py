"""A scriptable sandbox or node."""

import contextlib
import queue
import socket
import ssl
import threading
from collections.abc import Callable, Mapping

from .connection import Connection, Tls
from .http1 import Http1
from .http2 import Http2
from .message import Cut
from .stream import Stream
from .wait import PATIENCE
from .wire import Acceptor

UPSTREAM_KINDS = ("http1", "h2c")

Handler = Callable[[Stream], None]


def answer(body: bytes) -> Handler:
    """A handler that reads the request and replies 200 with this body."""
    def handle(stream: Stream) -> None:
        stream.read_body()
        stream.respond(body=body)
    return handle


def echo(stream: Stream) -> None:
    """A handler that streams the request's body and trailers back."""
    stream.start()
    while piece := stream.read():
        stream.send(piece)
    stream.end(stream.trailers)


class Sandbox:
    """Serves HTTP/1.1 and HTTP/2 on one port; `protocol` is what routes to it will say.

    With a handler, each request runs it in a thread. Without, the test takes them from accept().
    """

    def __init__(self, protocol: str = "http1", handler: Handler | None = None, *,
                 address: str = "127.0.0.1", port: int = 0, tls: ssl.SSLContext | None = None,
                 settings: Mapping[str, int] | None = None, speaks_h2: bool = True) -> None:
        self.protocol = protocol
        self.handler = handler
        self.address = address
        self.connections: list[Connection] = []
        self.requests: list[Stream] = []
        self.refused_h2 = 0
        self._tls = tls
        self._settings = settings
        self._speaks_h2 = speaks_h2
        self._waiting: queue.Queue[Stream] = queue.Queue()
        self._acceptor = Acceptor(self._serve, address, port)
        self.port = self._acceptor.port

    @property
    def open_connections(self) -> int:
        return sum(connection.is_open for connection in self.connections)

    def accept(self) -> Stream:
        try:
            return self._waiting.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"waited {PATIENCE} s for a request") from None

    def close(self) -> None:
        self._acceptor.close()
        for connection in self.connections:
            connection.close(reset=True)

    def _serve(self, sock: socket.socket) -> None:
        try:
            tls = Tls(sock, self._tls, None) if self._tls else None
            is_h2 = (tls.session.selected_alpn_protocol() == "h2" if tls
                     else sock.recv(4, socket.MSG_PEEK) == b"PRI ")
            if is_h2 and not self._speaks_h2:
                self.refused_h2 += 1
                sock.sendall(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
                return sock.close()
        except OSError:
            return sock.close()
        connection = Connection(sock, tls)
        with connection.changed:
            connection.start(Http2(connection, self._on_request, self._settings) if is_h2
                             else Http1(connection, self._on_request))
            self.connections.append(connection)

    def _on_request(self, stream: Stream) -> None:
        self.requests.append(stream)
        if self.handler:
            threading.Thread(target=_run, args=(self.handler, stream), daemon=True).start()
        else:
            self._waiting.put(stream)


def _run(handler: Handler, stream: Stream) -> None:
    with contextlib.suppress(Cut):
        handler(stream)
