"""HTTP/1.1 in both roles. What it cannot parse fails the test."""

from collections.abc import Callable

from .connection import Connection
from .message import Fields, Head, Headers
from .stream import Stream

READ_AHEAD = 256 * 1024


def parse_fields(lines: list[str]) -> Headers:
    fields = [line.split(":", 1) for line in lines]
    assert all(len(field) == 2 and " " not in field[0] for field in fields), f"bad field: {lines}"
    return Headers((name, value.strip(" \t")) for name, value in fields)


def parse_head(data: bytes) -> Head:
    start, *lines = data.removesuffix(b"\r\n\r\n").decode("latin-1").split("\r\n")
    headers = parse_fields(lines)
    first, second, rest = start.split(" ", 2)
    if first.startswith("HTTP/1."):
        return Head(headers, status=int(second))
    assert rest == "HTTP/1.1", f"bad start line: {start!r}"
    return Head(headers, method=first, target=second, host=headers.get("host") or "")


def _block(lines: list[str], fields: Fields) -> bytes:
    lines = lines + [f"{name}: {value}" for name, value in Headers(fields)]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Http1Stream(Stream):
    version = "http1"

    def __init__(self, codec: "Http1") -> None:
        super().__init__(codec.connection)
        self.method = ""
        self.tunnel = False
        self._codec = codec
        self._chunked = False

    def send_head(self, head: Head, end: bool) -> None:
        headers = Headers(head.headers)
        if head.method:
            self.method = head.method
            start = f"{head.method} {head.target} HTTP/1.1"
            headers.insert(0, ("Host", head.host))
        else:
            start = f"HTTP/1.1 {head.status} Status"
        if head.upgrade:
            headers += [("Connection", "Upgrade"), ("Upgrade", head.upgrade)]
        elif headers.get("content-length") is None and (head.method or head.status >= 200):
            bodiless = head.method or head.status in (204, 304) or self.method == "HEAD"
            self._chunked = not end
            if not end:
                headers.append(("Transfer-Encoding", "chunked"))
            elif not bodiless:
                headers.append(("Content-Length", "0"))
        with self.connection.changed:
            self.connection.write(_block([start], headers))
            if head.status == 101:
                self._codec.become_tunnel()
            elif end:
                self.end()

    def end(self, trailers: Fields = ()) -> None:
        with self.connection.changed:
            self.sent_end = True
            if self.tunnel:
                self.connection.half_close()
            elif self._chunked:
                self.connection.write(_block(["0"], trailers))
            self._codec.on_bytes(b"")

    def reset(self, code: str = "INTERNAL_ERROR") -> None:
        self.connection.close(reset=True)

    def cancel(self) -> None:
        self.connection.close()

    def _room(self) -> int:
        return READ_AHEAD

    def _send_data(self, data: bytes) -> None:
        self.connection.write(b"%x\r\n%b\r\n" % (len(data), data) if self._chunked else data)

    def _consumed(self, size: int) -> None:
        if self.unread < READ_AHEAD <= self.unread + size:
            self.connection.wake()


class Http1:
    """A server if it has `on_request`. Each parsing step says whether it made progress."""

    def __init__(self, connection: Connection,
                 on_request: Callable[[Stream], None] | None = None) -> None:
        self.connection = connection
        self._on_request = on_request
        self._input = bytearray()
        self._stream = Http1Stream(self)
        self._step = self._head if on_request else self._between_messages
        self._remaining = 0
        self._after_data = self._end
        self._reusable = False

    @property
    def idle(self) -> bool:
        stream = self._stream
        return self.connection.is_open and self._reusable and stream.ended and stream.sent_end

    def open_stream(self) -> Stream:
        assert not self._input, f"bytes after a finished reply: {self._input[:200]!r}"
        self._stream = Http1Stream(self)
        self._step = self._head
        return self._stream

    def become_tunnel(self) -> None:
        self._stream.tunnel, self._stream.ended = True, False
        self._step = self._until_close
        self._until_close()

    def wants_input(self) -> bool:
        return self._stream.unread < READ_AHEAD or self._step in (self._head,
                                                                  self._between_messages)

    def on_bytes(self, data: bytes) -> None:
        self._input += data
        while self._step():
            pass

    def on_close(self, how: str) -> None:
        if how == "fin" and self._step == self._until_close:
            self._stream.ended = True
        elif how == "fin" and self._stream.ended and not self._on_request:
            pass  # a server that has replied in full may still be reading the upload
        else:
            self._stream.on_cut(how)

    def _take_through(self, mark: bytes) -> bytes:
        at = self._input.find(mark)
        return self._take(at + len(mark)) if at >= 0 else b""

    def _take(self, size: int) -> bytes:
        data = bytes(self._input[:size])
        del self._input[:size]
        return data

    def _head(self) -> bool:
        if not (data := self._take_through(b"\r\n\r\n")):
            return False
        head = parse_head(data)
        if self._on_request:
            self._stream = Http1Stream(self)
            self._stream.method = head.method
        if 100 <= head.status < 200 and head.status != 101:
            self._stream.interim.append(head)
            return True
        self._stream.received_head = head
        self._reusable = head.status != 101 and head.headers.get("connection") != "close"
        self._choose_framing(head)
        if self._on_request:
            self._on_request(self._stream)
        return True

    def _choose_framing(self, head: Head) -> None:
        length, coding = head.headers.get("content-length"), head.headers.get("transfer-encoding")
        assert coding is None or (coding == "chunked" and length is None), f"ambiguous: {head}"
        bodiless = head.status in (204, 304) or (head.status and self._stream.method == "HEAD")
        if head.status == 101:
            self.become_tunnel()
        elif bodiless or length == "0" or (head.method and not length and not coding):
            self._stream.ended_with_head = True
            self._end()
        elif coding:
            self._step = self._chunk_size
        elif length:
            self._remaining, self._step, self._after_data = int(length), self._data, self._end
        else:
            self._step = self._until_close

    def _data(self) -> bool:
        data = self._take(self._remaining)
        self._stream.on_data(data)
        self._remaining -= len(data)
        if not self._remaining:
            self._step = self._after_data
        return not self._remaining

    def _chunk_size(self) -> bool:
        if not (line := self._take_through(b"\r\n")):
            return False
        self._remaining = int(line.split(b";")[0], 16)
        self._step = self._data if self._remaining else self._trailer
        self._after_data = self._chunk_end
        return True

    def _chunk_end(self) -> bool:
        if len(self._input) < 2:
            return False
        assert self._take(2) == b"\r\n", "a chunk is longer than its size"
        self._step = self._chunk_size
        return True

    def _trailer(self) -> bool:
        line = self._take_through(b"\r\n")
        if line == b"\r\n":
            self._step = self._end
        elif line:
            self._stream.trailers += parse_fields([line[:-2].decode("latin-1")])
        return bool(line)

    def _until_close(self) -> bool:
        self._stream.on_data(self._take(len(self._input)))
        return False

    def _end(self) -> bool:
        self._stream.ended = True
        self._step = self._between_messages
        return True

    def _between_messages(self) -> bool:
        if self._on_request and self._stream.sent_end:
            self._step = self._head
            return True
        return False
