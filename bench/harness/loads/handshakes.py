"""New TLS 1.3 connections that carry one small request each."""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ..model import FIRST_HOST, HEADERS, LOOPBACK, SMALL, BenchError, Protocol
from .base import KEY_EXCHANGE, REPLY_SECONDS, Load, Target
from .replies import check_exchange

_REQUEST = "\r\n".join([f"GET {SMALL.path} HTTP/1.1", f"Host: {FIRST_HOST}", *HEADERS, "", ""])


def _exchange(connection: ssl.SSLSocket, body: bytes) -> None:
    connection.sendall(_REQUEST.encode())
    reply = b""
    while not reply.endswith(body):
        data = connection.recv(4096)
        reply += data
        if not data or not b"HTTP/1.1 200".startswith(reply[:12]):
            raise BenchError(f"a new connection got the wrong reply: {reply[:200]!r}")


@dataclass(frozen=True)
class Handshakes(Load):
    resumed: bool
    clients: int
    tls = True

    def check(self, target: Target) -> None:
        check_exchange(target, SMALL, Protocol.HTTP1, self.tls)

    def run(self, target: Target, seconds: float) -> int:
        # check() has verified the certificate. Doing so each time would only slow the client.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.set_ecdh_curve(KEY_EXCHANGE)
        context.set_alpn_protocols(["http/1.1"])
        body = target.site.body(SMALL.reply_bytes)
        deadline = time.monotonic() + seconds

        def client(_: int) -> int:
            session, done = None, 0
            while time.monotonic() < deadline:
                plain = socket.create_connection((LOOPBACK, target.port), REPLY_SECONDS)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with context.wrap_socket(plain, server_hostname=FIRST_HOST, session=session) as tls:
                    _exchange(tls, body)
                    if session is not None and not tls.session_reused:
                        raise BenchError("a TLS session was not resumed")
                    session = tls.session if self.resumed else None
                done += 1
            return done

        with ThreadPoolExecutor(self.clients) as pool:
            return sum(pool.map(client, range(self.clients)))
