"""A control plane that writes native routes to Redis."""

import hashlib
from typing import Any

from support.redis_server import Route

from ..e2b import ENVD_PORT, Guest
from . import Platform

ROUTE_KINDS = ("direct", "node", "node-h2c")


class Adapter(Platform):
    def settings(self) -> dict[str, Any]:
        return {}

    def new_guest(self, route_kind: str) -> Guest:
        return Guest(behind_node=route_kind != "direct",
                     protocol="h2c" if route_kind == "node-h2c" else "auto")

    def publish(self, guest: Guest, **changes: Any) -> None:
        way = {"node_port": guest.node_port} if guest.behind_node else {"ports": guest.ports}
        self.redis.put({"address": guest.address, "protocol": guest.protocol,
                        "token_sha256": hashlib.sha256(guest.traffic_token.encode()).hexdigest(),
                        "public_ports": [ENVD_PORT], **way, **changes}, guest.id)

    def withdraw(self, guest: Guest) -> None:
        self.redis.delete(Route(guest.id, {}))
