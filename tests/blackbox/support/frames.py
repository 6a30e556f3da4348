"""HTTP/2 frames as bytes, for peers that a library would not play or could not keep up with."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from .wire import Wire

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, PRIORITY, RST_STREAM, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = (
    range(10))
END_STREAM = ACK = 1
END_HEADERS = 4
FRAME_MAX = 16384
FRAME_HEADER = struct.Struct("!IBI")  # length and type, flags, stream

RawFields = Iterable[tuple[bytes, bytes]]


class Frame(NamedTuple):
    type: int
    flags: int
    stream: int
    payload: bytes


def frame(type: int, flags: int = 0, stream: int = 0, payload: bytes = b"") -> bytes:
    return FRAME_HEADER.pack(len(payload) << 8 | type, flags, stream) + payload


def settings(**values: int) -> bytes:
    entries = (struct.pack("!HI", SettingCodes[name], value) for name, value in values.items())
    return frame(SETTINGS, payload=b"".join(entries))


def reset(stream: int, code: str = "CANCEL") -> bytes:
    return frame(RST_STREAM, 0, stream, struct.pack("!I", ErrorCodes[code]))


def window_update(stream: int, size: int) -> bytes:
    return frame(WINDOW_UPDATE, 0, stream, struct.pack("!I", size))


def _string(text: bytes) -> bytes:
    if len(text) < 127:
        return b"%c%b" % (len(text), text)
    prefix, rest = b"\x7f", len(text) - 127
    while rest >= 128:
        prefix, rest = b"%b%c" % (prefix, rest & 127 | 128), rest >> 7
    return b"%b%c%b" % (prefix, rest, text)


def literals(fields: RawFields) -> bytes:
    """An HPACK block that leaves the dynamic table alone."""
    return b"".join([b"\0%b%b" % (_string(name), _string(value)) for name, value in fields])


def remembered(name: bytes, value: bytes) -> bytes:
    """A field that enters the dynamic table, so that the one byte LAST_REMEMBERED repeats it."""
    return b"\x40" + _string(name) + _string(value)


LAST_REMEMBERED = b"\xbe"


def request_block(host: str, method: bytes = b"GET") -> bytes:
    return literals([(b":method", method), (b":scheme", b"http"), (b":path", b"/"),
                     (b":authority", host.encode())])


def reply_block(status: int) -> bytes:
    return literals([(b":status", b"%d" % status)])


def headers(stream: int, block: bytes, end: bool = True) -> bytes:
    return frame(HEADERS, END_HEADERS | END_STREAM * end, stream, block)


def read_frame(wire: Wire) -> Frame:
    word, flags, stream = FRAME_HEADER.unpack(wire.read_exactly(FRAME_HEADER.size))
    return Frame(word & 255, flags, stream, wire.read_exactly(word >> 8))


def read_until(wire: Wire, *types: int) -> Frame:
    while (received := read_frame(wire)).type not in types:
        pass
    return received


def split(data: bytes) -> Iterator[Frame]:
    at = 0
    while at + FRAME_HEADER.size <= len(data):
        word, flags, stream = FRAME_HEADER.unpack_from(data, at)
        start = at + FRAME_HEADER.size
        at = start + (word >> 8)
        yield Frame(word & 255, flags, stream, data[start:at])


def last_goaway(wire: Wire) -> str | None:
    """Reads to the end of the connection, and names the error that its last GOAWAY gave."""
    codes = [ErrorCodes(int.from_bytes(received.payload[4:8], "big")).name
             for received in split(wire.read_to_close()[0]) if received.type == GOAWAY]
    return codes[-1] if codes else None
