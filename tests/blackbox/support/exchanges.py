"""Steps that many tests share."""

import base64
import hashlib
import json
import struct
from typing import Any

from .client import Client
from .message import Fields, Head, Headers
from .sandbox import Sandbox
from .stream import Stream

GRPC = {"content-type": "application/grpc", "te": "trailers"}
CONNECT = {"content-type": "application/connect+json", "connect-protocol-version": "1"}
CONNECT_END_FLAG = 2
TOKEN_HEADER = "e2b-traffic-access-token"
WEBSOCKET_KEY = "c2FuZGdhdGUgdGVzdCBrZQ=="


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def naming(id: str, port: int | str = 3000) -> dict[str, str]:
    """The routing headers for a target."""
    return {"E2b-Sandbox-Id": id, "E2b-Sandbox-Port": str(port)}


def forwarded_head(client: Client, sandbox: Sandbox, host: str, target: str = "/",
                   headers: Fields = ()) -> Head:
    """Completes one GET, and returns its head as the sandbox saw it."""
    request = client.send("GET", host, target, headers)
    exchange = sandbox.accept()
    exchange.respond(body=b"seen")
    assert request.reply().body == b"seen"
    return exchange.head


def open_stream(client: Client, sandbox: Sandbox, host: str, target: str = "/",
                headers: Fields = (), reply_headers: Fields = ()) -> tuple[Stream, Stream]:
    """The client's and the sandbox's end of an exchange that is open in both directions."""
    request = client.start("POST", host, target, headers)
    exchange = sandbox.accept()
    exchange.start(200, reply_headers)
    assert request.head.status == 200
    return request, exchange


def assert_flows(request: Stream, exchange: Stream) -> None:
    request.send(b"ping")
    assert exchange.read_exactly(4) == b"ping"
    exchange.send(b"pong")
    assert request.read_exactly(4) == b"pong"


def envelope(payload: bytes, flags: int = 0) -> bytes:
    """One message of a gRPC or Connect stream."""
    return struct.pack("!BI", flags, len(payload)) + payload


def connect_error(frame: bytes) -> Any:
    """The error in a Connect end-of-stream frame."""
    assert frame == envelope(frame[5:], CONNECT_END_FLAG)
    return json.loads(frame[5:])["error"]


def start_websocket(client: Client, host: str, headers: Fields = ()) -> Stream:
    key = [] if client.is_h2 else [("Sec-WebSocket-Key", WEBSOCKET_KEY)]
    fields = [*key, ("Sec-WebSocket-Version", "13"), *Headers(headers)]
    return client.start("GET", host, "/socket", fields, upgrade="websocket")


def accept_hash(key: str) -> str:
    value = hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest()
    return base64.b64encode(value).decode()


def accept_websocket(exchange: Stream, headers: Fields = ()) -> None:
    proof = accept_hash(exchange.head.headers.get("sec-websocket-key") or "")
    exchange.start(101, [("Upgrade", "websocket"), ("Connection", "Upgrade"),
                         ("Sec-WebSocket-Accept", proof), *Headers(headers)])


def open_tunnel(client: Client, sandbox: Sandbox, host: str) -> tuple[Stream, Stream]:
    request = start_websocket(client, host)
    exchange = sandbox.accept()
    accept_websocket(exchange)
    assert request.head.status == (200 if client.is_h2 else 101)
    return request, exchange
