"""Bytes that either side of the gateway can send without getting anywhere."""

from . import frames
from .environment import MIB
from .frames import LAST_REMEMBERED, frame

FLOOD = 100_000

# Each is repeated FLOOD times on a connection whose stream 1 is open.
FRAME_FLOODS = {
    "ping": frame(frames.PING, payload=bytes(8)),
    "ping-ack": frame(frames.PING, frames.ACK, payload=bytes(8)),
    "settings": frames.settings(),
    "window-size": frames.settings(INITIAL_WINDOW_SIZE=1) + frames.settings(INITIAL_WINDOW_SIZE=2),
    "empty-data": frame(frames.DATA, 0, 1),
    "priority": frame(frames.PRIORITY, 0, 3, bytes(5)),
    "window-update": frames.window_update(0, 1),
    "unknown-type": frame(0x42),
}

CONTINUATIONS = {"empty": b"", "with-fields": frames.literals([(b"x-more", b"m" * 100)])}

LARGE_FIELD = frames.remembered(b"x-bomb", b"b" * 4000)

# Each fits in one frame.
HEADER_BOMBS = {
    "large-fields": LARGE_FIELD + LAST_REMEMBERED * 12_000,
    "empty-fields": frames.remembered(b"cookie", b"") + LAST_REMEMBERED * 16_000,
}

ENDLESS_CHUNK_FRAMING = {
    "one-extension": b"1;" + b"e" * 8 * MIB,
    "an-extension-per-byte": b"1;%b\r\nx\r\n" % (b"e" * 4000) * 2000,
    "leading-zeros": b"0" * 8 * MIB,
    "trailers": b"0\r\n" + b"x-trailer: t\r\n" * 500_000,
}
