"""The servers that sandboxes live on, and routes that move between them."""

import math
import random
import time
from dataclasses import dataclass, field

from ..redis_server import RedisServer, Route, new_id

PROTOCOLS = ("auto", "http1", "h2c", "h2c-shared")

# How long an old route may still be followed. The promise is 50 ms, on a machine that is not busy.
_STALE_SECONDS = 2.0


@dataclass(eq=False)
class Server:
    port: int
    is_node: bool
    uses_tls: bool
    # Exchanges up to this number may have been on a connection that the server dropped.
    disturbed_until: int = -1


@dataclass
class Stay:
    server: Server | None  # None while the route is deleted
    until: float = math.inf


@dataclass(eq=False)
class Tenant:
    """A sandbox, and everywhere that it has been."""
    route: Route = field(default_factory=lambda: Route(new_id(), {}))
    stays: list[Stay] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.host = self.route.host.encode()

    def move(self, redis: RedisServer, server: Server | None, chance: random.Random) -> None:
        if server is None:
            redis.delete(self.route)
        else:
            place = ({"node_port": server.port, "node_kind": chance.choice(["e2b", "sandgate"])}
                     if server.is_node else {"ports": {"3000": server.port}})
            redis.put({"address": "127.0.0.1", **place, "protocol": chance.choice(PROTOCOLS),
                       "execution": str(len(self.stays)), "tls": server.uses_tls},
                      self.route.id)
        if self.stays:
            self.stays[-1].until = time.monotonic()
        self.stays.append(Stay(server))

    def servers_since(self, moment: float) -> list[Server]:
        """Where a request that began then may rightly go."""
        return [stay.server for stay in self.stays
                if stay.server and stay.until > moment - _STALE_SECONDS]

    def may_reach(self, server: Server, since: float, store_may_be_lost: bool) -> bool:
        """A gateway that has lost its store goes on using the nodes that it knew."""
        if store_may_be_lost and server.is_node:
            since = -math.inf
        return server is self.stays[-1].server or server in self.servers_since(since)

    def was_deleted_since(self, moment: float) -> bool:
        return any(stay.until > moment for stay in self.stays if not stay.server)
