"""As much of E2B's control API, node proxy and envd as the SDK needs."""

import base64
import hashlib
import json
import queue
import secrets
import struct
from typing import Any

from support.redis_server import RedisServer, Route, new_id
from support.sandbox import Sandbox
from support.stream import Stream
from support.wait import PATIENCE

ENVD_PORT = 49983
INTERPRETER_PORT = 49999
ROUTE_KINDS = ("direct", "node", "node-h2c")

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
    """A private sandbox. It answers health checks; the test takes other requests from accept()."""

    def __init__(self, route_kind: str) -> None:
        self.id = new_id()
        self.envd_token, self.traffic_token = secrets.token_hex(8), secrets.token_hex(8)
        self._alive = True
        self._waiting: queue.Queue[tuple[str, Stream]] = queue.Queue()
        self._is_direct = route_kind == "direct"
        self.record: dict[str, Any] = {
            "address": "127.0.0.1", "public_ports": [ENVD_PORT],
            "token_sha256": hashlib.sha256(self.traffic_token.encode()).hexdigest()}
        if self._is_direct:
            ports = {port: self._open_port(port) for port in (ENVD_PORT, INTERPRETER_PORT)}
            self.servers = list(ports.values())
            self.record["ports"] = {port: server.port for port, server in ports.items()}
        else:
            self.servers = [Sandbox(handler=self._serve_as_node)]
            self.record["node_port"] = self.servers[0].port
        if route_kind == "node-h2c":
            self.record["protocol"] = "h2c"

    def accept(self, path: str, port: int = ENVD_PORT) -> Stream:
        try:
            target, request = self._waiting.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"waited {PATIENCE} s for a request to {path}") from None
        assert (target, request.head.target.partition("?")[0]) == (f"{port}-{self.id}", path)
        assert request.head.headers.get("X-Access-Token") == self.envd_token
        assert request.head.headers.get("E2B-Traffic-Access-Token") is None
        return request

    def accept_command(self) -> Command:
        return Command(self.accept("/process.Process/Start"))

    def accept_execution(self) -> Execution:
        return Execution(self.accept("/execute", INTERPRETER_PORT))

    def kill(self) -> None:
        """A node outlives its sandbox, and breaks off what it was relaying."""
        self._alive = False
        if self._is_direct:
            return self.close()
        for request in self.servers[0].requests:
            if not request.sent_end:
                request.reset()

    def close(self) -> None:
        while self.servers:
            self.servers.pop().close()

    def _open_port(self, port: int) -> Sandbox:
        return Sandbox(handler=lambda request: self._serve(f"{port}-{self.id}", request))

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
    """Creating a sandbox routes to `guest`. Killing it deletes the route, then the guest."""

    guest: Guest
    route: Route

    def __init__(self, redis: RedisServer) -> None:
        super().__init__(handler=self._handle)
        self._redis = redis

    def _handle(self, request: Stream) -> None:
        request.read_body()
        guest = self.guest
        if request.head.method == "POST":
            self.route = self._redis.put(guest.record, guest.id)
            respond_json(request, 201, {"sandboxID": guest.id, "envdVersion": "0.6.2",
                                        "envdAccessToken": guest.envd_token,
                                        "trafficAccessToken": guest.traffic_token})
        else:
            assert (request.head.method, request.head.target) == ("DELETE",
                                                                  f"/sandboxes/{guest.id}")
            self._redis.delete(self.route)
            guest.kill()
            request.start(204, end=True)
