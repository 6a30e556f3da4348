"""As much of E2B's control API, node proxy and envd as the SDK needs."""

import base64
import json
import queue
import secrets
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from support.redis_server import new_id
from support.sandbox import Sandbox
from support.stream import Stream
from support.wait import PATIENCE

if TYPE_CHECKING:
    from .platforms import Platform

ENVD_PORT = 49983
INTERPRETER_PORT = 49999

_ENVELOPE = struct.Struct(">BI")
_END_OF_STREAM = 2


def respond_json(request: Stream, status: int, body: object) -> None:
    request.respond(status, {"Content-Type": "application/json"}, json.dumps(body).encode())


class Rpc:
    """The server's end of a Connect stream."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def receive(self) -> Any:
        _, size = _ENVELOPE.unpack(self.stream.read_exactly(_ENVELOPE.size))
        return json.loads(self.stream.read_exactly(size))

    def start(self) -> None:
        self.stream.start(200, {"Content-Type": "application/connect+json"})

    def send(self, message: object, flags: int = 0) -> None:
        data = json.dumps(message).encode()
        self.stream.send(_ENVELOPE.pack(flags, len(data)) + data)

    def end(self) -> None:
        self.send({}, _END_OF_STREAM)
        self.stream.end()


class Command(Rpc):
    """A process that envd has started for `commands.run`."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self.line = self.receive()["process"]["args"][-1]
        stream.read_body()
        self.start()
        self.send({"event": {"start": {"pid": 7}}})

    def print(self, text: str) -> None:
        self.send({"event": {"data": {"stdout": base64.b64encode(text.encode()).decode()}}})

    def exit(self) -> None:
        self.send({"event": {"end": {"exitCode": 0, "exited": True}}})
        self.end()


class Execution:
    """A cell that the interpreter runs for `runCode`."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.code = json.loads(stream.read_body())["code"]
        stream.start(200, {"Content-Type": "application/json"})

    def send(self, **output: object) -> None:
        self.stream.send(json.dumps(output).encode() + b"\n")


class Guest:
    """A private sandbox. It answers health checks; the test takes other requests from accept().

    It listens at `address`: on `node_port` as its own node, or else on the values of `ports`.
    `listen_on` chooses the port for each of its own, or for 0 as a node. `sees_traffic_token` is
    for platforms whose node checks that token.
    """

    def __init__(self, *, behind_node: bool = False, protocol: str = "auto", id: str | None = None,
                 address: str = "127.0.0.1", listen_on: Callable[[int], int] = lambda port: 0,
                 sees_traffic_token: bool = False) -> None:
        self.id, self.address = id or new_id(), address
        self.behind_node, self.protocol = behind_node, protocol
        self.envd_token, self.traffic_token = secrets.token_hex(8), secrets.token_hex(8)
        self._sees_traffic_token = sees_traffic_token
        self._alive = True
        self._waiting: queue.Queue[tuple[str, Stream]] = queue.Queue()
        if behind_node:
            self.servers = [Sandbox(handler=self._serve_as_node, address=address,
                                    port=listen_on(0))]
            self.node_port = self.servers[0].port
        else:
            servers = {port: self._open_port(port, listen_on(port))
                       for port in (ENVD_PORT, INTERPRETER_PORT)}
            self.servers = list(servers.values())
            self.ports = {port: server.port for port, server in servers.items()}

    def accept(self, path: str, port: int = ENVD_PORT) -> Stream:
        try:
            target, request = self._waiting.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"waited {PATIENCE} s for a request to {path}") from None
        assert (target, request.head.target.partition("?")[0]) == (f"{port}-{self.id}", path)
        assert request.head.headers.get("X-Access-Token") == self.envd_token
        passed_on = self._sees_traffic_token and port == INTERPRETER_PORT
        assert request.head.headers.get("E2B-Traffic-Access-Token") == (
            self.traffic_token if passed_on else None)
        return request

    def accept_command(self) -> Command:
        return Command(self.accept("/process.Process/Start"))

    def accept_execution(self) -> Execution:
        return Execution(self.accept("/execute", INTERPRETER_PORT))

    def kill(self) -> None:
        """A node outlives its sandbox, and breaks off what it was relaying."""
        self._alive = False
        if not self.behind_node:
            return self.close()
        for request in self.servers[0].requests:
            if not request.sent_end:
                request.reset()

    def close(self) -> None:
        while self.servers:
            self.servers.pop().close()

    def _open_port(self, port: int, listen_on: int) -> Sandbox:
        return Sandbox(handler=lambda request: self._serve(f"{port}-{self.id}", request),
                       address=self.address, port=listen_on)

    def _serve_as_node(self, request: Stream) -> None:
        label, headers = request.head.host.partition(".")[0], request.head.headers
        if "-" not in label:
            label = f"{headers.get('E2b-Sandbox-Port')}-{headers.get('E2b-Sandbox-Id')}"
        if self._alive and label.endswith(f"-{self.id}"):
            self._serve(label, request)
        else:
            respond_json(request, 502, {"code": 502, "message": "The sandbox was not found"})

    def _serve(self, target: str, request: Stream) -> None:
        if request.head.target == "/health":
            request.start(204, end=True)
        else:
            self._waiting.put((target, request))


class ControlApi(Sandbox):
    """Creating a sandbox has `platform` publish `guest`. Killing it withdraws, then kills it."""

    guest: Guest
    platform: "Platform"

    def __init__(self) -> None:
        super().__init__(handler=self._handle)

    def _handle(self, request: Stream) -> None:
        request.read_body()
        guest = self.guest
        if request.head.method == "POST":
            self.platform.publish(guest)
            respond_json(request, 201, {"sandboxID": guest.id, "envdVersion": "0.6.2",
                                        "envdAccessToken": guest.envd_token,
                                        "trafficAccessToken": guest.traffic_token})
        else:
            assert (request.head.method, request.head.target) == ("DELETE",
                                                                  f"/sandboxes/{guest.id}")
            self.platform.withdraw(guest)
            guest.kill()
            request.start(204, end=True)
