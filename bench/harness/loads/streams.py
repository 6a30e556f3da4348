"""Long-lived streams of small messages: WebSocket, SSE and Connect.

The benchmark holds both ends, so the node can send a stream's next message when the client has the
last. With one message in flight, no contender gains by merging a stream's messages.
"""

import re
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial

from ..model import LISTENER_HOST, BenchError
from .base import REPLY_SECONDS, Load, Run, Target, tls_context
from .stream_clients import Client, Http1Client, Http2Client, receive
from .stream_kinds import StreamKind


@dataclass
class NodeEnd:
    wire: socket.socket
    kind: StreamKind
    unread: bytes = b""

    def echo(self) -> None:
        """Reads once, and answers each keystroke."""
        *gaps, self.unread = (self.unread + receive(self.wire)).split(self.kind.keystroke)
        if any(gaps):
            raise BenchError(f"the node got {gaps!r} between keystrokes")
        self.wire.sendall(self.kind.message * len(gaps))


@dataclass(frozen=True)
class Connection:
    client: Client
    node_ends: list[NodeEnd] = field(default_factory=list)  # by stream


def _accept_stream(listener: socket.socket, kind: StreamKind) -> socket.socket:
    """Checks the request, and sends the reply's head and first message."""
    while True:
        wire, _ = listener.accept()
        wire.settimeout(REPLY_SECONDS)
        if request := wire.recv(4096):
            break
        wire.close()  # the relay passes on even a probe of its port
    while b"\r\n\r\n" not in request or not request.endswith(kind.body):
        request += receive(wire)
    expected = rf"{kind.method} {kind.path} HTTP/1.1\r.*\nhost: {LISTENER_HOST}\r"
    if not re.match(expected.encode(), request, re.I | re.S):
        wire.close()
        raise BenchError(f"the node got the wrong request: {request[:200]!r}")
    wire.sendall(kind.reply_head + kind.framed)
    return wire


def _exchange(connections: list[Connection], kind: StreamKind, seconds: float) -> int:
    """Keeps a message in flight on each stream, and sends at least one."""
    senders: dict[int, list[Callable[[], object]]] = {}
    clients = {each.client.wire.fileno(): each.client for each in connections}
    echoers = {end.wire.fileno(): end for each in connections for end in each.node_ends
               if kind.keystroke}
    for each in connections:
        senders[each.client.wire.fileno()] = [
            partial(each.client.wire.send, kind.keystroke) if kind.keystroke
            else partial(end.wire.send, kind.framed) for end in each.node_ends]
    with select.epoll() as poller:
        for fd in [*clients, *echoers]:
            poller.register(fd, select.EPOLLIN)
        sent = len([send() for each in senders.values() for send in each])
        arrived, deadline = 0, time.monotonic() + seconds
        while arrived < sent:
            ready = poller.poll(REPLY_SECONDS)
            if not ready:
                raise BenchError(f"{sent - arrived} messages did not arrive")
            go_on = time.monotonic() < deadline
            for fd, _ in ready:
                if fd in echoers:
                    echoers[fd].echo()
                    continue
                for stream in clients[fd].messages():
                    arrived += 1
                    if go_on:
                        senders[fd][stream]()
                        sent += 1
    return arrived


@dataclass(frozen=True)
class Streams(Load):
    kind: StreamKind
    connections: int
    tls: bool = False
    http2_streams: int = 0  # on each connection; with none, it is HTTP/1.1

    @property
    def count(self) -> int:
        return self.connections * max(self.http2_streams, 1)

    @contextmanager
    def opened(self, target: Target) -> Iterator[list[Connection]]:
        """Each stream has carried one message. No socket blocks."""
        listener = target.node.listener
        assert listener is not None
        context = tls_context("h2" if self.http2_streams else "http/1.1")
        with ExitStack() as stack:
            connections = []
            for _ in range(self.connections):
                wire = target.connect()
                if self.tls:
                    wire = context.wrap_socket(wire, server_hostname=LISTENER_HOST)
                stack.enter_context(wire)
                client = (Http2Client if self.http2_streams else Http1Client)(wire, self.kind)
                connections.append(Connection(client))
                for stream in range(max(self.http2_streams, 1)):
                    client.request(stream)
                    far = stack.enter_context(_accept_stream(listener, self.kind))
                    far.setblocking(False)
                    connections[-1].node_ends.append(NodeEnd(far, self.kind))
                    while not client.messages():
                        pass
                wire.setblocking(False)
            yield connections

    def check(self, target: Target) -> None:
        """Every run checks every byte."""

    @contextmanager
    def prepared(self, target: Target) -> Iterator[Run]:
        with self.opened(target) as connections:
            yield partial(_exchange, connections, self.kind)
