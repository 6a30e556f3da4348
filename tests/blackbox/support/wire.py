"""Raw sockets, for tests that read as a wire exchange."""

import contextlib
import queue
import socket
import threading
from collections.abc import Callable

from .connection import reset_on_close
from .http1 import parse_fields, parse_head
from .message import Head, Reply
from .ports import listen
from .wait import PATIENCE


class Wire:
    def __init__(self, sock: socket.socket) -> None:
        self.sock = sock
        self._input = sock.makefile("rb")
        sock.settimeout(PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def send(self, data: bytes | str) -> None:
        self.sock.sendall(data.encode("latin-1") if isinstance(data, str) else data)

    def read_exactly(self, size: int) -> bytes:
        data = self._input.read(size)
        assert len(data) == size, f"closed after {data[-200:]!r}"
        return data

    def read_through(self, mark: bytes) -> bytes:
        data = bytearray()
        while not data.endswith(mark):
            byte = self._input.read(1)
            assert byte, f"closed before {mark!r}, after {bytes(data[-200:])!r}"
            data += byte
        return bytes(data)

    def read_head(self) -> Head:
        return parse_head(self.read_through(b"\r\n\r\n"))

    def read_reply(self) -> Reply:
        """One reply that has a body, in whichever framing."""
        head = self.read_head()
        reply = Reply(head.status, head.headers, b"")
        if length := head.headers.get("content-length"):
            reply.body = self.read_exactly(int(length))
        elif head.headers.get("transfer-encoding"):
            while size := int(self.read_through(b"\r\n"), 16):
                reply.body += self.read_exactly(size + 2)[:-2]
            while line := self.read_through(b"\r\n")[:-2]:
                reply.trailers += parse_fields([line.decode("latin-1")])
        else:
            reply.body = self._input.read()
        return reply

    def read_to_close(self) -> tuple[bytes, str]:
        """All that is left, and how the peer closed: "fin" or "tcp-reset"."""
        data = bytearray()
        try:
            while piece := self._input.read1():
                data += piece
        except ConnectionResetError:
            return bytes(data), "tcp-reset"
        return bytes(data), "fin"

    def half_close(self) -> None:
        self.sock.shutdown(socket.SHUT_WR)

    def reset(self) -> None:
        reset_on_close(self.sock)
        self.close()

    def close(self) -> None:
        self._input.close()
        self.sock.close()


class Acceptor:
    """Listens, and gives each connection to `serve` in a thread of its own."""

    def __init__(self, serve: Callable[[socket.socket], None], address: str = "127.0.0.1",
                 port: int = 0) -> None:
        self._listener = listen(address, port)
        self.port: int = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._run, args=(serve,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _run(self, serve: Callable[[socket.socket], None]) -> None:
        with contextlib.suppress(OSError):
            while True:
                sock, _ = self._listener.accept()
                threading.Thread(target=serve, args=(sock,), daemon=True).start()


class RawSandbox:
    """A sandbox or node whose every byte the test writes."""

    def __init__(self, protocol: str = "http1", address: str = "127.0.0.1") -> None:
        self.protocol = protocol
        self.address = address
        self.wires: list[Wire] = []
        self._waiting: queue.Queue[Wire] = queue.Queue()
        self._acceptor = Acceptor(self._serve, address)
        self.port = self._acceptor.port

    def accept(self) -> Wire:
        wire = self.accept_within(PATIENCE)
        assert wire, f"waited {PATIENCE} s for a connection"
        return wire

    def accept_within(self, seconds: float) -> Wire | None:
        try:
            return self._waiting.get(timeout=seconds)
        except queue.Empty:
            return None

    def close(self) -> None:
        self._acceptor.close()
        for wire in self.wires:
            wire.close()

    def _serve(self, sock: socket.socket) -> None:
        wire = Wire(sock)
        self.wires.append(wire)
        self._waiting.put(wire)
