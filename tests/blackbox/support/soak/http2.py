"""HTTP/2 in both roles, with flow control in both directions."""

import functools
import struct
from collections.abc import Callable

from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hpack.hpack import decode_integer
from hpack.huffman_table import decode_huffman
from hpack.table import HeaderTable

from .. import frames
from ..frames import DATA, END_STREAM, FRAME_HEADER, FRAME_MAX, HEADERS, frame
from .link import Fields, Link, Party, Stream

_FIRST_WINDOW = 65535
_CONNECTION_WINDOW = 1 << 24

_unpack_string = functools.lru_cache(4096)(decode_huffman)


@functools.lru_cache(4096)
def _encode_field(field: tuple[bytes, bytes]) -> bytes:
    return frames.literals([field])


class _Decoder:
    """hpack's own decoder would take most of the soak's time."""

    def __init__(self) -> None:
        self._table = HeaderTable()

    def decode(self, block: bytes) -> Fields:
        fields, at, lookup = {}, 0, self._table.get_by_index
        while at < len(block):
            first = block[at]
            if first & 128:
                index, at = self._integer(block, at, 7)
                name, value = lookup(index)
            else:
                assert first & 96 != 32, "the table's size changed unasked"
                index, at = self._integer(block, at, 6 if first & 64 else 4)
                name, at = (lookup(index)[0], at) if index else self._string(block, at)
                value, at = self._string(block, at)
                if first & 64:
                    self._table.add(name, value)
            fields[name] = value
        return fields

    @staticmethod
    def _integer(block: bytes, at: int, bits: int) -> tuple[int, int]:
        value, size = block[at] & (1 << bits) - 1, 1
        if value == (1 << bits) - 1:
            value, size = decode_integer(block[at:at + 6], bits)
        return value, at + size

    def _string(self, block: bytes, at: int) -> tuple[bytes, int]:
        size, start = self._integer(block, at, 7)
        text = block[start:start + size]
        return _unpack_string(text) if block[at] & 128 else text, start + size


class Http2Stream:
    party: Party

    def __init__(self, codec: "Http2", id: int) -> None:
        self.link = codec.link
        self.window = codec.stream_window
        self.unacknowledged = 0
        self.input_ended = self.output_ended = False
        self._codec = codec
        self._id = id
        self._queue = b""
        self._ending = False
        codec.streams[id] = self

    def send_head(self, fields: Fields, end: bool) -> None:
        if b":protocol" in fields:
            fields = {**fields, b":method": b"CONNECT"}
        self.link.write(frames.headers(self._id, b"".join(map(_encode_field, fields.items())), end))
        self.output_ended = end
        self.settle()

    def send_data(self, data: bytes, end: bool) -> None:
        self._queue += data
        self._ending = end
        self.pump()

    def cut(self) -> None:
        if self._codec.streams.pop(self._id, None):
            code = self.link.loop.chance.choice(["CANCEL", "INTERNAL_ERROR", "NO_ERROR"])
            self.link.write(frames.reset(self._id, code))

    def pump(self) -> None:
        while (self._queue or self._ending) and not self.output_ended:
            size = max(0, min(len(self._queue), self.window, self._codec.window, FRAME_MAX))
            if self._queue and not size:
                return
            piece, self._queue = self._queue[:size], self._queue[size:]
            self.window -= size
            self._codec.window -= size
            self.output_ended = self._ending and not self._queue
            self.link.write(frame(DATA, END_STREAM * self.output_ended, self._id, piece))
        self.settle()

    def settle(self) -> None:
        if self.input_ended and self.output_ended:
            self._codec.streams.pop(self._id, None)


