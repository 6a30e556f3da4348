"""CubeSandbox's control plane: CubeMaster's records, and the lifecycle manager's calls."""

import json
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .client import Client
from .gateway import Gateway
from .message import Reply
from .ports import closed_port
from .redis_server import DOMAIN, RedisServer
from .sandbox import Sandbox

KEY = "cube:v1:shared:sandbox:proxy:"
OLD_KEY = "bypass_host_proxy:"
STATE_KEY = "sandgate:cube:state:"
# Nothing listens here, and mocks elsewhere count as other nodes.
THIS_NODE = "127.0.0.200"


def settings(**more: Any) -> dict[str, Any]:
    """Leaves none of the profile's fixed ports in use. Nothing listens at the resume URL."""
    return {"profile": "cube", "platform_listen": "off", "cube_host_ip": THIS_NODE,
            "resume_url": f"http://127.0.0.1:{closed_port()}/", **more}


def interface_address() -> str:
    """An IPv4 address of this machine that is not loopback."""
    local = re.findall(r"([\d.]+)\n\s+/32 host LOCAL", Path("/proc/net/fib_trie").read_text())
    addresses: list[str] = [ip for ip in local if not ip.startswith(("127.", "169.254."))]
    assert addresses, "this test needs a network interface besides loopback"
    return addresses[0]


@dataclass
class Record:
    id: str
    key: str

    @property
    def host(self) -> str:
        return self.host_at(3000)

    def host_at(self, port: int) -> str:
        return f"{port}-{self.id}.{DOMAIN}"


def put(redis: RedisServer, sandbox: Sandbox, id: str | None = None, *, prefix: str = KEY,
        ports: tuple[int, ...] = (3000, 49983), **fields: object) -> Record:
    """Maps the ports to the mock, on a node at the mock's address. None leaves a field out."""
    id = id or secrets.token_hex(16)
    fields = {"HostIP": sandbox.address, "CreatedAt": 1777891194000000000,
              **{str(port): sandbox.port for port in ports}, **fields}
    redis.client.hset(prefix + id, mapping={name: str(value) for name, value in fields.items()
                                            if value is not None})
    return Record(id, prefix + id)


def private(token: str | None) -> dict[str, Any]:
    return {"AllowPublicTraffic": "false", "TrafficAccessToken": token}


class Manager:
    """Calls one replica's /admin/ routes."""

    def __init__(self, gateway: Gateway, port: int, token: str | None = None) -> None:
        self.gateway, self.port, self.token = gateway, port, token
        self.source: str | None = None

    def call(self, method: str, target: str, body: object = None) -> Reply:
        text = b"" if body is None else body if isinstance(body, bytes) else json.dumps(
            body).encode()
        client = Client("http1", self.port, source=self.source)
        try:
            return client.request(method, "proxy", f"/admin/{target}",
                                  {"X-Cube-Admin-Token": self.token} if self.token else {}, text)
        finally:
            client.close()

    def push(self, record: Record, state: str) -> None:
        reply = self.call("POST", "state", {"sandbox_id": record.id, "state": state})
        assert (reply.status, reply.json()) == (200, {"ok": True})

    def poll(self, since: int = 0) -> Any:
        return self.call("GET", f"last_active?since={since}").json()
