"""E2B's API, which lists each running sandbox in a catalogue in Redis."""

import json
from functools import cached_property
from typing import Any

from support.ports import free_port, own_address

from ..e2b import Guest
from . import Platform


class Adapter(Platform):
    @cached_property
    def node_port(self) -> int:
        return free_port()

    def settings(self) -> dict[str, Any]:
        return {"profile": "e2b", "node_port": self.node_port}

    def new_guest(self, route_kind: str) -> Guest:
        return Guest(behind_node=True, address=own_address(), listen_on=lambda _: self.node_port,
                     sees_traffic_token=True)

    def publish(self, guest: Guest) -> None:
        self.redis.client.set(f"sandbox:catalog:{guest.id}",
                              json.dumps({"orchestrator_ip": guest.address, "execution_id": "1"}))

    def withdraw(self, guest: Guest) -> None:
        self.redis.client.delete(f"sandbox:catalog:{guest.id}")