class Http2:
    """A server if it has `accept`."""

    def __init__(self, link: Link, accept: Callable[[Stream], Party] | None = None) -> None:
        self.link = link
        link.codec = self
        self.streams: dict[int, Http2Stream] = {}
        self.window = self.stream_window = _FIRST_WINDOW
        self._accept = accept
        self._decoder = _Decoder()
        self._input = b""
        self._preface_left = len(frames.PREFACE) if accept else 0
        self._next_id = 1
        self._unacknowledged = 0
        self._own_window = link.loop.chance.choice([8192, _FIRST_WINDOW, 1 << 20])
        link.write(frames.PREFACE * (not accept)
                   + frames.settings(INITIAL_WINDOW_SIZE=self._own_window,
                                     MAX_CONCURRENT_STREAMS=link.loop.chance.choice([4, 100]))
                   + frames.window_update(0, _CONNECTION_WINDOW))

    def open(self, party: Party) -> Stream:
        stream = Http2Stream(self, self._next_id)
        stream.party = party
        self._next_id += 2
        return stream

    def on_close(self, clean: bool) -> None:
        self.link.close()
        while self.streams:
            self.streams.popitem()[1].party.on_cut()

    def on_bytes(self, data: bytes) -> None:
        data = self._input + data
        at = min(self._preface_left, len(data))
        self._preface_left -= at
        while at + FRAME_HEADER.size <= len(data) and self.link.is_open:
            word, flags, id = FRAME_HEADER.unpack_from(data, at)
            end = at + FRAME_HEADER.size + (word >> 8)
            if end > len(data):
                break
            payload, at = data[at + FRAME_HEADER.size:end], end
            if word & 255 <= HEADERS:
                self._on_content(word & 255, flags, id, payload)
            else:
                self._on_control(word & 255, flags, id, payload)
        self._input = data[at:]

    def _on_content(self, type: int, flags: int, id: int, payload: bytes) -> None:
        stream = self.streams.get(id)
        if type == HEADERS:
            fields = self._decoder.decode(payload)
            if self._accept:
                assert id >= self._next_id, f"trailers that nobody sent: {fields}"
                self._next_id = id + 2
                stream = Http2Stream(self, id)
                stream.party = self._accept(stream)
            if stream:
                stream.party.on_head(fields)
        else:
            self._acknowledge(id, stream, len(payload))
            if stream:
                stream.party.on_data(payload)
        if flags & END_STREAM and stream and id in self.streams:
            stream.input_ended = True
            stream.party.on_end()
            stream.settle()

    def _acknowledge(self, id: int, stream: Http2Stream | None, size: int) -> None:
        self._unacknowledged += size
        if self._unacknowledged > _CONNECTION_WINDOW // 2:
            self.link.write(frames.window_update(0, self._unacknowledged))
            self._unacknowledged = 0
        if stream:
            stream.unacknowledged += size
            if stream.unacknowledged > self._own_window // 2:
                self.link.write(frames.window_update(id, stream.unacknowledged))
                stream.unacknowledged = 0

    def _on_control(self, type: int, flags: int, id: int, payload: bytes) -> None:
        if type == frames.RST_STREAM:
            if stream := self.streams.pop(id, None):
                stream.party.on_cut()
        elif type == frames.WINDOW_UPDATE:
            self._widen(id, int.from_bytes(payload, "big"))
        elif type == frames.SETTINGS and not flags & frames.ACK:
            self.link.write(frame(frames.SETTINGS, frames.ACK))
            values = dict(struct.iter_unpack("!HI", payload))
            change = values.get(SettingCodes.INITIAL_WINDOW_SIZE,
                                self.stream_window) - self.stream_window
            self.stream_window += change
            for each in list(self.streams):
                self._widen(each, change)
        elif type == frames.PING and not flags & frames.ACK:
            self.link.write(frame(frames.PING, frames.ACK, 0, payload))
        elif type == frames.GOAWAY:
            code = ErrorCodes(int.from_bytes(payload[4:8], "big"))
            assert code in (ErrorCodes.NO_ERROR, ErrorCodes.INTERNAL_ERROR), f"blamed: {code!r}"

    def _widen(self, id: int, size: int) -> None:
        if id == 0:
            self.window += size
            for each in list(self.streams.values()):
                each.pump()
        elif stream := self.streams.get(id):
            stream.window += size
            stream.pump()
