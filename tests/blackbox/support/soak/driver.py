"""Keeps exchanges in flight, disturbs routes and connections, and judges each outcome.

The seed fixes what each exchange and each move is. How they interleave is up to the machine.
"""

import functools
import random
import socket
import time
from collections import Counter
from collections.abc import Callable

from ..connection import Tls
from ..gateway import Gateway
from ..ports import listen
from ..redis_server import RedisServer
from ..wait import PATIENCE
from .exchange import ClientEnd, Exchange, Fault, SandboxEnd
from .http1 import Http1
from .http2 import Http2
from .link import Link, Loop, Stream
from .world import Server, Tenant

_IN_FLIGHT = 64
_CLIENT_KINDS = ["http1"] * 7 + ["http1-tls"] + ["h2c"] * 8 + ["h2-tls"] * 4
_TENANTS = 24
_MOVE_EVERY = 250
_DROP_EVERY = 2000
# The gateway may hand this many more exchanges to a dropped connection before it notices.
_DROP_MARGIN = 1000


class Soak:
    """With `failures_allowed`, an exchange may fail for no reason, but still not be wrong."""

    def __init__(self, gateway: Gateway, redis: RedisServer, seed: int) -> None:
        self.outcomes: Counter[str] = Counter()
        self.completed: Counter[str] = Counter()  # by client kind, and tunnels
        self.arrivals: Counter[tuple[str, str]] = Counter()  # by kind of server, and version
        self.bytes = self.moves = self.unexplained = 0
        self.failures_allowed = False
        self._gateway = gateway
        self._redis = redis
        self._plans = random.Random(seed)
        self._loop = Loop(random.Random(seed + 1))
        self._count = 0
        self._last_progress = 0.0
        self._exchanges: dict[int, Exchange] = {}
        self._client_ends: set[ClientEnd] = set()
        self._sandbox_ends: set[SandboxEnd] = set()
        self._idle: dict[str, list[Http1]] = {"http1": [], "http1-tls": []}
        self._multiplexed: dict[tuple[str, int], Http2] = {}
        self._served_http2: dict[Link, Server] = {}
        self._listeners: list[socket.socket] = []
        authority = gateway.authority
        self._client_tls = {kind: authority.client_context(protocol)
                            for kind, protocol in [("http1-tls", "http/1.1"), ("h2-tls", "h2")]}
        self._server_tls = gateway.certificate.server_context()
        self._servers = [self._listen(is_node, uses_tls) for is_node in (False, True)
                         for uses_tls in [False] * 7 + [True]]
        self._tenants = [Tenant() for _ in range(_TENANTS)]
        for number, tenant in enumerate(self._tenants):
            tenant.move(redis, self._servers[number % len(self._servers)], self._plans)

    def run(self, count: int) -> None:
        """Returns once so many more exchanges are over at both ends."""
        goal, self._last_progress = self._count + count, time.monotonic()
        while self._count < goal or self._client_ends or self._sandbox_ends:
            for _ in range(min(goal - self._count, _IN_FLIGHT - len(self._client_ends))):
                self._begin()
            self._loop.turn()
            assert time.monotonic() - self._last_progress < PATIENCE, (
                f"stuck at clients: {[end.exchange for end in self._client_ends]}, "
                f"at sandboxes: {[end.exchange for end in self._sandbox_ends]}")

    def hang_up_clients(self) -> None:
        for codec in [*self._multiplexed.values(), *sum(self._idle.values(), [])]:
            codec.link.close()

    def turn(self) -> None:
        self._loop.turn()

    def close(self) -> None:
        for link in list(self._loop.links):
            link.close()
        for listener in self._listeners:
            listener.close()
        self._loop.poller.close()

    def _begin(self) -> None:
        self._count += 1
        plans = self._plans
        if self._count % _MOVE_EVERY == 0:
            self._move()
        if self._count % _DROP_EVERY == 0:
            self._drop_a_connection()
        # A few sandboxes are busy enough for `auto` to multiplex them.
        tenant = self._tenants[int(plans.random() ** 3 * _TENANTS)]
        exchange = Exchange(self._count, plans.choice(_CLIENT_KINDS), tenant,
                            self.failures_allowed, plans)
        self._exchanges[self._count] = exchange
        end = ClientEnd(exchange, self._judge)
        self._client_ends.add(end)
        try:
            codec = self._connection(exchange.client_kind)
        except OSError:
            return end.on_cut()
        end.start(codec.open(end))

    def _move(self) -> None:
        """Brings back a deleted sandbox if there is one; or else moves or deletes one."""
        plans = self._plans
        deleted = [tenant for tenant in self._tenants if not tenant.stays[-1].server]
        server = plans.choice(self._servers) if deleted or plans.random() < 0.85 else None
        plans.choice(deleted or self._tenants).move(self._redis, server, plans)
        self.moves += 1

    def _drop_a_connection(self) -> None:
        """Resets a whole HTTP/2 connection, from one side or the other."""
        self._served_http2 = {link: server for link, server in self._served_http2.items()
                              if link.is_open}
        links = [*self._served_http2, *(codec.link for codec in self._multiplexed.values())]
        link = self._loop.chance.choice(links)
        if server := self._served_http2.get(link):
            server.disturbed_until = self._count + _DROP_MARGIN
        else:
            for end in [end for end in self._client_ends if end.stream.link is link]:
                end.give_up()
        link.abort()

    def _judge(self, end: ClientEnd, outcome: str) -> None:
        exchange = end.exchange
        self._client_ends.remove(end)
        self._last_progress = time.monotonic()
        self.outcomes[outcome] += 1
        self.bytes += end.received
        if outcome == "complete":
            del self._exchanges[exchange.number]
            self.completed["tunnel" if exchange.is_tunnel else exchange.client_kind] += 1
        elif not self._has_cause(exchange, outcome):
            assert exchange.may_fail, f"{outcome}, through no fault of its own: {exchange}"
            self.unexplained += 1

    def _has_cause(self, exchange: Exchange, outcome: str) -> bool:
        if outcome == "sandbox_not_found":
            return exchange.tenant.was_deleted_since(exchange.began)
        if outcome in ("cut", "upstream_broke") and exchange.fault in (Fault.NO_REPLY,
                                                                       Fault.REPLY_CUT):
            return True
        if outcome in ("cut", "upstream_broke", "bad_upstream_reply", "upstream_tls"):
            return any(exchange.number <= server.disturbed_until
                       for server in exchange.tenant.servers_since(exchange.began))
        return outcome == "cancelled"

    def _connection(self, kind: str) -> Http1 | Http2:
        if kind in self._idle:
            idle = self._idle[kind]
            while idle:
                if (codec := idle.pop()).link.is_open:
                    return codec
            return Http1(self._dial(kind), on_idle=idle.append)
        key = kind, self._count % 2
        if key not in self._multiplexed or not self._multiplexed[key].link.is_open:
            self._multiplexed[key] = Http2(self._dial(kind))
        return self._multiplexed[key]

    def _dial(self, kind: str) -> Link:
        context = self._client_tls.get(kind)
        sock = socket.socket()
        try:
            if self._loop.chance.random() < 0.2:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
            sock.connect(("127.0.0.1", self._gateway.tls_port if context else self._gateway.port))
            return Link(self._loop, sock, Tls(sock, context, "localhost") if context else None)
        except OSError:
            sock.close()
            raise

    def _listen(self, is_node: bool, uses_tls: bool) -> Server:
        listener = listen()
        server = Server(listener.getsockname()[1], is_node, uses_tls)
        self._listeners.append(listener)
        self._loop.watch(listener, lambda events: self._accept(listener.accept()[0], server))
        return server

    def _accept(self, sock: socket.socket, server: Server) -> None:
        try:
            tls = Tls(sock, self._server_tls, None) if server.uses_tls else None
        except OSError:
            return sock.close()
        link = Link(self._loop, sock, tls)
        link.codec = _Undecided(link, functools.partial(self._serve, link, server))

    def _serve(self, link: Link, server: Server, is_http2: bool) -> Http1 | Http2:
        tally = "node" if server.is_node else "direct", "h2" if is_http2 else "http1"

        def accept(stream: Stream) -> SandboxEnd:
            self.arrivals[tally] += 1
            return SandboxEnd(stream, server, self._exchanges, self._sandbox_ends)

        if is_http2:
            self._served_http2[link] = server
        return Http2(link, accept) if is_http2 else Http1(link, accept)


class _Undecided:
    """A server's connection until its first bytes show which HTTP it speaks."""

    def __init__(self, link: Link, serve: Callable[[bool], Http1 | Http2]) -> None:
        self._link = link
        self._serve = serve

    def on_bytes(self, data: bytes) -> None:
        self._serve(data.startswith(b"PRI ")).on_bytes(data)

    def on_close(self, clean: bool) -> None:
        self._link.close()
