"""New TLS 1.3 connections that carry one small request each."""

import socket
import ssl
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial

from ..model import FIRST_HOST, SMALL, BenchError, Protocol
from .base import SimpleLoad, Target, request_head, tls_context
from .replies import check_exchange

_REQUEST = request_head("GET", SMALL.path, FIRST_HOST)


def _read_reply(read: Callable[[], bytes], body: bytes) -> None:
    reply = b""
    while not reply.endswith(body):
        data = read()
        reply += data
        if not data or not b"HTTP/1.1 200".startswith(reply[:12]):
            raise BenchError(f"a new connection got the wrong reply: {reply[:200]!r}")


class _NewConnections(SimpleLoad):
    tls = True

    def check(self, target: Target) -> None:
        check_exchange(target, SMALL, Protocol.HTTP1, self.tls)


@dataclass(frozen=True)
class Handshakes(_NewConnections):
    resumed: bool
    clients: int

    def run(self, target: Target, seconds: float) -> int:
        context = tls_context("http/1.1")
        body = target.site.body(SMALL.reply_bytes)
        deadline = time.monotonic() + seconds

        def client(_: int) -> int:
            session, done = None, 0
            while time.monotonic() < deadline:
                with context.wrap_socket(target.connect(), server_hostname=FIRST_HOST,
                                         session=session) as tls:
                    tls.sendall(_REQUEST)
                    _read_reply(partial(tls.recv, 4096), body)
                    if session is not None and not tls.session_reused:
                        raise BenchError("a TLS session was not resumed")
                    session = tls.session if self.resumed else None
                done += 1
            return done

        with ThreadPoolExecutor(self.clients) as pool:
            return sum(pool.map(client, range(self.clients)))


class _Primed:
    """A TLS client whose hello is ready, so that it costs next to nothing to send."""

    def __init__(self, context: ssl.SSLContext) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=FIRST_HOST)
        with suppress(ssl.SSLWantReadError):
            self._tls.do_handshake()

    def flush(self, wire: socket.socket) -> None:
        wire.sendall(self._outgoing.read())

    def _feed(self, wire: socket.socket) -> None:
        self.flush(wire)
        if not self._incoming.write(wire.recv(16384)):
            raise BenchError("a new connection of a burst was closed")

    def ask(self, wire: socket.socket) -> None:
        while self._tls.version() is None:
            self._feed(wire)
            with suppress(ssl.SSLWantReadError):
                self._tls.do_handshake()
        self._tls.write(_REQUEST)
        self.flush(wire)

    def read(self, wire: socket.socket) -> bytes:
        while True:
            with suppress(ssl.SSLWantReadError):
                return self._tls.read(4096)
            self._feed(wire)


@dataclass(frozen=True)
class HandshakeBursts(_NewConnections):
    """Full handshakes that arrive far faster than any contender can answer them."""

    size: int

    def run(self, target: Target, seconds: float) -> int:
        context = tls_context("http/1.1")
        body = target.site.body(SMALL.reply_bytes)
        done, deadline = 0, time.monotonic() + seconds
        while time.monotonic() < deadline:
            with ExitStack() as stack:
                burst = []
                for client in [_Primed(context) for _ in range(self.size)]:
                    wire = stack.enter_context(target.connect())
                    client.flush(wire)
                    burst.append((client, wire))
                for client, wire in burst:
                    client.ask(wire)
                for client, wire in burst:
                    _read_reply(partial(client.read, wire), body)
            done += self.size
        return done
