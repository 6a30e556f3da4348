"""A gateway with a well-behaved tenant on it, for tests in which another peer misbehaves."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import frames
from .exchanges import assert_flows, open_stream
from .gateway import Gateway
from .redis_server import RedisServer
from .sandbox import Sandbox, answer
from .wait import PATIENCE
from .wire import Wire

_REPLY = bytes(range(256)) * 8


def send_regardless(wire: Wire, data: bytes) -> None:
    """Sends all of it, unless the gateway hangs up first."""
    with contextlib.suppress(ConnectionError):
        wire.send(data)


class Scene:
    """The neighbour has a stream open on `client`, an HTTP/2 connection that a test may share."""

    def __init__(self, gateway: Gateway, redis: RedisServer) -> None:
        self.gateway = gateway
        self.client = gateway.client("h2c")
        self._sandbox = Sandbox("h2c")
        self._host = redis.route(self._sandbox).host
        self._stream = open_stream(self.client, self._sandbox, self._host)
        self._sandbox.handler = answer(_REPLY)
        self._wires: list[Wire] = []
        self._memory = gateway.memory()

    def close(self) -> None:
        for wire in self._wires:
            wire.close()
        self._sandbox.close()

    def assert_stream_flows(self) -> None:
        assert_flows(*self._stream)

    def assert_neighbour_served(self) -> None:
        """On the open stream, on its connection, and on a new connection."""
        self.assert_stream_flows()
        with contextlib.closing(self.gateway.client()) as newcomer:
            for client in (self.client, newcomer):
                reply = client.request("POST", self._host, body=b"neighbour")
                assert (reply.status, reply.body) == (200, _REPLY)

    def assert_neighbour_served_in_parallel(self, count: int) -> None:
        requests = [self.client.start("POST", self._host) for _ in range(count)]
        self.client.h2.ping()
        for request in requests:
            request.end()
        assert [request.reply().status for request in requests] == [200] * count

    @contextlib.contextmanager
    def neighbour_at_work(self) -> Iterator[None]:
        """The neighbour must be served throughout the block, and after it."""
        over = threading.Event()

        def work() -> None:
            while not over.wait(0.02):
                self.assert_neighbour_served()

        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(work)
            try:
                yield
            finally:
                over.set()
            job.result()
        self.assert_neighbour_served()

    def assert_growth_under(self, limit: int) -> None:
        self.gateway.assert_growth_under(limit, self._memory)

    def assert_at_rest(self) -> None:
        """The gateway waits for events, and does not spin."""
        def ticks() -> int:
            after_name = Path(f"/proc/{self.gateway.pid}/stat").read_text().rpartition(")")[2]
            return sum(map(int, after_name.split()[11:13]))

        before = ticks()
        time.sleep(0.5)
        assert (ticks() - before) / os.sysconf("SC_CLK_TCK") < 0.08, "the gateway is spinning"

    def all_in_one_turn(self, send: Callable[[], object]) -> None:
        """Lets what `send` writes pile up, so that the gateway finds all of it at once."""
        self.gateway.send_signal(signal.SIGSTOP)
        try:
            send()
        finally:
            self.gateway.send_signal(signal.SIGCONT)

    def narrow_wire(self, port: int | None = None) -> Wire:
        """A connection on which the kernel buffers little for us, so a stall shows early."""
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1000)
        sock.settimeout(PATIENCE)
        sock.connect(("127.0.0.1", port or self.gateway.port))
        self._wires.append(Wire(sock))
        return self._wires[-1]

    def h2_wire(self, narrow: bool = False, **settings: int) -> Wire:
        """A raw client connection that is past the HTTP/2 preface."""
        wire = self.narrow_wire() if narrow else self.gateway.wire()
        wire.send(frames.PREFACE + frames.settings(**settings))
        frames.read_until(wire, frames.SETTINGS)
        wire.send(frames.frame(frames.SETTINGS, frames.ACK))
        return wire
