"""Clients of every kind, and a control plane. None of them ever sends a request twice."""

import collections
import contextlib
import http.client
import json
import random
import threading
import traceback
from collections.abc import Callable, Iterator

from ..certificates import Authority
from ..client import CLIENT_KINDS, Client
from ..exchanges import start_websocket
from ..message import Reply
from ..redis_server import Route
from ..stream import Stream
from ..wait import PATIENCE, wait_for
from .site import ADMIN_TOKEN, Balancer, Replica
from .world import World, proof

# With two clients of each kind, at most 400 requests a second.
PAUSE = 0.02
BODY_SIZES = [0] * 24 + [100, 100, 1000, 1000, 20_000, 150_000]


def write_route(replica: Replica, method: str, route: Route) -> bool:
    """Whether the write was acknowledged."""
    connection = http.client.HTTPConnection("127.0.0.1", replica.admin, timeout=PATIENCE)
    with contextlib.closing(connection), contextlib.suppress(ConnectionError):
        connection.request(method, f"/v1/routes/{route.id}",
                           json.dumps(route.record) if method == "PUT" else None,
                           {"Authorization": f"Bearer {ADMIN_TOKEN}"})
        return connection.getresponse().status < 300
    return False


def start_on_sound_connection(client: Client, start: Callable[[], Stream]) -> Stream:
    """As any client does, leaves a connection on which a GOAWAY has come."""
    while True:
        with client.connection().changed:
            if not client.is_h2 or not client.h2.goaways:
                return start()
        client.close()


class Load:
    """Hold `writing` to keep the control plane from writing."""

    def __init__(self, world: World, replicas: list[Replica], balancer: Balancer,
                 authority: Authority, seed: str) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.writing = threading.Lock()
        self._world, self._replicas = world, replicas
        self._balancer, self._authority = balancer, authority
        self._over = threading.Event()
        jobs = [(self._visit, kind) for kind in CLIENT_KINDS * 2] + [(self._live_a_life, "h2-tls")]
        self._threads = [threading.Thread(target=self._repeat,
                                          args=(*job, random.Random(f"{seed} {index}")))
                         for index, job in enumerate(jobs)]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._over.set()
        for thread in self._threads:
            thread.join()

    def wait_progress(self) -> None:
        """Until every part of the load has succeeded a few times more."""
        goal = self.counts + collections.Counter(known=50, direct=5, moved=2)
        wait_for(lambda: self._world.faults or all(
            self.counts[name] >= goal[name] for name in ("known", "direct", "moved")), "the load")
        assert not self._world.faults

    @contextlib.contextmanager
    def streams_held(self, rng: random.Random) -> Iterator[None]:
        """Streams and WebSockets of every kind must last through the block, and end cleanly."""
        with contextlib.ExitStack() as stack:
            streams = []
            for index, kind in enumerate(CLIENT_KINDS * 4):
                client = stack.enter_context(self._client(kind))
                host = rng.choice(self._world.direct if index < 4 else self._world.known).host
                streams.append(start_websocket(client, host) if index // 4 % 2
                               else client.start("POST", host, "/echo"))
                assert streams[-1].head.status in (101, 200)
            _assert_echo(streams, rng)
            yield
            _assert_echo(streams, rng)
            for stream in streams:
                stream.end()
                assert stream.read_body() == b""
            self.counts["streams"] += len(streams)

    def _client(self, kind: str) -> contextlib.closing[Client]:
        port = self._balancer.https if kind.endswith("tls") else self._balancer.http
        return contextlib.closing(Client(kind, port, self._authority))

    def _repeat(self, job: Callable[[Client, random.Random], None], kind: str,
                rng: random.Random) -> None:
        try:
            while not self._over.is_set():
                with self._client(kind) as client:
                    for _ in range(rng.choice([1, 5, 20, 100])):
                        if not self._over.wait(PAUSE):
                            job(client, rng)
        except Exception:
            self._world.faults.append(f"{kind}: {traceback.format_exc()}")

    def _request(self, client: Client, route: Route, rng: random.Random, what: str) -> Reply:
        """Only a route that is not a known node's may fail, with 503, while the store is down."""
        target, body = f"/{rng.getrandbits(64):x}", rng.randbytes(rng.choice(BODY_SIZES))
        store_was_down = self._world.watch_store()
        reply = start_on_sound_connection(client, lambda: client.send(
            "POST" if body else "GET", route.host, target, body=body)).reply()
        if what != "known" and reply.error == (503, "store_unavailable") and store_was_down():
            self.counts["excused"] += 1
        else:
            assert reply.status == 200, f"{what} route: {reply.body!r}"
            assert reply.body == proof(route.id, target, body) + body, "another request's reply"
            self.counts[what] += 1
        return reply

    def _visit(self, client: Client, rng: random.Random) -> None:
        if rng.random() < 0.85:
            self._request(client, rng.choice(self._world.known), rng, "known")
        else:
            self._request(client, rng.choice(self._world.direct), rng, "direct")

    def _live_a_life(self, client: Client, rng: random.Random) -> None:
        """A new sandbox works as soon as its route is acknowledged, and then moves."""
        def write(method: str, route: Route) -> bool:
            with self.writing:
                return write_route(rng.choice(self._replicas), method, route)

        def has_moved() -> bool:
            return self._request(client, route, rng, "new").headers.get("x-served-by") == second

        id, (first, second) = self._world.new_id(rng), rng.sample(self._world.nodes, 2)
        if not write("PUT", route := self._world.place(id, first)):
            return
        self._request(client, route, rng, "new")
        if write("PUT", self._world.place(id, second)):
            wait_for(lambda: self._over.is_set() or has_moved(), "the move to show", 4 * PATIENCE)
            self.counts["moved"] += 1
        write("DELETE", route)


def _assert_echo(streams: list[Stream], rng: random.Random) -> None:
    for stream in streams:
        stream.send(data := rng.randbytes(1000))
        assert stream.read_exactly(len(data)) == data
