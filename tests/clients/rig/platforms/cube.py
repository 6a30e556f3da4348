"""CubeMaster, which writes a hash of mapped ports for each sandbox."""

from typing import Any

from support import cube

from ..e2b import Guest
from . import Platform


class Adapter(Platform):
    """Its sandboxes are public: a private one wants a token at envd too, and the SDK sends none."""

    def settings(self) -> dict[str, Any]:
        return cube.settings()

    def new_guest(self, route_kind: str) -> Guest:
        return Guest(sees_traffic_token=True)

    def publish(self, guest: Guest) -> None:
        self.redis.client.hset(cube.KEY + guest.id, mapping={
            "HostIP": guest.address, **{str(port): to for port, to in guest.ports.items()}})

    def withdraw(self, guest: Guest) -> None:
        self.redis.client.delete(cube.KEY + guest.id)
