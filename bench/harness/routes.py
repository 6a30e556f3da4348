"""Writes a row's routes to Redis."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from .model import LOOPBACK, PRIVATE_ID, SANDBOX_ID, LISTENER_ID, TOKEN_SHA256
from .nodes import Node
from .site import Site


@dataclass(frozen=True)
class Routing:
    """The form of the records."""

    protocol: str = "http1"
    direct: bool = False  # to the sandbox's own port, with no node proxy between

    def command(self, sandbox: str, port: int, **more: str) -> str:
        record: dict[str, object] = {"address": LOOPBACK, **more}
        if self.direct:
            record["ports"] = {"3000": port, str(port): port}
        else:
            record["node_port"] = port
        if self.protocol != "auto":
            record["protocol"] = self.protocol
        return f"SET sandgate:route:{sandbox} '{json.dumps(record, separators=(',', ':'))}'"


def _commands(routing: Routing, node: Node, sandboxes: int) -> Iterator[str]:
    if node.listener is not None:
        yield routing.command(LISTENER_ID, node.listener.getsockname()[1])
    if node.ports:
        yield routing.command(PRIVATE_ID, node.ports[0], token_sha256=TOKEN_SHA256)
        forms = [routing.command(SANDBOX_ID, port) for port in node.ports]
        yield from (forms[n % len(forms)] % n for n in range(sandboxes))


def write_routes(site: Site, routing: Routing, node: Node, sandboxes: int) -> None:
    """Deals the sandboxes out to the node's ports, in place of whatever Redis held."""
    site.redis_script(["FLUSHALL", *_commands(routing, node, sandboxes)])
