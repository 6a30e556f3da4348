"""Credentials as a control plane makes them, and requests that carry them."""

import hashlib
import hmac
import time
from typing import Any

from .client import Client
from .exchanges import digest
from .http1 import Http1Stream
from .http2 import Http2Stream
from .message import Fields, Headers
from .stream import Stream

TOKEN = "the-traffic-token"
PRIVATE: dict[str, Any] = {"token_sha256": digest(TOKEN)}
NEW_KEY = "new-key-" + "n" * 24
OLD_KEY = "old-key-" + "o" * 92  # longer than a block of SHA-256, which HMAC treats apart
COOKIE = "__Host-sandgate_pass"
NAVIGATION = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document", "Sec-Fetch-Site": "none"}


def mint(id: str, port: int = 3000, *, key: str = NEW_KEY, token: str = TOKEN,
         seconds: int = 600) -> str:
    expires = int(time.time()) + seconds
    text = f"sandgate-pass-v1\n{id}\n{port}\n{expires}\n{digest(token)}"
    return f"{expires}.{hmac.new(key.encode(), text.encode(), hashlib.sha256).hexdigest()}"


def link(signed: str, path: str = "/") -> str:
    return f"{path}?sandgate_pass={signed}"


def cookie(signed: str) -> dict[str, str]:
    return {"Cookie": f"{COOKIE}={signed}"}


def start_connect(client: Client, host: str, headers: Fields = (), early: bytes = b"") -> Stream:
    """A plain CONNECT, followed at once by `early`. See is_open() for the answer."""
    connection = client.connection()
    with connection.changed:
        stream: Stream = connection.codec.open_stream()
        if isinstance(stream, Http2Stream):
            pseudo = {":method": "CONNECT", ":authority": f"{host}:443"}
            stream.send_fields([*pseudo.items(), *Headers(headers)], end=False)
            if early:
                stream.send(early)
        else:
            fields = [("Host", f"{host}:443"), *Headers(headers)]
            lines = [f"CONNECT {host}:443 HTTP/1.1", *(": ".join(field) for field in fields)]
            connection.write("\r\n".join([*lines, "", ""]).encode() + early)
    return stream


def is_open(tunnel: Stream) -> bool:
    """Waits for the answer to a CONNECT."""
    if tunnel.head.status == 200 and isinstance(tunnel, Http1Stream):
        tunnel.tunnel = True
    return tunnel.head.status == 200
