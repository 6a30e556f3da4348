"""Cleartext WebSockets that each keep one 64-byte message in flight."""

import select
import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from ..echo import CLIENT_FRAME, SERVER_FRAME
from ..model import FIRST_HOST, HEADERS, LOOPBACK, BenchError
from .base import REPLY_SECONDS, Load, Target

_HANDSHAKE = "\r\n".join([
    "GET /echo HTTP/1.1", f"Host: {FIRST_HOST}", *HEADERS, "Connection: Upgrade",
    "Upgrade: websocket", "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: c2FuZGdhdGUtYmVuY2gtMQ==", "", "",
]).encode()


def _upgrade(client: socket.socket) -> None:
    client.sendall(_HANDSHAKE)
    head = b""
    while b"\r\n\r\n" not in head and (data := client.recv(4096)):
        head += data
    if not head.startswith(b"HTTP/1.1 101"):
        raise BenchError(f"the upgrade was refused: {head[:200]!r}")


def _read_echo(client: socket.socket) -> None:
    echo = client.recv(4096)
    while 0 < len(echo) < len(SERVER_FRAME) and (data := client.recv(4096)):
        echo += data
    if echo != SERVER_FRAME:
        raise BenchError(f"a WebSocket gave the wrong echo: {echo[:100]!r}")


def echo_once(client: socket.socket) -> None:
    client.sendall(CLIENT_FRAME)
    _read_echo(client)


@contextmanager
def open_websockets(target: Target, count: int) -> Iterator[list[socket.socket]]:
    """Each has carried one message."""
    with ExitStack() as stack:
        clients = []
        for _ in range(count):
            client = socket.create_connection((LOOPBACK, target.port), REPLY_SECONDS)
            clients.append(stack.enter_context(client))
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _upgrade(client)
            echo_once(client)
        yield clients


@dataclass(frozen=True)
class WebSockets(Load):
    connections: int

    def check(self, target: Target) -> None:
        with open_websockets(target, 1) as (client,):
            echo_once(client)

    def run(self, target: Target, seconds: float) -> int:
        with open_websockets(target, self.connections) as clients, select.epoll() as poller:
            waiting = {client.fileno(): client for client in clients}
            for client in clients:
                poller.register(client, select.EPOLLIN)
                client.sendall(CLIENT_FRAME)
            deadline = time.monotonic() + seconds
            echoes = 0
            while waiting:
                ready = poller.poll(REPLY_SECONDS)
                if not ready:
                    raise BenchError(f"{len(waiting)} WebSockets got no echo")
                go_on = time.monotonic() < deadline
                for fd, _ in ready:
                    _read_echo(waiting[fd])
                    if go_on:
                        waiting[fd].send(CLIENT_FRAME)
                    else:
                        poller.unregister(waiting.pop(fd))
                echoes += len(ready)
            return echoes
