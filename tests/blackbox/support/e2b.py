"""E2B's control plane: its catalogue in Redis, its gRPC API, and an OAuth server."""

import concurrent.futures
import json
import queue
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl

import grpc

from .certificates import Certificate
from .redis_server import RedisServer, Route, new_id
from .sandbox import Sandbox
from .stream import Stream
from .wait import PATIENCE


def catalog(redis: RedisServer, address: str = "127.0.0.1", id: str | None = None) -> Route:
    route = Route(id or new_id(), {
        "orchestrator_id": "0b6f1c1e", "orchestrator_ip": address, "execution_id": "7d9e2f40",
        "sandbox_started_at": "2026-08-22T04:23:05.123456789Z", "sandbox_max_length_in_hours": 24})
    redis.client.set(catalog_key(route), json.dumps(route.record), ex=86400)
    return route


def catalog_key(route: Route) -> str:
    return f"sandbox:catalog:{route.id}"


def unlisted() -> Route:
    return Route(new_id(), {})


def string_message(text: str) -> bytes:
    """A protobuf message whose field 1 is this string."""
    size = len(text)
    return bytes([0x0A, size] if size < 128 else [0x0A, size | 0x80, size >> 7]) + text.encode()


class ResumeCall:
    def __init__(self, message: bytes, context: grpc.ServicerContext) -> None:
        self.message = message
        self.metadata = {name: value for name, value in context.invocation_metadata()
                         if name not in ("user-agent", "content-length")}
        self.peer = context.peer()
        self.ended = threading.Event()
        self.outcome: queue.Queue[tuple[grpc.StatusCode, bytes | str]] = queue.Queue()
        context.add_callback(self._end)

    def succeed(self, address: str = "127.0.0.1") -> None:
        self.reply(string_message(address))

    def reply(self, message: bytes) -> None:
        self.outcome.put((grpc.StatusCode.OK, message))

    def fail(self, code: str, message: str = "") -> None:
        self.outcome.put((grpc.StatusCode[code], message))

    def _end(self) -> None:
        self.ended.set()
        self.fail("CANCELLED")


class Api:
    """A real gRPC server. Calls go to `handler`, or else the test takes them from accept()."""

    def __init__(self, certificate: Certificate | None = None, port: int = 0) -> None:
        self.calls: list[ResumeCall] = []
        self.handler: Callable[[ResumeCall], None] | None = None
        self._waiting: queue.Queue[ResumeCall] = queue.Queue()
        self._server = grpc.server(concurrent.futures.ThreadPoolExecutor(16), handlers=[
            grpc.method_handlers_generic_handler("proxy.SandboxService", {
                "ResumeSandbox": grpc.unary_unary_rpc_method_handler(self._resume)})])
        address = f"127.0.0.1:{port}"
        self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials(
            [(certificate.key.read_bytes(), certificate.cert.read_bytes())]
        )) if certificate else self._server.add_insecure_port(address)
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def accept(self) -> ResumeCall:
        try:
            return self._waiting.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"waited {PATIENCE} s for a call") from None

    def close(self) -> None:
        self._server.stop(0).wait()

    def _resume(self, message: bytes, context: grpc.ServicerContext) -> bytes | str:
        call = ResumeCall(message, context)
        self.calls.append(call)
        (self.handler or self._waiting.put)(call)
        code, result = call.outcome.get()
        if code != grpc.StatusCode.OK:
            context.abort(code, result)
        return result


@dataclass
class Grant:
    target: str
    authorization: str | None
    form: dict[str, str]


class TokenServer(Sandbox):
    """Issues "token-N" to the Nth request, unless `refuses` says no. `extra` joins the reply."""

    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(handler=self._grant, tls=tls)
        self.grants: list[Grant] = []
        self.refuses: Callable[[Grant], bool] = lambda grant: False
        self.extra: dict[str, Any] = {"expires_in": 3600}

    def _grant(self, request: Stream) -> None:
        head = request.head
        assert (head.method, head.headers.get("content-type")) == (
            "POST", "application/x-www-form-urlencoded")
        grant = Grant(head.target, head.headers.get("authorization"),
                      dict(parse_qsl(request.read_body().decode())))
        self.grants.append(grant)
        status, body = (401, {"error": "invalid_client"}) if self.refuses(grant) else (200, {
            "access_token": f"token-{len(self.grants)}", "token_type": "bearer", **self.extra})
        request.respond(status, {"Content-Type": "application/json"}, json.dumps(body).encode())
