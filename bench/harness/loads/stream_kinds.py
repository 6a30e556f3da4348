"""The bytes of each kind of long-lived stream. Every message carries 64 bytes."""

import base64
import hashlib
import re
from dataclasses import dataclass

_TEXT = b"The quick brown fox jumps over the lazy dog, and then it rests.."
_KEY = "c2FuZGdhdGUtYmVuY2gtMQ=="
_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455, section 1.3


@dataclass(frozen=True)
class StreamKind:
    method: str
    path: str
    headers: tuple[str, ...]
    body: bytes
    reply_head: bytes
    message: bytes  # from the node
    keystroke: bytes = b""  # from the client, which only a WebSocket sends; the node echoes it

    @property
    def framed(self) -> bytes:
        """The message as the node sends it."""
        if self.keystroke:
            return self.message
        return b"%x\r\n%s\r\n" % (len(self.message), self.message)

    def is_framing(self, gap: bytes) -> bool:
        """Whether an HTTP/1.1 client may get these bytes before a message."""
        if self.keystroke:
            return not gap
        return re.fullmatch(rb"(\r\n)?0*%x\r\n" % len(self.message), gap, re.I) is not None


def _chunked(content_type: str) -> bytes:
    return (f"HTTP/1.1 200 OK\r\nContent-Type: {content_type}\r\nCache-Control: no-cache\r\n"
            "Transfer-Encoding: chunked\r\n\r\n").encode()


def _envelope(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(4, "big") + message


WEBSOCKET = StreamKind(
    "GET", "/terminal",
    ("Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13",
     f"Sec-WebSocket-Key: {_KEY}"), b"",
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Accept: %s\r\n\r\n"
    % base64.b64encode(hashlib.sha1((_KEY + _GUID).encode()).digest()),
    message=bytes([0x82, len(_TEXT)]) + _TEXT,
    keystroke=bytes([0x82, 0x80 | len(_TEXT), 0, 0, 0, 0]) + _TEXT,  # masked with zeros
)
SSE = StreamKind("GET", "/events", (), b"", _chunked("text/event-stream"), b"data: %s\n\n" % _TEXT)

_START = _envelope(b'{"process":{"cmd":"/bin/bash"}}')
CONNECT = StreamKind(
    "POST", "/process.Process/Start",
    ("Content-Type: application/connect+json", "Connect-Protocol-Version: 1",
     f"Content-Length: {len(_START)}"), _START,
    _chunked("application/connect+json"), _envelope(_TEXT),
)
