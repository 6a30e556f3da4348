"""Sandboxes, and the truth about where each of them is."""

import contextlib
import functools
import hashlib
import random
from collections.abc import Callable, Iterator
from typing import Any

from ..exchanges import accept_websocket
from ..redis_server import Route
from ..sandbox import Sandbox
from ..stream import Stream

PROTOCOLS = ("auto", "http1", "h2c", "h2c-shared")


def proof(id: str, target: str, body: bytes) -> bytes:
    """What only the right sandbox answers to this very request."""
    return hashlib.sha256(f"{id} {target} ".encode() + body).digest()


class World:
    """`faults` gathers every broken promise. `choose_id` says which IDs a test can use."""

    def __init__(self, rng: random.Random, choose_id: Callable[[str], bool]) -> None:
        self.faults: list[str] = []
        self._choose_id = choose_id
        self._residents: dict[str, set[str]] = {}
        self._servers: dict[str, Sandbox] = {}
        self._store_changes = 0
        self.nodes = [self._start_server(f"node{index}") for index in range(3)]
        self.known = [self.place(self.new_id(rng), node, protocol)
                      for node in self.nodes for protocol in PROTOCOLS * 2]
        self.direct = [self._start_direct(self.new_id(rng), protocol) for protocol in PROTOCOLS[:3]]

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def new_id(self, rng: random.Random) -> str:
        while not self._choose_id(id := f"i{rng.getrandbits(64):x}"):
            continue
        return id

    def place(self, id: str, node: str, protocol: str = "auto") -> Route:
        self._residents[node].add(id)
        return Route(id, {"address": "127.0.0.1", "node_port": self._servers[node].port,
                          "node": node, "execution": node, "protocol": protocol})

    @contextlib.contextmanager
    def addresses_reused(self) -> Iterator[None]:
        """Meanwhile, other tenants have the addresses of the direct routes."""
        for route in self.direct:
            self._residents[route.id].clear()
        yield
        for route in self.direct:
            self._residents[route.id].add(route.id)

    @contextlib.contextmanager
    def store_down(self) -> Iterator[None]:
        self._store_changes += 1
        yield
        self._store_changes += 1

    def watch_store(self) -> Callable[[], bool]:
        """The result says whether the store has been down at any time since this call."""
        before = self._store_changes
        return lambda: before % 2 == 1 or self._store_changes != before

    def _start_server(self, name: str) -> str:
        self._residents[name] = set()
        self._servers[name] = Sandbox(handler=functools.partial(self._serve, name))
        return name

    def _start_direct(self, id: str, protocol: str) -> Route:
        self._residents[self._start_server(id)].add(id)
        record: dict[str, Any] = {"address": "127.0.0.1", "protocol": protocol,
                                  "ports": {"3000": self._servers[id].port}}
        return Route(id, record)

    def _serve(self, name: str, stream: Stream) -> None:
        head = stream.head
        id = head.host.partition(".")[0].partition("-")[2]
        if id not in self._residents[name]:
            self.faults.append(f"a request for {id} reached {name}, where it does not live")
        if head.target.startswith("/echo"):
            stream.start()
        elif head.headers.get("upgrade"):
            accept_websocket(stream)
        else:
            body = stream.read_body()
            return stream.respond(200, {"x-served-by": name}, proof(id, head.target, body) + body)
        while piece := _read_patiently(stream):
            stream.send(piece)
        stream.end()


def _read_patiently(stream: Stream) -> bytes:
    """A held stream is silent for as long as an event lasts."""
    stream.connection.wait(lambda: stream.unread or stream.ended or stream.cut, "more", 600)
    return stream.read()
