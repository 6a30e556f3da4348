"""A scriptable client with one interface for every protocol."""

import socket
from collections.abc import Mapping

from .certificates import Authority
from .connection import Connection, Tls
from .http1 import Http1
from .http2 import Http2
from .message import Fields, Head, Headers, Reply
from .stream import Stream
from .wait import PATIENCE

CLIENT_KINDS = ("http1", "http1-tls", "h2c", "h2-tls")


class Client:
    """On HTTP/2 all streams share one connection; on HTTP/1.1 each takes an idle or a new one."""

    def __init__(self, kind: str, port: int, authority: Authority | None = None, *,
                 address: str = "127.0.0.1", source: str | None = None, preamble: bytes = b"",
                 server_name: str = "any.sbx.test",
                 settings: Mapping[str, int] | None = None) -> None:
        self.kind = kind
        self.is_h2 = kind.startswith("h2")
        self.is_tls = kind.endswith("tls")
        self.connections: list[Connection] = []
        self._peer = (address, port)
        self._source = (source, 0) if source else None
        self._preamble = preamble
        self._authority = authority
        self._server_name = server_name
        self._settings = settings

    @property
    def h2(self) -> Http2:
        """The HTTP/2 connection, for frame-level work."""
        codec = self.connection().codec
        assert isinstance(codec, Http2)
        return codec

    def connection(self) -> Connection:
        """The connection that the next request will use."""
        for connection in self.connections:
            if self.is_h2 or connection.codec.idle:
                return connection
        self.connections.append(self._dial())
        return self.connections[-1]

    def start(self, method: str, host: str, target: str = "/", headers: Fields = (), *,
              end: bool = False, upgrade: str = "") -> Stream:
        """Sends a request head. Without Content-Length, an HTTP/1.1 body is chunked."""
        connection = self.connection()
        with connection.changed:
            stream: Stream = connection.codec.open_stream()
            stream.send_head(Head(Headers(headers), 0, method, target, host, upgrade), end)
        return stream

    def send(self, method: str, host: str, target: str = "/", headers: Fields = (),
             body: bytes = b"") -> Stream:
        """Sends a whole request, and leaves the reply to the caller."""
        length = [("Content-Length", str(len(body)))] if body else []
        stream = self.start(method, host, target, [*Headers(headers), *length], end=not body)
        if body:
            stream.send(body)
            stream.end()
        return stream

    def request(self, method: str, host: str, target: str = "/", headers: Fields = (),
                body: bytes = b"") -> Reply:
        return self.send(method, host, target, headers, body).reply()

    def get(self, host: str, target: str = "/", headers: Fields = ()) -> Reply:
        return self.request("GET", host, target, headers)

    def close(self) -> None:
        while self.connections:
            self.connections.pop().close()

    def _dial(self) -> Connection:
        sock = socket.create_connection(self._peer, PATIENCE, self._source)
        sock.sendall(self._preamble)
        tls = None
        if self.is_tls:
            assert self._authority
            context = self._authority.client_context("h2" if self.is_h2 else "http/1.1")
            tls = Tls(sock, context, self._server_name)
        connection = Connection(sock, tls)
        codec = Http2(connection, settings=self._settings) if self.is_h2 else Http1(connection)
        connection.start(codec)
        if isinstance(codec, Http2):
            connection.wait(lambda: codec.has_peer_settings or connection.peer_closed, "SETTINGS")
        return connection
