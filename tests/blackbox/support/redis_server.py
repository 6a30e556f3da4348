"""A real redis-server, and routes written to it as a control plane would."""

import contextlib
import json
import secrets
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import redis

from .ports import free_port, is_listening
from .process import Process, tool
from .sandbox import Sandbox
from .wire import RawSandbox

DOMAIN = "sbx.test"

Mock = Sandbox | RawSandbox


def new_id() -> str:
    return "i" + secrets.token_hex(8)


@dataclass
class Route:
    id: str
    record: dict[str, Any]

    @property
    def key(self) -> str:
        return f"sandgate:route:{self.id}"

    @property
    def host(self) -> str:
        return self.host_at(3000)

    def host_at(self, port: int) -> str:
        return f"{port}-{self.id}.{DOMAIN}"


class RedisServer:
    def __init__(self, directory: Path, *options: object, password: str | None = None) -> None:
        self.directory = directory
        self.options = [*options, *(["--requirepass", password] if password else [])]
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis("127.0.0.1", self.port, password=password)
        self.start()

    def start(self) -> None:
        self.process = Process([tool("redis-server"), "--bind", "127.0.0.1", "--port", self.port,
                                "--save", "", *self.options], self.directory / "redis.log")
        self.process.wait_until(lambda: is_listening(self.port), "redis-server to listen")

    def stop(self) -> None:
        self.client.connection_pool.disconnect()
        self.process.end(signal.SIGKILL)

    def put(self, record: dict[str, Any], id: str | None = None, database: int = 0) -> Route:
        route = Route(id or new_id(), record)
        with self.database(database) if database else contextlib.nullcontext(self.client) as client:
            client.set(route.key, json.dumps(record))
        return route

    def route(self, sandbox: Mock, id: str | None = None, **fields: Any) -> Route:
        """Maps port 3000 of a new (or the given) sandbox ID to the mock, in the mock's protocol."""
        return self.put({"address": sandbox.address, "ports": {"3000": sandbox.port},
                         "protocol": sandbox.protocol, **fields}, id)

    def node_route(self, node: Mock, id: str | None = None, **fields: Any) -> Route:
        """Places a sandbox behind the mock as its node proxy."""
        return self.put({"address": node.address, "node_port": node.port,
                         "protocol": node.protocol, **fields}, id)

    def delete(self, route: Route) -> None:
        self.client.delete(route.key)

    def database(self, number: int) -> redis.Redis:
        return redis.Redis(**{**self.client.get_connection_kwargs(), "db": number})
