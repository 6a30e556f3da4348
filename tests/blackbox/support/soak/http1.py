"""HTTP/1.1 in both roles. The connection is its own stream, since it has one at a time."""

from collections.abc import Callable

from ..exchanges import WEBSOCKET_KEY, accept_hash
from .link import Fields, Link, Party, Stream

_UPGRADE = b"upgrade: websocket\r\nconnection: upgrade\r\n"


class Http1:
    """A server if it has `accept`; a client calls `on_idle` when it can take another request."""

    def __init__(self, link: Link, accept: Callable[[Stream], Party] | None = None,
                 on_idle: Callable[["Http1"], None] | None = None) -> None:
        self.link = link
        link.codec = self
        self._accept = accept
        self._on_idle = on_idle
        self._party: Party | None = None
        self._input = b""
        self._at = self._left = 0
        self._step = self._head
        self._received: Fields = {}
        self._chunks_out = self._chunks_in = self._close_ends_output = False
        self._input_ended = self._output_ended = False
        self._reusable = True

    def open(self, party: Party) -> Stream:
        self._party = party
        return self

    def send_head(self, fields: Fields, end: bool) -> None:
        framed = end or b"content-length" in fields
        if not self._accept:
            line = b"%b %b HTTP/1.1\r\nhost: %b\r\n" % (fields[b":method"], fields[b":path"],
                                                        fields[b":authority"])
            if b":protocol" in fields:
                line += _UPGRADE + b"sec-websocket-key: %b\r\n" % WEBSOCKET_KEY.encode()
                self._close_ends_output = True
        elif b":protocol" in self._received:
            proof = accept_hash(self._received[b"sec-websocket-key"].decode()).encode()
            line = b"HTTP/1.1 101 \r\n%bsec-websocket-accept: %b\r\n" % (_UPGRADE, proof)
            self._close_ends_output = True
        else:
            line = b"HTTP/1.1 %b \r\n" % fields[b":status"]
            if self.link.loop.chance.random() < 0.01:
                line += b"connection: close\r\n"
                self._reusable, self._close_ends_output = False, not framed
        self._chunks_out = not framed and not self._close_ends_output
        rest = [b"%b: %b\r\n" % field for field in fields.items() if field[0][0] != ord(":")]
        self.link.write(b"%b%b%b\r\n" % (line, b"".join(rest),
                                         b"transfer-encoding: chunked\r\n" * self._chunks_out))
        if end:
            self._end_output()

    def send_data(self, data: bytes, end: bool) -> None:
        if data:
            self.link.write(b"%x\r\n%b\r\n" % (len(data), data) if self._chunks_out else data)
        if end:
            if self._chunks_out:
                self.link.write(b"0\r\n\r\n")
            elif self._close_ends_output:
                self._reusable = False
                self.link.half_close()
            self._end_output()

    def cut(self) -> None:
        self._party = None
        self.link.close(reset=self._close_ends_output or self.link.loop.chance.random() < 0.5)

    def on_bytes(self, data: bytes) -> None:
        self._input, self._at = self._input[self._at:] + data, 0
        while self._at < len(self._input) and self.link.is_open and self._step():
            pass

    def on_close(self, clean: bool) -> None:
        if clean and self._step == self._until_close:
            return self._end_input()
        party, self._party = self._party, None
        # In a tunnel, a FIN of ours would say that we had finished.
        self.link.close(reset=party is not None)
        if party:
            party.on_cut()

    def _end_output(self) -> None:
        self._output_ended = True
        self._settle()

    def _end_input(self) -> None:
        self._step = self._head
        assert self._party
        self._party.on_end()
        self._input_ended = True
        self._settle()

    def _settle(self) -> None:
        if self._input_ended and self._output_ended and self._party:
            self._party = None
            self._input_ended = self._output_ended = False
            if not self._reusable:
                self.link.close_when_sent()
            elif self._on_idle:
                self._on_idle(self)

    def _take_through(self, mark: bytes) -> bytes | None:
        end = self._input.find(mark, self._at)
        if end < 0:
            return None
        taken, self._at = self._input[self._at:end], end + len(mark)
        return taken

    def _head(self) -> bool:
        if (text := self._take_through(b"\r\n\r\n")) is None:
            return False
        first, *lines = text.split(b"\r\n")
        fields = self._received = {}
        for line in lines:
            name, _, value = line.partition(b": ")
            fields[name.lower()] = value
        words = first.split(b" ")
        if self._accept:
            assert not self._party and words[2] == b"HTTP/1.1", f"a request out of turn: {text!r}"
            fields |= {b":method": words[0], b":path": words[1], b":authority": fields[b"host"]}
            self._party = self._accept(self)
        else:
            assert self._party and words[0] == b"HTTP/1.1", f"a reply out of turn: {text!r}"
            fields[b":status"] = b"200" if words[1] == b"101" else words[1]
        self._chunks_in = b"transfer-encoding" in fields
        self._left = int(fields.get(b"content-length", 0))
        self._reusable &= fields.get(b"connection") != b"close"
        if b"upgrade" in fields:
            fields[b":protocol"], self._step = fields[b"upgrade"], self._until_close
        else:
            self._step = self._chunk_line if self._chunks_in else self._data
        self._party.on_head(fields)
        if self._party and self._step == self._data and not self._left:
            self._end_input()
        return True

    def _pass_on(self, most: int) -> int:
        data = self._input[self._at:self._at + most]
        self._at += len(data)
        assert self._party
        self._party.on_data(data)
        return len(data)

    def _until_close(self) -> bool:
        return bool(self._pass_on(len(self._input)))

    def _data(self) -> bool:
        self._left -= self._pass_on(self._left)
        if not self._left and self._party:
            if self._chunks_in:
                self._step = self._chunk_line
            else:
                self._end_input()
        return True

    def _chunk_line(self) -> bool:
        if (line := self._take_through(b"\r\n")) is None:
            return False
        if line:
            self._left = int(line, 16)
            self._step = self._data if self._left else self._last_line
        return True

    def _last_line(self) -> bool:
        if (line := self._take_through(b"\r\n")) is None:
            return False
        assert not line, f"a trailer that nobody sent: {line!r}"
        self._end_input()
        return True
