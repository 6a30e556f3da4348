"""One exchange as a test drives it, from either end and in any HTTP version.

The peer gets flow-control credit only for what the test reads: not reading is stalling.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from .connection import Connection
from .message import Cut, Fields, Head, Headers, Reply
from .wait import PATIENCE


class Stream(ABC):
    version: str  # "http1" or "h2"

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.interim: list[Head] = []
        self.received_head: Head | None = None
        self.ended_with_head = False
        self.trailers = Headers()
        self.ended = False
        self.cut: Cut | None = None
        self.sent_end = False
        self.unread = 0
        self._pieces: deque[bytes] = deque()

    # Receiving. Each call waits, and raises Cut if the stream breaks first.

    @property
    def head(self) -> Head:
        """The request's head at a sandbox, the final reply's head at a client."""
        self._wait(lambda: self.received_head, "a head")
        assert self.received_head
        return self.received_head

    def read_interim(self) -> Head:
        self._wait(lambda: self.interim, "a 1xx head")
        return self.interim.pop(0)

    def read(self, limit: int = 1 << 30) -> bytes:
        """Some of the body; nothing at its end."""
        with self.connection.changed:
            self._wait(lambda: self._pieces or self.ended, "body bytes")
            if not self._pieces:
                return b""
            piece = self._pieces.popleft()
            if len(piece) > limit:
                self._pieces.appendleft(piece[limit:])
                piece = piece[:limit]
            self.unread -= len(piece)
            self._consumed(len(piece))
            return piece

    def read_exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            piece = self.read(size - len(data))
            assert piece, f"the body ended after {len(data)} of {size} bytes"
            data += piece
        return bytes(data)

    def read_body(self) -> bytes:
        return b"".join(iter(self.read, b""))

    def reply(self) -> Reply:
        return Reply(self.head.status, self.head.headers, self.read_body(), self.trailers)

    def wait_cut(self) -> str:
        """Discards the body until the stream breaks, and says how it did."""
        try:
            self.read_body()
        except Cut as cut:
            return cut.how
        assert self.cut or not self.sent_end, "the stream ended cleanly"
        self.connection.wait(lambda: self.cut, "the stream to be cut")
        assert self.cut
        return self.cut.how

    # Sending

    def start(self, status: int = 200, headers: Fields = (), end: bool = False) -> None:
        """Sends a 1xx or final head. Without Content-Length, HTTP/1.1 bodies are chunked."""
        self.send_head(Head(Headers(headers), status=status), end)

    def respond(self, status: int = 200, headers: Fields = (), body: bytes = b"") -> None:
        self.start(status, [*Headers(headers), ("Content-Length", str(len(body)))], end=not body)
        if body:
            self.send(body)
            self.end()

    def send(self, data: bytes) -> None:
        """Blocks while the peer gives no room."""
        view = memoryview(data)
        while view:
            sent = self.offer(view, PATIENCE)
            assert sent, f"waited {PATIENCE} s for room to send"
            view = view[sent:]

    def offer(self, data: bytes | memoryview, timeout: float) -> int:
        """Sends as much as there is room for; 0 if no room came in time."""
        with self.connection.changed:
            room = self.connection.changed.wait_for(
                lambda: self.cut or (not self.connection.backlog and self._room()), timeout)
            if self.cut or self.connection.send_error:
                raise self.cut or Cut(str(self.connection.send_error))
            if not room:
                return 0
            piece = bytes(data[:self._room()])
            self._send_data(piece)
            return len(piece)

    def send_until_stalled(self, limit: int, quiet: float = 0.3) -> int:
        """Sends zeros until back-pressure stops it, which must happen within the limit."""
        total, zeros = 0, bytes(256 * 1024)
        while sent := self.offer(zeros, quiet):
            total += sent
            assert total < limit, f"no back-pressure after {total} bytes"
        return total

    @abstractmethod
    def send_head(self, head: Head, end: bool) -> None: ...

    @abstractmethod
    def end(self, trailers: Fields = ()) -> None:
        """Ends our direction: the last chunk, END_STREAM, or a tunnel's half-close."""

    @abstractmethod
    def reset(self, code: str = "INTERNAL_ERROR") -> None:
        """Breaks the stream: RST_STREAM, or a TCP reset."""

    @abstractmethod
    def cancel(self) -> None:
        """Gives up as clients do: RST_STREAM(CANCEL), or closing the connection."""

    # For the codecs

    def on_data(self, data: bytes) -> None:
        if data:
            self._pieces.append(data)
            self.unread += len(data)

    def on_cut(self, how: str) -> None:
        if not self.cut and not (self.ended and self.sent_end):
            self.cut = Cut(how)

    @abstractmethod
    def _room(self) -> int: ...

    @abstractmethod
    def _send_data(self, data: bytes) -> None: ...

    @abstractmethod
    def _consumed(self, size: int) -> None: ...

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        with self.connection.changed:
            self.connection.wait(lambda: condition() or self.cut, what)
            if not condition() and self.cut:
                raise self.cut
