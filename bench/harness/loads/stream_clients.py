"""The client's end of long-lived streams, cut down until Python can outrun a proxy with it."""

import socket
import ssl
import struct
from abc import ABC, abstractmethod

from ..model import HEADERS, LISTENER_HOST, BenchError
from .base import request_head
from .stream_kinds import StreamKind

_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _GOAWAY, _WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
_END_STREAM, _ACK, _END_HEADERS = 1, 1, 4
_INITIAL_WINDOW_SIZE, _WINDOW = 4, 1 << 30
_FRAME_HEAD = struct.Struct(">IBI")  # the length and the type share the first word


def receive(wire: socket.socket) -> bytes:
    try:
        data = wire.recv(16384)
    except ssl.SSLWantReadError:
        return b""
    if not data:
        raise BenchError("a stream's connection was closed")
    return data


class Client(ABC):
    """One connection. Its streams are numbered from 0."""

    def __init__(self, wire: socket.socket, kind: StreamKind) -> None:
        self.wire, self.kind = wire, kind
        self.unread = b""

    @abstractmethod
    def request(self, stream: int) -> None:
        """Opens the next stream."""

    @abstractmethod
    def messages(self) -> list[int]:
        """Reads once, and gives the stream of each message that is now whole and right."""


class Http1Client(Client):
    _gap: bytes | None = None  # the framing that was last seen to be right
    _has_head = False

    def request(self, stream: int) -> None:
        kind = self.kind
        self.wire.sendall(request_head(kind.method, kind.path, LISTENER_HOST, *kind.headers)
                          + kind.body)

    def messages(self) -> list[int]:
        self.unread += receive(self.wire)
        if not self._has_head:
            head, found, rest = self.unread.partition(b"\r\n\r\n")
            if not found:
                return []
            if head[:12] != self.kind.reply_head[:12]:
                raise BenchError(f"a stream was refused: {self.unread[:300]!r}")
            self._has_head, self.unread = True, rest
        *gaps, self.unread = self.unread.split(self.kind.message)
        for gap in gaps:
            if gap != self._gap and not self.kind.is_framing(gap):
                raise BenchError(f"a stream carried {gap[:100]!r} between its messages")
            self._gap = gap
        return [0] * len(gaps)


def _frame(kind: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return _FRAME_HEAD.pack(len(payload) << 8 | kind, flags, stream_id) + payload


def _literal(header: str) -> bytes:
    """HPACK's plainest form, for a name and a value of under 127 bytes each."""
    name, value = header.encode().split(b": ", 1)
    return bytes([0, len(name), *name.lower(), len(value), *value])


class Http2Client(Client):
    """It decodes no reply head: only the node's own reply has the right messages."""

    def __init__(self, wire: socket.socket, kind: StreamKind) -> None:
        super().__init__(wire, kind)
        self._partial: dict[int, bytes] = {}
        headers = (f":method: {kind.method}", ":scheme: https", f":authority: {LISTENER_HOST}",
                   f":path: {kind.path}", *HEADERS, *kind.headers)
        self._head = b"".join(map(_literal, headers))
        wire.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                     + _frame(_SETTINGS, 0, 0, struct.pack(">HI", _INITIAL_WINDOW_SIZE, _WINDOW))
                     + _frame(_WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW)))

    def request(self, stream: int) -> None:
        stream_id, body = 2 * stream + 1, self.kind.body
        head = _frame(_HEADERS, _END_HEADERS | (0 if body else _END_STREAM), stream_id, self._head)
        self.wire.sendall(head + (_frame(_DATA, _END_STREAM, stream_id, body) if body else b""))

    def messages(self) -> list[int]:
        data, start, whole = self.unread + receive(self.wire), 0, []
        while (payload_start := start + _FRAME_HEAD.size) <= len(data):
            word, flags, stream_id = _FRAME_HEAD.unpack_from(data, start)
            kind, end = word & 0xFF, payload_start + (word >> 8)
            if end > len(data):
                break
            if kind == _DATA:
                message = self._partial.pop(stream_id, b"") + data[payload_start:end]
                if message == self.kind.message:
                    whole.append(stream_id // 2)
                elif self.kind.message.startswith(message):
                    self._partial[stream_id] = message
                else:
                    raise BenchError(f"a stream carried {message[:200]!r}")
            elif kind == _SETTINGS and not flags & _ACK:
                self.wire.sendall(_frame(_SETTINGS, _ACK, 0))
            elif kind in (_RST_STREAM, _GOAWAY):
                raise BenchError(f"a stream was ended by the frame {data[start:end]!r}")
            start = end
        self.unread = data[start:]
        return whole
